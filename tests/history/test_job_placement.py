"""Builds that arrive late, in shards or as variants."""

import random

import polars as pl
import pytest

from coleman_core.history.native_view import create_native_view
from coleman_core.history.repository import open_history, read_version
from coleman_core.history.validation import validate_history
from coleman_core.replay.engine import replay_history
from coleman_core.replay.options import ReplayOptions
from coleman_core.validation import validate_store
from tests.history.support import (
    COLEMAN_HEADER,
    add_report,
    format_report,
    format_table,
    get_import_error,
    import_content,
    import_paths,
    read_column,
    read_jobs,
    write_file,
)


def test_late_build_is_inserted_and_grouped_with_the_builds_that_overtook_it(workspace):
    for build in (1, 2, 4, 5, 3, 6):
        history = add_report(workspace, f"t{build}", build=build)
    assert read_jobs(history, "job", "group") == [("1", 1), ("2", 2), ("3", 3), ("4", 3), ("5", 3), ("6", 4)]
    assert read_column(history, "Name") == [f"C::t{build}" for build in range(1, 7)]
    assert read_column(history, "SourceExecutionId") == [1, 2, 3, 4, 5, 6]
    assert [ancestor.builds for ancestor in history.ancestors] == [5, 2, 1]
    assert validate_history(workspace, "h") == []


def test_late_build_is_grouped_only_with_builds_that_started_before_its_results(workspace):
    for name, time in (("a", "01T10:00"), ("c", "01T12:30"), ("d", "02T09:00"), ("b", "01T12:00")):
        history = add_report(workspace, name, timestamp=f"2026-01-{time}:00")
    assert read_column(history, "Name") == ["C::a", "C::b", "C::c", "C::d"]
    assert read_column(history, "Group") == [1, 2, 2, 3]


def test_build_of_a_counter_that_was_reset_is_not_late(workspace):
    for build, day in ((900, 1), (901, 2), (1, 3), (2, 4)):
        history = add_report(workspace, "a", build=build, timestamp=f"2026-01-0{day}T10:00:00")
    assert read_jobs(history, "job", "group") == [("900", 1), ("901", 2), ("1", 3), ("2", 4)]
    assert validate_history(workspace, "h") == []


def test_backfill_keeps_its_builds_separate(workspace):
    import_content(workspace, format_table(*range(21, 41)))
    history = import_content(workspace, format_table(*range(1, 21)))
    assert (
        history.scan_native()
        .collect()
        .equals(import_content(workspace, format_table(*range(1, 41)), name="whole").scan_native().collect())
    )
    assert list(history.ancestors) == []


@pytest.mark.parametrize(
    "labels", [("2", "9", "10", "11"), ("b2", "b9", "b10", "b11"), ("fedcba9", "abcdef1", "1234abc", "bbbbbb2")]
)
def test_table_with_a_late_build_does_not_block_later_exports(workspace, labels):
    for indices in ((0, 2), (0, 1, 2), (0, 1, 2, 3)):
        history = import_content(workspace, COLEMAN_HEADER + "".join(f"{labels[index]};a;1;0\n" for index in indices))
    assert read_jobs(history, "job", "group") == list(zip(labels, (1, 2, 2, 3), strict=True))
    assert validate_history(workspace, "h") == []


def test_table_completes_a_build_that_was_exported_while_it_ran(workspace):
    import_content(workspace, format_table(1) + "2;a;1;0\n")
    history = import_content(workspace, format_table(1, 2, 3))
    assert history.manifest.content == import_content(workspace, format_table(1, 2, 3), name="whole").manifest.content
    assert import_content(workspace, format_table(1) + "2;a;1;0\n") == history
    assert validate_history(workspace, "h") == []


def test_append_continues_the_group_of_a_group_column(workspace):
    header = "BuildId,Name,Duration,Verdict,Run\n"
    import_content(workspace, header + "1,a,1,0,x\n2,a,1,0,y\n3,a,1,0,z", columns={"group": "Run"})
    assert read_column(import_content(workspace, header + "4,a,1,0,y\n5,a,1,0,w"), "Group") == [1, 2, 2, 2, 3]


def test_shards_join_their_build_once(workspace, tmp_path):
    shards = [
        write_file(tmp_path / f"{n}.xml", format_report(("C", n, 1), timestamp="2026-01-01T10:00:00")) for n in "abc"
    ]
    for paths in (shards[:1], shards[1:2], shards[:1], shards):
        history = import_paths(workspace, *paths, build="7")
    assert history.scan_native().select("BuildId", "Name", "Position").collect().rows() == [
        (1, "C::a", 0),
        (1, "C::b", 1),
        (1, "C::c", 2),
    ]
    assert (history.manifest.version, list(history.ancestors)) == (3, [])
    assert import_paths(workspace, shards[1]) == history
    assert validate_history(workspace, "h") == []


def test_shard_of_another_commit_is_rejected(workspace, tmp_path):
    add_report(workspace, "a", build=7, commit="abc")
    path = write_file(tmp_path / "b.xml", format_report(("C", "b", 1)))
    assert "stored for the commit abc" in get_import_error(workspace, path, build=7, commit="def")


def test_variants_are_jobs_of_one_group(workspace):
    for build, variant in ((1, "linux"), (1, "macos"), (2, "macos"), (2, "linux")):
        history = add_report(workspace, "a", build=build, variant=variant, commit=f"c{build}", branch="main")
    assert read_jobs(history, "job", "group", "variant", "commit", "branch") == [
        ("1 [linux]", 1, "linux", "c1", "main"),
        ("1 [macos]", 1, "macos", "c1", "main"),
        ("2 [macos]", 2, "macos", "c2", "main"),
        ("2 [linux]", 2, "linux", "c2", "main"),
    ]
    assert [ancestor.builds for ancestor in history.ancestors] == [2]


def test_variants_of_one_commit_are_grouped_without_a_label(workspace):
    for variant, commit in (("linux", "c1"), ("macos", "c1"), ("linux", "c2")):
        history = add_report(workspace, commit, variant=variant, commit=commit)
    assert read_column(history, "Group") == [1, 1, 2]


def test_late_build_does_not_rewrite_a_large_part(workspace):
    import_content(workspace, format_table(*range(1, 99), 100))
    import_content(workspace, format_table(99))
    for build in (101, 102):
        history = import_content(workspace, format_table(build))
        assert pl.read_parquet(create_native_view(history))["BuildId"].to_list() == sorted([*range(1, build + 1)] * 2)
    assert [part.rows for part in history.manifest.parts] == [196, 4, 2, 2]
    assert validate_history(workspace, "h") == []


@pytest.mark.parametrize("seed", range(3))
def test_any_arrival_order_keeps_every_row_and_truthful_ancestors(workspace, seed):
    generator = random.Random(seed)
    arrivals = [
        (build, variant, shard)
        for build in range(1, 6)
        for variant in "xy"
        for shard in "ab"
        if generator.random() < 0.7
    ]
    arrivals.sort(key=lambda arrival: arrival[0] + 1.6 * generator.random())
    for build, variant, shard in arrivals:
        failure = "<failure/>" * (generator.random() < 0.4)
        history = add_report(workspace, shard, failure, build=build, variant=variant, changes=[f"{build}{shard}.py"])
        replay_history(workspace, "h", ReplayOptions.parse(policies=["recently-failed"], seeds=1))
    native, changes = history.scan_native().collect(), history.read_changes()
    rows = history.scan("observations").select("job", "test").collect().rows()
    assert sorted(rows) == sorted((f"{build} [{variant}]", f"C::{shard}") for build, variant, shard in arrivals)
    groups = {int(job[0]): group for job, group in read_jobs(history, "job", "group")}
    assert list(groups) == sorted(groups)
    for index, (build, _, _) in enumerate(arrivals):
        assert all(groups[earlier] == groups[build] for earlier, _, _ in arrivals[:index] if earlier >= build)
    versions = {version.identity: version for version in (read_version(history.root, n) for n in history.versions)}
    for ancestor in history.ancestors:
        is_shared = pl.col("BuildId") <= ancestor.builds
        assert versions[ancestor.identity].scan_native().collect().equals(native.filter(is_shared))
        assert versions[ancestor.identity].read_changes().equals(changes.filter(is_shared))
        assert not set(native.filter(is_shared)["Group"]) & set(native.filter(~is_shared)["Group"])
    # This replays each continued run from the first build.
    assert validate_store(workspace).findings == []
    assert open_history(workspace, "h") == history
