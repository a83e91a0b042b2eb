"""Reads the files of one Git commit, byte for byte. A checkout or `git archive` would apply filters and attributes."""

import glob
import io
import os
import posixpath
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from coleman_core.errors import ColemanError
from coleman_core.sources.archives import ArchiveMember, create_link_error
from coleman_core.sources.spec import FileSelection

_SYMLINK_MODE, _SUBMODULE_MODE, _EXECUTABLE_MODE = "120000", "160000", "100755"
# Git sets these while a hook runs. They would redirect our commands to the user's repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


def is_remote_url(url: str) -> bool:
    """Apply Git's rule: a remote URL has a colon before its first slash."""
    return re.match(r"[^/]*:", url) is not None


def escape_pattern(path: str) -> str:
    """Return the `include` or `exclude` pattern for exactly this path. A pattern cannot contain a colon."""
    return glob.escape(path).replace(":", "?")


def apply_patch(directory: Path, patch_path: Path, strip: int) -> str | None:
    """Apply a diff to the files in `directory`, completely or not at all. Return Git's message if it does not apply."""
    # Without a repository or configuration, no filter runs and an enclosing work tree changes no path.
    environment = {"PATH": os.environ.get("PATH", os.defpath), "GIT_DIR": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "apply", f"-p{strip}", "--whitespace=nowarn", str(patch_path.absolute())]
    try:
        for options in ([], ["--ignore-whitespace"]):  # The second attempt accepts other line endings.
            process = subprocess.run([*command, *options], cwd=directory, capture_output=True, env=environment)
            if not process.returncode:
                return None
    except FileNotFoundError:
        raise ColemanError("Applying a patch needs `git`. Install it.") from None
    return process.stderr.decode(errors="replace").strip().rpartition("\n")[2].removeprefix("error: ") or "git failed"


@dataclass(frozen=True)
class GitRepository:
    directory: Path
    origin: str
    remote: bool = False

    @classmethod
    def create_partial_clone(cls, url: str, directory: Path, commit: str, depth: int = 1) -> GitRepository:
        """Fetch commits and trees only. `iter_members` then fetches the selected blobs."""
        directory.mkdir()
        repository = cls(directory, url, remote=True)
        repository.run_git("init", "--quiet", "--bare", "--template=")
        repository.run_git("remote", "add", "--", "origin", url)
        repository.fetch_revision(commit, depth)
        return repository

    def fetch_revision(self, revision: str, depth: int = 1) -> str:
        self.run_git(
            "fetch", "--quiet", "--no-tags", f"--depth={depth}", "--filter=blob:none", "--", "origin", revision
        )
        return self.resolve_revision("FETCH_HEAD")

    def resolve_revision(self, revision: str) -> str:
        try:
            return self.run_git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode().strip()
        except ColemanError:
            self.run_git("rev-parse", "--git-dir")
            raise ColemanError(f"{self.origin} has no commit {revision}. Check it with `git log`.") from None

    def run_git(self, *arguments: str, stdin: str = "") -> bytes:
        environment = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
        environment |= {"GIT_TERMINAL_PROMPT": "0", "GIT_NO_REPLACE_OBJECTS": "1"}
        # A local partial clone would otherwise fetch its missing objects, without --fetch.
        offline_options = [] if self.remote else ["-c", "protocol.allow=never"]
        command = ["git", "-C", str(self.directory), "-c", "gc.auto=0", *offline_options, *arguments]
        try:
            process = subprocess.run(command, input=stdin.encode(), capture_output=True, env=environment)
        except FileNotFoundError:
            raise ColemanError(f"Reading {self.origin} needs `git`. Install it.") from None
        if process.returncode:
            lines = process.stderr.decode(errors="replace").splitlines() or ["git failed"]
            reason = next((line for line in lines if line.startswith("fatal: ")), lines[-1]).removeprefix("fatal: ")
            raise ColemanError(f"Could not read {self.origin}: {reason.rstrip('.')}. Check the repository and commit.")
        return process.stdout

    def list_tree(self, commit: str) -> dict[str, tuple[str, str]]:
        """Return the mode and the object ID of each path."""
        listing = os.fsdecode(_read_tree_listing(self, commit))
        entries = (entry.split("\t", 1) for entry in listing.split("\0") if entry)
        return {name: (metadata[:6], metadata.rpartition(" ")[2]) for metadata, name in entries}

    def iter_members(self, commit: str, selection: FileSelection) -> Iterator[ArchiveMember]:
        tree = self.list_tree(commit)
        selected_entries = {
            name: entry for name, entry in tree.items() if selection.includes_path(name) and entry[0] != _SUBMODULE_MODE
        }
        for name, target in self._resolve_links(commit, tree, selection).items():
            if target is None:
                raise create_link_error(self.origin, name)
            selected_entries[name] = target
        blobs = self.read_blobs(commit, {blob_id for _, blob_id in selected_entries.values()})
        for name, (mode, blob_id) in selected_entries.items():
            yield ArchiveMember(
                name, len(blobs[blob_id]), mode == _EXECUTABLE_MODE, partial(io.BytesIO, blobs[blob_id])
            )

    def list_unresolvable_links(self, commit: str, selection: FileSelection) -> list[str]:
        """List the selected symlinks that `iter_members` rejects."""
        targets = self._resolve_links(commit, self.list_tree(commit), selection)
        return [name for name, target in targets.items() if target is None]

    def _resolve_links(
        self, commit: str, tree: dict[str, tuple[str, str]], selection: FileSelection
    ) -> dict[str, tuple[str, str] | None]:
        """Return the tree entry of each selected symlink's target, or None unless that is a regular file."""
        links = {
            name: blob_id
            for name, (mode, blob_id) in tree.items()
            if mode == _SYMLINK_MODE and selection.includes_path(name)
        }
        blobs, targets = self.read_blobs(commit, set(links.values())), {}
        for name, blob_id in links.items():
            target = tree.get(posixpath.normpath(posixpath.join(posixpath.dirname(name), os.fsdecode(blobs[blob_id]))))
            targets[name] = None if target is None or target[0] in (_SYMLINK_MODE, _SUBMODULE_MODE) else target
        return targets

    def read_blobs(self, commit: str, blob_ids: set[str]) -> dict[str, bytes]:
        if not blob_ids:
            return {}
        if self.remote:
            objects = self.run_git("rev-list", "--objects", "--no-object-names", "--missing=print", commit).decode()
            if missing_ids := blob_ids & {line[1:] for line in objects.split() if line.startswith("?")}:
                options = ["--quiet", "--no-tags", "--no-write-fetch-head", "--filter=blob:none", "--stdin"]
                self.run_git(
                    "-c", "fetch.negotiationAlgorithm=noop", "fetch", *options, "origin", stdin="\n".join(missing_ids)
                )
        stream = io.BytesIO(
            self.run_git("cat-file", "--buffer", "--batch=%(objectname) %(objectsize)", stdin="\n".join(blob_ids))
        )
        blobs = {}
        for header in stream:
            blob_id, size = header.decode().split()
            if not size.isdigit():
                raise ColemanError(f"{self.origin} lacks the object {blob_id}. Use a full clone.")
            blobs[blob_id] = stream.read(int(size) + 1)[:-1]
        return blobs


@lru_cache(maxsize=16)
def _read_tree_listing(repository: GitRepository, commit: str) -> bytes:
    """`commit` is a full hash, so its listing never changes. A cell selects from one commit several times."""
    return repository.run_git("ls-tree", "-r", "-z", "--full-tree", commit)
