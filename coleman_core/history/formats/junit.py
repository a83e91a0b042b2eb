"""JUnit XML reports, parsed from their cached bundle."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.history.formats import junit_cases
from coleman_core.history.formats.executions import COUNTER_COLUMNS, Executions
from coleman_core.history.formats.job_ordering import group_consecutive_jobs, is_integer_label, sort_job_labels
from coleman_core.history.formats.junit_bundle import parse_bundles
from coleman_core.history.formats.junit_dialects import ERROR, FAILURE, FLAKY, SKIPPED, SUITE, UNKNOWN
from coleman_core.history.formats.outcomes import build_outcome_literal
from coleman_core.history.formats.table import TABLE_SUFFIXES
from coleman_core.history.models import ImportOptions, JobOrder, SourceFile
from coleman_core.history.request import ImportRequest
from coleman_core.sources.archives import FileTree, SingleFile
from coleman_core.tables.encoded_column import EncodedColumn
from coleman_core.tables.number_parsing import parse_durations
from coleman_core.tables.timestamp_parsing import TIMESTAMP_DTYPE, parse_iso_timestamp

_FLAGS = pl.col("flags")
_IS_SUITE = _FLAGS == SUITE
_HEAD_BYTES = 2**16
_XML_START = re.compile(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*<")


def detect(tree: FileTree, history_name: str, request: ImportRequest) -> list[str]:
    if not isinstance(tree, SingleFile):
        names = [name for name in tree.visible_names if name.lower().endswith(".xml")]
        # A hidden directory holds many tools' XML, such as an editor's settings beside a table.
        hidden_names = [name for name in tree.hidden_names if name.lower().endswith(".xml") and _is_report(tree, name)]
        has_tables = not names and any(name.lower().endswith(TABLE_SUFFIXES) for name in tree.visible_names)
        return [] if has_tables else sorted(names + hidden_names)
    if tree.origin.lower().endswith(".xml"):
        return tree.visible_names
    with tree.get_member("").open() as stream:
        return tree.visible_names if _XML_START.match(stream.read(256)) else []


def _is_report(tree: FileTree, name: str) -> bool:
    with tree.get_member(name).open() as stream:
        return b"testsuite" in stream.read(_HEAD_BYTES).replace(b"\0", b"")


def read_executions(files: Sequence[SourceFile], options: ImportOptions) -> Executions:
    if options.context:
        raise ColemanError("JUnit reports have no context columns. Add them to a history without --context.")
    reports, cases = _load_reports_and_cases([file.path for file in files if file.source.kind == "reports"])
    order, jobs = _build_jobs(reports)
    if options.by == "test":
        cases = cases.filter(~_IS_SUITE)
    failure_flags = FAILURE | ERROR
    rows = cases.with_columns(
        count=(~_IS_SUITE).cast(pl.Int32),
        failures=(_FLAGS & failure_flags == FAILURE).cast(pl.Int32),
        errors=(_FLAGS & ERROR > 0).cast(pl.Int32),
        skipped=(_FLAGS & (failure_flags | SKIPPED) == SKIPPED).cast(pl.Int32),
    )
    time_column = EncodedColumn.encode_texts("time", rows["time"], lambda row: reports["file"][cases["report"][row]])
    durations = parse_durations(time_column, "s", options.decimal, dot_handling="decimal")
    if options.by == "class":
        rows = _aggregate_by_class(rows.with_columns(duration=time_column.expand_to_rows(durations["duration"])))
        time_column = EncodedColumn.encode_texts("time", rows["time"], lambda row: rows["classname"][row])
        durations = parse_durations(time_column, "s", "point")
    tests, test_by_row = _encode_test_names(rows)
    ordered_reports = _order_reports(rows["report"], reports, jobs)
    report_lists = ordered_reports.group_by("job").agg(report_hashes="hash", report_rows="row_count")
    jobs = jobs.join(report_lists, on="job", how="left", maintain_order="left")
    rows = rows.select(
        *COUNTER_COLUMNS,
        test=test_by_row,
        duration=time_column.codes,
        outcome=_derive_outcome(),
        flaky=(_FLAGS & FLAKY > 0) & (_derive_outcome() == "passed"),
        **_compute_jobs_and_positions(rows["report"], ordered_reports),
    )
    return Executions("junit", order, jobs, tests, durations, rows)


def _load_reports_and_cases(paths: Sequence[Path]) -> tuple[pl.DataFrame, pl.DataFrame]:
    parsed_batches = list(parse_bundles(paths))
    columns = {
        name: [value for _, batch in parsed_batches for value in getattr(batch, name)]
        for name in junit_cases.CaseBatch._fields[:-1]
    }
    reports = pl.DataFrame(pa.Table.from_batches([reports for reports, _ in parsed_batches])).with_columns(
        cases=pl.Series(columns["case_counts"]),
        started=pl.Series(list(map(parse_iso_timestamp, columns["timestamps"])), dtype=TIMESTAMP_DTYPE),
        error=pl.Series(columns["errors"], dtype=pl.String),
        is_other_xml=pl.Series(columns["is_other_xml"]),
    )
    if any(columns["lacks_files"]):
        progress.report_message(
            "Jest's report does not name the test files, so `coleman order` cannot match them. "
            "Set JEST_JUNIT_ADD_FILE_ATTRIBUTE=true."
        )
    # Failsafe and TestNG write other XML files into the report directory.
    is_other_xml = pl.col("is_other_xml")
    invalid_reports = reports.filter(pl.col("error").is_not_null() & (~is_other_xml | is_other_xml.all().over("job")))
    if invalid_reports.height:
        raise ColemanError(f"{invalid_reports['file'][0]} {invalid_reports['error'][0]}")
    texts = pl.Series([batch.cases for _, batch in parsed_batches if batch.cases], dtype=pl.String)
    fields = texts.str.split(junit_cases.SEPARATOR).explode(empty_as_null=False)
    cases = pl.DataFrame(
        {name: fields.gather_every(len(junit_cases.FIELDS), index) for index, name in enumerate(junit_cases.FIELDS)}
    )
    report_by_row = np.repeat(np.arange(reports.height, dtype=np.uint32), columns["case_counts"])
    return reports, cases.with_columns(_FLAGS.cast(pl.UInt8), report=report_by_row)


def _build_jobs(reports: pl.DataFrame) -> tuple[JobOrder, pl.DataFrame]:
    if len(empty_files := reports["file"].filter(reports["cases"] == 0)):
        suffix = f" and {len(empty_files) - 1} more" if len(empty_files) > 1 else ""
        progress.report_message(f"No test cases in {empty_files[0]}{suffix}: skipped.")
    nonempty_reports = reports.filter(pl.col("cases") > 0)
    jobs = nonempty_reports.group_by("job", maintain_order=True).agg(pl.col("started").min(), pl.col("reports").first())
    labels = jobs["job"].to_list()
    order, sorted_indices = sort_job_labels(
        labels, [None] if all(map(is_integer_label, labels)) else jobs["started"].to_list()
    )
    return order, group_consecutive_jobs(jobs[sorted_indices])


def _aggregate_by_class(cases: pl.DataFrame) -> pl.DataFrame:
    """Return one row per class and report. It lacks a time if its suite and a case that ran both do."""
    not_run_flags = SKIPPED | UNKNOWN
    duration = pl.col("duration")
    # A suite's own row gets the time that its cases do not account for, such as that of `@BeforeAll`.
    case_seconds = duration.filter(~_IS_SUITE).sum().over(_IS_SUITE.cum_sum(reverse=True))
    cases = (
        cases.with_columns(duration.cast(pl.Decimal(38, 20)))
        .with_columns(case_seconds=case_seconds)
        .filter(~_IS_SUITE | (duration > pl.col("case_seconds")))
        .with_columns(duration=pl.when(_IS_SUITE).then(duration - pl.col("case_seconds")).otherwise(duration))
    )
    ran = _FLAGS & (not_run_flags | SUITE) == 0
    # A suite-level error needs no time if the class also has cases.
    needs_time = ran & ((pl.col("name") != "") | (pl.len() == 1))
    classes = cases.group_by("report", "classname", maintain_order=True).agg(
        pl.col(*COUNTER_COLUMNS, "duration").sum(),
        _FLAGS.bitwise_or(),
        ran=ran.any(),
        lacks_time=(needs_time & duration.is_null()).any() & ~_IS_SUITE.any(),
    )
    return classes.with_columns(
        flags=pl.when("ran").then(_FLAGS & (0xFF ^ not_run_flags)).otherwise(_FLAGS),
        time=pl.when(~pl.col("lacks_time")).then(pl.col("duration").cast(pl.String).str.replace(r"\.?0*$", "")),
        name=pl.lit(""),
    )


def _derive_outcome() -> pl.Expr:
    return (
        pl.when(_FLAGS & (FAILURE | ERROR) > 0)
        .then(build_outcome_literal("failed"))
        .when(_FLAGS & SKIPPED > 0)
        .then(build_outcome_literal("not_run"))
        .when(_FLAGS & UNKNOWN > 0)
        .then(build_outcome_literal("unknown"))
        .otherwise(build_outcome_literal("passed"))
    )


def _encode_test_names(rows: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    pairs = EncodedColumn.encode_texts("name", rows["classname"] + junit_cases.SEPARATOR + rows["name"], str)
    return pairs.encode_parsed_values(
        pl.Series(
            [junit_cases.format_case_name(*pair.split(junit_cases.SEPARATOR)) for pair in pairs.values], dtype=pl.String
        )
    )


def _order_reports(report_by_row: pl.Series, reports: pl.DataFrame, jobs: pl.DataFrame) -> pl.DataFrame:
    """A job's reports are ordered by start time, then by name."""
    row_count = pl.col("row_count")
    return (
        reports.with_columns(row_count=np.bincount(report_by_row.to_numpy(), minlength=reports.height))
        .with_columns(first_row=row_count.cum_sum() - row_count)
        .with_row_index("report")
        .join(jobs.select("job").with_row_index("job_index"), on="job", how="left")
        .sort("job_index", "started", "report")
    )


def _compute_jobs_and_positions(report_by_row: pl.Series, ordered_reports: pl.DataFrame) -> dict[str, pl.Series]:
    row_count = pl.col("row_count")
    reports = ordered_reports.with_columns(
        position_offset=(row_count.cum_sum() - row_count).over("job_index") - pl.col("first_row")
    ).sort("report")
    position = reports["position_offset"].gather(report_by_row) + pl.int_range(len(report_by_row), eager=True)
    return {"job": reports["job_index"].gather(report_by_row), "position": position}
