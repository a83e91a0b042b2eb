import re
import shutil

import pytest
import tomlkit

from coleman_core.errors import ColemanError
from coleman_core.evidence.planner import freeze_plan
from tests.evidence.support import commit_files, write_c_cell, write_files
from tests.support import run_coleman, snapshot_files


def edit_recipe(recipe, **changes):
    recipe.write_text(tomlkit.dumps(tomlkit.parse(recipe.read_text()).unwrap() | changes))
    return recipe


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"schema_version": 2}, "schema_version"),
        ({"schema_version": True}, "schema_version"),
        ({"id": "a|b"}, "id"),
        ({"harness": "rspec"}, "rspec"),
        ({"python": "python3"}, "does not support python"),
        ({"timezone": "Mars/Olympus"}, "Mars/Olympus"),
        ({"guards": {"seconds": 0}}, "guards.seconds"),
        ({"fixed": {"path": "~no-such-user"}}, "does not exist"),
        ({"colour": "red"}, "colour"),
        ({"fixed": {"path": "nowhere"}}, "nowhere does not exist"),
        ({"fixed": {"path": "fixed", "root": "src"}}, "no files under src"),
        ({"fixed": {"path": "fixed", "root": "../buggy"}}, "relative path"),
        ({"fixed": {"path": "fixed/subject.c", "sha256": "0" * 64}}, "does not match its pin"),
        ({"fixed": {"pypi": "six==1.16.0"}}, "needs its sha256"),
        ({"fixed": {"pypi": "six==1.16.0", "sha256": "0" * 64}}, "--fetch"),
        ({"fixed": {"git": "https://me:secret@git.invalid/x", "commit": "0" * 40}}, "credentials"),
    ],
)
def test_freeze_plan_rejects_an_invalid_recipe_and_stores_nothing(process_workspace, tmp_path, changes, message):
    recipes = [write_c_cell(tmp_path / "a-good-one"), edit_recipe(write_c_cell(tmp_path / "bad"), **changes)]
    with pytest.raises(ColemanError, match=re.escape(message)):
        freeze_plan(process_workspace, "t", list(map(str, recipes)))
    assert snapshot_files(process_workspace.home) == {}


@pytest.mark.parametrize("trial", ["../x", "a|b"])
def test_faults_run_rejects_an_invalid_trial_id(home, trial):
    assert "not a valid trial ID" in run_coleman("faults", "run", "sample", "--trial", trial, status=1).stderr
    assert not home.exists()


def test_faults_run_requires_docker_for_a_user_recipe_with_a_preset_id(home, tmp_path):
    recipe = write_c_cell(tmp_path / "sample")
    result = run_coleman(
        "faults", "run", recipe, "--trial", "t", status=1, env={"DOCKER_HOST": f"unix://{tmp_path}/none"}
    )
    assert "--sandbox process" in result.stderr
    assert snapshot_files(home) == {}


def test_freeze_plan_stores_nothing_without_a_toolchain(process_workspace, tmp_path, monkeypatch):
    recipe = write_c_cell(tmp_path / "cell")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ColemanError, match=r"cannot run cell .*cc"):
        freeze_plan(process_workspace, "t", [str(recipe)])
    assert snapshot_files(process_workspace.home) == {}


def test_freeze_plan_rejects_changed_cells_recipes_and_sources(process_workspace, tmp_path):
    recipe, other = write_c_cell(tmp_path / "cell"), write_c_cell(tmp_path / "other")
    plan = freeze_plan(process_workspace, "t", [str(recipe)])
    before = snapshot_files(process_workspace.home)
    write_files(tmp_path / "cell" / "buggy", {"__pycache__/x.pyc": "ignored"})
    assert freeze_plan(process_workspace, "t", ["cell"]) == plan
    with pytest.raises(ColemanError, match="other cells"):
        freeze_plan(process_workspace, "t", ["cell", str(other)])
    write_files(tmp_path / "cell" / "buggy", {"new.h": ""})
    with pytest.raises(ColemanError, match="source buggy of cell changed"):
        freeze_plan(process_workspace, "t", ["cell"])
    with pytest.raises(ColemanError, match="another recipe"):
        freeze_plan(process_workspace, "t", [str(edit_recipe(recipe, fault="other"))])
    assert freeze_plan(process_workspace, "t") == plan
    assert snapshot_files(process_workspace.home) == before


def test_freeze_plan_identity_ignores_order_and_directory(process_workspace, tmp_path):
    libraries = [{"path": "fixed"}, {"path": "buggy"}]
    first = [write_c_cell(tmp_path / name, inputs="ab", tests=["a", "b"], dependencies=libraries) for name in "xy"]
    second = [
        write_c_cell(tmp_path / "moved" / name, inputs="ba", tests=["b", "a"], dependencies=libraries[::-1])
        for name in "yx"
    ]
    assert (
        freeze_plan(process_workspace, "t1", list(map(str, first))).cells
        == freeze_plan(process_workspace, "t2", list(map(str, second))).cells
    )


def test_freeze_plan_rejects_duplicate_ids_and_recipes(process_workspace, tmp_path):
    recipe = write_c_cell(tmp_path / "cell")
    copy = shutil.copytree(recipe.parent, tmp_path / "copy") / recipe.name
    with pytest.raises(ColemanError, match="share the ID"):
        freeze_plan(process_workspace, "t", [str(recipe), str(copy)])
    with pytest.raises(ColemanError, match="share one recipe"):
        freeze_plan(process_workspace, "t", [str(recipe), str(edit_recipe(copy, id="copy"))])


def test_freeze_plan_rejects_too_many_cells_before_reading_any(process_workspace):
    with pytest.raises(ColemanError, match="1,001 cells"):
        freeze_plan(process_workspace, "t", [f"cell-{number}" for number in range(1001)])


def test_faults_run_rejects_output_inside_a_git_worktree(tmp_path):
    commit_files(tmp_path / "repository", {"file": ""})
    environment = {"COLEMAN_OUTPUT": str(tmp_path / "repository" / "out")}
    assert "Git worktree" in run_coleman("faults", "run", "sample", "--trial", "t", status=1, env=environment).stderr
