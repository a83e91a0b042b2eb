"""Asks Git which files the build that is running has changed."""

import os
import subprocess
from collections.abc import Collection
from pathlib import Path

from coleman_core.errors import ColemanError
from coleman_core.history.models import ChangedPath

_GIT_TIMEOUT_SECONDS = 30
_MAX_ANCESTOR_COUNT = 200
# Other untracked files are mostly a build's outputs.
_SOURCE_PATTERNS = [
    f"*.{suffix}" for suffix in ("py", "java", "kt", "scala", "go", "js", "jsx", "ts", "tsx", "rb", "rs")
]
_MAX_UNTRACKED_COUNT = 200  # More are an environment or generated code that Git was not told to ignore.


def find_git_changes(directory: Path, since: str | None, known_commits: Collection[str]) -> list[ChangedPath] | None:
    """Compare the working tree with its base. Return None if there is no repository, or it lacks the base.

    The base is `since`, or else a pull request's target, or else the nearest ancestor among `known_commits`, or else
    the previous commit.
    """
    if since is not None:
        if not (base := _find_merge_base(directory, since)):
            raise ColemanError(
                f"Git has no revision {since!r} in {directory}. Check it; in a shallow clone, fetch it first."
            )
        return _list_changes(directory, base)
    if base := _find_pull_request_base(directory):
        return _list_changes(directory, base)
    ancestors = (run_git(directory, "rev-list", f"--max-count={_MAX_ANCESTOR_COUNT}", "HEAD", "--") or "").split()
    if not ancestors:
        return None
    known_ancestors = [commit for commit in ancestors if commit in known_commits]
    # If the commit itself has been tested, only the edits on top of it are new.
    if known_ancestors[:1] in ([], ancestors[:1]) and (edits := _list_changes(directory, "HEAD")):
        return edits
    base = next((commit for commit in known_ancestors if commit != ancestors[0]), "HEAD^")
    return _list_changes(directory, base)


def _find_pull_request_base(directory: Path) -> str | None:
    if commit := os.environ.get("CI_MERGE_REQUEST_DIFF_BASE_SHA"):  # GitLab
        return _find_merge_base(directory, commit)
    if not (branch := os.environ.get("GITHUB_BASE_REF") or os.environ.get("CHANGE_TARGET")):  # GitHub; Jenkins
        return None
    # GitHub tests a merge commit whose first parent is the target, and by default fetches no branch.
    is_merge = os.environ.get("GITHUB_REF", "").endswith("/merge") and _resolve_commit(directory, "HEAD^2")
    return _resolve_commit(directory, "HEAD^") if is_merge else _find_merge_base(directory, f"origin/{branch}")


def _find_merge_base(directory: Path, revision: str) -> str | None:
    """A shallow clone can have both commits and not their common ancestor. Then the revision itself is the base."""
    commit = _resolve_commit(directory, revision)
    return commit and ((run_git(directory, "merge-base", commit, "HEAD") or "").strip() or commit)


def _resolve_commit(directory: Path, revision: str) -> str | None:
    output = run_git(directory, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    return output and output.strip()


def _list_changes(directory: Path, base: str) -> list[ChangedPath] | None:
    output = run_git(directory, "diff", "--name-status", "-z", "--find-renames", "--no-relative", base, "--")
    if output is None:
        return None
    fields, changes = iter(output.split("\0")[:-1]), []
    for status in fields:
        old_path = next(fields) if status[0] == "R" else None
        changes.append(ChangedPath(next(fields), old_path))
    output = run_git(directory, "ls-files", "-z", "--others", "--exclude-standard", "--full-name", *_SOURCE_PATTERNS)
    untracked_paths = (output or "").split("\0")[:-1]
    return changes + [ChangedPath(path) for path in untracked_paths if len(untracked_paths) <= _MAX_UNTRACKED_COUNT]


def run_git(directory: Path, *arguments: str) -> str | None:
    """Return None if Git fails, or is not installed."""
    command = ["git", "--no-optional-locks", *arguments]
    try:
        process = subprocess.run(command, cwd=directory, capture_output=True, check=True, timeout=_GIT_TIMEOUT_SECONDS)
    except OSError, subprocess.SubprocessError:
        return None
    return process.stdout.decode(errors="replace")
