"""`coleman gc`: deletes what nothing in the workspace refers to. Whatever is in use is skipped."""

import re
import time
from collections.abc import Iterator, Sequence, Set
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from coleman_core.artifact_kinds import list_store_entries, load_artifact_kind
from coleman_core.errors import ColemanError
from coleman_core.evidence.cells import PRESETS_DIRECTORY, find_cell, list_cell_ids
from coleman_core.history.formats.rtptorrent import ARCHIVE_PIN
from coleman_core.history.repository import get_history_directory
from coleman_core.replay.reclaiming import delete_superseded
from coleman_core.replay.repository import list_replayed_histories
from coleman_core.replay.superseded import find_superseded
from coleman_core.sources.cache import is_cache_shared, list_cached_files
from coleman_core.store.directory_locks import try_exclusive_lock
from coleman_core.store.garbage import Garbage, delete_garbage, measure_garbage
from coleman_core.store.identifiers import list_visible_names
from coleman_core.store.publish import STAGING_DIRECTORY_NAME
from coleman_core.store.workspace import Workspace

# The writer of such a file holds no lock, and renames or links it at once.
_MIN_STAGED_FILE_AGE_SECONDS = 3600
# These kinds are computed from other artifacts, and need no source of their own.
_DERIVED_KINDS = ("comparisons",)


class CollectedItem(NamedTuple):
    kind: str
    path: Path
    size: int  # the bytes freed


@dataclass
class Collection:
    dry_run: bool
    items: list[CollectedItem] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # a sentence for each part that was not examined

    @property
    def total_bytes(self) -> int:
        return sum(item.size for item in self.items)

    def record_items(self, items: Sequence[Garbage]) -> Sequence[Garbage]:
        """Return the items to delete, which are none in a dry run."""
        self.items += [CollectedItem(*item, size) for item, size in zip(items, measure_garbage(items), strict=True)]
        return () if self.dry_run else items


def collect_garbage(workspace: Workspace, *, dry_run: bool = False, shared_cache: bool = False) -> Collection:
    """With `shared_cache`, sources are deleted even from a cache that other workspaces may use."""
    collection = Collection(dry_run)
    for name in list_replayed_histories(workspace):
        if (history_directory := get_history_directory(workspace, name)).is_dir():
            with try_exclusive_lock(history_directory) as is_acquired:
                if is_acquired:
                    delete_superseded(workspace, name, collection.record_items(list(find_superseded(workspace, name))))
                else:
                    collection.skipped.append(f"The replays of {name} are in use. Run `coleman gc` again later.")
    with ExitStack() as stack:
        roots = [root for root in (workspace.cache, workspace.output, workspace.temporary) if root.is_dir()]
        if not all(stack.enter_context(try_exclusive_lock(root)) for root in roots):
            collection.skipped.append("Another command is writing, so sources and staging files were kept.")
            return collection
        for root in roots:
            delete_garbage(root, collection.record_items(list(_find_staging_files(workspace, root))))
        try:
            items = _find_unreferenced_cache_entries(workspace, shared_cache)
        except ColemanError as error:
            collection.skipped.append(f"The cache was kept. {error}")
        else:
            delete_garbage(workspace.cache, collection.record_items(items))
    return collection


def delete_unreferenced_sources(workspace: Workspace, digests: Set[str]) -> None:
    """Delete those of `digests` that nothing refers to. Raise if that cannot be decided now."""
    with try_exclusive_lock(workspace.cache) as has_cache, try_exclusive_lock(workspace.output) as has_output:
        if not (has_cache and has_output):
            raise ColemanError("Another command may be writing.")
        items = _find_unreferenced_cache_entries(workspace, shared_cache=False)
        delete_garbage(workspace.cache, [item for item in items if item.path.name in digests])


def _find_staging_files(workspace: Workspace, root: Path) -> Iterator[Garbage]:
    """Every live owner of a staging directory holds the shared lock on `root`."""
    yield from (Garbage("staging", path) for path in sorted((root / STAGING_DIRECTORY_NAME).glob("*")))
    if root != workspace.temporary:
        for path in sorted(root.rglob(f".{'[0-9a-f]' * 32}.staged")):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > _MIN_STAGED_FILE_AGE_SECONDS:
                    yield Garbage("staging", path)


def _find_unreferenced_cache_entries(workspace: Workspace, shared_cache: bool) -> list[Garbage]:
    if is_cache_shared(workspace) and not shared_cache:
        raise ColemanError(f"Other workspaces may need {workspace.cache}. If none does, pass --shared-cache.")
    digests, orders = _list_referenced_digests(workspace), workspace.cache / "orders"
    return [
        *(Garbage("source", path) for path in list_cached_files(workspace) if path.name not in digests),
        *(
            Garbage("checkpoint", orders / name)
            for name in list_visible_names(orders)
            if not (workspace.output / "histories" / name).exists()
        ),
    ]


def _list_referenced_digests(workspace: Workspace) -> set[str]:
    """Raise if a manifest or a recipe is invalid, because what it refers to is then unknown."""
    digests = {ARCHIVE_PIN.sha256}
    for entry in list_store_entries(workspace):
        if entry.directory not in _DERIVED_KINDS:
            digests.update(
                path.name for path in load_artifact_kind(entry.directory).list_references(workspace, entry.name)
            )
    # Recipes and Git snapshots pin sources before any artifact does.
    paths = [*PRESETS_DIRECTORY.glob("*.toml"), *(workspace.cache / "git").glob("*.json")]
    recipes = (find_cell(workspace, cell).recipe.model_dump_json().encode() for cell in list_cell_ids(workspace))
    for content in (*map(Path.read_bytes, paths), *recipes):
        digests.update(match.decode() for match in re.findall(rb"[0-9a-f]{64}", content))
    return digests
