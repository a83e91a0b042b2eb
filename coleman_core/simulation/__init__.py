"""Runs one policy over the builds of a history, in a compiled or an interpreted backend."""
