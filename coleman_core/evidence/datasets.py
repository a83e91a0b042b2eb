"""A cell's controlled dataset in one trial. Loading one recomputes it from the captures and compares.

Polars is imported inside functions, so that capturing a role or listing trials does not load it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import NonNegativeInt

from coleman_core.errors import ColemanError
from coleman_core.evidence.alignment import align_packets
from coleman_core.evidence.captures import Capture, read_capture
from coleman_core.evidence.harness_protocol import Packet
from coleman_core.evidence.observations import (
    Observation,
    Pair,
    PairCounts,
    add_isolated_result,
    count_pairs,
    is_trigger,
    list_observations,
    pair_observations,
)
from coleman_core.evidence.plans import CellContext, ImportedContext, TrialPlan, read_context, read_plan
from coleman_core.evidence.recipe import ROLES
from coleman_core.evidence.repository import CaptureKey, compute_identity, format_cell_directory
from coleman_core.evidence.small_files import read_small_document, verify_small_file
from coleman_core.sources.cache import verify_cached_file
from coleman_core.store.artifacts import ManifestFile, publish_artifact
from coleman_core.store.documents import Document, Identifier, Model, Sha256
from coleman_core.store.file_records import FileRecord, compute_file_record
from coleman_core.store.findings import Rule, RuleViolationError
from coleman_core.store.workspace import Workspace

if TYPE_CHECKING:
    import polars as pl

    from coleman_core.evidence.schemas import Columns

type CaptureGetter = Callable[[CaptureKey, CellContext], Capture]

_MAX_BATCH_ROWS = 20_000

WRONG_SUMMARY = Rule("evidence.wrong-summary", "A dataset's counts or captures do not match its packets.")
WRONG_TABLE_RULES = {
    "observations": Rule("evidence.wrong-observations", "A dataset's observations do not match its packets."),
    "pairs": Rule("evidence.wrong-pairs", "A dataset's pairs do not follow from its observations."),
}


class EvidenceClaims(Model):
    """The limits of this evidence, stored with every dataset and index."""

    admission: Literal["not_evaluated"] = "not_evaluated"
    generalization: Literal["insufficient_evidence"] = "insufficient_evidence"
    history: Literal["constructed"] = "constructed"


class DatasetSummary(EvidenceClaims):
    trial: Identifier
    cell: Identifier
    context: Sha256
    statuses: dict[str, str]
    # The identity of each capture, which covers its packet's digest.
    captures: dict[str, Sha256]
    input_rows: NonNegativeInt
    observations: NonNegativeInt
    duplicates_excluded: NonNegativeInt
    counts: PairCounts
    # None unless triggers were run alone.
    order_dependent: NonNegativeInt | None

    @property
    def complete(self) -> bool:
        return all(status in ("complete", "imported") for status in self.statuses.values())


class DatasetFiles(Model):
    observations: FileRecord
    pairs: FileRecord


class DatasetManifest(Document):
    summary: DatasetSummary
    files: DatasetFiles


DATASET_MANIFEST = ManifestFile("dataset.json", DatasetManifest)


@dataclass(frozen=True)
class Dataset:
    summary: DatasetSummary
    context: CellContext | ImportedContext
    directory: Path
    captures: list[Capture]
    # Of the tables `observations` and `pairs`.
    columns: dict[str, Columns]

    @cached_property
    def observations(self) -> pl.DataFrame:
        return self._build_table("observations")

    @cached_property
    def pairs(self) -> pl.DataFrame:
        return self._build_table("pairs")

    @property
    def identity(self) -> str:
        return compute_identity(self.summary)

    def _build_table(self, name: str) -> pl.DataFrame:
        from coleman_core.evidence.schemas import build_table

        return build_table(name, self.columns[name])


def format_dataset_directory(workspace: Workspace, trial: str, cell: str) -> str:
    return f"{format_cell_directory(workspace, trial, cell)}/dataset"


def get_dataset_directory(workspace: Workspace, trial: str, cell: str) -> Path:
    return Path(format_dataset_directory(workspace, trial, cell))


def publish_dataset(
    workspace: Workspace,
    plan: TrialPlan,
    cell: str,
    get_capture: CaptureGetter | None = None,
    imported_rows: pl.DataFrame | None = None,
) -> Dataset:
    """Publish the dataset, or verify the stored one. `get_capture` defaults to reading stored captures.

    `imported_rows` are the rows that the caller has just cached for an imported cell.
    """
    from coleman_core.tables.parquet import write_parquet

    context = read_context(workspace, plan, cell)
    if get_dataset_directory(workspace, plan.trial, cell).exists():
        return read_dataset(workspace, plan, cell)
    dataset = _compute_dataset(workspace, plan, context, get_capture or partial(read_capture, workspace), imported_rows)

    def write_files(staging_directory: Path) -> DatasetManifest:
        records = {}
        for name in WRONG_TABLE_RULES:
            write_parquet(path := staging_directory / f"{name}.parquet", getattr(dataset, name))
            records[name] = compute_file_record(path)
        return DatasetManifest(summary=dataset.summary, files=DatasetFiles(**records))

    is_published = publish_artifact(workspace, dataset.directory, DATASET_MANIFEST, write_files)
    return dataset if is_published else read_dataset(workspace, plan, cell)


def load_dataset(workspace: Workspace, trial: str, cell: str) -> Dataset:
    """Read and verify a stored dataset. Nothing is executed."""
    plan = read_plan(workspace, trial)
    if cell in plan.cells and not get_dataset_directory(workspace, trial, cell).exists():
        raise ColemanError(f"{cell} has no dataset in trial {trial} yet. Run `coleman faults run --trial {trial}`.")
    return read_dataset(workspace, plan, cell)


def read_dataset(workspace: Workspace, plan: TrialPlan, cell: str) -> Dataset:
    from coleman_core.tables.parquet import read_parquet

    dataset, manifest = _recompute_dataset(workspace, plan, cell)
    for name, rule in WRONG_TABLE_RULES.items():
        path, expected = dataset.directory / f"{name}.parquet", getattr(dataset, name)
        matches = read_parquet(path, rule, expected.schema).equals(expected)
        rule.require(matches, path, f"the {name} differ from those recomputed from the packets")
    _verify_summary(dataset, manifest)
    return dataset


def iter_valid_datasets(workspace: Workspace, plan: TrialPlan, cells: Iterable[str]) -> Iterator[Dataset]:
    """Verify datasets in batches, since Polars takes longer to start reading a small file than to read it.

    A batch with an invalid or missing dataset is omitted. `read_dataset` then says what is wrong.
    """
    batch: list[Dataset] = []
    row_count = 0
    for cell in cells:
        with suppress(RuleViolationError):
            dataset, manifest = _recompute_dataset(workspace, plan, cell)
            _verify_summary(dataset, manifest)
            batch.append(dataset)
            row_count += dataset.summary.observations
        if row_count >= _MAX_BATCH_ROWS:
            yield from batch if _have_expected_tables(batch) else ()
            batch, row_count = [], 0
    yield from batch if batch and _have_expected_tables(batch) else ()


def _have_expected_tables(datasets: list[Dataset]) -> bool:
    import polars as pl

    from coleman_core.evidence.schemas import TABLE_SCHEMAS, build_table

    for name, schema in TABLE_SCHEMAS.items():
        paths, tables = (
            [f"{each.directory}/{name}.parquet" for each in datasets],
            [each.columns[name] for each in datasets],
        )
        expected = build_table(
            name, {column: [*chain.from_iterable(table[column] for table in tables)] for column in schema}
        )
        expected_paths = [path for path, table in zip(paths, tables, strict=True) for _ in table["test"]]
        try:
            actual = pl.scan_parquet(
                paths, glob=False, hive_partitioning=False, schema=schema, include_file_paths="path"
            ).collect()
        except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
            return False
        if actual.drop_in_place("path").to_list() != expected_paths or not actual.equals(expected):
            return False
    return True


def _recompute_dataset(workspace: Workspace, plan: TrialPlan, cell: str) -> tuple[Dataset, DatasetManifest]:
    """Also verify the digests of the stored tables."""
    context = read_context(workspace, plan, cell)
    dataset = _compute_dataset(workspace, plan, context, partial(read_capture, workspace, context_id=plan.cells[cell]))
    directory = format_dataset_directory(workspace, plan.trial, cell)
    manifest = read_small_document(f"{directory}/{DATASET_MANIFEST.name}", DatasetManifest)
    for name in WRONG_TABLE_RULES:
        verify_small_file(f"{directory}/{name}.parquet", getattr(manifest.files, name))
    return dataset, manifest


def _verify_summary(dataset: Dataset, manifest: DatasetManifest) -> None:
    if manifest.summary != dataset.summary:
        fields = ", ".join(name for name, value in manifest.summary if value != getattr(dataset.summary, name))
        WRONG_SUMMARY.require(not fields, dataset.directory / DATASET_MANIFEST.name, f"the recomputed {fields} differ")


def _compute_dataset(
    workspace: Workspace,
    plan: TrialPlan,
    context: CellContext | ImportedContext,
    get_capture: CaptureGetter,
    imported_rows: pl.DataFrame | None = None,
) -> Dataset:
    from coleman_core.evidence.imported_rows import read_imported_rows
    from coleman_core.evidence.schemas import build_observation_columns, build_pair_columns

    trial, cell, context_id = plan.trial, context.recipe.id, plan.cells[context.recipe.id]
    observations: list[Observation] | pl.DataFrame
    if isinstance(context, CellContext):
        captures, collected, pairs, statuses = _pair_captures(trial, context, get_capture)
        input_rows, observations = len(collected), sorted(collected, key=attrgetter("test", "role"))
    else:
        if imported_rows is None:
            imported_rows = read_imported_rows(verify_cached_file(workspace, context.rows))
        input_rows = len(imported_rows)
        observations = imported_rows.unique(["test", "role"], maintain_order=True).sort("test", "role")
        reported_roles = set(observations["role"].unique())
        statuses = {role: "imported" if role in reported_roles else "no_tests" for role in ROLES}
        outcomes = zip(*(observations[name].to_list() for name in ("test", "role", "outcome")), strict=True)
        captures, pairs = [], pair_observations(outcomes, context.recipe.tests, statuses)
    directory = get_dataset_directory(workspace, trial, cell)
    summary = DatasetSummary(
        trial=trial,
        cell=cell,
        context=context_id,
        statuses=statuses,
        captures={capture.key.relative_path: capture.identity for capture in captures},
        input_rows=input_rows,
        observations=len(observations),
        duplicates_excluded=input_rows - len(observations),
        counts=count_pairs(pairs),
        order_dependent=sum(bool(pair.order_dependent) for pair in pairs) if len(captures) > 2 else None,
    )
    # An import's context covers its rows, and an observation's identity must not depend on its outcome.
    observation_context = context_id if captures else compute_identity(context.recipe)
    columns = {
        "observations": build_observation_columns(trial, cell, observation_context, observations),
        "pairs": build_pair_columns(trial, cell, pairs),
    }
    return Dataset(summary, context, directory, captures, columns)


def align_captures(context: CellContext, captures: Sequence[Capture]) -> list[Packet]:
    """Return the buggy and the fixed packet with the IDs of the dataset. Each keeps its order of execution."""
    buggy, fixed = (capture.packet for capture in captures[:2])
    if context.inputs.runner_protocol == 1:
        return [buggy, fixed]
    return align_packets(buggy, fixed, is_order_stable=context.recipe.order == "project")


def _pair_captures(
    trial: str, context: CellContext, get_capture: CaptureGetter
) -> tuple[list[Capture], list[Observation], list[Pair], dict[str, str]]:
    recipe = context.recipe
    captures = [get_capture(CaptureKey(trial, recipe.id, role), context) for role in ROLES]
    is_legacy = context.inputs.runner_protocol == 1
    packets = align_captures(context, captures)
    observations = [row for pair in zip(captures, packets, strict=True) for row in list_observations(*pair)]
    known_tests = [*recipe.tests, *(test for packet in packets for test in packet.discovered)]
    statuses: dict[str, str] = {role: packet.status for role, packet in zip(ROLES, packets, strict=True)}
    pairs = pair_observations(observations, known_tests, statuses)
    for index, pair in enumerate(pairs):
        is_selected = pair.pair == "expected" if is_legacy else is_trigger(pair.buggy, pair.fixed)
        # A runner cannot select a test by an ID that only the alignment gave it.
        if recipe.run_triggers_alone and is_selected and pair.test in captures[0].packet.discovered:
            isolated_captures = [get_capture(CaptureKey(trial, recipe.id, role, pair.test), context) for role in ROLES]
            pairs[index] = add_isolated_result(pair, *isolated_captures)
            captures += isolated_captures
    return captures, observations, pairs, statuses
