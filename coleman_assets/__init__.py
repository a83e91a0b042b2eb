"""The Dagster asset graph: thin wrappers around `coleman_core`."""
