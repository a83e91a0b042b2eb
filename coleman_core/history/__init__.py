"""CI histories: importing, normalizing, storing and validating them. `importer.py` shows the stages."""
