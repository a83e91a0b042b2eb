"""Finds the files of the users' policies and techniques that stored results came from."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from coleman_core import progress
from coleman_core.artifact_kinds import list_store_entries
from coleman_core.errors import ColemanError
from coleman_core.fault_comparison.repository import ROOT_DIRECTORY, read_fault_comparison
from coleman_core.policies import POLICIES
from coleman_core.policies.user_policy import load_policy_file
from coleman_core.replay.repository import list_replay_directories, list_replayed_histories, read_replay
from coleman_core.replication.manifest import format_code_label, format_code_path
from coleman_core.sources.cache import verify_cached_file
from coleman_core.store.workspace import Workspace


def collect_user_code(workspace: Workspace, code_paths: Sequence[Path]) -> dict[str, bytes]:
    """Return the files by path in the package. Those not cached come from `code_paths` or the working directory."""
    for path in code_paths:
        if not path.is_file():
            raise ColemanError(f"There is no file {path}. Check the path.")
    files: dict[str, bytes] = {}

    def list_candidates(name: str) -> list[Path]:
        return [path.absolute() for path in (*code_paths, Path(name)) if path.name == name and path.is_file()]

    def add_files(digest: str, sources: Mapping[str, bytes]) -> None:
        files.update({format_code_path(digest, name): source for name, source in sources.items()})

    def add_cached_files(version: str, digests: Mapping[str, str]) -> None:
        add_files(version, {name: verify_cached_file(workspace, each).read_bytes() for name, each in digests.items()})

    manifests = [
        read_replay(directory).manifest
        for history in list_replayed_histories(workspace)
        for directory in list_replay_directories(workspace, history)
    ]
    for version, digests in (item for manifest in manifests for item in manifest.policy_files.items()):
        add_cached_files(version, digests)
    configs = (config for manifest in manifests for config in manifest.settings if config.policy not in POLICIES)
    for name, version in sorted({(config.policy, config.policy_version) for config in configs}):
        if format_code_path(version, name) in files:
            continue
        # The replays of store formats 1 and 2 have no `policy_files`.
        if sources := _find_policy_files(list_candidates(name), version):
            add_files(version, sources)
        else:
            advice = " Pass its file, as it was replayed, with --code." if name.endswith(".py") else ""
            progress.report_message(
                f"The package lacks the code of the policy {format_code_label(version, name)}.{advice}"
            )
    for entry in (entry for entry in list_store_entries(workspace) if entry.directory == ROOT_DIRECTORY):
        for each in read_fault_comparison(workspace.output.joinpath(*entry)).manifest.subject.user_techniques:
            add_cached_files(each.version, each.files)
    return files


def _find_policy_files(candidates: Sequence[Path], version: str) -> Mapping[str, bytes]:
    for path in candidates:
        with suppress(ColemanError):
            if (policy := load_policy_file(str(path))).version == version:
                return policy.files
    return {}
