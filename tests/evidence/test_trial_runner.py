import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest

from coleman_core.evidence.captures import load_capture, read_collected_context
from coleman_core.evidence.collector import Collector
from coleman_core.evidence.planner import freeze_plan
from coleman_core.evidence.recipe import ROLES
from coleman_core.evidence.repository import CaptureKey
from coleman_core.evidence.trial_runner import compute_safe_thread_count, run_trial
from tests.evidence.support import FAIL_ON_INPUT_A, get_outcomes, write_c_cell


@pytest.fixture
def four_cores(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 4)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=8 * 2**30))


def test_run_trial_holds_a_slot_around_every_role(process_workspace, tmp_path):
    new_files_by_slot = []

    def list_capture_files():
        return {path for name in ("started.json", "capture.json") for path in process_workspace.output.rglob(name)}

    @contextmanager
    def acquire_slot():
        before = list_capture_files()
        yield
        new_files_by_slot.append(sorted(path.name for path in list_capture_files() - before))

    recipe = write_c_cell(tmp_path / "cell", FAIL_ON_INPUT_A, run_triggers_alone=True)
    for _ in range(2):
        assert run_trial(process_workspace, "t", [str(recipe)], acquire_slot=acquire_slot).complete
    # Two roles, and their one trigger alone. The second call runs nothing.
    assert new_files_by_slot == [["capture.json", "started.json"]] * 4


def test_collector_serializes_process_roles_with_many_threads(process_workspace, tmp_path):
    exclusive = f'if (symlink("taken", "{tmp_path}/port")) abort(); usleep(500000); unlink("{tmp_path}/port")'
    freeze_plan(process_workspace, "t", [str(write_c_cell(tmp_path / "cell", exclusive, exclusive, inputs="a"))])
    context = read_collected_context(process_workspace, "t", "cell")
    collector = Collector(process_workspace, parallel_roles=2)
    with ThreadPoolExecutor(2) as pool:
        captures = pool.map(lambda role: collector.capture_role(CaptureKey("t", "cell", role), context), ROLES)
        assert list(map(get_outcomes, captures)) == [{"a": "pass"}] * 2


def test_run_trial_overlaps_process_roles_if_parallel_is_above_one(process_workspace, tmp_path):
    rendezvous = f'symlink("x", "{tmp_path}/%s"); char c; while (readlink("{tmp_path}/%s", &c, 1) < 0) usleep(1000)'
    recipe = write_c_cell(tmp_path / "cell", rendezvous % ROLES, rendezvous % ROLES[::-1], inputs="a")
    assert run_trial(process_workspace, "t", [str(recipe)], parallel=2).complete


def test_run_trial_with_mixed_sandboxes_serializes_only_process_roles(workspace, image, tmp_path, four_cores):
    mixed_workspace = workspace.override_settings(sandbox="auto")
    recipe = write_c_cell(tmp_path / "cell", image=image)
    all_roles_submitted = threading.Barrier(4, timeout=60)

    @contextmanager
    def acquire_slot():
        all_roles_submitted.wait()
        yield

    assert run_trial(mixed_workspace, "t", ["sample", str(recipe)], acquire_slot=acquire_slot).complete
    captures = [load_capture(workspace, "t", "sample", role) for role in ROLES]
    first, second = sorted(captures, key=lambda capture: capture.marker.started_ns)
    assert first.execution.finished_ns <= second.marker.started_ns


@pytest.mark.parametrize(
    ("sandboxes", "memory_mib", "expected"),
    [
        ([], 1024, 1),
        (["process", "process"], 1024, 1),
        (["process", "docker"], 1024, 4),
        (["docker"], 4000, 2),
        (["docker"], 16384, 1),
    ],
)
def test_compute_safe_thread_count_follows_sandboxes_cores_and_memory(
    process_workspace, tmp_path, four_cores, sandboxes, memory_mib, expected
):
    freeze_plan(process_workspace, "t", [str(write_c_cell(tmp_path / "cell", guards={"memory_mib": memory_mib}))])
    context = read_collected_context(process_workspace, "t", "cell")
    runtimes = [context.runtime.model_copy(update={"sandbox": sandbox}) for sandbox in sandboxes]
    assert (
        compute_safe_thread_count([context.model_copy(update={"runtime": runtime}) for runtime in runtimes]) == expected
    )
