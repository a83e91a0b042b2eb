"""Compares the function maps with the working tree, to find the tests that entered code which has changed since."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from coleman_core.history.models import ChangedPath
from coleman_core.history.source_locations import split_words
from coleman_core.ordering.function_map import FunctionVersion, MapEntry, StoredFunctionMap, read_function_map
from coleman_core.ordering.source_digests import SourceTree

# Each map covers every test that its run knew. Concurrent shards and branches each add to their own.
_MAX_MAP_COUNT = 8
_NAME_MATCH_WEIGHT = 2.0


class _Comparison(NamedTuple):
    stored: StoredFunctionMap
    indices: list[int]
    is_traced: bool
    changed: set[int]  # the functions whose own source differs
    in_changed_files: set[int]

    @property
    def staleness(self) -> tuple[bool, int, int]:
        return not self.is_traced, len(self.changed), len(self.in_changed_files)


class Impact(NamedTuple):
    kind: str  # "edited", "function" or "file"
    weight: float  # Higher is likelier to fail.
    target: str  # the changed function or file that contributes most


class ChangeImpact:
    def __init__(self, map_paths: Sequence[Path], tree: SourceTree) -> None:
        """`map_paths` are newest first."""
        self._tree = tree
        self._comparisons: dict[str, _Comparison] = {}
        self._newest_digests: dict[str, set[str]] = {}
        for stored in filter(None, map(read_function_map, map_paths[:_MAX_MAP_COUNT])):
            self._compare_map(stored)

    def _compare_map(self, stored: StoredFunctionMap) -> None:
        """Keep, for each test, the entry that is closest to the working tree."""
        tree, functions = self._tree, stored.functions
        stale = {index for index, each in enumerate(functions) if tree.digest_file(each.path) != each.file_digest}
        digests = {each.digest for path in {functions[i].path for i in stale} for each in tree.list_functions(path)}
        changed = {index for index in stale if functions[index].name and functions[index].digest not in digests}
        for name, (is_traced, indices) in stored.tests.items():
            best = self._comparisons.get(name)
            # Without its own file, the test was removed, or this directory is not its project.
            if not (best and not any(best.staleness)) and tree.digest_file(functions[indices[0]].path):
                in_changed_files = stale.intersection(indices)
                comparison = _Comparison(stored, indices, is_traced, in_changed_files & changed, in_changed_files)
                if best is None or comparison.staleness < best.staleness:
                    self._comparisons[name] = comparison
        if not self._newest_digests:
            for function in functions:
                self._newest_digests.setdefault(function.path, set()).add(function.file_digest)

    @property
    def has_entries(self) -> bool:
        return bool(self._comparisons)

    def list_unchanged_paths(self) -> set[str]:
        return {path for path, digests in self._newest_digests.items() if self._tree.digest_file(path) in digests}

    def needs_trace(self, name: str, can_trace: bool) -> bool:
        comparison = self._comparisons.get(name)
        if comparison is None:
            return True
        if can_trace:
            return any(comparison.staleness)
        return not comparison.is_traced and bool(comparison.in_changed_files)

    def get_entries(self) -> dict[str, MapEntry]:
        return {
            name: MapEntry([comparison.stored.functions[index] for index in comparison.indices], comparison.is_traced)
            for name, comparison in self._comparisons.items()
        }

    def compute_impacts(self) -> dict[str, Impact]:
        """A change weighs more for a test if few tests entered it, and if the test's name has words of its name."""
        targets_by_test = {
            name: _list_targets(comparison)
            for name, comparison in self._comparisons.items()
            if comparison.in_changed_files
        }
        test_counts = Counter(target for targets in targets_by_test.values() for target in targets)
        impacts = {}
        for name, targets in targets_by_test.items():
            comparison, words = self._comparisons[name], split_words(name.partition("[")[0])
            weights = {
                target: (1 + _NAME_MATCH_WEIGHT * len(words & split_words(target))) / math.sqrt(test_counts[target])
                for target in targets
            }
            kind = (
                "edited"
                if comparison.indices[0] in comparison.changed
                else "function"
                if comparison.changed
                else "file"
            )
            impacts[name] = Impact(kind, sum(weights.values()), max(weights, key=weights.__getitem__))
        return impacts

    def list_changed_files(self, test_paths: Iterable[str]) -> list[ChangedPath]:
        """List the mapped files that differ. One of `test_paths` with a missing file's content is its rename."""
        digest_file, known_digests = self._tree.digest_file, self._newest_digests
        missing_paths = {
            digest: path for path in known_digests if not digest_file(path) for digest in known_digests[path]
        }
        edits = [
            ChangedPath(path) for path, digests in known_digests.items() if digest_file(path) not in {None, *digests}
        ]
        new_paths = sorted(set(test_paths) - known_digests.keys()) if missing_paths else []
        return edits + [
            ChangedPath(path, old) for path in new_paths if (old := missing_paths.get(digest_file(path) or ""))
        ]


def _list_targets(comparison: _Comparison) -> list[str]:
    functions: list[FunctionVersion] = comparison.stored.functions
    names = {functions[index].name for index in comparison.changed}
    return sorted(names or {functions[index].path for index in comparison.in_changed_files})
