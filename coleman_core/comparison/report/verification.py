"""Compares the stored files of any kind of report with those that are computed and rendered again."""

import re
from collections.abc import Collection
from pathlib import Path

import polars as pl
from polars.testing import assert_frame_equal

from coleman_core.comparison.report.figure_specs import RenderedFigure
from coleman_core.comparison.report.renderer import ReportContent, render_files
from coleman_core.comparison.repository import get_table_filename
from coleman_core.store.findings import Rule

# A figure's bytes depend on the matplotlib version, so figures are verified by checksum only.
_EMBEDDED_FIGURE_PATTERN = re.compile(rb"data:(?:image/svg\+xml|application/pdf);base64,[\w+/=]*")


def read_verified_table(
    rule: Rule, directory: Path, listed_files: Collection[str], table_name: str, expected: pl.DataFrame
) -> pl.DataFrame:
    filename = get_table_filename(table_name)
    path = directory / filename
    rule.require(filename in listed_files, path, "the manifest does not list the table")
    try:
        actual = pl.read_parquet(path, glob=False)
        assert_frame_equal(actual, expected, rel_tol=1e-7)
    except (AssertionError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise rule.create_violation(path, "the table differs from the one recomputed from the inputs") from error
    return actual


def verify_rendered_files(rule: Rule, directory: Path, listed_files: Collection[str], content: ReportContent) -> None:
    specs = content.figure_specs
    empty_figures = {name: RenderedFigure(b"", b"", [b""] * len(spec.panels)) for name, spec in specs.items()}
    for filename, expected in render_files(content, empty_figures).items():
        path = directory / filename
        rule.require(filename in listed_files, path, "the manifest does not list the file")
        is_match = not expected or _strip_figures(path.read_bytes()) == _strip_figures(expected)
        rule.require(is_match, path, "the file differs from the one rendered from the tables")


def _strip_figures(content: bytes) -> bytes:
    return _EMBEDDED_FIGURE_PATTERN.sub(b"", content)
