import sys

import pytest

from coleman_core.audit.cases import Case, audit
from coleman_core.store.findings import Finding
from tests.audit.calibration import OBLIGATIONS, VALIDATORS, generate_cases

CASE_TYPES = ("first", "second", "changed", "reworded")
# Literal results in the order of `CASE_TYPES`, independent of any verdict.
EXPECTED_RESULTS = {
    "correct": "detected detected preserved preserved",
    "misses the first obligation": "survived detected preserved preserved",
    "wrong finding ID": "unattributed unattributed preserved preserved",
    "rejects valid wording": "detected detected preserved regressed",
    "crashes on faults": "error error preserved preserved",
    "unknown on faults": "incomplete incomplete preserved preserved",
    "accepts all": "survived survived preserved preserved",
    "rejects all": "baseline_failed baseline_failed baseline_failed baseline_failed",
}
# Rejected, detected, preserved.
PUBLISHED_COUNTS = {
    "correct": (96, 96, 48),
    "misses the first obligation": (24, 24, 48),
    "wrong finding ID": (96, 0, 48),
    "rejects valid wording": (96, 96, 24),
    "crashes on faults": (0, 0, 48),
    "unknown on faults": (0, 0, 48),
    "accepts all": (0, 0, 48),
}


def test_audit_matches_all_1152_calibration_results():
    results = [
        (name, case) for name, validator in VALIDATORS.items() for case in audit(validator, generate_cases()).cases
    ]
    assert len({(name, case.name) for name, case in results}) == 1152
    for name, case in results:
        assert case.result == EXPECTED_RESULTS[name].split()[CASE_TYPES.index(case.name.split()[0])], (name, case.name)


@pytest.mark.parametrize("name", PUBLISHED_COUNTS)
def test_audit_matches_the_published_counts(name):
    result = audit(VALIDATORS[name], generate_cases(), OBLIGATIONS)
    counts = result.counts
    assert (counts.detected + counts.unattributed, counts.detected, counts.preserved) == PUBLISHED_COUNTS[name]
    assert (counts.faults, counts.controls, result.untested) == (96, 48, [])
    assert result.ok == (name == "correct")


def test_audit_has_undefined_rates_if_every_baseline_is_rejected():
    result = audit(VALIDATORS["rejects all"], generate_cases(), OBLIGATIONS)
    assert (result.counts.detection, result.counts.preservation, result.counts.baseline_failed) == (None, None, 144)
    assert result.untested == sorted(OBLIGATIONS) and not result.ok


def test_audit_fails_on_untested_obligation_empty_denominator_or_failed_baseline():
    def reject_negative(number):
        return [Finding("negative", "", "")] if number < 0 else []

    fault, control = Case("fault", 1, -1, "negative"), Case("control", 1, 2)
    assert audit(reject_negative, [fault, control], ["negative"]).ok
    untested = audit(reject_negative, [fault, control], ["negative", "odd"])
    assert untested.untested == ["odd"] and not untested.ok
    for cases in ([], [fault], [control], [fault, control, Case("invalid baseline", -1, 2)]):
        assert not audit(reject_negative, cases).ok


@pytest.mark.parametrize("crash", [sys.exit, lambda value: "bad", lambda value: True, lambda value: [7]])
def test_audit_records_an_error_for_system_exit_or_invalid_return_value(crash):
    (case,) = audit(lambda value: crash(value) if value else [], [Case("c", 0, 1, "bad")]).cases
    assert case.result == "error" and case.variant.crash


def test_audit_propagates_keyboard_interrupt():
    def raise_interrupt(value):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        audit(raise_interrupt, [Case("c", 0, 1)])


def test_audit_evaluates_cases_lazily_and_a_shared_baseline_once():
    baseline, variant, validated_values = [0], [], []

    def generate_shared_cases():
        for number in (1, 2):
            variant[:] = [number]
            yield Case(str(number), baseline, variant)

    audit(lambda value: validated_values.extend(value) or [], generate_shared_cases())
    assert validated_values == [0, 1, 2]
