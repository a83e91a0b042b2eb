"""Frames and figures as Dagster metadata. Users' text goes into tables and text entries, never into Markdown."""

import base64
from collections.abc import Mapping
from typing import Any

import dagster as dg
import polars as pl

type Metadata = dict[str, Any]

_MAX_TABLE_ROWS = 200


def build_table_metadata(label: str, frame: pl.DataFrame) -> Metadata:
    """Return the table's entry, preceded by a notice if the table is truncated."""
    rows = frame.head(_MAX_TABLE_ROWS).iter_rows(named=True)
    records = [dg.TableRecord({k: round(v, 4) if isinstance(v, float) else v for k, v in row.items()}) for row in rows]
    schema = dg.TableSchema([dg.TableColumn(name, str(dtype)) for name, dtype in frame.schema.items()])
    notice = {f"{label} (truncated)": f"The first {len(records)} of {frame.height:,} rows. `path` has them all."}
    return (notice if len(records) < frame.height else {}) | {label: dg.MetadataValue.table(records, schema)}


def build_schema_metadata(columns: Mapping[str, tuple[object, str]]) -> Metadata:
    """`columns` maps each name to its type and description."""
    schema = [dg.TableColumn(name, str(dtype), description) for name, (dtype, description) in columns.items()]
    return {"dagster/column_schema": dg.TableSchema(schema)}


def build_image_metadata(png: bytes) -> dg.MarkdownMetadataValue:
    return dg.MetadataValue.md(f"![plot](data:image/png;base64,{base64.b64encode(png).decode()})")
