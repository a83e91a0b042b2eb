"""Reduces a cell's datasets in several trials to one test suite: its tests, their durations and its triggers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from coleman_core.errors import ColemanError
from coleman_core.evidence.coverage.queries import load_lines_by_test
from coleman_core.evidence.coverage.records import LineBitmaps
from coleman_core.evidence.datasets import Dataset, align_captures
from coleman_core.evidence.imported_rows import ImportedOrder
from coleman_core.evidence.observations import is_trigger
from coleman_core.evidence.plans import CellContext, ImportedContext
from coleman_core.sources.cache import verify_cached_file
from coleman_core.store.documents import read_document
from coleman_core.store.workspace import Workspace


@dataclass(frozen=True)
class Suite:
    workspace: Workspace
    # That of the first trial.
    context: CellContext | ImportedContext
    trial_count: int
    # Those that ran on the buggy revision, in their original order, without the flaky triggers.
    tests: list[str]
    # Medians in seconds, aligned with `tests`.
    durations: list[float | None]
    triggers: frozenset[str]
    flaky_triggers: frozenset[str]
    # The dataset whose trial has the cell's coverage.
    covered_dataset: Dataset | None

    @property
    def cell(self) -> str:
        return self.context.recipe.id

    @cached_property
    def coverage(self) -> dict[str, LineBitmaps] | None:
        return load_lines_by_test(self.workspace, self.covered_dataset) if self.covered_dataset else None


def build_suite(workspace: Workspace, datasets: Sequence[Dataset], covered_dataset: Dataset | None) -> Suite:
    """`datasets` are one cell's complete ones."""
    _require_one_fault(datasets)
    trigger_sets = [
        {
            test
            for test, buggy, fixed in dataset.pairs.select("test", "buggy", "fixed").rows()
            if is_trigger(buggy, fixed)
        }
        for dataset in datasets
    ]
    triggers = frozenset(set.intersection(*trigger_sets))
    flaky_triggers = frozenset(set.union(*trigger_sets)) - triggers
    ordered_tests = dict.fromkeys(test for dataset in datasets for test in _list_executed_tests(workspace, dataset))
    tests = [test for test in ordered_tests if test not in flaky_triggers]
    durations = _compute_durations(datasets, tests)
    return Suite(
        workspace, datasets[0].context, len(datasets), tests, durations, triggers, flaky_triggers, covered_dataset
    )


def _require_one_fault(datasets: Sequence[Dataset]) -> None:
    """Medians and flakiness mean nothing across different sources. The runtime and the runner may differ."""
    trials_by_sources: dict[tuple[object, ...], str] = {}
    for dataset in datasets:
        if isinstance(dataset.context, CellContext):
            inputs = dataset.context.inputs
            pins = (inputs.buggy, inputs.fixed, inputs.fixture, *inputs.overlays, *inputs.patches)
            trials_by_sources.setdefault(tuple((pin.sha256, pin.root) for pin in pins), dataset.summary.trial)
    if len(trials_by_sources) > 1:
        trials = " and ".join([*trials_by_sources.values()][:2])
        raise ColemanError(
            f"{datasets[0].summary.cell} has different sources or tests in the trials {trials}. Choose one of them."
        )


def _list_executed_tests(workspace: Workspace, dataset: Dataset) -> list[str]:
    context, outcomes = dataset.context, dict(dataset.pairs.select("test", "buggy").rows())
    if isinstance(context, CellContext):
        buggy, fixed = align_captures(context, dataset.captures)
        # A test that did not load has no position on the buggy revision. The fixed revision has the project's order.
        tests = [*fixed.verdicts, *buggy.verdicts] if buggy.load_errors else [*buggy.verdicts]
    elif context.test_order:
        tests = read_document(verify_cached_file(workspace, context.test_order), ImportedOrder).tests
    else:
        tests = []
    return [test for test in dict.fromkeys([*tests, *outcomes]) if outcomes.get(test) not in (None, "skipped")]


def _compute_durations(datasets: Sequence[Dataset], tests: list[str]) -> list[float | None]:
    """A timeout takes its limit. A test without a time on the buggy revision takes that on the fixed one."""
    seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
    for dataset in datasets:
        context = dataset.context
        timeout = context.recipe.guards.test_timeout_seconds if isinstance(context, CellContext) else None
        for test, role, outcome, elapsed_ns in dataset.observations.select(
            "test", "role", "outcome", "elapsed_ns"
        ).rows():
            if elapsed_ns is not None and outcome != "skipped":
                seconds[test, role].append(elapsed_ns / 1e9)
            elif outcome == "timeout" and timeout:
                seconds[test, role].append(timeout)
    samples = (seconds.get((test, "buggy")) or seconds.get((test, "fixed")) for test in tests)
    return [median(values) if values else None for values in samples]
