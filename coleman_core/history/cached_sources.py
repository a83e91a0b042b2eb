"""Finds a stored history's sources in the cache."""

from collections.abc import Sequence

from coleman_core.history.models import HistorySource, SourceFile
from coleman_core.sources.cache import verify_cached_file
from coleman_core.store.workspace import Workspace


def load_cached_sources(workspace: Workspace, sources: Sequence[HistorySource]) -> list[SourceFile]:
    """Return the cached file of each source, after verifying its digest."""
    return [
        SourceFile(source, verify_cached_file(workspace, source.sha256), source.member or source.origin)
        for source in sources
    ]
