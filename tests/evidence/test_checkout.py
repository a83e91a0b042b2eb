import os

import pytest
import tomlkit

from coleman_core.errors import ColemanError
from coleman_core.evidence.cells import find_cell
from coleman_core.evidence.checkout import write_checkout
from coleman_core.evidence.planner import freeze_plan
from coleman_core.evidence.repository import list_trial_ids
from coleman_core.evidence.source_pinning import acquire_sources
from tests.evidence.defects4j_support import build_patch
from tests.evidence.support import commit_files, run_git, write_c_cell, write_cell, write_files


def read_checkout(workspace, recipe_path, role="buggy"):
    directory = recipe_path.parent / f"{role}-checkout"
    recipe, inputs = find_cell(workspace, str(recipe_path)).recipe, acquire_sources(workspace, str(recipe_path))
    checkout = write_checkout(workspace, recipe, inputs, role, directory)
    paths = (path for path in directory.rglob("*") if path.is_file())
    return checkout, {path.relative_to(directory).as_posix(): path.read_text() for path in paths}


def test_write_checkout_replaces_the_buggy_commits_tests(workspace, tmp_path):
    repository = tmp_path / "repository"
    buggy = commit_files(repository, dict.fromkeys(["a.py", "conftest.py", "tests/test_old.py", "tox.ini"], "old"))
    run_git(repository, "rm", "tests/test_old.py")
    fixed = commit_files(repository, dict.fromkeys(["a.py", "conftest.py", "tests/test_new.py", "tox.ini"], "new"))
    recipe_path = write_cell(tmp_path / "cell", {})
    sources = {role: {"git": str(repository), "commit": fixed} for role in ("buggy", "fixed", "fixture")}
    sources["buggy"]["commit"] = buggy
    sources["fixture"] |= {"root": "tests", "include": ["tests", "conftest.py"]}
    recipe_path.write_text(tomlkit.dumps(tomlkit.loads(recipe_path.read_text()).unwrap() | sources))
    checkout, files = read_checkout(workspace, recipe_path)
    assert files == {"a.py": "old", "tox.ini": "old", "conftest.py": "new", "tests/test_new.py": "new"}
    assert checkout.fixture_files == ["tests/test_new.py"]


def test_write_checkout_separates_a_fixture_named_like_the_subjects_package(workspace, tmp_path):
    recipe_path = write_cell(tmp_path / "cell", {}, {"mylib/a.py": "subject"})
    write_files(recipe_path.parent, {"mylib/a.py": "fixture"})
    recipe_path.write_text(recipe_path.read_text().replace('"tests"', '"mylib"'))
    checkout, files = read_checkout(workspace, recipe_path)
    assert (files["mylib/a.py"], files[f"{checkout.fixture_root}/a.py"]) == ("subject", "fixture")


def test_write_checkout_applies_overlays_then_patches_by_role(workspace, tmp_path):
    overlays = [{"path": "extra", "target": "data"}, {"path": "extra/b.txt", "role": "fixed"}]
    patches = [
        {"path": "first.diff"},
        {"path": "second.diff", "role": "buggy"},
        {"path": "first.diff", "optional": True},
    ]
    recipe_path = write_cell(tmp_path / "cell", {"test_a.py": ""}, overlays=overlays, patches=patches)
    diffs = {
        "first.diff": build_patch("data/b.txt", "1\n", "1", "2"),
        "second.diff": build_patch("data/b.txt", "2\n", "2", "3"),
    }
    write_files(recipe_path.parent, {"extra/b.txt": "1\n", **diffs})
    run_git(tmp_path, "init", "--quiet")  # An enclosing repository must not change where a patch applies.
    previous_umask = os.umask(0o077)
    try:
        buggy, fixed = (read_checkout(workspace, recipe_path, role)[1] for role in ("buggy", "fixed"))
    finally:
        os.umask(previous_umask)
    assert (buggy["data/b.txt"], fixed["data/b.txt"]) == ("3\n", "2\n")
    assert (buggy.get("b.txt"), fixed.get("b.txt")) == (None, "1\n")
    assert (recipe_path.parent / "buggy-checkout/data/b.txt").stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize("path", ["subject.c", "../outside.c"])
def test_freeze_plan_rejects_a_patch_that_does_not_apply(process_workspace, tmp_path, path):
    recipe_path = write_c_cell(tmp_path / "cell", patches=[{"path": "a.diff", "role": "fixed"}])
    write_files(recipe_path.parent, {"a.diff": build_patch(path, "other\n", "other", "text")})
    with pytest.raises(ColemanError, match=r"a\.diff does not apply to cell/fixed"):
        freeze_plan(process_workspace, "t", [str(recipe_path)])
    assert list_trial_ids(process_workspace) == []
