"""The faults that `coleman validate` must reject, each with the finding ID that it must report."""

from coleman_core.audit.faults import corruption, evidence, fault_comparison, history, replay, reports

FAULTS = [
    *corruption.FAULTS,
    *evidence.FAULTS,
    *fault_comparison.FAULTS,
    *history.FAULTS,
    *replay.FAULTS,
    *reports.FAULTS,
]
