"""Keeps Dagster's events equal to the store."""
