"""Changes to a workspace that must leave it valid. A control that moves the workspace returns the new one."""

import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq

from coleman_core.audit.fixture_store import REPORT_OPTIONS, create_isolated_workspace
from coleman_core.audit.mutators import (
    edit_document,
    find_first_path,
    remove_path,
    replace_file,
    rewrite_and_update_digests,
    set_fields,
)
from coleman_core.comparison.engine import compare_policies
from coleman_core.garbage_collection import collect_garbage
from coleman_core.history.importer import add_history
from coleman_core.history.request import ImportRequest
from coleman_core.sources.cache import cache_bytes
from coleman_core.store.workspace import Workspace

Control = Callable[[Workspace], object]

_VERSION_FIELDS = ("made_by", "package", "package_version")


def _move_home(name: str) -> Control:
    return lambda workspace: create_isolated_workspace(workspace.home.rename(workspace.home.with_name(name)))


def _copy_home(workspace: Workspace) -> Workspace:
    return create_isolated_workspace(shutil.copytree(workspace.home, workspace.home.with_name("copy"), symlinks=False))


def _move_cache_and_output(workspace: Workspace) -> Workspace:
    cache, output = (
        directory.rename(workspace.home.with_name(directory.name * 2))
        for directory in (workspace.cache, workspace.output)
    )
    return replace(workspace, cache=cache, output=output)


def _reverse_modification_times(workspace: Workspace) -> None:
    """Make each file older than its inputs."""
    for age, path in enumerate(sorted(workspace.home.rglob("*"), key=lambda path: path.stat().st_mtime_ns)):
        os.utime(path, (0, 2**31 - age * 10**5))


def _make_read_only(workspace: Workspace) -> None:
    for path in filter(Path.is_file, workspace.home.rglob("*")):
        path.chmod(0o444)


def _add_sibling_files(get_name: Callable[[Path], str]) -> Control:
    def apply_control(workspace: Workspace) -> None:
        for path in list(workspace.home.rglob("*")):
            replace_file(path.with_name(get_name(path)), b"\0\5\x16\7")

    return apply_control


def _set_newer_package_version(workspace: Workspace) -> None:
    for path in workspace.output.rglob("*.json"):
        edit_document(lambda body: body.update({name: "99.0" for name in _VERSION_FIELDS if name in body}))(path)


def _reverse_declared_tests(workspace: Workspace) -> None:
    for path in workspace.output.glob("trials/*/cells/*/context.json"):
        edit_document(lambda body: body["recipe"]["tests"].reverse())(path)


def _rewrite_with_pyarrow(*patterns: str) -> Control:
    def apply_control(workspace: Workspace) -> None:
        scratch_path = workspace.home / "scratch.parquet"
        for path in (path for pattern in patterns for path in sorted(workspace.output.glob(pattern))):
            pq.write_table(pq.ParquetFile(path).read(), scratch_path, compression="none", row_group_size=3)
            rewrite_and_update_digests(path, scratch_path.read_bytes())

    return apply_control


def _delete_paths(*patterns: str) -> Control:
    def apply_control(workspace: Workspace) -> None:
        for pattern in patterns:
            remove_path(find_first_path(workspace.output, pattern))

    return apply_control


def _add_abandoned_staging_files(workspace: Workspace) -> None:
    shutil.copytree(workspace.output / "histories/ci/000001", workspace.output / ".staging/killed/staged")
    replace_file(workspace.output / "trials/complete/index/.killed.staged", b'{"cells":[')


def _append_to_history(workspace: Workspace) -> None:
    add_history(workspace, "compared", ImportRequest((str(workspace.home / "inputs/report.xml"),)))


def _supersede_replays(workspace: Workspace) -> None:
    _append_to_history(workspace)
    compare_policies(workspace, ["compared"], REPORT_OPTIONS)
    collect_garbage(workspace)


def _duplicate_entries(workspace: Workspace) -> None:
    for path in (
        workspace.output / name for name in ("trials/complete", "histories/ci", "replays/ci", "sources/sample")
    ):
        shutil.copytree(path, path.with_name(f"{path.name} copy"))


_INTERRUPTED_CELL = "trials/interrupted/cells/sample"
CONTROLS: dict[str, Control] = {
    "moved elsewhere": _move_home("elsewhere"),
    "moved to a name with spaces, accents and wildcards": _move_home("Café [old] *? seed=1 100%"),
    "copied, with files instead of links": _copy_home,
    "cache and output moved apart": _move_cache_and_output,
    "changed file times": _reverse_modification_times,
    "read-only files": _make_read_only,
    "a .DS_Store in every directory": _add_sibling_files(lambda path: ".DS_Store"),
    "a ._ file beside every file": _add_sibling_files(lambda path: f"._{path.name}"),
    "a file manager's 'copy' of each kind of entry": _duplicate_entries,
    "a newer package version": _set_newer_package_version,
    "reordered declarations": _reverse_declared_tests,
    "another Parquet writer for trials and histories": _rewrite_with_pyarrow(
        "trials/**/*.parquet", "histories/ci/*/*.parquet"
    ),
    "another Parquet writer for results": _rewrite_with_pyarrow(
        "replays/ci/*/runs/*/*/rows.parquet", "comparisons/*/frames/*"
    ),
    "a source's file renamed": lambda workspace: set_fields("sources.0", origin="a.csv")(
        find_first_path(workspace.output, "*/declared/*.json")
    ),
    "the recipes and input files deleted": _delete_paths("../recipes", "../inputs"),
    "an unreferenced source": lambda workspace: cache_bytes(workspace, b"fetched, then never used"),
    "a history appended to after its report": _append_to_history,
    "a report's runs superseded, and garbage collected": _supersede_replays,
    "staging files of a killed writer": _add_abandoned_staging_files,
    "a trial stopped before its complete.json": _delete_paths("trials/complete/complete.json"),
    "a trial stopped after a start marker": _delete_paths(
        "trials/interrupted/index", f"{_INTERRUPTED_CELL}/dataset", f"{_INTERRUPTED_CELL}/fixed/result"
    ),
    "a replay stopped before its manifest": _delete_paths("replays/ci/*/grids"),
}
