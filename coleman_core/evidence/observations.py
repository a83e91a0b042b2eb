"""One test's observation in one role, and the pairing of the two roles' observations."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Literal, NamedTuple

from pydantic import NonNegativeInt

from coleman_core.evidence.captures import Capture
from coleman_core.evidence.harness_protocol import CaseOutcome, Packet
from coleman_core.store.documents import Model

ElapsedStatus = Literal["observed", "unavailable", "not_applicable"]

TRIGGER_OUTCOMES = ("fail", "error", "timeout")
_PAIR_CLASSES: dict[tuple[str | None, str | None], str] = {
    ("fail", "pass"): "expected",
    ("pass", "pass"): "both_pass",
    ("fail", "fail"): "both_fail",
    ("pass", "fail"): "reversed",
    (None, None): "unobserved",
}


class Observation(NamedTuple):
    test: str
    role: str
    outcome: CaseOutcome
    elapsed_ns: int | None
    elapsed_status: ElapsedStatus
    capture_started: int | None
    capture_finished: int | None
    diagnostic: str | None


class Pair(NamedTuple):
    test: str
    buggy: str | None
    fixed: str | None
    pair: str
    reason: str | None
    # For a trigger that was also run alone: its pair class then, and whether that differs from `pair`.
    alone: str | None = None
    order_dependent: bool | None = None


class PairCounts(Model):
    expected: NonNegativeInt
    both_pass: NonNegativeInt
    both_fail: NonNegativeInt
    reversed: NonNegativeInt
    inconclusive: NonNegativeInt
    unobserved: NonNegativeInt


def classify_pair(buggy: str | None, fixed: str | None) -> str:
    return _PAIR_CLASSES.get((buggy, fixed), "inconclusive")


def is_trigger(buggy: str | None, fixed: str | None) -> bool:
    return fixed == "pass" and buggy in TRIGGER_OUTCOMES


def infer_elapsed_status(elapsed_ns: int | None, outcome: str) -> ElapsedStatus:
    return "observed" if elapsed_ns is not None else "not_applicable" if outcome == "skipped" else "unavailable"


def list_observations(capture: Capture, packet: Packet | None = None) -> list[Observation]:
    """`packet` replaces the capture's own, after it was aligned with the other role's."""
    timestamps = capture.marker.started_ns, capture.execution.finished_ns if capture.execution else None
    role = capture.key.role
    return [
        Observation(
            test,
            role,
            verdict.outcome,
            verdict.elapsed_ns,
            infer_elapsed_status(verdict.elapsed_ns, verdict.outcome),
            *timestamps,
            verdict.diagnostic,
        )
        for test, verdict in (packet or capture.packet).verdicts.items()
    ]


def pair_observations(
    observations: Iterable[Observation | tuple[str, str, str]], known_tests: Iterable[str], statuses: Mapping[str, str]
) -> list[Pair]:
    """Each observation starts with its test, role and outcome. `known_tests` were declared or discovered.

    `statuses` explain why a test is absent from a role.
    """
    outcomes: dict[str, dict[str, str]] = {"buggy": {}, "fixed": {}}
    for observation in observations:
        outcomes[observation[1]][observation[0]] = observation[2]

    @cache
    def describe_pair(buggy: str | None, fixed: str | None) -> tuple[str | None, str | None, str, str | None]:
        reasons = [
            f"{role}: {outcome or _format_absence(statuses.get(role))}"
            for role, outcome in (("buggy", buggy), ("fixed", fixed))
            if outcome not in ("pass", "fail")
        ]
        return buggy, fixed, classify_pair(buggy, fixed), "; ".join(reasons) or None

    buggy, fixed = outcomes.values()
    tests = sorted(buggy | fixed | dict.fromkeys(known_tests))
    return [Pair(test, *describe_pair(buggy.get(test), fixed.get(test))) for test in tests]


def _format_absence(status: str | None) -> str:
    return "absent" if status in ("complete", "imported") else f"absent ({status})"


def add_isolated_result(pair: Pair, buggy: Capture, fixed: Capture) -> Pair:
    verdicts = [capture.packet.verdicts.get(pair.test) for capture in (buggy, fixed)]
    alone = classify_pair(*(verdict.outcome if verdict else None for verdict in verdicts))
    # A run that never reached the test is no evidence of order dependence.
    is_order_dependent = [verdict and verdict.outcome for verdict in verdicts] != [pair.buggy, pair.fixed]
    return pair._replace(alone=alone, order_dependent=is_order_dependent if all(verdicts) else None)


def count_pairs(pairs: Iterable[Pair]) -> PairCounts:
    counts = Counter(pair.pair for pair in pairs)
    return PairCounts(**{name: counts[name] for name in PairCounts.model_fields})
