"""The assets of each pipeline: their steps, stored results, metadata and checks."""
