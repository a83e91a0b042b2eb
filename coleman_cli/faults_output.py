"""Prints a trial's matrix, a cell's pairs and a test's diagnostics.

`queries` is imported inside functions, so that `faults run` starts its roles before it loads Polars.
"""

from collections.abc import Mapping

import typer

from coleman_cli.output import print_json, print_table, print_text
from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.evidence.datasets import Dataset, load_dataset
from coleman_core.evidence.index import TrialIndex
from coleman_core.evidence.observations import PairCounts
from coleman_core.evidence.plans import CellContext
from coleman_core.evidence.repository import is_trial_complete
from coleman_core.store.workspace import Workspace

_PAIR_CLASSES = list(PairCounts.model_fields)
_OPTIONAL_MATRIX_COLUMNS = ("order_dependent", "published", "known_triggers", "limit_reached")
_PAIR_TABLE_COLUMNS = ("trigger", "pair", "buggy", "fixed", "test")
_GUARDS_BY_LIMIT = {"deadline": "seconds", "memory": "memory_mib", "pids": "pids", "tmpfs": "tmpfs_mib"}
_OUTPUT_TAIL_LINES = 20
_ADVICE_BY_STATUS = {
    "interrupted": "was interrupted, and is never run again. Choose a new trial ID",
    "compile_failed": "does not compile or import",
    "no_tests": "has no tests. Check the fixture",
    "too_many_tests": "has more than 100,000 tests. Split the fixture",
    "timeout": "timed out. If it only needs more time, raise guards.seconds and choose a new trial ID",
    "crashed": "exited before its last test finished",
    "malformed": "wrote an inconsistent packet, so none of its verdicts count",
}


def print_trial_result(workspace: Workspace, index: TrialIndex, as_json: bool, totals: Mapping[str, object]) -> None:
    """Print the result of a collection or an import, and exit with status 2 if the trial is incomplete."""

    trial = index.document.trial
    print_matrix(workspace, trial, as_json, {"index": index.path, **totals})
    for entry in index.document.cells:
        for role, status in entry.summary.statuses.items() if entry.summary else ():
            if status in _ADVICE_BY_STATUS:
                progress.report_message(
                    f"{entry.cell}/{role} {_ADVICE_BY_STATUS[status]}. See `coleman faults show {trial} {entry.cell}`."
                )
    if not index.complete:
        raise typer.Exit(2)


def print_matrix(workspace: Workspace, trial: str, as_json: bool, extra: dict[str, object]) -> None:
    from coleman_core.evidence.queries import query_matrix

    frame, complete = query_matrix(workspace, trial), is_trial_complete(workspace, trial)
    for cell in frame.filter("identical_sources")["cell"]:
        _warn_of_identical_sources(cell)
    if as_json:
        print_json({"trial": trial, "complete": complete, **extra, "cells": frame.drop("trial").to_dicts()})
        return
    columns = ["cell", "triggers", *_PAIR_CLASSES, *(name for name in _OPTIONAL_MATRIX_COLUMNS if frame[name].count())]
    table = frame.select(columns if complete else [*columns, "buggy", "fixed"])
    print_table(table.columns, table.rows())
    index_note = f" Index: {extra['index']}" if extra else ""
    print_text(f"\nTrial {trial} is {'complete' if complete else 'incomplete'}.{index_note}")


def print_pairs(workspace: Workspace, trial: str, cell: str, *, output: bool, show_all: bool, as_json: bool) -> None:
    from coleman_core.evidence.queries import query_pairs
    from coleman_core.evidence.triggers import build_test_lists, sort_by_relevance

    dataset = load_dataset(workspace, trial, cell)
    frame = query_pairs(workspace, trial, cell).drop("trial", "cell")
    test_lists = build_test_lists(frame)
    triggers, passing_tests = test_lists["FAIL_TO_PASS"], test_lists["PASS_TO_PASS"]
    if isinstance(dataset.context, CellContext) and dataset.context.has_identical_sources:
        _warn_of_identical_sources(cell)
    if as_json:
        outputs = (
            {"output": {capture.key.role: capture.read_output() for capture in dataset.captures[:2]}} if output else {}
        )
        summary = dataset.summary.model_dump()
        print_json({"triggers": len(triggers), **summary, **test_lists, "pairs": frame.to_dicts(), **outputs})
        return
    known_triggers, rows = set(dataset.context.recipe.known_triggers), []
    for row in sort_by_relevance(frame).to_dicts():
        notes = [None if row["trigger"] else row["reason"], row["alone"] and f"alone: {row['alone']}"]
        notes += [row["order_dependent"] and "order-dependent", row["flaky"] and "flaky"]
        if known_triggers and bool(row["trigger"]) != (row["test"] in known_triggers):
            notes.append("not in known_triggers" if row["trigger"] else "in known_triggers")
        if show_all or row["pair"] != "both_pass" or any(notes):
            rows.append([*(row[name] for name in _PAIR_TABLE_COLUMNS), "; ".join(filter(None, notes))])
    if rows:
        print_table([*_PAIR_TABLE_COLUMNS, "notes"], rows)
        print_text()
    hint = " Pass --all to list them." if len(rows) < frame.height else ""
    print_text(f"Triggers: {len(triggers):,}. Tests that pass in both roles: {len(passing_tests):,}.{hint}")
    if absent_triggers := sorted(known_triggers - set(frame["test"])):
        print_text("\n- ".join(["\nKnown triggers that neither role has:", *absent_triggers]))
    _print_captures(dataset, output)
    if limitations := dataset.context.recipe.limitations:
        print_text("\n- ".join(["\nLimitations:", *limitations]))


def _print_captures(dataset: Dataset, output: bool) -> None:
    for capture in dataset.captures[:2]:
        status = dataset.summary.statuses[capture.key.role]
        limit = capture.execution.process.limit_reached if capture.execution else None
        if output or limit or status != "complete":
            problems = "\n".join([capture.packet.problem, *capture.packet.load_errors.values()]).strip()
            output_tail = "\n".join(capture.read_output().strip().splitlines()[-_OUTPUT_TAIL_LINES:])
            text = capture.read_output() if output else problems or output_tail
            limit_note = f", and reached guards.{_GUARDS_BY_LIMIT[limit]}" if limit else ""
            print_text(f"\n--- {capture.key.role}: {status}{limit_note}\n{text}".rstrip())


def _warn_of_identical_sources(cell: str) -> None:
    progress.report_message(
        f"Warning: the buggy and fixed sources of {cell} are identical, so its tests cannot show a fault. "
        "Check the recipe's commits and paths."
    )


def print_test_diagnostics(workspace: Workspace, trial: str, cell: str, test: str, as_json: bool) -> None:
    from coleman_core.evidence.triggers import add_trigger_column

    dataset = load_dataset(workspace, trial, cell)
    test_ids = dataset.pairs["test"].to_list()
    matches = [test] if test in test_ids else [name for name in test_ids if test in name]
    if len(matches) != 1:
        raise ColemanError(f"{len(matches)} tests match {test!r}. `coleman faults show {trial} {cell}` lists them.")
    pair = add_trigger_column(dataset.pairs, dataset.observations).row(test_ids.index(matches[0]), named=True)
    observations = dataset.observations.filter(test=matches[0]).drop("trial", "cell", "test").to_dicts()
    if as_json:
        print_json(pair | {"observations": observations})
        return
    trigger_note = f"trigger ({pair['trigger']}), " if pair["trigger"] else ""
    print_text(f"{matches[0]}: {trigger_note}{pair['pair']}" + (f" ({pair['reason']})" if pair["reason"] else ""))
    for row in observations:
        duration = "" if row["elapsed_ns"] is None else f" in {row['elapsed_ns'] / 1e6:,.3f} ms"
        print_text(f"\n--- {row['role']}: {row['outcome']}{duration}\n{row['diagnostic'] or ''}".rstrip())
