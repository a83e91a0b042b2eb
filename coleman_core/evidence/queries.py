"""The evidence of one trial or of all, as Polars frames. Files are verified against their digests when read."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from coleman_core.errors import ColemanError
from coleman_core.evidence.captures import CAPTURE_MANIFEST, RESULT_DIRECTORY
from coleman_core.evidence.cells import list_cell_ids
from coleman_core.evidence.datasets import DATASET_MANIFEST, get_dataset_directory
from coleman_core.evidence.observations import PairCounts
from coleman_core.evidence.plans import CellContext, read_context, read_plan
from coleman_core.evidence.recipe import ROLES, FaultMetadata
from coleman_core.evidence.repository import CaptureKey, list_trial_ids
from coleman_core.evidence.schemas import MATRIX_COLUMNS, OBSERVATION_COLUMNS, PAIR_COLUMNS
from coleman_core.evidence.triggers import IS_TRIGGER, add_trigger_column
from coleman_core.store.file_records import verify_file
from coleman_core.store.workspace import Workspace
from coleman_core.tables.parquet import build_schema


def query_matrix(workspace: Workspace, trial: str | None = None) -> pl.DataFrame:
    """Return a row for each planned cell, with its roles' statuses and its pair counts: null without a dataset."""
    rows = []
    for plan in (read_plan(workspace, name) for name in _select_trials(workspace, trial)):
        for cell in sorted(plan.cells):
            context = read_context(workspace, plan, cell)
            fault = context.recipe
            row: dict[str, object] = {"trial": plan.trial, "cell": cell, "project": fault.project, "fault": fault.fault}
            if (directory := get_dataset_directory(workspace, plan.trial, cell)).exists():
                row |= _summarize_dataset(directory, fault)
                if isinstance(context, CellContext):
                    row["limit_reached"] = _format_reached_limits(workspace, plan.trial, cell)
                    row["identical_sources"] = context.has_identical_sources
            rows.append(row)
    return pl.DataFrame(rows, build_schema(MATRIX_COLUMNS))


def _summarize_dataset(directory: Path, fault: FaultMetadata) -> dict[str, object]:
    summary = DATASET_MANIFEST.read(directory).summary
    row: dict[str, object] = {
        **summary.statuses,
        **summary.counts.model_dump(),
        "triggers": summary.counts.expected,
        "order_dependent": summary.order_dependent,
        "published": _compare_with_published(fault, summary.counts),
    }
    # Every trigger that is not an assertion is an inconclusive pair.
    if summary.counts.inconclusive or fault.known_triggers:
        triggers = set(_read_tables([directory], "pairs", build_schema(PAIR_COLUMNS)).filter(IS_TRIGGER)["test"])
        row |= {"triggers": len(triggers), "known_triggers": _compare_triggers(set(fault.known_triggers), triggers)}
    return row


def _compare_triggers(known: set[str], observed: set[str]) -> str | None:
    if not known:
        return None
    differences = {"missing": known - observed, "unlisted": observed - known}
    counts = ", ".join(f"{len(tests)} {label}" for label, tests in differences.items() if tests)
    return f"differs: {counts}" if counts else "matches"


def _format_reached_limits(workspace: Workspace, trial: str, cell: str) -> str | None:
    limits = []
    for role in ROLES:
        manifest = CAPTURE_MANIFEST.read(CaptureKey(trial, cell, role).get_directory(workspace) / RESULT_DIRECTORY)
        if manifest.execution and (limit := manifest.execution.process.limit_reached):
            limits.append(f"{role}: {limit}")
    return ", ".join(limits) or None


def _compare_with_published(fault: FaultMetadata, counts: PairCounts) -> str | None:
    if not fault.published:
        return None
    differences = [
        f"{name} {expected_count}"
        for name, expected_count in fault.published.items()
        if expected_count != getattr(counts, name)
    ]
    return f"differs: {', '.join(differences)}" if differences else "matches"


def require_selection(workspace: Workspace, trial: str | None, cell: str | None) -> None:
    """A misspelled ID would otherwise give an empty frame, which reads as "no triggers"."""
    if trial is not None:
        read_plan(workspace, trial)
    if cell is not None and cell not in list_cell_ids(workspace):
        plans = (read_plan(workspace, name) for name in list_trial_ids(workspace))
        if not any(cell in plan.cells for plan in plans):
            raise ColemanError(f"There is no cell {cell!r}. `matrix()` lists the cells of every trial.")


def query_observations(workspace: Workspace, trial: str | None = None, cell: str | None = None) -> pl.DataFrame:
    return _read_tables(
        _list_dataset_directories(workspace, trial, cell), "observations", build_schema(OBSERVATION_COLUMNS)
    )


def query_pairs(workspace: Workspace, trial: str | None = None, cell: str | None = None) -> pl.DataFrame:
    """Return the pairs with the columns `trigger` and `flaky`. The second is computed over every trial."""
    observations = query_observations(workspace, None, cell)
    stored_pairs = _read_tables(_list_dataset_directories(workspace, trial, cell), "pairs", build_schema(PAIR_COLUMNS))
    selected_pairs = add_trigger_column(stored_pairs, observations)
    keys = ["trial", "cell", "test"]
    flaky_tests = _find_flaky_tests(observations).select(pl.col("trials").alias("trial"), "cell", "test", flaky=True)
    joined = selected_pairs.join(flaky_tests.explode("trial").unique(), on=keys, how="left", maintain_order="left")
    return joined.with_columns(pl.col("flaky").fill_null(False))


def query_flaky_tests(workspace: Workspace, cell: str | None = None) -> pl.DataFrame:
    """Return the tests whose outcome in one role differs between trials of the same context.

    A changed source or runtime is another experiment: a verdict that changes with it shows no flakiness.
    """
    return _find_flaky_tests(query_observations(workspace, None, cell))


def _find_flaky_tests(observations: pl.DataFrame) -> pl.DataFrame:
    return (
        observations.group_by("cell", "context", "test", "role")
        .agg(outcomes=pl.col("outcome"), trials=pl.col("trial"))
        .filter(pl.col("outcomes").list.n_unique() > 1)
        .drop("context")
        .sort("cell", "test", "role")
    )


def _select_trials(workspace: Workspace, trial: str | None) -> list[str]:
    return list_trial_ids(workspace) if trial is None else [trial]


def _list_dataset_directories(workspace: Workspace, trial: str | None, cell: str | None) -> list[Path]:
    directories = []
    for name in _select_trials(workspace, trial):
        cells = sorted(read_plan(workspace, name).cells) if cell is None else [cell]
        directories += [get_dataset_directory(workspace, name, cell_id) for cell_id in cells]
    return [directory for directory in directories if directory.exists()]


def _read_tables(directories: Sequence[Path], name: str, schema: pl.Schema) -> pl.DataFrame:
    files = [
        verify_file(directory / f"{name}.parquet", getattr(DATASET_MANIFEST.read(directory).files, name))
        for directory in directories
    ]
    return pl.scan_parquet(files, glob=False).collect() if files else pl.DataFrame(schema=schema)
