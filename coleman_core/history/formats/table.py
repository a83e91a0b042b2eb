"""Tables with one row per execution: COLEMAN's and RETECS's columns, or columns that the user names."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.history.formats.executions import COUNTER_COLUMNS, Executions, Indices, get_context_column_name
from coleman_core.history.formats.job_ordering import group_consecutive_jobs, group_jobs_by_column, read_jobs
from coleman_core.history.formats.outcomes import derive_outcome_from_counters, parse_outcomes
from coleman_core.history.models import FormatName, ImportOptions, SourceFile
from coleman_core.history.request import ImportRequest
from coleman_core.history.schemas import HISTORY_COLUMNS
from coleman_core.sources.archives import FileTree, SingleFile
from coleman_core.tables.column_names import normalize_column_name
from coleman_core.tables.conventions import Conventions
from coleman_core.tables.duration_units import infer_header_unit
from coleman_core.tables.encoded_column import EncodedColumn
from coleman_core.tables.number_parsing import (
    parse_context_values,
    parse_counts,
    parse_durations,
    parse_positions,
    reject_rounded_labels,
)
from coleman_core.tables.reader import TableReader, create_missing_column_error

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
_DEFAULT_COLUMNS = {
    "build": ("BuildId", "Cycle"),
    "test": ("Name",),
    "duration": ("Duration",),
    "outcome": ("Verdict",),
}
_OPTIONAL_COLUMNS = {"position": "Id", "count": "NumRan", "failures": "NumErrors"}
_TIME_COLUMNS = ("timestamp", "LastRun")
# These are known only after a build has run.
_RESULT_COLUMNS = ("NumRan", "NumErrors", "LastResults")


def detect(tree: FileTree, history_name: str, request: ImportRequest) -> list[str]:
    if isinstance(tree, SingleFile):
        return tree.visible_names
    return [name for name in tree.visible_names if name.lower().endswith(TABLE_SUFFIXES)]


def read_executions(files: Sequence[SourceFile], options: ImportOptions) -> Executions:
    table = open_table(files, options)
    return parse_table("table", table, map_columns(table, options), options)


def open_table(files: Sequence[SourceFile], options: ImportOptions, extra_names: Iterable[str] = ()) -> TableReader:
    """The header line is identified by the default column names, those in `options`, and `extra_names`."""
    default_names = (name for names in _DEFAULT_COLUMNS.values() for name in names)
    paths = [(file.path, file.label) for file in files if file.source.kind == "table"]
    return TableReader.open(paths, [*options.columns.values(), *default_names, *extra_names], options.encoding)


def has_custom_columns(options: ImportOptions) -> bool:
    return any(role in _DEFAULT_COLUMNS for role in options.columns)


def map_columns(table: TableReader, options: ImportOptions) -> dict[str, str]:
    """Return the column name for each role."""
    custom_names = {str(role): name for role, name in options.columns.items()}
    names = {role: custom_names.get(role) or _find_default_column(table, role) for role in _DEFAULT_COLUMNS}
    # In a custom table, `id` could also identify the test or the build.
    if not has_custom_columns(options):
        names |= {role: name for role, name in _OPTIONAL_COLUMNS.items() if table.has_column(name)}
    if time_name := next(filter(table.has_column, _TIME_COLUMNS), None):
        names["time"] = time_name
    return names | custom_names


def parse_table(
    format_name: FormatName,
    table: TableReader,
    names_by_role: dict[str, str],
    options: ImportOptions,
    read_group_keys: Callable[[pl.DataFrame], pl.Series] | None = None,
    *,
    imports_every_column: bool = False,
) -> Executions:
    """`read_group_keys` takes the jobs and returns a key for each. A group column takes precedence over it."""
    _validate_context_columns(names_by_role, options)
    with progress.track_task(f"Reading {Path(table.origin).name}"):
        columns_by_name, raw_indices = table.read_data_rows([*names_by_role.values(), *options.context])
    columns = {role: columns_by_name[name] for role, name in names_by_role.items()}
    conventions = dict(options.conventions)
    order, jobs, job_by_row = read_jobs(columns["build"], columns.get("time"), options, conventions)
    if "group" in columns:
        jobs = group_jobs_by_column(jobs, job_by_row, columns["group"])
    else:
        jobs = group_consecutive_jobs(jobs, read_group_keys(jobs) if read_group_keys else None)
    jobs = jobs.with_columns(reports=pl.lit(None, pl.String))
    context = {
        get_context_column_name(index): parse_context_values(columns_by_name[name], options.decimal, conventions)
        for index, name in enumerate(options.context)
    }
    tests, test_by_row = _encode_test_names(columns["test"])
    duration = columns["duration"]
    unit = options.unit or infer_header_unit(duration.name)
    durations = parse_durations(
        duration, unit, options.decimal, "suspect_grouping" if table.has_semicolons else "infer", conventions
    )
    rows = pl.DataFrame({"job": job_by_row, "test": test_by_row, "duration": duration.codes, **context})
    rows = _add_result_columns(rows, columns, options, conventions)
    verify_duplicates = partial(_verify_duplicates, table, raw_indices, rows if imports_every_column else None)
    return Executions(format_name, order, jobs, tests, durations, rows, verify_duplicates, conventions=conventions)


def _find_default_column(table: TableReader, role: str) -> str:
    if name := next(filter(table.has_column, _DEFAULT_COLUMNS[role]), None):
        return name
    advice = f"Name the {role} column with --{role}-column."
    raise create_missing_column_error(table.files[0], " or ".join(_DEFAULT_COLUMNS[role]), advice)


def _validate_context_columns(names_by_role: dict[str, str], options: ImportOptions) -> None:
    result_names = [names_by_role.get(role, "") for role in ("duration", "outcome", *COUNTER_COLUMNS)]
    reserved_names = [name.casefold() for table in ("observations", "native") for name in HISTORY_COLUMNS[table]]
    for name in options.context:
        if normalize_column_name(name) in map(normalize_column_name, [*result_names, *_RESULT_COLUMNS]):
            raise ColemanError(f"{name} is known only after its build has run. Remove it from --context.")
        if name.casefold() in reserved_names:
            raise ColemanError(f"{name} would duplicate a stored column. Rename it, or remove it from --context.")
        reserved_names.append(name.casefold())


def _encode_test_names(column: EncodedColumn) -> tuple[pl.Series, pl.Series]:
    column.reject_values(column.values == "", "is empty, so the row names no test. Fill it in, or delete the row.")
    reject_rounded_labels(column)
    return column.encode_parsed_values(column.values.str.normalize("NFC").str.replace_all(r"\r\n|[\r\n]", " "))


def _add_result_columns(
    rows: pl.DataFrame, columns: dict[str, EncodedColumn], options: ImportOptions, conventions: Conventions
) -> pl.DataFrame:
    rows = rows.with_columns(
        position=parse_positions(columns["position"]) if "position" in columns else pl.int_range(pl.len()).over("job"),
        flaky=False,
        **{name: parse_counts(columns[name]) if name in columns else pl.lit(None, pl.Int8) for name in COUNTER_COLUMNS},
    )
    if column := columns.get("outcome"):
        flaky = column.expand_to_rows(column.values.str.to_lowercase() == "flaky")
        return rows.with_columns(outcome=parse_outcomes(column, options.outcomes, conventions), flaky=flaky)
    return rows.with_columns(outcome=derive_outcome_from_counters())


def _verify_duplicates(
    table: TableReader,
    raw_indices: Indices | None,
    complete_rows: pl.DataFrame | None,
    first_rows: Indices,
    second_rows: Indices,
) -> None:
    """Rows may differ in a column that is not imported, so read the source again unless `complete_rows` is set."""
    if complete_rows is not None and complete_rows[first_rows].equals(complete_rows[second_rows]):
        return
    if raw_indices is not None:
        first_rows, second_rows = raw_indices[first_rows], raw_indices[second_rows]
    names = {normalize_column_name(name): name for name in table.files[0].names if name.strip()}
    for column in table.read_raw_columns(list(names.values())).values():
        codes = column.values.rank("dense").to_numpy()
        if len(mismatches := np.flatnonzero(codes[column.codes[first_rows]] != codes[column.codes[second_rows]])):
            location = column.locate_row(int(first_rows[mismatches[0]]))
            problem = f"differs from {location}, which has the same job, position and test. Remove one of the two rows."
            raise column.create_error(int(second_rows[mismatches[0]]), problem)
