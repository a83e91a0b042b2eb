"""The cached form of an import's JUnit reports: one compressed Arrow IPC file, with one row per report."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.history.formats import junit_cases
from coleman_core.history.formats.junit_reduction import ReducedReport
from coleman_core.store.digests import digest_bytes, digest_json

# `digest` is that of the original report. Store formats 1 and 2 lack it, because their `content` is not reduced.
_SCHEMA = pa.schema(
    {
        "job": pa.string(),
        "reports": pa.string(),
        "file": pa.string(),
        "content": pa.large_binary(),
        "digest": pa.string(),
    }
)
_BATCH_BYTES = 2**20
# With fewer batches, a worker's start-up costs more than it saves.
_MIN_BATCHES_PER_WORKER = 8
_MAX_WORKERS = 7


class BuildReports:
    def __init__(self, label: str, reports: list[tuple[str, ReducedReport]]) -> None:
        """`reports` pairs each report's name for messages with its content."""
        self.label = label
        self.reports = reports
        self.digests = [report.digest for _, report in reports]
        self.digest = _compute_build_digest(self.digests)
        self.has_timestamp = any(b"timestamp=" in report.content for _, report in reports)


class ParsedBatch(NamedTuple):
    # One row per report: job, reports (its build's digest), file and hash.
    reports: pa.RecordBatch
    batch: junit_cases.CaseBatch


def compute_report_hash(digest: str) -> int:
    return int(digest[:16], 16)


def write_bundle(path: Path, builds: Iterable[BuildReports]) -> str | None:
    """Return the digest of the labels and reports, or None if `builds` is empty."""
    listing, rows, batch_bytes = [], [], 0
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.OSFile(os.fsencode(path), "wb") as file, pa.ipc.new_file(file, _SCHEMA, options=options) as writer:
        for build in builds:
            listing.append([build.label, [_identify_report(*report) for _, report in build.reports]])
            for name, (digest, data) in build.reports:
                rows.append((build.label, build.digest, name, data, digest))
                if (batch_bytes := batch_bytes + len(data)) >= _BATCH_BYTES:
                    writer.write_batch(pa.record_batch(list(zip(*rows, strict=True)), _SCHEMA))
                    rows, batch_bytes = [], 0
        if rows:
            writer.write_batch(pa.record_batch(list(zip(*rows, strict=True)), _SCHEMA))
    return digest_json(listing) if listing else None


def digest_bundle(path: Path) -> str | None:
    """Recompute the result of `write_bundle` from the file. Return None if the file is inconsistent."""
    builds: dict[tuple[str, str], tuple[list[str], list[str]]] = {}
    for batch in _iter_batches(_open_bundle(path)):
        for row in batch.to_pylist():
            digests, identities = builds.setdefault((row["job"], row["reports"]), ([], []))
            digests.append(row.get("digest") or digest_bytes(row["content"]))
            identities.append(_identify_report(row.get("digest") or "", row["content"]))
    if any(digest != _compute_build_digest(digests) for (_, digest), (digests, _) in builds.items()):
        return None
    return digest_json([[label, identities] for (label, _), (_, identities) in builds.items()])


def parse_bundles(paths: Sequence[Path]) -> Iterator[ParsedBatch]:
    """Distribute a large bundle among worker processes, because iterating over the cases holds the GIL."""
    batch_count = sum(_open_bundle(path).num_record_batches for path in paths)
    worker_count = min((os.cpu_count() or 1) - 1, batch_count // _MIN_BATCHES_PER_WORKER, _MAX_WORKERS)
    with ExitStack() as stack, progress.track_task("Parsing reports", batch_count) as advance:
        workers = [_start_worker(stack) for _ in range(worker_count)]
        batches = (batch for path in paths for batch in _iter_batches(_open_bundle(path)))
        for local_batch in batches:
            assignments = list(zip(workers, batches, strict=False))
            try:
                for worker, batch in assignments:
                    pickle.dump(batch["content"].to_pylist(), worker.stdin)
                    worker.stdin.flush()
                yield ParsedBatch(
                    _describe_reports(local_batch), junit_cases.parse_reports(local_batch["content"].to_pylist())
                )
                for worker, batch in assignments:
                    yield ParsedBatch(_describe_reports(batch), junit_cases.CaseBatch(*pickle.load(worker.stdout)))
            except (EOFError, BrokenPipeError) as error:
                raise ColemanError("A process that parsed reports was killed. Run the command again.") from error
            advance(1 + len(assignments))


def _describe_reports(batch: pa.RecordBatch) -> pa.RecordBatch:
    if "digest" in batch.column_names:
        digests = batch["digest"].to_pylist()
    else:
        digests = map(digest_bytes, batch["content"].to_pylist())
    hashes = pa.array(list(map(compute_report_hash, digests)), pa.uint64())
    return batch.select(["job", "reports", "file"]).append_column("hash", hashes)


def _identify_report(original_digest: str, content: bytes) -> str:
    return original_digest + digest_bytes(content)


def _start_worker(stack: ExitStack) -> Any:
    # `multiprocessing` would execute the caller's script again, or fork Polars's threads.
    command = [sys.executable, "-P", "-m", junit_cases.__name__]
    pipe = subprocess.PIPE
    worker = stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL))
    stack.callback(worker.kill)
    return worker


def _compute_build_digest(digests: list[str]) -> str:
    return digest_bytes("".join(sorted(digests)).encode())


def _open_bundle(path: Path) -> pa.ipc.RecordBatchFileReader:
    return pa.ipc.open_file(pa.OSFile(os.fsencode(path)), options=pa.ipc.IpcReadOptions(use_threads=False))


def _iter_batches(bundle: pa.ipc.RecordBatchFileReader) -> Iterator[pa.RecordBatch]:
    return map(bundle.get_batch, range(bundle.num_record_batches))
