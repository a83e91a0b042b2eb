"""The interface of a format, and the selection of the format for an input."""

from collections.abc import Sequence
from importlib import import_module
from typing import Protocol, cast

from coleman_core.errors import ColemanError
from coleman_core.history.format_registry import FORMATS
from coleman_core.history.formats.executions import Executions
from coleman_core.history.models import ImportOptions, SourceFile, SourceKind
from coleman_core.history.request import ImportRequest
from coleman_core.sources.archives import FileTree


class HistoryFormat(Protocol):
    """A module in this package."""

    def detect(self, tree: FileTree, history_name: str, request: ImportRequest) -> list[str]:
        """Return the names of the members of `tree` to import. If there are none, the next format is tried."""

    def read_executions(self, files: Sequence[SourceFile], options: ImportOptions) -> Executions | None:
        """Parse staged or cached files. Return None if they are for a later format with the same source kind."""


def detect_members(tree: FileTree, history_name: str, request: ImportRequest) -> tuple[SourceKind, list[str]]:
    """Return the source kind and the member names from the first format that detects files in `tree`."""
    for format_name, source_kinds in FORMATS.items():
        if member_names := _load_format(format_name).detect(tree, history_name, request):
            return source_kinds[0], member_names
    raise ColemanError(f"{tree.origin} contains no JUnit report and no table. Check the path.")


def read_source_files(files: Sequence[SourceFile], options: ImportOptions) -> Executions:
    for format_name, source_kinds in FORMATS.items():
        if files[0].source.kind == source_kinds[0] and (
            executions := _load_format(format_name).read_executions(files, options)
        ):
            return executions
    raise ColemanError(f"{files[0].label} is not in a supported format. Check the path.")


def _load_format(format_name: str) -> HistoryFormat:
    return cast(HistoryFormat, import_module(f"{__package__}.{format_name}"))
