"""Renders the tables of a comparison as text, HTML, LaTeX, CSV and figures."""
