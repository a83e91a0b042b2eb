"""The public API that audits any function from an input to findings."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from coleman_core.audit.models import Audit, EvaluatedCase, Verdict


class HasId(Protocol):
    @property
    def id(self) -> str: ...


# An empty result accepts the input, and None means "unknown".
type Validator[T] = Callable[[T], Iterable[str | HasId] | None]


@dataclass(frozen=True)
class Case[T]:
    """A fault if it `expects` a finding ID, and a control otherwise."""

    name: str
    baseline: T
    variant: T
    expects: str | None = None


def audit[T](validator: Validator[T], cases: Iterable[Case[T]], obligations: Iterable[str] = ()) -> Audit:
    """Run `validator` on every case. `obligations` are the finding IDs that some fault must expect.

    Each case is evaluated before the next is requested, so a generator can set it up and tear it down.
    A baseline object that several cases share is evaluated once.
    """
    # Keeping a reference to each baseline prevents the reuse of its `id`.
    baseline_verdicts: dict[int, tuple[T, Verdict]] = {}
    evaluated_cases = []
    for case in cases:
        if id(case.baseline) not in baseline_verdicts:
            baseline_verdicts[id(case.baseline)] = case.baseline, _run_validator(validator, case.baseline)
        baseline, variant = baseline_verdicts[id(case.baseline)][1], _run_validator(validator, case.variant)
        evaluated_cases.append(EvaluatedCase(name=case.name, expects=case.expects, baseline=baseline, variant=variant))
    return Audit(obligations=tuple(sorted(set(obligations))), cases=tuple(evaluated_cases))


def _run_validator[T](validator: Validator[T], value: T) -> Verdict:
    try:
        findings = validator(value)
        if findings is None:
            return Verdict(state="unknown")
        if isinstance(findings, str):
            raise TypeError("a validator must return a list of findings, not a string")
        finding_ids = tuple(sorted({finding if isinstance(finding, str) else finding.id for finding in findings}))
        return Verdict(state="rejected" if finding_ids else "accepted", findings=finding_ids)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # Includes `SystemExit` and Rust panics.
        return Verdict(state="error", crash=f"{type(error).__name__}: {error!s:.300}")
