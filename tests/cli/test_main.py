import subprocess
import sys

import pytest

from tests.support import COLEMAN_EXECUTABLE, flip_byte, run_coleman, run_coleman_json, snapshot_files


def test_help_imports_no_heavy_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", COLEMAN_EXECUTABLE, "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"dagster", "polars", "numpy", "numba", "docker", "requests", "scipy"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["frobnicate"], "No such command"),
        (["faults", "run", "sample"], "--trial"),
        (["faults", "run", "sample", "--trial", "../x"], "not a valid trial ID"),
        (["faults", "run", "sample", "--trial", "a|b"], "not a valid trial ID"),
        (["validate", "nothing"], "no trial, history or path"),
        (["validate", "/"], "not part of an artifact"),
    ],
)
def test_usage_error_prints_one_line_exits_1_and_stores_nothing(home, arguments, cause):
    result = run_coleman(*arguments, status=1)
    assert cause in result.stderr
    assert (len(result.stderr.splitlines()), result.stdout, snapshot_files(home)) == (1, "", {})


def test_validate_accepts_no_target_a_name_or_a_path(home):
    index = run_coleman_json("faults", "run", "sample", "--trial", "t1")["index"]
    run_coleman("history", "generate", "--name", "synthetic", "--builds", 20, "--tests", 10)
    results = run_coleman_json("replay", "synthetic")["results"]
    all_entries = ["sources/sample", "trials/t1", "histories/synthetic", "replays/synthetic"]
    assert run_coleman_json("validate") == {"ok": True, "findings": [], "checked": all_entries}

    flip_byte(corrupt_path := next(home.glob("output/histories/synthetic/*/observations.parquet")))
    before = snapshot_files(home)
    for targets in ([], ["synthetic"], [corrupt_path.with_name("complete.json")]):
        findings = run_coleman_json("validate", *targets, status=1)["findings"]
        assert [(finding["id"], finding["path"]) for finding in findings] == [("store.changed-file", str(corrupt_path))]
    assert run_coleman_json("validate", "t1", index, results)["checked"] == ["replays/synthetic", "trials/t1"]
    assert snapshot_files(home) == before


def test_doctor_gives_advice_without_an_engine_or_a_workspace(tmp_path):
    items = run_coleman_json("doctor", env={"DOCKER_HOST": f"unix://{tmp_path}/none.sock"})["items"]
    assert [(item["name"], item["present"]) for item in items[:2]] == [("workspace", True), ("engine", False)]
    assert "DOCKER_HOST" in items[1]["detail"]
    (tmp_path / ".git").mkdir()
    assert "Git worktree" in run_coleman("doctor", status=1).stdout
