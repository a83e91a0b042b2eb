"""`coleman faults import`: stores external observations as a trial, validated like a collected one."""

from collections import defaultdict
from operator import itemgetter
from pathlib import Path

import polars as pl
from pydantic import ValidationError

from coleman_core.errors import ColemanError, format_validation_error
from coleman_core.evidence.cells import find_cell, list_cell_ids, list_preset_ids
from coleman_core.evidence.datasets import publish_dataset
from coleman_core.evidence.imported_rows import ImportedOrder, encode_imported_rows, find_conflicting_row
from coleman_core.evidence.importers.report_reader import LABEL_COLUMNS, read_report
from coleman_core.evidence.index import TrialIndex, publish_index
from coleman_core.evidence.plans import (
    ImportedContext,
    TrialPlan,
    has_plan,
    publish_plan,
    read_plan,
    validate_cell_count,
)
from coleman_core.evidence.recipe import FaultMetadata
from coleman_core.evidence.repository import compute_identity
from coleman_core.evidence.schemas import ROW_SCHEMA
from coleman_core.harnesses.base import MAX_TESTS
from coleman_core.sources.cache import Pin, cache_bytes, cache_file
from coleman_core.store.digests import digest_bytes, digest_file
from coleman_core.store.documents import encode_document
from coleman_core.store.identifiers import validate_identifier
from coleman_core.store.publish import create_staging_directory
from coleman_core.store.workspace import Workspace


def import_report(
    workspace: Workspace, report: Path, encoding: str | None = None, **default_labels: str | None
) -> TrialIndex:
    """`default_labels` may set `trial`, `cell`, `project` and `fault`, for a report that has no such column."""
    digest = digest_file(report)
    frame = read_report(report, encoding)
    if untagged_tests := [] if default_labels.get("cell") else frame.filter(cell="")["test"].head(1).to_list():
        raise ColemanError(f"{report} does not name a cell for {untagged_tests[0]}. Add a cell column, or pass --cell.")
    frame = frame.with_columns(pl.col("cell").replace("", default_labels.get("cell") or ""))
    labels: dict[tuple[str, str], set[str]] = defaultdict(set)
    for row_labels in frame.select(LABEL_COLUMNS).unique(maintain_order=True).iter_rows(named=True):
        for name in LABEL_COLUMNS:
            labels[name, "" if name == "trial" else row_labels["cell"]] |= {
                value for value in (row_labels[name], default_labels.get(name)) if value
            }
    for (name, _), values in labels.items():
        if len(values) > 1:
            raise ColemanError(
                f"{report} and the options give several {name}s: {', '.join(sorted(values)):.200}. Keep one."
            )
    label_values = {key: value for key, values in labels.items() for value in values}
    if ("trial", "") not in label_values:
        raise ColemanError(f"{report} does not name a trial. Pass --trial.")
    trial = validate_identifier("trial ID", label_values["trial", ""])
    validate_cell_count(frame["cell"].n_unique())
    rows_by_cell, contexts, cached_files = {}, [], list[bytes]()
    for (cell,), rows in sorted(frame.partition_by("cell", as_dict=True).items(), key=itemgetter(0)):
        _validate_rows(report, cell, rows)
        rows_by_cell[cell] = rows.select(*ROW_SCHEMA).sort("test", "role", maintain_order=True)
        data, order = encode_imported_rows(rows_by_cell[cell]), _encode_order(rows)
        cached_files += filter(None, (data, order))
        metadata = _build_fault_metadata(workspace, cell, label_values)
        order_digest = digest_bytes(order) if order else None
        contexts.append(
            ImportedContext(recipe=metadata, report=digest, rows=digest_bytes(data), test_order=order_digest)
        )
    if has_plan(workspace, trial):
        _require_same_contexts(read_plan(workspace, trial), contexts)
    with create_staging_directory(workspace.cache):  # `coleman gc` keeps the sources until the plan refers to them.
        cache_file(workspace, report, Pin(sha256=digest))
        for data in cached_files:
            cache_bytes(workspace, data)
        plan = publish_plan(workspace, trial, contexts)
    _require_same_contexts(plan, contexts)
    datasets = (publish_dataset(workspace, plan, cell, imported_rows=rows) for cell, rows in rows_by_cell.items())
    return publish_index(workspace, trial, datasets)


def _validate_rows(report: Path, cell: str, rows: pl.DataFrame) -> None:
    if conflict := find_conflicting_row(rows.select(*ROW_SCHEMA)):
        raise ColemanError(
            f"{report} has different results for {conflict['test']} in the {conflict['role']} role of {cell}. "
            "Import each execution as a separate trial."
        )
    if rows["test"].n_unique() > MAX_TESTS:
        raise ColemanError(f"{cell} exceeds the limit of {MAX_TESTS:,} tests per cell. Split it.")


def _encode_order(rows: pl.DataFrame) -> bytes | None:
    tests = rows.filter(role="buggy")["test"].unique(maintain_order=True)
    return None if tests.is_sorted() else encode_document(ImportedOrder(tests=tests.to_list()))


def _build_fault_metadata(workspace: Workspace, cell: str, label_values: dict[tuple[str, str], str]) -> FaultMetadata:
    """A cell of the workspace, or a preset, contributes its declared tests and limitations."""
    # Cells of unknown projects count as one project, never as many.
    values = {"id": validate_identifier("cell ID", cell), "project": "unknown", "fault": cell}
    if cell in (*list_cell_ids(workspace), *list_preset_ids()):
        values = find_cell(workspace, cell).recipe.model_dump(include=set(FaultMetadata.model_fields))
    try:
        return FaultMetadata.model_validate(
            values | {name: label_values[name, cell] for name in values if (name, cell) in label_values}
        )
    except ValidationError as error:
        raise ColemanError(
            f"The cell {cell} has a bad {format_validation_error(error)}. Correct the report."
        ) from error


def _require_same_contexts(plan: TrialPlan, contexts: list[ImportedContext]) -> None:
    if plan.cells != {context.recipe.id: compute_identity(context) for context in contexts}:
        raise ColemanError(f"Trial {plan.trial} has other observations, and is immutable. Choose a new trial ID.")
