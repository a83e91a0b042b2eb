"""Divides tests among machines that cannot talk to each other.

The division depends only on the set of names and on the version of the history that the shard key names. A machine's
own latest version is never used, because another machine's could differ, and a test would then run twice or not at all.
"""

import hashlib
import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple, Self

from coleman_core.errors import ColemanError
from coleman_core.history.repository import History, read_version
from coleman_core.ordering.case_statistics import CaseStatistics
from coleman_core.ordering.name_resolution import NameResolver

SHARD_KEY_LENGTH = 16
# A file that takes more than this share of a shard's time is divided into its tests. Others keep their fixtures whole.
_MAX_FILE_SHARE = 0.25
_MIN_SECONDS = 1e-4  # so that tests with a recorded duration of zero are spread too


class Shard(NamedTuple):
    number: int  # from 1
    total: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"([0-9]{1,6}) */ *([0-9]{1,6})", text.strip())
        if not (match and 1 <= int(match[1]) <= int(match[2])):
            raise ColemanError(f"{text!r} is not a shard. Specify I/N, where I is from 1 to N, such as 2/4.")
        return cls(int(match[1]), int(match[2]))


def get_shard_key(history: History) -> str:
    return history.manifest.content[:SHARD_KEY_LENGTH]


def read_shard_durations(
    history: History | None, key: str, name_counts: Counter[str], are_node_ids: bool
) -> dict[str, float]:
    """Return the duration of each known name, in the version that `key` names."""
    versions = (read_version(history.root, number) for number in reversed(history.versions)) if history else ()
    version = next((each for each in versions if get_shard_key(each) == key[:SHARD_KEY_LENGTH]), None)
    if version is None:
        raise ColemanError(
            f"This machine's history has no version with the shard key {key!r}, so its shards would not match those of "
            "the other machines. Give every machine the same history, or omit the key on all of them."
        )
    version.verify_parts("native")
    statistics = CaseStatistics(version, renames=())  # The key covers the rows, and not the changed files.
    resolver, by_name = NameResolver(statistics, name_counts, are_node_ids, root_prefix=""), statistics.by_name
    tests_by_name = {
        name: [test for test in resolver.resolve_tests(name) if test[0] in by_name] for name in name_counts
    }
    name_counts_by_test = Counter(test for tests in tests_by_name.values() for test in tests)
    return {
        name: sum(by_name[test[0]].last_seconds / name_counts_by_test[test] for test in tests)
        for name, tests in tests_by_name.items()
        if tests
    }


def select_shard(
    names: Collection[str], durations: Mapping[str, float], shard: Shard, indivisible_files: Collection[str] = ()
) -> set[str]:
    """Give the longest remaining unit to the shard with the least time. A missing duration counts as the mean."""
    # Integers, so that no sum depends on the order of `names`.
    known_costs = {name: round(max(seconds, _MIN_SECONDS) * 1e6) for name, seconds in durations.items()}
    mean_cost = sum(known_costs.values()) // len(known_costs) if known_costs else 1
    costs = {name: known_costs.get(name, mean_cost) for name in names}
    names_by_file = defaultdict[str, list[str]](list)
    for name in sorted(names):
        names_by_file[name.partition("::")[0]].append(name)
    max_file_cost, units = _MAX_FILE_SHARE * sum(costs.values()) / shard.total, []
    for file, members in names_by_file.items():
        is_whole = file in indivisible_files or sum(map(costs.__getitem__, members)) <= max_file_cost
        units += [members] if is_whole else [[member] for member in members]
    # The hash spreads neighbours, which are often equally slow, where no duration tells them apart.
    keys = [
        (-sum(map(costs.__getitem__, unit)), hashlib.blake2b(unit[0].encode(errors="replace")).digest())
        for unit in units
    ]
    loads, selected = [(0, number) for number in range(1, shard.total + 1)], set[str]()
    for (negative_cost, _), unit in sorted(zip(keys, units, strict=True)):
        load, number = loads[0]
        heapq.heapreplace(loads, (load - negative_cost, number))
        if number == shard.number:
            selected.update(unit)
    return selected
