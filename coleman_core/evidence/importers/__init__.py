"""Importers create trials or recipes from external data."""
