"""Mutations of trials. Each updates the digests, identities and checksums that depend on the mutated file."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path

import polars as pl

from coleman_core.audit.fixture_store import create_isolated_workspace
from coleman_core.audit.mutators import (
    MutationsByRule,
    Mutator,
    build_faults,
    drop_first_row,
    duplicate_first_row,
    edit_document,
    find_first_path,
    get_entry_directory,
    get_home_directory,
    read_body,
    replace_file,
    rewrite_and_update_digests,
    set_columns,
    set_fields,
    swap_paths,
    transform_bytes,
    truncate_parquet,
)
from coleman_core.evidence.plans import ImportedContext
from coleman_core.evidence.repository import compute_identity
from coleman_core.sources.cache import cache_bytes, get_cache_path
from coleman_core.store.documents import encode_with_checksum, read_document

_PLAN, _INDEX, _CELL = "trials/complete/plan.json", "trials/complete/index/*.json", "trials/complete/cells/sample"
_CONTEXT, _MARKER, _CAPTURE, _PACKET = (
    f"{_CELL}/{name}"
    for name in ("context.json", "buggy/started.json", "buggy/result/capture.json", "buggy/result/packet.log")
)
_SUMMARY, _OBSERVATIONS, _PAIRS = (
    f"{_CELL}/dataset/{name}" for name in ("dataset.json", "observations.parquet", "pairs.parquet")
)
_INTERRUPTED, _IMPORTED = "trials/interrupted/cells/sample", "trials/imported/cells/regular"


def _get_path_in_trial(trial: str, path: Path) -> Path:
    entry = get_entry_directory(path)
    return entry.with_name(trial) / path.relative_to(entry)


def _copy_from_other_trial(path: Path) -> None:
    rewrite_and_update_digests(path, _get_path_in_trial("interrupted", path).read_bytes())


def _swap_roles(path: Path) -> None:
    cell = find_first_path(get_entry_directory(path), "cells/sample")
    swap_paths(path, cell / "fixed" / path.relative_to(cell / "buggy"))


def _transform_lines(transform: Callable[[list[bytes]], list[bytes]]) -> Mutator:
    return transform_bytes(lambda data: b"".join(transform(re.findall(rb".+\n", data))))


def _set_all_tests_passed(dataset: Path) -> None:
    """Change the observations, pairs and counts consistently, but not the packets."""
    set_columns(outcome=pl.lit("pass"))(dataset / "observations.parquet")
    set_columns(buggy=pl.lit("pass"), pair=pl.lit("both_pass"))(dataset / "pairs.parquet")
    set_fields("summary.counts", expected=0, both_pass=4)(dataset / "dataset.json")


def _write_completion_marker(trial: Path) -> None:
    replace_file(
        trial / "complete.json",
        encode_with_checksum({"schema_version": 1, "index": find_first_path(trial, "index/*.json").stem}),
    )


def _hide_interruption(trial: Path) -> None:
    _write_completion_marker(trial)
    set_fields("summary.statuses", fixed="complete")(trial / "cells/sample/dataset/dataset.json")


def _add_imported_row(**values: object) -> Mutator:
    """Return a mutator that caches the imported rows again, plus a copy of the first row updated with `values`."""

    def mutate(cell: Path) -> None:
        workspace, context = create_isolated_workspace(get_home_directory(cell)), cell / "context.json"
        body = read_body(get_cache_path(workspace, read_body(context)["rows"]))
        body["rows"].append(body["rows"][0] | values)
        set_fields(rows=cache_bytes(workspace, encode_with_checksum(body)).sha256)(context)
        set_fields("cells", regular=compute_identity(read_document(context, ImportedContext)))(
            get_entry_directory(cell) / "plan.json"
        )

    return mutate


def _change_toolchain(context: Path) -> None:
    """Leave the plan's digest of the context unchanged."""
    body = read_body(context)
    replace_file(context, encode_with_checksum(body | {"runtime": body["runtime"] | {"toolchain": "CPython 2.7"}}))


_MUTATIONS: MutationsByRule = {
    "evidence.misplaced": [
        ("swapped roles", f"{_CELL}/buggy", _swap_roles),
        ("a marker from another trial", _MARKER, _copy_from_other_trial),
        (
            "a trial copied under a new ID",
            "trials/complete",
            lambda path: shutil.copytree(path, path.with_name("again")),
        ),
        ("a cell that was never planned", _CELL, lambda path: shutil.copytree(path, path.with_name("extra"))),
        (
            "a cell omitted from the plan",
            "trials/imported/plan.json",
            edit_document(lambda body: body["cells"].pop("reversed")),
        ),
        ("a context renamed", _CONTEXT, set_fields("recipe", id="another")),
        ("changed pins", "sources/sample/*.json", set_fields("buggy", origin="elsewhere")),
    ],
    "evidence.unplanned": [
        ("another toolchain than planned", _CONTEXT, _change_toolchain),
        ("swapped cells", _IMPORTED, lambda path: swap_paths(path, path.with_name("reversed"))),
    ],
    "evidence.wrong-pin": [
        ("a pin that the recipe does not specify", _CONTEXT, set_fields("recipe.buggy", sha256="0" * 64)),
        ("a source of another origin", _CONTEXT, set_fields("inputs.fixed", origin="sample/buggy")),
    ],
    "evidence.wrong-start": [
        ("swapped results", f"{_CELL}/buggy/result", _swap_roles),
        ("a capture from another trial", _CAPTURE, _copy_from_other_trial),
        ("a role started in another context", _MARKER, set_fields(context="0" * 64)),
    ],
    "evidence.contradiction": [
        ("process facts on an interrupted role", _CAPTURE, set_fields(status="interrupted")),
        (
            "an interrupted role marked as complete",
            f"{_INTERRUPTED}/fixed/result/capture.json",
            set_fields(status="complete"),
        ),
        ("a timeout shorter than its limit", _CAPTURE, set_fields("execution.process", limit_reached="deadline")),
        ("another time limit than the recipe's", _CAPTURE, set_fields("execution.process.enforced", seconds=600.0)),
        ("an emptied output log", f"{_CELL}/buggy/result/output.log", transform_bytes(lambda data: b"")),
    ],
    "evidence.unsupported-status": [
        ("a packet from another trial", _PACKET, _copy_from_other_trial),
        ("a packet without its trailer", _PACKET, _transform_lines(lambda lines: lines[:-1])),
        (
            "a packet with two verdicts for one test",
            _PACKET,
            _transform_lines(lambda lines: [*lines[:-1], *lines[-2:]]),
        ),
        (
            "a packet without its failure",
            _PACKET,
            _transform_lines(lambda lines: [line for line in lines if b'"fail"' not in line]),
        ),
        ("a packet with a negative time", _PACKET, transform_bytes(lambda data: re.sub(rb'(_ns": ?)', rb"\1-", data))),
        ("a finished role marked as crashed", _CAPTURE, set_fields(status="crashed")),
    ],
    "evidence.wrong-observations": [
        ("a changed verdict in a packet", _PACKET, transform_bytes(lambda data: data.replace(b'"fail"', b'"pass"'))),
        ("a changed verdict", _OBSERVATIONS, set_columns(outcome=pl.lit("pass"))),
        ("a changed verdict, with its pair and counts", f"{_CELL}/dataset", _set_all_tests_passed),
        ("a dropped observation", _OBSERVATIONS, drop_first_row),
        ("a duplicate observation", _OBSERVATIONS, duplicate_first_row),
        ("a changed diagnostic", _OBSERVATIONS, set_columns(diagnostic=pl.col("diagnostic") + "!")),
        ("observations that are not Parquet", _OBSERVATIONS, truncate_parquet),
        ("observations from another trial", _OBSERVATIONS, _copy_from_other_trial),
        ("a backdated capture", _MARKER, set_fields(started_ns=1)),
        ("another time zone, with every digest updated", _CONTEXT, set_fields("recipe", timezone="Asia/Tokyo")),
        (
            "a zero instead of an unavailable test time",
            f"{_IMPORTED}/dataset/observations.parquet",
            set_columns(elapsed_ns=pl.col("elapsed_ns").fill_null(0), elapsed_status=pl.lit("observed")),
        ),
    ],
    "evidence.wrong-pairs": [
        ("a changed pair class", _PAIRS, set_columns(pair=pl.lit("expected"))),
        ("a dropped pair", _PAIRS, drop_first_row),
        ("a duplicate pair", _PAIRS, duplicate_first_row),
        (
            "inconclusive pairs marked as expected",
            f"{_INTERRUPTED}/dataset/pairs.parquet",
            set_columns(pair=pl.lit("expected")),
        ),
    ],
    "evidence.wrong-summary": [
        ("a changed count of pairs", _SUMMARY, set_fields("summary.counts", expected=2, both_pass=2)),
        ("a hidden duplicate", f"{_IMPORTED}/dataset/dataset.json", set_fields("summary", duplicates_excluded=0)),
        ("a false complete.json, with the statuses to match", "trials/interrupted", _hide_interruption),
    ],
    "evidence.conflicting-rows": [("two imported results for one test", _IMPORTED, _add_imported_row(outcome="pass"))],
    "evidence.wrong-index": [
        ("more faults than cells", _INDEX, set_fields(faults=2)),
        ("a changed count in the index", _INDEX, set_fields("cells.0.summary.counts", expected=4)),
        (
            "a cell omitted from the index",
            "trials/imported/index/*.json",
            edit_document(lambda body: body["cells"].pop(0)),
        ),
        (
            "an index from another trial",
            "trials/interrupted/index/*",
            lambda path: shutil.copy(path, _get_path_in_trial("complete", path)),
        ),
    ],
    "evidence.not-complete": [("a false complete.json", "trials/interrupted", _write_completion_marker)],
    "store.missing-file": [
        (
            "a complete.json from another trial",
            "trials/complete/complete.json",
            lambda path: path.rename(_get_path_in_trial("interrupted", path)),
        ),
    ],
    "store.invalid-document": [
        ("evidence marked as admitted", _SUMMARY, set_fields("summary", admission="admitted")),
        ("a fractional process time", _CAPTURE, set_fields("execution.process", elapsed_ns=0.5)),
        ("a cell ID with a path traversal", _PLAN, set_fields("cells", **{"../x": "0" * 64})),
        ("an imported time that is also unavailable", _IMPORTED, _add_imported_row(elapsed_status="unavailable")),
    ],
}
FAULTS = build_faults("trial", _MUTATIONS)
