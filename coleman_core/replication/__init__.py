"""Replication packages: one archive with stored results and all that they need, for another workspace."""
