"""Policy comparison: `analysis` computes tables from replays, and `report` renders them."""
