"""Real Redis, PostgreSQL and two Celery workers, on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from coleman_core.api import Coleman
from coleman_core.history.synthetic import add_synthetic_history, declare_synthetic_history
from tests.assets.ui_client import (
    REPOSITORY,
    find_free_port,
    kill_process_tree,
    start_process,
    start_ui,
    wait_for_blocked_role,
    wait_until,
    write_blocking_cell,
)
from tests.support import COLEMAN_EXECUTABLE, require_or_skip, run_coleman

HISTORIES = {"first": 1, "second": 2}


@pytest.fixture
def servers(monkeypatch):
    postgres = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    require_or_skip(postgres and shutil.which("redis-server"), "Debian's postgresql and redis-server")
    owner = {"user": "postgres", "cwd": "/"} if os.geteuid() == 0 else {}  # PostgreSQL refuses to run as root.
    redis_port, postgres_port = find_free_port(), find_free_port()
    monkeypatch.setenv("COLEMAN_REDIS_URL", f"redis://127.0.0.1:{redis_port}/0")
    monkeypatch.setenv("COLEMAN_POSTGRES_URL", f"postgresql://coleman@127.0.0.1:{postgres_port}/postgres")
    with tempfile.TemporaryDirectory() as data:
        if owner:
            shutil.chown(data, "postgres")
        subprocess.run([postgres / "initdb", "-U", "coleman", "-A", "trust", "-N", data], check=True, **owner)
        with (
            start_process("redis-server", "--bind", "127.0.0.1", "--port", redis_port, "--save", "", cwd=data),
            start_process(postgres / "postgres", "-D", data, "-h", "127.0.0.1", "-p", postgres_port, "-k", "", **owner),
        ):
            ready = [postgres / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(postgres_port)]
            wait_until(lambda: subprocess.run(ready).returncode == 0, "PostgreSQL")
            yield


@pytest.mark.timeout(800)
def test_backfill_uses_two_workers_and_finishes_when_one_is_killed(servers, workspace, tmp_path):
    run_coleman("config", "set", "sandbox", "process")
    run_coleman("faults", "add", "sample", write_blocking_cell(tmp_path / "blocking"))
    for name, seed in HISTORIES.items():
        declare_synthetic_history(workspace, name, 80, 30, seed)
    with start_ui("--cluster") as ui, ExitStack() as stack:
        logs = [tmp_path / f"worker{number}.log" for number in (1, 2)]
        workers = [
            stack.enter_context(start_process(COLEMAN_EXECUTABLE, "worker", stderr=stack.enter_context(log.open("w"))))
            for log in logs
        ]
        trial = ui.launch_trial_backfill("t1")
        wait_until(lambda: len(ui.list_partition_keys("native_parquet")) == len(HISTORIES), "the declared histories")
        job = {"repositorySelector": REPOSITORY, "partitionSetName": "replay_history_partition_set"}
        histories = ui.launch_backfill(selector=job, partitionNames=list(HISTORIES))

        role = wait_for_blocked_role(tmp_path / "blocking")
        ancestors = {parent.pid for parent in role.parents()}
        (busy_worker,) = [worker for worker in workers if worker.pid in ancestors]
        kill_process_tree(busy_worker)

        assert ui.wait_for_backfill(histories) == "COMPLETED_SUCCESS"
        assert ui.wait_for_backfill(trial) == "COMPLETED_SUCCESS"
        assert ui.get_metadata("matrix_index")["t1"]["complete"] is False
        assert all("Task execute_job" in log.read_text() for log in logs)
    assert (tmp_path / "blocking/pids").read_text().split() == [str(role.pid)]

    cluster, single_machine = Coleman(), Coleman(tmp_path / "single_machine")
    assert cluster.matrix("t1").select("cell", "buggy", "fixed").rows() == [
        ("blocking", "interrupted", "complete"),
        ("sample", "complete", "complete"),
    ]
    assert cluster.validate().is_empty()
    single_machine.run_trial("t1", "sample")
    assert_frame_equal(cluster.pairs("t1", "sample"), single_machine.pairs("t1"))
    for name, seed in HISTORIES.items():
        add_synthetic_history(single_machine.workspace, name, 80, 30, seed)
        stored = pl.read_parquet(workspace.output / "replays" / name / "*" / "grids" / "*" / "results" / "*.parquet")
        expected = single_machine.replay(name, policies=["random", "ucb", "adaptive"]).rows.collect()
        assert_frame_equal(stored, expected, check_row_order=False, check_exact=True)


def test_worker_names_a_missing_variable(monkeypatch):
    monkeypatch.delenv("COLEMAN_REDIS_URL", raising=False)
    assert "COLEMAN_REDIS_URL is not set" in run_coleman("worker", status=1, in_subprocess=True).stderr
