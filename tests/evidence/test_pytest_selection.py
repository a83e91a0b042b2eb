"""Recipes whose sources have a `root` and no `include`, as release 0.1.0 wrote them."""

import shutil

import pytest
import tomlkit

from coleman_core.errors import ColemanError
from coleman_core.evidence import source_pinning
from coleman_core.evidence.planner import freeze_plan
from coleman_core.evidence.queries import query_pairs
from coleman_core.evidence.source_pinning import acquire_sources
from coleman_core.evidence.trial_runner import run_trial
from coleman_core.evidence.validation import validate_trial
from tests.evidence.support import commit_files, run_git, write_cell, write_files
from tests.evidence.test_checkout import read_checkout

PROJECT = {
    "README.md": "",
    "conftest.py": "import pytest\n@pytest.fixture\ndef expected(): return True",
    "pyproject.toml": '[tool.pytest.ini_options]\nfilterwarnings = ["error"]',
    "tests/test_it.py": """
        import warnings
        from lib import IS_FIXED
        def test_fixture(expected): assert IS_FIXED == expected
        def test_warning():
            if not IS_FIXED: warnings.warn("deprecated")
    """,
}
REVISIONS = {role: PROJECT | {"src/lib.py": f"IS_FIXED = {role == 'fixed'}"} for role in ("buggy", "fixed")}


def write_recipe(tmp_path, **sources):
    recipe_path = write_cell(
        tmp_path / "cell", {"test_it.py": PROJECT["tests/test_it.py"]}, REVISIONS["buggy"], REVISIONS["fixed"]
    )
    keys = tomlkit.loads(recipe_path.read_text()).unwrap() | sources
    recipe_path.write_text(tomlkit.dumps(keys))
    return recipe_path


def build_directory_sources(tmp_path):
    return {role: {"path": role, "root": "src"} for role in REVISIONS}


def build_nested_fixture_sources(tmp_path):
    return build_directory_sources(tmp_path) | {"fixture": {"path": "fixed", "root": "tests"}}


def build_git_sources(tmp_path):
    repository = tmp_path / "repository"
    # The fix adds the pytest fixture that its test needs.
    revisions = REVISIONS | {"buggy": REVISIONS["buggy"] | {"conftest.py": ""}}
    sources = {
        role: {"git": str(repository), "commit": commit_files(repository, files), "root": "src"}
        for role, files in revisions.items()
    }
    return sources | {"fixture": sources["fixed"] | {"root": "tests"}}


def build_sdist_sources(tmp_path):
    sources = {}
    for role, files in REVISIONS.items():
        write_files(tmp_path / f"lib-{role}", files)
        archive = shutil.make_archive(tmp_path / role, "gztar", tmp_path, f"lib-{role}")
        sources[role] = {"path": archive, "root": f"lib-{role}/src"}
    return sources | {"fixture": sources["fixed"] | {"root": "lib-fixed/tests"}}


@pytest.mark.parametrize(
    "build_sources", [build_directory_sources, build_nested_fixture_sources, build_git_sources, build_sdist_sources]
)
def test_run_trial_applies_the_configuration_above_the_root(process_workspace, tmp_path, build_sources):
    recipe_path = write_recipe(tmp_path, **build_sources(tmp_path))
    assert run_trial(process_workspace, "t", [str(recipe_path)]).complete
    assert sorted(query_pairs(process_workspace, "t").select("test", "trigger").rows()) == [
        ("test_it.py::test_fixture", "assertion"),
        ("test_it.py::test_warning", "exception"),
    ]
    assert freeze_plan(process_workspace, "t", [str(recipe_path)]).trial == "t"
    assert validate_trial(process_workspace, "t") == []


def test_write_checkout_keeps_the_roles_pyproject_and_drops_a_deleted_conftest(workspace, tmp_path):
    sources = build_git_sources(tmp_path)
    run_git(tmp_path / "repository", "rm", "conftest.py")
    commit = commit_files(tmp_path / "repository", {"pyproject.toml": ""})
    sources["fixed"]["commit"] = sources["fixture"]["commit"] = commit
    _, files = read_checkout(workspace, write_recipe(tmp_path, **sources))
    assert files.keys() == {"pyproject.toml", "src/lib.py", "tests/test_it.py"}
    assert files["pyproject.toml"] == PROJECT["pyproject.toml"]


@pytest.mark.parametrize("keys", [{"include": ["src"]}, {"exclude": ["conftest.py", "pyproject.toml"]}])
def test_write_checkout_follows_an_explicit_selection(workspace, tmp_path, keys):
    recipe_path = write_recipe(tmp_path, buggy={"path": "buggy", "root": "src"} | keys)
    assert read_checkout(workspace, recipe_path)[1].keys() == {"src/lib.py", "tests/test_it.py"}


def test_acquire_sources_accepts_the_digest_of_the_root_alone(workspace, tmp_path):
    source = {"path": "buggy", "root": "src"}
    sha256 = acquire_sources(workspace, str(write_recipe(tmp_path, buggy=source | {"include": ["src"]}))).buggy.sha256
    recipe_path = write_recipe(tmp_path, buggy=source | {"sha256": sha256})
    assert acquire_sources(workspace, str(recipe_path)).buggy.sha256 == sha256


@pytest.mark.parametrize("build_sources", [build_nested_fixture_sources, build_git_sources, build_sdist_sources])
def test_run_trial_applies_the_configuration_above_a_root_with_a_digest(process_workspace, tmp_path, build_sources):
    sources = build_sources(tmp_path)
    root_only = {part: source | {"include": [source["root"]]} for part, source in sources.items()}
    inputs = acquire_sources(process_workspace, str(write_recipe(tmp_path, **root_only)))
    pinned = {part: source | {"sha256": getattr(inputs, part).sha256} for part, source in sources.items()}
    recipe_path = write_recipe(tmp_path, **pinned)
    assert run_trial(process_workspace, "t", [str(recipe_path)]).complete
    assert query_pairs(process_workspace, "t")["trigger"].to_list() == ["assertion", "exception"]
    assert freeze_plan(process_workspace, "t", [str(recipe_path)]).trial == "t"
    assert validate_trial(process_workspace, "t") == []
    if build_sources is build_nested_fixture_sources:
        write_files(recipe_path.parent, {"buggy/pytest.ini": ""})
        with pytest.raises(ColemanError, match="pytest configuration of cell changed"):
            freeze_plan(process_workspace, "t", [str(recipe_path)])


def test_freeze_plan_rejects_a_changed_configuration(process_workspace, tmp_path):
    recipe_path = write_recipe(tmp_path, **build_directory_sources(tmp_path))
    freeze_plan(process_workspace, "t", [str(recipe_path)])
    write_files(recipe_path.parent, {"buggy/pytest.ini": ""})
    with pytest.raises(ColemanError, match="source buggy of cell changed"):
        freeze_plan(process_workspace, "t", [str(recipe_path)])


def test_freeze_plan_resumes_a_trial_that_pinned_only_the_root(process_workspace, tmp_path, monkeypatch):
    recipe_path = write_recipe(tmp_path, **build_nested_fixture_sources(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(source_pinning, "include_pytest_configuration", lambda recipe, source, is_fixture: source)
        plan = freeze_plan(process_workspace, "t", [str(recipe_path)])
    assert freeze_plan(process_workspace, "t", [str(recipe_path)]) == plan
