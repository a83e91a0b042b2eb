"""Converts pytest's node IDs to test IDs, and selects and orders the tests."""

from __future__ import annotations

import posixpath
from pathlib import Path
from typing import Any

ID_SEPARATORS = ":[(/.$"


def escape_surrogates(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode()


def matches_any_selector(test: str, selectors: list[str]) -> bool:
    # The empty string, at the end of `test`, is in every string.
    return any(test.startswith(selector) and test[len(selector) :][:1] in ID_SEPARATORS for selector in selectors)


def restore_test_ids(items: dict[str, Any], discovered_tests: list[str]) -> dict[str, Any]:
    """Map the first worker's IDs to this worker's items. IDs that hold an address or a random value pair by order."""
    stable_tests = {test for test in discovered_tests if test in items and "0x" not in test}
    old_tests = [test for test in discovered_tests if test not in stable_tests]
    new_items = [item for test, item in items.items() if test not in stable_tests]
    renamed_items = dict(zip(old_tests, new_items)) if len(old_tests) == len(new_items) else {}  # noqa: B905
    return {test: renamed_items.get(test, items.get(test)) for test in discovered_tests}


class TestSelection:
    def __init__(self, job_directory: Path, fixture_root: Path, order: str) -> None:
        self.is_lexical = order == "lexical"
        self.root = str(fixture_root if fixture_root.is_dir() else fixture_root.parent)
        self._selected, self._excluded = (
            (job_directory / name).read_text("utf-8").split("\n")[:-1] for name in ("select", "exclude")
        )
        only_path = job_directory / "only"
        self._only = only_path.read_text("utf-8") if only_path.exists() else None

    def compute_test_id(self, node: Any) -> str:
        """Return the node ID, with its path relative to the fixture's root and not to pytest's `rootdir`."""
        path = node.path if hasattr(node, "path") else node.fspath  # `path` is new in pytest 7.
        _, separator, name = node.nodeid.partition("::")
        return escape_surrogates(posixpath.relpath(str(path), self.root) + separator + name)

    def compute_prefix(self, collector: Any) -> str | None:
        """Return the prefix of the IDs of the collector's tests, or None if none of them can be selected."""
        node_id = self.compute_test_id(collector)
        if type(collector).__name__ == "Package" and posixpath.basename(node_id) == "__init__.py":  # Before pytest 8.
            node_id = posixpath.dirname(node_id) or "."
        if set(node_id.split("/")) <= {".", ".."}:
            return ""
        prefix = node_id + ("/" if posixpath.isdir(posixpath.join(self.root, node_id)) else "::")
        selectors = self._selected if self._only is None else [self._only]
        is_selected = not selectors or matches_any_selector(prefix, selectors)
        is_selected = is_selected or any(selector.startswith(prefix) for selector in selectors)
        return prefix if is_selected and not matches_any_selector(prefix, self._excluded) else None

    def select_items(self, items: list[Any]) -> dict[str, Any]:
        """Return the selected items by test ID, in the order of `items`."""
        items_by_test: dict[str, Any] = {}
        for item in items:
            test = self.compute_test_id(item)
            while test in items_by_test:
                test += "'"
            items_by_test[test] = item
        return {test: item for test, item in items_by_test.items() if self._is_selected(test)}

    def _is_selected(self, test: str) -> bool:
        return (
            self._only in (None, test)
            and (not self._selected or matches_any_selector(test, self._selected))
            and not matches_any_selector(test, self._excluded)
        )
