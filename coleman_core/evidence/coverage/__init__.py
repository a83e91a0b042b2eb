"""Each test's line coverage on the buggy role, from a run of its own."""
