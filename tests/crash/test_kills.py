"""SIGKILL at each point of a command, then validation, a second run, and comparison with a reference store."""

import signal
from collections import Counter

import pytest

from tests.crash.scenario_runner import ScenarioRunner
from tests.crash.scenarios import EXHAUSTIVE, SCENARIOS

PUBLISH_CALLS = ("link", "rename")
WRITE_CALLS = ("half-write",)
REPORT_WRITE_STRIDE = 8


def select_kill_points(runner, name):
    calls = runner.reference_result.calls

    def list_call_indices(*kinds):
        return [index for index, call in enumerate(calls) if call.kind in kinds]

    # Before its first write, a report has spent a second on its figures.
    if EXHAUSTIVE:
        return list_call_indices(*WRITE_CALLS, *PUBLISH_CALLS, "fsync") if name == "report" else range(len(calls))
    writes = [
        index for index in list_call_indices(*WRITE_CALLS) if not calls[index].path.is_relative_to(runner.home / "tmp")
    ]
    if name == "report":
        writes = writes[::REPORT_WRITE_STRIDE]
    if name == "gc":
        return range(len(calls))
    if runner.scenario.command.startswith(("history prune", "history drop", "history remove")):
        writes += [index for index, call in enumerate(calls) if call.path.parent.parent.name == "sha256"]
    return sorted({*writes, *(index + 1 for index in list_call_indices(*PUBLISH_CALLS))})


def sweep_kill_points(runner, kill_points, **options):
    """Return the number of kills, and the count of each retry outcome."""
    counts, seen_file_sets = Counter(), set()
    for index in kill_points:
        runner.reset_store()
        (killed,) = runner.run_command(kill_at=index, **options)
        assert killed.status != 0, f"the command ended after {len(killed.calls)} calls, before its kill point {index}"
        assert (killed.status, len(killed.calls)) == (-signal.SIGKILL, index + 1), killed.stderr
        try:
            remaining_files = runner.assert_intact()
            # Kills that leave the same visible files differ only in hidden staging files.
            if EXHAUSTIVE or frozenset(remaining_files) not in seen_file_sets:
                counts["interrupted" if runner.assert_recovers(remaining_files) else "equal"] += 1
        except AssertionError as error:
            error.add_note(f"Killed at call {index}: {killed.calls[-1]}")
            raise
        seen_file_sets.add(frozenset(remaining_files))
        counts["kills"] += 1
    return counts


@pytest.mark.timeout(0 if EXHAUSTIVE else 600)
@pytest.mark.parametrize("name", SCENARIOS)
def test_sigkill_at_any_kill_point_loses_nothing(fork_client, tmp_path, name):
    runner = ScenarioRunner(fork_client, SCENARIOS[name], tmp_path)
    counts = sweep_kill_points(runner, select_kill_points(runner, name))
    print(name, dict(counts))
    assert counts["equal"] and bool(counts["interrupted"]) == runner.is_collection


def test_sweep_kill_points_rejects_a_run_that_ends_before_its_kill_point(fork_client, tmp_path):
    runner = ScenarioRunner(fork_client, SCENARIOS["table"], tmp_path)
    with pytest.raises(AssertionError, match="before its kill point"):
        sweep_kill_points(runner, [len(runner.reference_result.calls)])


def test_sweep_kill_points_detects_non_atomic_publishing(fork_client, tmp_path):
    runner = ScenarioRunner(fork_client, SCENARIOS["table"], tmp_path)
    runner.reset_store()
    (result,) = runner.run_command(non_atomic=True)
    assert result.status == 0
    runner.assert_finished()  # Without a kill, the result equals that of atomic publishing.
    visible_write_indices = [
        index
        for index, call in enumerate(result.calls)
        if call.kind == "half-write" and "/." not in f"/{call.path.relative_to(runner.home)}"
    ]
    assert len(visible_write_indices) == len(runner.reference_files)
    for index in visible_write_indices:
        with pytest.raises(AssertionError, match="differs from the reference run"):
            sweep_kill_points(runner, [index], non_atomic=True)
        with pytest.raises(AssertionError, match="does not validate"):
            runner.assert_valid()
