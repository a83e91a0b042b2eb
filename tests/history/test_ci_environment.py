import subprocess

import pytest

from coleman_core.history.ci_environment import detect_build_context
from coleman_core.history.repository import open_history
from tests.history.support import format_report, read_jobs, write_file
from tests.support import run_coleman


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("", (None, None, None)),
        (
            "GITHUB_SHA=c|GITHUB_HEAD_REF=|GITHUB_REF_NAME=main|RUNNER_OS=Linux|RUNNER_ARCH=X64",
            ("Linux-X64", "c", "main"),
        ),
        ("GITHUB_SHA=c|GITHUB_HEAD_REF=fix|GITHUB_REF_NAME=7/merge", (None, "c", "fix")),
        ("CI_COMMIT_SHA=c|CI_COMMIT_REF_NAME=main|CI_JOB_NAME=test: [3.14]", ("test: [3.14]", "c", "main")),
        ("CI_COMMIT_SHA=c|CI_MERGE_REQUEST_SOURCE_BRANCH_NAME=fix|CI_JOB_NAME=test 2/4", ("test", "c", "fix")),
        ("GIT_COMMIT=c|GIT_BRANCH=origin/main|JOB_NAME=shop/jdk=25", ("jdk=25", "c", "main")),
        ("GIT_COMMIT=c|BRANCH_NAME=PR-7|CHANGE_BRANCH=fix|JOB_NAME=shop/PR-7", (None, "c", "fix")),
    ],
)
def test_detect_build_context_reads_ci_variables(tmp_path, variables, expected):
    environment = dict(item.split("=", 1) for item in variables.split("|") if item)
    assert detect_build_context(environment, tmp_path) == expected


def test_detect_build_context_has_no_commit_for_a_modified_checkout(tmp_path):
    def run_git(*arguments):
        command = ["git", "-C", tmp_path, "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    run_git("init", "-b", "work")
    assert detect_build_context({}, tmp_path) == (None, None, "work")
    write_file(tmp_path / "a.py", "1")
    run_git("add", ".")
    run_git("commit", "-m", "Add a.py")
    write_file(tmp_path / "report.xml", "untracked")
    assert detect_build_context({}, tmp_path) == (None, run_git("rev-parse", "HEAD"), "work")
    write_file(tmp_path / "a.py", "22")
    assert detect_build_context({}, tmp_path) == (None, None, "work")


def test_history_add_detects_the_context_of_a_single_build_only(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_SHA", "abc")
    monkeypatch.setenv("GITHUB_REF_NAME", "main")
    paths = [write_file(tmp_path / f"{n}.xml", format_report(("C", n, 1))) for n in range(5)]
    for arguments in (paths[:2], [paths[2]], [paths[3], "--branch", "fix"], [paths[4], "--no-detect"]):
        run_coleman("history", "add", "--name", "h", *arguments)
    assert read_jobs(open_history(workspace, "h"), "commit", "branch") == [
        (None, None),
        (None, None),
        ("abc", "main"),
        ("abc", "fix"),
        (None, None),
    ]
