"""Compares an import's jobs with the stored jobs of the same label, and finds what each adds to them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import polars as pl

from coleman_core.errors import ColemanError
from coleman_core.history.build_metadata import BUILD_LABEL, encode_changes
from coleman_core.history.formats.junit_bundle import compute_report_hash
from coleman_core.history.models import ChangedPath
from coleman_core.history.normalization import NormalizedRows
from coleman_core.store.digests import digest_json

type JobRecord = dict[str, Any]

_COMPARED_COLUMNS = ("test", "occurrence", "outcome", "duration")


class AppendConflictError(ColemanError):
    def __init__(self, problem: str) -> None:
        super().__init__(
            f"{problem}. Correct the input or its options, remove the stored job with `coleman history drop`, "
            "or use another --name."
        )


@dataclass
class JobUpdate:
    """What an import adds to one stored job."""

    # The new values of the job's columns.
    values: JobRecord = field(default_factory=dict)
    # The job of the import that has the new rows, and their indices within that job.
    source_index: int | None = None
    row_ranges: list[range] = field(default_factory=list)
    # If True, those rows include the stored ones.
    replaces_rows: bool = False


def match_jobs(
    incoming: NormalizedRows,
    stored_jobs: pl.DataFrame,
    changes: Mapping[str, tuple[ChangedPath, ...]],
    read_stored_rows: Callable[[int], pl.DataFrame],
) -> tuple[dict[int, int], dict[int, JobUpdate]]:
    """Return the stored index of each job of `incoming` that has one, and the updates by stored index."""
    pairs = incoming.jobs.with_row_index().join(
        stored_jobs.with_row_index(), on="job", suffix="_stored", maintain_order="left"
    )
    stored_indices = dict(pairs.select("index", "index_stored").iter_rows())
    differs = pl.any_horizontal(
        *(pl.col(name).ne_missing(pl.col(f"{name}_stored")) for name in ("digest", "reports", "selected", "group_key")),
        *(
            pl.col(name).is_not_null() & pl.col(name).ne_missing(pl.col(f"{name}_stored"))
            for name in ("changes", "function_maps")
        ),
    )
    updates = {}
    for index, stored_index in (
        pairs.filter(differs).select("index", "index_stored").iter_rows() if pairs.height else ()
    ):
        job, stored_job = incoming.jobs.row(index, named=True), stored_jobs.row(stored_index, named=True)
        for column, problem in (
            ("selected", "was added with other --jobs"),
            ("group_key", "is stored with another job group"),
        ):
            if job[column] != stored_job[column]:
                raise AppendConflictError(f"Job {job['job']} {problem}")
        if job["reports"] and stored_job["reports"]:
            update = _join_reports(index, job, stored_job)
        elif job["digest"] == stored_job["digest"]:
            update = JobUpdate()
        else:
            update = _extend_rows(index, job, incoming.read_job_rows(index), read_stored_rows(stored_index))
        for column in ("changes", "function_maps"):
            _add_items(update, stored_job, column, job[column])
        updates[stored_index] = update
    if changes:
        listed_jobs = stored_jobs.with_row_index().select("index", "changes", label=BUILD_LABEL)
        for stored_job in listed_jobs.filter(pl.col("label").is_in(list(changes))).iter_rows(named=True):
            update = updates.setdefault(stored_job["index"], JobUpdate())
            _add_items(update, stored_job, "changes", encode_changes(changes[stored_job["label"]]))
    return stored_indices, {index: update for index, update in updates.items() if update != JobUpdate()}


def _join_reports(index: int, job: JobRecord, stored_job: JobRecord) -> JobUpdate:
    """Add the reports that the stored build lacks, as a shard does."""
    if job["reports"] == stored_job["reports"]:
        return JobUpdate()
    if job["report_hashes"] is None:
        raise AppendConflictError(f"Build {job['job']} is stored with other reports")
    # A build of store format 1 or 2 does not list its reports, and counts as one.
    stored_hashes = stored_job["report_hashes"] or [compute_report_hash(stored_job["reports"])]
    stored_counts = stored_job["report_rows"] or [stored_job["observed"]]
    known_hashes = set(stored_hashes)
    new_reports = [
        (report_hash, range(end - count, end))
        for report_hash, count, end in zip(
            job["report_hashes"], job["report_rows"], accumulate(job["report_rows"]), strict=True
        )
        if report_hash not in known_hashes
    ]
    if not any(rows for _, rows in new_reports):
        return JobUpdate()
    if job["commit"] and stored_job["commit"] and job["commit"] != stored_job["commit"]:
        raise ColemanError(
            f"Build {job['job']} is stored for the commit {stored_job['commit']}, and these reports are for "
            f"{job['commit']}. Pass another --build, or the stored --commit."
        )
    hashes = [*stored_hashes, *(report_hash for report_hash, _ in new_reports)]
    values = {
        "report_hashes": hashes,
        "report_rows": [*stored_counts, *(len(rows) for _, rows in new_reports)],
        "reports": digest_json(sorted(hashes)),
        "started": min(filter(None, (job["started"], stored_job["started"])), default=None),
        **{name: stored_job[name] or job[name] for name in ("commit", "branch", "build_label")},
    }
    return JobUpdate(values, index, [rows for _, rows in new_reports])


def _extend_rows(index: int, job: JobRecord, rows: pl.DataFrame, stored_rows: pl.DataFrame) -> JobUpdate:
    """A table that was exported during a build has only some of that build's rows."""
    common_count = rows.join(stored_rows, on=_COMPARED_COLUMNS, how="semi", nulls_equal=True).height
    if common_count < min(rows.height, stored_rows.height) or rows.height == stored_rows.height:
        raise AppendConflictError(f"Job {job['job']} is stored with other rows")
    if rows.height < stored_rows.height:
        return JobUpdate()
    return JobUpdate({"duplicates": job["duplicates"]}, index, [range(rows.height)], replaces_rows=True)


def _add_items(update: JobUpdate, stored_job: JobRecord, column: str, items: list[Any] | None) -> None:
    if items is None:
        return
    stored_items = update.values.get(column, stored_job[column])
    if column == "changes":
        # A rename replaces an entry without the old path.
        entries = sorted([*items, *(stored_items or ())], key=lambda entry: (entry["Path"], bool(entry["OldPath"])))
        merged_items = list({entry["Path"]: entry for entry in entries}.values())
    else:
        merged_items = list(dict.fromkeys([*(stored_items or ()), *items]))
    if merged_items != stored_items:
        update.values[column] = merged_items
