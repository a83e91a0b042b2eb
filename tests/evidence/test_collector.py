"""A role runs at most once, however its collector ends."""

import json
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from coleman_core.errors import ColemanError
from coleman_core.evidence.cells import add_cells
from coleman_core.evidence.collector import build_dataset, capture_role
from coleman_core.evidence.index import load_index, publish_index
from coleman_core.evidence.repository import CaptureKey, list_trial_inventory
from coleman_core.evidence.trial_runner import run_trial
from coleman_core.evidence.validation import validate_trial
from coleman_core.store.findings import RuleViolationError
from coleman_core.store.locks import LockHeldError
from tests.evidence.support import (
    FAIL_ON_INPUT_A,
    assert_no_leaked_resources,
    capture_recipe,
    get_outcomes,
    list_containers,
    list_sandbox_processes,
    wait_until,
    write_c_cell,
    write_files,
)
from tests.support import COLEMAN_EXECUTABLE, run_coleman, snapshot_files


def build_arguments(workspace, recipe):
    image = ["--image", workspace.settings.image] if workspace.settings.image else []
    return ["faults", "run", recipe, "--trial", "t", "--sandbox", workspace.settings.sandbox, *image, "--json"]


def start_collector(workspace, recipe, *extra_arguments):
    command = [COLEMAN_EXECUTABLE, *build_arguments(workspace, recipe), *extra_arguments]
    restore_sigint = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=restore_sigint
    )


def get_marker_path(workspace, role="buggy"):
    return CaptureKey("t", "cell", role).get_directory(workspace) / "started.json"


def test_capture_role_records_a_hang_as_a_timeout(process_workspace, tmp_path):
    captured = capture_recipe(
        process_workspace, write_c_cell(tmp_path / "cell", 'ON("b") pause()', inputs="abc", guards={"seconds": 4})
    )
    assert (captured.status, get_outcomes(captured)) == ("timeout", {"a": "pass", "b": "timeout"})
    assert captured.packet.verdicts["b"].elapsed_ns is None
    assert_no_leaked_resources(process_workspace)


@pytest.mark.parametrize("stop_signal", [signal.SIGKILL, signal.SIGINT])
def test_run_trial_never_reruns_an_interrupted_role(sandbox_workspace, tmp_path, stop_signal):
    recipe = write_c_cell(tmp_path / "cell", "pause()")
    with start_collector(sandbox_workspace, recipe, "--parallel", "1") as collector:
        wait_until(get_marker_path(sandbox_workspace).exists)
        with pytest.raises(LockHeldError):
            capture_role(sandbox_workspace, "t", "cell", "buggy")
        collector.send_signal(stop_signal)
    marker_bytes = get_marker_path(sandbox_workspace).read_bytes()
    wait_until(lambda: not list_sandbox_processes(sandbox_workspace))
    resumed = run_coleman(*build_arguments(sandbox_workspace, recipe), status=2)
    result = json.loads(resumed.stdout)
    assert "new trial" in resumed.stderr
    assert not result["complete"]
    assert [result["cells"][0][key] for key in ("buggy", "fixed", "inconclusive")] == ["interrupted", "complete", 2]
    assert get_marker_path(sandbox_workspace).read_bytes() == marker_bytes
    assert capture_role(sandbox_workspace, "t", "cell", "buggy").execution is None
    assert list_trial_inventory(sandbox_workspace, "t").indexes
    assert not list_trial_inventory(sandbox_workspace, "t").complete
    assert validate_trial(sandbox_workspace, "t") == []
    assert sandbox_workspace.settings.sandbox == "process" or not list_containers(sandbox_workspace)


def test_run_trial_executes_each_role_once_with_two_collectors(process_workspace, tmp_path):
    log = tmp_path / "executions"
    log_statements = f'FILE *log = fopen("{log}", "a"); fputs("%s\\n", log); fclose(log); sleep(1)'
    recipe = write_c_cell(tmp_path / "cell", log_statements % "buggy", log_statements % "fixed", inputs="a")
    collectors = [start_collector(process_workspace, recipe) for _ in range(2)]
    stderrs = [collector.communicate()[1] for collector in collectors]
    assert sorted(log.read_text().split()) == ["buggy", "fixed"]
    assert 0 in [collector.returncode for collector in collectors]
    for collector, stderr in zip(collectors, stderrs, strict=True):
        assert collector.returncode == 0 or "Another collector" in stderr


def test_capture_role_serializes_process_roles(process_workspace, tmp_path):
    exclusive = f'if (symlink("taken", "{tmp_path}/port")) abort(); usleep(500000); unlink("{tmp_path}/port")'
    add_cells(process_workspace, [str(write_c_cell(tmp_path / "cell", exclusive, exclusive, inputs="a"))])
    with ThreadPoolExecutor(2) as pool:
        captures = pool.map(lambda role: capture_role(process_workspace, "t", "cell", role), ["buggy", "fixed"])
        assert list(map(get_outcomes, captures)) == [{"a": "pass"}] * 2


def test_publish_index_converges_under_concurrent_steps(process_workspace, tmp_path):
    add_cells(process_workspace, [str(write_c_cell(tmp_path / name, FAIL_ON_INPUT_A)) for name in ("one", "two")])
    keys = [(cell, role) for cell in ("one", "two") for role in ("buggy", "fixed")]
    with ThreadPoolExecutor(4) as pool:
        assert all(
            capture.complete for capture in pool.map(lambda key: capture_role(process_workspace, "t", *key), keys)
        )
        assert len(set(pool.map(lambda _: build_dataset(process_workspace, "t", "one").identity, range(4)))) == 1
        partial_index = publish_index(process_workspace, "t")
        build_dataset(process_workspace, "t", "two")
        (path,) = set(pool.map(lambda _: publish_index(process_workspace, "t").path, range(4)))
    assert not partial_index.complete
    assert [entry.dataset is None for entry in partial_index.document.cells] == [False, True]
    assert load_index(path).complete and load_index(partial_index.path) == partial_index
    assert list_trial_inventory(process_workspace, "t").captures == keys
    assert validate_trial(process_workspace, "t") == []
    add_cells(process_workspace, [str(write_c_cell(tmp_path / "late"))])
    with pytest.raises(ColemanError, match="no cell late"):
        capture_role(process_workspace, "t", "late", "buggy")


def test_capture_role_reports_a_deleted_capture_without_rerunning(process_workspace, tmp_path):
    recipe = write_c_cell(tmp_path / "cell")
    capture_recipe(process_workspace, recipe)
    with pytest.raises(ColemanError, match="cell/fixed has not been captured"):
        build_dataset(process_workspace, "cell", "cell")
    capture_recipe(process_workspace, recipe, "fixed")
    build_dataset(process_workspace, "cell", "cell")
    shutil.rmtree(CaptureKey("cell", "cell", "buggy").get_directory(process_workspace))
    before = snapshot_files(process_workspace.home)
    with pytest.raises(RuleViolationError, match=r"started\.json"):
        capture_recipe(process_workspace, recipe)
    assert snapshot_files(process_workspace.home) == before


def test_capture_role_rejects_a_changed_toolchain(process_workspace, tmp_path, monkeypatch):
    recipe = write_c_cell(tmp_path / "cell")
    capture_recipe(process_workspace, recipe)
    wrapper = f'#!/bin/sh\n[ "$1" = --version ] && echo cc 99 || exec {shutil.which("cc")} "$@"'
    (write_files(tmp_path / "bin", {"cc": wrapper}) / "cc").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    with pytest.raises(ColemanError, match="this machine has cc 99"):
        capture_recipe(process_workspace, recipe, "fixed")
    assert not CaptureKey("cell", "cell", "fixed").get_directory(process_workspace).exists()


def test_capture_role_writes_no_marker_without_an_engine(docker_workspace, tmp_path, monkeypatch):
    recipe = write_c_cell(tmp_path / "cell")
    capture_recipe(docker_workspace, recipe)
    with monkeypatch.context() as patch:
        patch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
        with pytest.raises(ColemanError, match="No Docker engine"):
            capture_recipe(docker_workspace, recipe, "fixed")
    assert capture_recipe(docker_workspace, recipe, "fixed").complete


def test_capture_role_never_reruns_a_deleted_capture_that_an_index_lists(process_workspace, tmp_path):
    assert not run_trial(process_workspace, "t", [str(write_c_cell(tmp_path / "cell", "does not compile"))]).complete
    for name in ("buggy", "dataset"):
        shutil.rmtree(process_workspace.output / "trials/t/cells/cell" / name)
    with pytest.raises(RuleViolationError, match=r"started\.json"):
        capture_role(process_workspace, "t", "cell", "buggy")
    assert not get_marker_path(process_workspace).exists()
