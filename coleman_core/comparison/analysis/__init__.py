"""Computes the tables of a comparison from replays. Never imports `report`."""
