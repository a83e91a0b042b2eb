import polars as pl

from coleman_assets.metadata import build_table_metadata


def test_build_table_metadata_announces_only_a_truncated_table():
    assert build_table_metadata("pairs", pl.DataFrame({"test": range(200)})).keys() == {"pairs"}
    metadata = build_table_metadata("pairs", pl.DataFrame({"test": range(1234)}))
    assert len(metadata["pairs"].records) == 200
    assert "200 of 1,234 rows" in metadata["pairs (truncated)"]
