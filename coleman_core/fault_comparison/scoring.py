"""Scores every technique on one cell."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from coleman_core.evidence.changed_lines import ChangedLines
from coleman_core.evidence.recipe import FaultMetadata
from coleman_core.fault_comparison.metrics import OrderScore, score_order, score_random_order
from coleman_core.fault_comparison.suites import Suite
from coleman_core.fault_comparison.techniques import TECHNIQUES
from coleman_core.fault_comparison.techniques.interface import TechniqueInput


@dataclass
class CellResult:
    """What the tables need of a suite, which may be too large to keep."""

    cell: str
    # None if no trial collected both roles.
    fault: FaultMetadata | None = None
    trial_count: int = 0
    test_count: int = 0
    trigger_count: int = 0
    flaky_trigger_count: int = 0
    # Tests that have no record in the coverage run, such as those that crashed or did not load.
    unmeasured_count: int | None = None
    scores: dict[str, OrderScore] = field(default_factory=dict)
    # What each technique without a score lacks.
    missing_inputs: dict[str, str] = field(default_factory=dict)
    # The users' techniques that omitted some tests.
    partial_orders: set[str] = field(default_factory=set)


def score_suite(
    suite: Suite, names: Iterable[str], changes: ChangedLines | None, user_orders: Mapping[str, list[str] | None]
) -> CellResult:
    """`names` are built-in techniques. The tests that a user's order omits follow in their original order."""
    counts = suite.trial_count, len(suite.tests), len(suite.triggers), len(suite.flaky_triggers)
    result = CellResult(suite.cell, suite.context.recipe, *counts)
    if not suite.triggers:
        return result
    techniques = {name: TECHNIQUES[name] for name in names}
    coverage = suite.coverage if any("coverage" in each.requirements for each in techniques.values()) else None
    if coverage is not None:
        result.unmeasured_count = sum(test not in coverage for test in suite.tests)
    is_available = {
        "durations": any(seconds is not None for seconds in suite.durations),
        "coverage": bool(coverage and any(coverage.values())),
        "changes": bool(changes),
    }
    bitmaps = [(coverage or {}).get(test, {}) for test in suite.tests]
    technique_input = TechniqueInput(suite.tests, suite.durations, bitmaps, changes or {})
    is_trigger = [test in suite.triggers for test in suite.tests]

    def score_indices(order: list[int]) -> OrderScore:
        return score_order([is_trigger[index] for index in order], [suite.durations[index] for index in order])

    for name, technique in techniques.items():
        if missing := [requirement for requirement in technique.requirements if not is_available[requirement]]:
            result.missing_inputs[name] = missing[0]
        elif technique.order_tests is None:
            result.scores[name] = score_random_order(is_trigger, suite.durations)
        else:
            result.scores[name] = score_indices(technique.order_tests(technique_input))
    indices = {test: index for index, test in enumerate(suite.tests)}
    for name, order in user_orders.items():
        if order is None:
            result.missing_inputs[name] = f"order in {name}"
            continue
        result.scores[name] = score_indices(
            [indices[test] for test in dict.fromkeys([*order, *indices]) if test in indices]
        )
        if len(order) < len(indices):
            result.partial_orders.add(name)
    return result
