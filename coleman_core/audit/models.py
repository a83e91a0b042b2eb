"""A validator's verdict on each case, and the results and counts that are derived from the verdicts alone."""

from collections import Counter
from typing import Literal

from pydantic import NonNegativeInt

from coleman_core.store.documents import Model

CaseResult = Literal[
    "baseline_failed", "detected", "unattributed", "survived", "preserved", "regressed", "error", "incomplete"
]


class Verdict(Model):
    state: Literal["accepted", "rejected", "error", "unknown"]
    findings: tuple[str, ...] = ()
    crash: str | None = None


class EvaluatedCase(Model):
    name: str
    # The finding ID that a fault must be rejected with. None for a control.
    expects: str | None
    baseline: Verdict
    variant: Verdict

    @property
    def result(self) -> CaseResult:
        state = self.variant.state
        if self.baseline.state != "accepted":
            return "baseline_failed"
        if state in ("error", "unknown"):
            return "error" if state == "error" else "incomplete"
        if self.expects is None:
            return "preserved" if state == "accepted" else "regressed"
        if state == "accepted":
            return "survived"
        return "detected" if self.expects in self.variant.findings else "unattributed"


class AuditCounts(Model):
    """`faults` and `controls` are the denominators: they exclude the cases whose baseline failed."""

    faults: NonNegativeInt
    detected: NonNegativeInt
    unattributed: NonNegativeInt
    survived: NonNegativeInt
    controls: NonNegativeInt
    preserved: NonNegativeInt
    regressed: NonNegativeInt
    error: NonNegativeInt
    incomplete: NonNegativeInt
    baseline_failed: NonNegativeInt

    @property
    def detection(self) -> float | None:
        return self.detected / self.faults if self.faults else None

    @property
    def preservation(self) -> float | None:
        return self.preserved / self.controls if self.controls else None


class Audit(Model):
    obligations: tuple[str, ...]
    cases: tuple[EvaluatedCase, ...]

    @property
    def counts(self) -> AuditCounts:
        counter: Counter[str] = Counter(case.result for case in self.cases)
        counter.update("controls" if case.expects is None else "faults" for case in self._list_counted_cases())
        return AuditCounts(**{name: counter[name] for name in AuditCounts.model_fields})

    @property
    def untested(self) -> list[str]:
        return sorted(set(self.obligations) - {case.expects for case in self._list_counted_cases()})

    @property
    def failures(self) -> list[EvaluatedCase]:
        return [case for case in self.cases if case.result not in ("detected", "preserved")]

    @property
    def ok(self) -> bool:
        """Requires a fault and a control. Otherwise a validator that accepts or rejects every variant would pass."""
        counts = self.counts
        return counts.detection == counts.preservation == 1 and not self.failures and not self.untested

    def _list_counted_cases(self) -> list[EvaluatedCase]:
        return [case for case in self.cases if case.result != "baseline_failed"]
