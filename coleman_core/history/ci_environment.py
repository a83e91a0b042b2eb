"""Finds the commit, branch and variant of the build that is running, from CI variables or from Git."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from coleman_core.history.git_changes import run_git

# GitLab appends this to the name of each job of `parallel: N`, which are shards and not variants.
_GITLAB_SHARD_SUFFIX = re.compile(r" [0-9]+/[0-9]+$")


class BuildContext(NamedTuple):
    variant: str | None = None
    commit: str | None = None
    branch: str | None = None


def detect_build_context(environment: Mapping[str, str], directory: Path) -> BuildContext:
    """CI variables take precedence over the Git repository that contains `directory`."""
    context = _read_ci_variables(environment)
    if context.commit and context.branch:
        return context
    checkout = _read_checkout(directory)
    return BuildContext(context.variant, context.commit or checkout.commit, context.branch or checkout.branch)


def _read_ci_variables(environment: Mapping[str, str]) -> BuildContext:
    def get_first(*names: str) -> str | None:
        return next(filter(None, map(environment.get, names)), None)

    if get_first("GITHUB_ACTIONS", "GITHUB_SHA"):
        # GitHub has no variable for a matrix leg.
        platform = "-".join(filter(None, (get_first("RUNNER_OS"), get_first("RUNNER_ARCH"))))
        return BuildContext(platform or None, get_first("GITHUB_SHA"), get_first("GITHUB_HEAD_REF", "GITHUB_REF_NAME"))
    if get_first("GITLAB_CI", "CI_COMMIT_SHA"):
        return BuildContext(
            _GITLAB_SHARD_SUFFIX.sub("", get_first("CI_JOB_NAME") or "") or None,
            get_first("CI_COMMIT_SHA"),
            get_first("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_BRANCH", "CI_COMMIT_REF_NAME"),
        )
    if get_first("JENKINS_URL", "JENKINS_HOME", "GIT_COMMIT"):
        # A configuration of a matrix project is named PROJECT/AXIS=VALUE,AXIS=VALUE.
        axes = (get_first("JOB_NAME") or "").rpartition("/")[2]
        branch = get_first("CHANGE_BRANCH", "BRANCH_NAME", "GIT_LOCAL_BRANCH", "GIT_BRANCH")
        return BuildContext(
            axes if "=" in axes else None, get_first("GIT_COMMIT"), branch and branch.removeprefix("origin/")
        )
    return BuildContext()


def _read_checkout(directory: Path) -> BuildContext:
    """A checkout with modified files has no commit: a failure and its fix would look like one flaky test."""
    output = run_git(directory, "status", "--porcelain=v2", "--branch", "--no-ahead-behind", "-uno")
    if output is None:
        return BuildContext()
    lines = output.splitlines()
    # Git writes "(initial)" and "(detached)" for a missing value.
    headers = {match[1]: match[2] for line in lines if (match := re.fullmatch(r"# (\S+) ([^(].*)", line))}
    is_clean = all(line.startswith("#") for line in lines)
    return BuildContext(None, headers.get("branch.oid") if is_clean else None, headers.get("branch.head"))
