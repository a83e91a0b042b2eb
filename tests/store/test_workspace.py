import subprocess

import pytest

from coleman_core.errors import ColemanError
from coleman_core.store.workspace import Workspace
from tests.support import run_coleman, run_coleman_json, snapshot_files


@pytest.fixture
def repository(tmp_path):
    git = ["git", "-C", tmp_path / "repo", "-c", "user.name=t", "-c", "user.email=t@example.org"]
    (tmp_path / "repo").mkdir()
    for command in ("init", "commit --allow-empty -m first", "worktree add ../linked"):
        subprocess.run([*git, *command.split()], check=True, capture_output=True)
    (tmp_path / "link").symlink_to(tmp_path / "repo")


def test_open_creates_nothing(home):
    assert Workspace.open().output == home / "output"
    assert not home.exists()


@pytest.mark.parametrize("variable", ["COLEMAN_HOME", "COLEMAN_CACHE", "COLEMAN_OUTPUT", "COLEMAN_TEMPORARY"])
@pytest.mark.parametrize("worktree", ["repo", "linked", "link"])
def test_open_rejects_a_directory_in_a_git_worktree(repository, tmp_path, monkeypatch, variable, worktree):
    monkeypatch.setenv(variable, str(tmp_path / worktree / "not" / "yet"))
    with pytest.raises(ColemanError, match="inside the Git worktree"):
        Workspace.open()


@pytest.mark.parametrize(
    ("path", "pattern", "has_git"),
    [(".gitignore", ".coleman/", True), (".git/info/exclude", "/ci", True), ("ci/.coleman/.gitignore", "*", False)],
)
def test_open_accepts_an_ignored_directory_in_a_git_worktree(repository, tmp_path, monkeypatch, path, pattern, has_git):
    (tmp_path / "repo" / path).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / "repo" / path).write_text(pattern + "\n")
    if not has_git:
        monkeypatch.setenv("PATH", "")
    assert Workspace.open(tmp_path / "repo/ci/.coleman").output == tmp_path / "repo/ci/.coleman/output"
    with pytest.raises(ColemanError, match="inside the Git worktree"):
        Workspace.open(tmp_path / "repo/other")


@pytest.mark.parametrize("cache", ["output", "output/cache", "."])
def test_open_rejects_nested_directories(home, monkeypatch, cache):
    monkeypatch.setenv("COLEMAN_CACHE", str(home / cache))
    with pytest.raises(ColemanError, match="its own directory"):
        Workspace.open()


def test_config_set_changes_settings_and_keeps_comments(home):
    home.mkdir()
    (home / "settings.toml").write_text("\ufeff# mine\r\nsandbox = 'process'\r\n")
    run_coleman("config", "set", "fetch", "True")
    run_coleman("config", "set", "images.lib-1.2", "python:3.12")
    run_coleman("config", "unset", "sandbox")
    settings = run_coleman_json("config", "show")
    assert (settings["fetch"], settings["images"], settings["sandbox"]) == (True, {"lib-1.2": "python:3.12"}, "auto")
    assert "# mine" in (home / "settings.toml").read_text()
    overridden = Workspace.open().override_settings(fetch=False, image="other").settings
    assert (overridden.fetch, overridden.image, overridden.images) == (False, "other", {})


def test_config_set_with_an_invalid_value_changes_nothing(home, repository, tmp_path):
    run_coleman("config", "set", "fetch", "true")
    before = snapshot_files(home)
    for key, value, cause in [
        ("sandbox", "chroot", "'docker'"),
        ("colour", "red", "no setting"),
        ("output", tmp_path / "repo" / "out", "Git worktree"),
    ]:
        assert cause in run_coleman("config", "set", key, value, status=1).stderr
    assert snapshot_files(home) == before
