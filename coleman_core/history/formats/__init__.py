"""One module per format in `format_registry.FORMATS`, and the parsing code that they share."""
