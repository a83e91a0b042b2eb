"""Compares prioritization techniques on real faults: scores their orders on each cell, and reports the result."""
