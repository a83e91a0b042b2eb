"""Compiles the loop and the policies to machine code, and caches it. A warm start does not import numba."""

ENTRY_SYMBOL = "coleman_entry"
# Compiled code may use the functions and constants of these packages only: the cache key covers their files.
SOURCE_PACKAGES = ("policies", "simulation")
