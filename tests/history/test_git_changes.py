import subprocess

import pytest

from coleman_core.errors import ColemanError
from coleman_core.history.git_changes import find_git_changes
from coleman_core.history.repository import open_history
from tests.support import run_coleman


def run_git(directory, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=directory, text=True).strip()


def commit_file(directory, name):
    (directory / name).write_text(name * 50)
    run_git(directory, "add", ".")
    run_git(directory, "commit", "-qm", name)
    return run_git(directory, "rev-parse", "HEAD")


def list_paths(directory, since=None, known_commits=()):
    changes = find_git_changes(directory, since, known_commits)
    return changes and sorted(change.path for change in changes)


@pytest.fixture
def repository(tmp_path):
    (directory := tmp_path / "repository").mkdir()
    run_git(directory, "init", "-qb", "main")
    return directory


def test_find_git_changes_starts_from_the_nearest_tested_commit(repository):
    first, _, third = (commit_file(repository, name) for name in ("a.py", "b.py", "ü c.py"))
    assert list_paths(repository) == ["ü c.py"]
    assert list_paths(repository, known_commits={first}) == ["b.py", "ü c.py"]
    assert list_paths(repository, known_commits={first, third}) == ["b.py", "ü c.py"]
    for name in ("a.py", "new.py", "report.xml"):
        (repository / name).write_text("edited")
    assert list_paths(repository, known_commits={first, third}) == ["a.py", "new.py"]
    assert list_paths(repository, known_commits={first}) == ["a.py", "b.py", "new.py", "ü c.py"]


def test_find_git_changes_reports_renames_relative_to_the_repository(repository):
    commit_file(repository, "a.py")
    (repository / "sub").mkdir()
    run_git(repository, "mv", "a.py", "sub/b.py")
    assert find_git_changes(repository / "sub", "HEAD", ()) == [("sub/b.py", "a.py")]


def test_find_git_changes_covers_a_whole_pull_request_and_not_its_target(repository, tmp_path, monkeypatch):
    base = commit_file(repository, "a.py")
    run_git(repository, "checkout", "-qb", "topic")
    commit_file(repository, "b.py"), commit_file(repository, "c.py")
    run_git(repository, "checkout", "-q", "main")
    commit_file(repository, "target.py")
    run_git(repository, "checkout", "-q", "topic")
    assert list_paths(repository, "main") == ["b.py", "c.py"]
    with monkeypatch.context() as gitlab:
        gitlab.setenv("CI_MERGE_REQUEST_DIFF_BASE_SHA", base)
        assert list_paths(repository) == ["b.py", "c.py"]
    run_git(repository, "checkout", "-qb", "merge", "main")
    run_git(repository, "merge", "-q", "--no-edit", "topic")
    monkeypatch.setenv("GITHUB_BASE_REF", "main")
    monkeypatch.setenv("GITHUB_REF", "refs/pull/1/merge")
    for depth, expected in ((1, None), (2, ["b.py", "c.py"])):
        run_git(tmp_path, "clone", "-q", f"--depth={depth}", repository.as_uri(), f"clone-{depth}")
        assert list_paths(tmp_path / f"clone-{depth}") == expected


def test_find_git_changes_rejects_an_unknown_revision(repository, tmp_path):
    commit_file(repository, "a.py")
    assert list_paths(tmp_path) is None
    for revision in ("missing", "--output=file"):
        with pytest.raises(ColemanError, match="no revision"):
            list_paths(repository, revision)


def test_history_add_stores_the_changes_of_a_new_build_only(repository, workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(repository)
    commit_file(repository, "a.py")
    for name, report_name, options in (
        ("b.py", "1", []),
        ("c.py", "1", []),
        ("d.py", "2", []),
        ("e.py", "3", ["--commit=abc"]),
    ):
        commit_file(repository, name)
        (report := tmp_path / f"{report_name}.xml").write_text(
            f'<testsuite><testcase name="t" time="{report_name}"/></testsuite>'
        )
        run_coleman("history", "add", report, "--name=h", *options)
    assert open_history(workspace, "h").read_changes().rows() == [
        (1, "b.py", None),
        (2, "c.py", None),
        (2, "d.py", None),
    ]
