"""Reorders items by rank, within the constraints of fixture scopes, other plug-ins and each file's source order."""

from __future__ import annotations

import unittest
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pytest

# From pytest-order, pytest-ordering, pytest-dependency, pytest-depends, and the recipe in pytest's manual.
_ORDER_MARKS = frozenset({"order", "run", "dependency", "depends", "incremental"})


class Priority(NamedTuple):
    rank: int
    failure_count: int
    # It failed last time, is new or edited, or entered a changed function. It may run apart from the rest of its file.
    is_promoted: bool


class _Entry(NamedTuple):
    item: pytest.Item
    priority: Priority
    # The keys of the groups that must remain contiguous, outermost first.
    groups: tuple[Hashable, ...]


def find_marked_paths(items: Sequence[pytest.Item]) -> set[Path]:
    """Return the files that declare an order."""
    return {item.path for item in items if any(mark.name in _ORDER_MARKS for mark in item.iter_markers())}


def reorder_items(
    items: Sequence[pytest.Item],
    priorities: Mapping[pytest.Item, Priority],
    boundaries: Sequence[int],
    marked_paths: set[Path],
    whole_files: bool,
) -> list[pytest.Item]:
    """No item crosses a position in `boundaries`. Items without a priority are dropped."""
    kept_items = [item for item in items if item in priorities]
    scopes = {item: _get_fixture_scopes(item) for item in kept_items}
    group_by_package = any("package" in each for each in scopes.values())
    detached = set() if whole_files else _find_detached_nodes(scopes, priorities)
    ordered_items: list[pytest.Item] = []
    for start, end in pairwise([0, *boundaries, len(items)]):
        segment = [item for item in items[start:end] if item in priorities]
        movable_entries = [
            _Entry(item, priorities[item], _get_group_keys(item, group_by_package, detached))
            for item in segment
            if item.path not in marked_paths
        ]
        ranked = _sort_entries(movable_entries, 0, whole_files, inside_file=False)
        ordered_items += [item if item.path in marked_paths else next(ranked) for item in segment]
    return ordered_items


def _find_detached_nodes(
    scopes: Mapping[pytest.Item, set[str]], priorities: Mapping[pytest.Item, Priority]
) -> set[Hashable]:
    """Return the promoted tests, or their classes, that can leave their file without repeating a fixture's setup."""
    promoted_items = [item for item in scopes if priorities[item].is_promoted]
    module_users = [item for item in scopes if "module" in scopes[item]] if promoted_items else []
    nodes: set[Hashable] = {
        next(iter(_list_classes(item)), item) if "class" in scopes[item] else item for item in promoted_items
    }
    return nodes - {node for item in module_users for node in (item, *_list_classes(item))}


def _sort_entries(entries: list[_Entry], depth: int, whole_files: bool, *, inside_file: bool) -> Iterator[pytest.Item]:
    if inside_file and whole_files:
        yield from (entry.item for entry in entries)
        return
    groups: defaultdict[Hashable, list[_Entry]] = defaultdict(list)
    for entry in entries:
        groups[entry.groups[depth]].append(entry)
    for key in _sort_within_file(groups) if inside_file else _sort_by_min_rank(groups):
        if isinstance(key, pytest.Item):
            yield key
        else:
            is_file = isinstance(key, Path | pytest.Class)
            yield from _sort_entries(groups[key], depth + 1, whole_files, inside_file=inside_file or is_file)


def _sort_by_min_rank(groups: Mapping[Hashable, list[_Entry]]) -> list[Hashable]:
    return sorted(groups, key=lambda key: _get_min_rank(groups[key]))


def _sort_within_file(groups: Mapping[Hashable, list[_Entry]]) -> list[Hashable]:
    """Tests in one file often depend on each other, so of those not promoted, equal failure counts keep their order."""
    if not any(
        entry.priority.failure_count or entry.priority.is_promoted for group in groups.values() for entry in group
    ):
        return list(groups)
    promoted = {key: group for key, group in groups.items() if any(entry.priority.is_promoted for entry in group)}
    failure_counts = {
        key: max(entry.priority.failure_count for entry in group)
        for key, group in groups.items()
        if key not in promoted
    }
    entries_by_failure_count: defaultdict[int, list[_Entry]] = defaultdict(list)
    for key, failure_count in failure_counts.items():
        entries_by_failure_count[failure_count] += groups[key]
    min_ranks = {failure_count: _get_min_rank(entries) for failure_count, entries in entries_by_failure_count.items()}
    others = sorted(failure_counts, key=lambda key: (not failure_counts[key], min_ranks[failure_counts[key]]))
    return _sort_by_min_rank(promoted) + others


def _get_min_rank(entries: list[_Entry]) -> int:
    return min(entry.priority.rank for entry in entries)


def _get_group_keys(item: pytest.Item, group_by_package: bool, detached: set[Hashable]) -> tuple[Hashable, ...]:
    """Return the item's fixture scopes. Splitting one of them would repeat a fixture's setup."""
    parameters, classes = get_shared_parameters(item), _list_classes(item)
    groups: list[Hashable] = [*parameters.get("session", ())]
    if group_by_package:
        groups += [node for node in item.listchain() if isinstance(node, pytest.Package)]
    groups += parameters.get("package", ())
    if item in detached:
        return (*groups, item)
    if not (classes and classes[0] in detached):
        groups += [item.path, *parameters.get("module", ())]
    return (*groups, *classes, *parameters.get("class", ()), item)


def _list_classes(item: pytest.Item) -> list[pytest.Class]:
    """Return them outermost first."""
    classes, node = [], item.parent
    while isinstance(node, pytest.Class):
        classes.append(node)
        node = node.parent
    return classes[::-1]


def get_shared_parameters(item: pytest.Item) -> dict[str, list[Hashable]]:
    """Return them by scope, which has no public API. Values may be unhashable, so they are keyed by `id`."""
    parameters_by_scope: dict[str, list[Hashable]] = {}
    if callspec := getattr(item, "callspec", None):
        for name in sorted(callspec.params):
            if (scope := callspec._arg2scope[name].value) != "function":
                parameters_by_scope.setdefault(scope, []).append((name, id(callspec.params[name])))
    return parameters_by_scope


def _get_fixture_scopes(item: pytest.Item) -> set[str]:
    fixtures = getattr(item, "_fixtureinfo", None)
    override_chains = fixtures.name2fixturedefs.values() if fixtures else ()
    return {
        chain[-1].scope
        for chain in override_chains
        if chain and not (chain[-1].argname.startswith("_unittest_") and _has_no_class_setup(item))
    }


def _has_no_class_setup(item: pytest.Item) -> bool:
    """pytest gives every `TestCase` class-scoped fixtures, even if it has no set-up to share."""
    test_class = getattr(item, "cls", None)
    return all(
        getattr(getattr(test_class, name, None), "__func__", None) is getattr(unittest.TestCase, name).__func__
        for name in ("setUpClass", "tearDownClass")
    )
