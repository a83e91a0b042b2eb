"""Reading users' CSV and Parquet tables, and reading and writing the store's Parquet files."""
