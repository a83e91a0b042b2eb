"""The keys by which a history recognizes the jobs that were removed from it."""

import polars as pl

from coleman_core.history.repository import History, read_version
from coleman_core.store.digests import digest_json

_KEY_LENGTH = 16


def read_removed_keys(history: History | None) -> frozenset[str]:
    if history is None or history.manifest.first_version == 1:
        return frozenset()
    return frozenset(read_version(history.root, history.manifest.first_version).manifest.removed)


def get_reports_key(reports_digest: str) -> str:
    return reports_digest[:_KEY_LENGTH]


def list_job_keys(jobs: pl.DataFrame) -> list[str]:
    """A table's job can return with corrected rows. A labeled build can with another commit, but not other shards."""
    return [
        get_reports_key(reports)
        if reports and not build_label
        else digest_json([label, commit if reports else digest])[:_KEY_LENGTH]
        for label, build_label, reports, digest, commit in jobs.select(
            "job", "build_label", "reports", "digest", "commit"
        ).iter_rows()
    ]
