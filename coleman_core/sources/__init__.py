"""The content-addressed cache of third-party files, and the ways to fill it."""
