"""Assembles a role's checkout from its subject, the fixture, the overlays and the patches. None of their code runs."""

import os
import posixpath
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from coleman_core.errors import ColemanError
from coleman_core.evidence.inputs import CellInputs, CheckoutPart
from coleman_core.evidence.pytest_selection import include_pytest_configuration
from coleman_core.evidence.recipe import ROLES, Recipe
from coleman_core.sources.archives import ArchiveMember
from coleman_core.sources.cache import verify_cached_file
from coleman_core.sources.extraction import open_members, validate_members
from coleman_core.sources.git import apply_patch
from coleman_core.sources.spec import PinnedSource, SourceSpec
from coleman_core.store.publish import create_staging_directory
from coleman_core.store.workspace import Workspace

type Members = dict[str, ArchiveMember]

_TEST_ENTRY = re.compile(r"tests?|testing|conftest\.py|(licen[cs]e|notice|copying|copyright).*", re.IGNORECASE)
_SEPARATE_FIXTURE_DIRECTORY = "coleman-fixture"


@dataclass(frozen=True)
class Checkout:
    """Paths are relative to the top of the checkout. The two file lists are disjoint."""

    subject_root: str
    fixture_root: str
    subject_files: list[str]
    fixture_files: list[str]


class _Layout(NamedTuple):
    """A checkout before its patches."""

    members: Members
    fixture_prefix: str
    fixture_members: Members
    is_replaced: Callable[[str], bool]


@contextmanager
def _open_layout(workspace: Workspace, recipe: Recipe, inputs: CellInputs, role: str) -> Iterator[_Layout]:
    with ExitStack() as stack:

        def read_members(source: SourceSpec, pinned: PinnedSource) -> Members:
            # The pin of a commit or a directory has no `include`: its whole archive is the selection.
            if source.include and not pinned.include:
                pinned = pinned.model_copy(update={"include": ["*"]})
            members = stack.enter_context(open_members(verify_cached_file(workspace, pinned.sha256), pinned))
            return {member.name: member for member in members}

        def read_part(part: CheckoutPart) -> Members:
            source, configuration = getattr(recipe, part), inputs.configurations.get(part)
            members = read_members(source, getattr(inputs, part))
            return read_members(source, configuration) | members if configuration else members

        subject_members, fixture_members = read_part("buggy" if role == "buggy" else "fixed"), read_part("fixture")
        prefix, is_replaced = _locate_fixture(recipe, inputs, subject_members, fixture_members)
        members = {name: member for name, member in subject_members.items() if not is_replaced(name)}
        members |= {prefix + name: member for name, member in fixture_members.items()}
        for overlay, pinned in zip(recipe.overlays, inputs.overlays, strict=True):
            if overlay.role in (None, role):
                members |= {
                    posixpath.join(overlay.target, posixpath.relpath(name, pinned.root or ".")): member
                    for name, member in read_members(overlay, pinned).items()
                    if _is_under(name, pinned.root)
                }
        yield _Layout(members, prefix, fixture_members, is_replaced)


def _select_patched_members(workspace: Workspace, inputs: CellInputs, members: Members) -> Members:
    diffs = (verify_cached_file(workspace, pin.sha256).read_text("utf-8", "replace") for pin in inputs.patches)
    return {name: members[name] for name in select_patched_paths(members, "\n".join(diffs))}


def read_subject_files(workspace: Workspace, recipe: Recipe, inputs: CellInputs, role: str) -> dict[str, bytes]:
    """Return the checkout's files under the subject's root, by their path from it. Only patched ones are written."""
    root = (inputs.buggy if role == "buggy" else inputs.fixed).search_path_entry
    with _open_layout(workspace, recipe, inputs, role) as layout:
        patched_names = _select_patched_members(workspace, inputs, layout.members)
        unpatched_names = (name for name in layout.members if name not in patched_names and _is_under(name, root))
        files = {name: layout.members[name].read_bytes() for name in unpatched_names}
    if recipe.patches:
        with create_staging_directory(workspace.temporary) as directory:
            checkout = write_checkout(workspace, recipe, inputs, role, directory, patched_only=True)
            names = (name for name in (*checkout.subject_files, *checkout.fixture_files) if _is_under(name, root))
            files |= {name: (directory / name).read_bytes() for name in names}
    return {name.removeprefix(f"{root}/"): data for name, data in files.items()}


def write_checkout(
    workspace: Workspace, recipe: Recipe, inputs: CellInputs, role: str, directory: Path, *, patched_only: bool = False
) -> Checkout:
    """With `patched_only`, omit the files that no patch names."""
    subject = inputs.buggy if role == "buggy" else inputs.fixed
    with _open_layout(workspace, recipe, inputs, role) as (members, prefix, fixture_members, is_replaced):
        if patched_only:
            members = _select_patched_members(workspace, inputs, members)
        _write_members([member._replace(name=name) for name, member in members.items()], recipe.id, directory)
    for patch, pinned in zip(recipe.patches, inputs.patches, strict=True):
        if patch.role in (None, role):
            problem = apply_patch(directory, verify_cached_file(workspace, pinned.sha256), patch.strip)
            if problem and not patch.optional:
                raise ColemanError(
                    f"The patch {patch.origin} does not apply to {recipe.id}/{role} ({problem:.200}). Correct it."
                )
    paths = _list_regular_files(directory) if recipe.patches else sorted(members)
    subject_root, fixture_root = subject.search_path_entry, (prefix + inputs.fixture.search_path_entry).rstrip("/")
    # If the fixture's root contains the subject's, only the fixture's own files there are tests.
    is_shared_root = _is_under(subject_root, fixture_root)
    fixture_files = {
        path
        for path in paths
        if _is_under(path, fixture_root)
        and (not is_shared_root or path.removeprefix(prefix) in fixture_members or is_replaced(path))
    }
    subject_files = [path for path in paths if _is_under(path, subject_root) and path not in fixture_files]
    return Checkout(subject_root, fixture_root, subject_files, sorted(fixture_files))


def verify_patches(workspace: Workspace, recipe: Recipe, inputs: CellInputs) -> None:
    """Raise unless the patches apply in both roles. A plan with one that does not could never be collected."""
    for role in ROLES:
        if any(patch.role in (None, role) for patch in recipe.patches):
            with create_staging_directory(workspace.temporary) as directory:
                write_checkout(workspace, recipe, inputs, role, directory, patched_only=True)


def select_patched_paths(paths: Iterable[str], diff: str) -> list[str]:
    """Return a superset of the paths that `diff` changes, whatever its prefix. Git quotes some names."""
    headers = "\n".join(re.findall(r"(?m)^(?:---|\+\+\+|diff|rename|copy) .*", diff))
    return [path for path in paths if '"' in headers or path.rpartition("/")[2] in headers]


def _locate_fixture(
    recipe: Recipe, inputs: CellInputs, subject: Members, fixture: Members
) -> tuple[str, Callable[[str], bool]]:
    """Return the prefix of the fixture's paths, and a predicate for the subject's files that it replaces."""
    if recipe.fixture.git and recipe.fixed.git:
        extended_fixture = include_pytest_configuration(recipe, recipe.fixture, is_fixture=True)
        is_extended = inputs.fixture.include or "fixture" in inputs.configurations
        return "", (extended_fixture if is_extended else recipe.fixture).includes_path
    shared_entries = _list_top_level_entries(subject) & _list_top_level_entries(fixture)
    if all(map(_TEST_ENTRY.fullmatch, shared_entries)):
        return "", lambda name: name.partition("/")[0] in shared_entries
    # A fixture directory with the name of the subject's package must not overwrite that package.
    return f"{_SEPARATE_FIXTURE_DIRECTORY}/", lambda name: False


def _list_top_level_entries(paths: Iterable[str]) -> set[str]:
    return {path.partition("/")[0] for path in paths}


def _is_under(path: str, root: str) -> bool:
    return not root or path == root or path.startswith(f"{root}/")


def _write_members(members: list[ArchiveMember], cell: str, directory: Path) -> None:
    validate_members(members, f"The checkout of {cell}")
    for parent in sorted({posixpath.dirname(member.name) for member in members}):
        (directory / parent).mkdir(parents=True, exist_ok=True)
    for member in members:
        with member.open() as source, (directory / member.name).open("xb") as target:
            shutil.copyfileobj(source, target)
            os.fchmod(target.fileno(), 0o755 if member.executable else 0o644)


def _list_regular_files(directory: Path) -> list[str]:
    """Also reset the modes, because `git apply` creates files under the collector's umask."""
    paths = [parent / name for parent, _, names in directory.walk() for name in names]
    regular_files = [path for path in paths if not path.is_symlink()]
    for path in regular_files:
        path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
    return sorted(path.relative_to(directory).as_posix() for path in regular_files)
