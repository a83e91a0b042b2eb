import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coleman_core.errors import ColemanError
from coleman_core.ordering.sharding import Shard, select_shard
from tests.ordering.test_prioritizer import order_names
from tests.replay.support import import_builds
from tests.support import run_coleman

DURATIONS = {"a": 9, "b": 5, "c": 4, "d": 1, "e": 1}
BUILD = [(name, seconds, name == "c") for name, seconds in DURATIONS.items()]


@given(
    st.dictionaries(st.from_regex(r"[a-d]::[a-z]", fullmatch=True), st.none() | st.floats(0, 100)),
    st.integers(1, 6),
    st.randoms(),
)
def test_select_shard_partitions_the_names_in_any_input_order(seconds_by_name, total, random):
    durations = {name: seconds for name, seconds in seconds_by_name.items() if seconds is not None}
    shards = [
        select_shard(random.sample(list(seconds_by_name), len(seconds_by_name)), durations, Shard(number, total), {"a"})
        for number in range(1, total + 1)
    ]
    assert sorted(name for shard in shards for name in shard) == sorted(seconds_by_name)
    assert sum(any(name.startswith("a") for name in shard) for shard in shards) <= 1


def test_order_tests_partitions_the_tests_although_the_histories_differ(workspace):
    import_builds(workspace, "h", [BUILD])
    import_builds(workspace, "other", [[(name, 10 - seconds, False) for name, seconds, _ in BUILD]])
    histories = enumerate(("h", "other", "missing"), 1)
    shards = [
        order_names(workspace, [*DURATIONS], name, shard=f"{number}/3", missing_ok=True) for number, name in histories
    ]
    assert sorted(name for shard in shards for name in shard) == list(DURATIONS)


def test_order_tests_balances_by_the_version_of_the_key(workspace):
    import_builds(workspace, "h", [BUILD])
    key = json.loads(run_coleman("order", "h", "--json", stdin="").stdout)["shard_key"]
    assert order_names(workspace, [*DURATIONS], shard="1/2", shard_key=key) in (["d", "a"], ["e", "a"])
    import_builds(workspace, "h", [BUILD, [(name, 1, failed) for name, _, failed in BUILD]])
    second_shard = order_names(workspace, [*DURATIONS], shard="2/2", shard_key=key)
    assert second_shard[0] == "c" and sum(map(DURATIONS.get, second_shard)) == 10
    import_builds(workspace, "other", [BUILD[1:]])
    for name in ("other", "missing"):
        with pytest.raises(ColemanError, match="no version with the shard key"):
            order_names(workspace, [*DURATIONS], name, shard="2/2", shard_key=key, missing_ok=True)


@pytest.mark.parametrize("text", ["0/2", "3/2", "1", "1/0", "a/b"])
def test_shard_parse_rejects_invalid_text(text):
    with pytest.raises(ColemanError, match="not a shard"):
        Shard.parse(text)
