import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from coleman_core.api import Coleman
from coleman_core.history import added_times
from coleman_core.history.repository import list_history_names, open_history
from coleman_core.sources.cache import list_cached_files
from coleman_core.validation import validate_store
from tests.history.support import (
    add_report,
    format_report,
    format_table,
    import_content,
    import_paths,
    read_column,
    write_file,
)
from tests.support import flip_byte, run_coleman, run_coleman_json, snapshot_files


def read_labels(workspace):
    assert validate_store(workspace).findings == []
    return read_column(open_history(workspace, "h"), "job", "jobs")


def test_remove_deletes_what_depends_on_the_history_and_nothing_else(workspace):
    import_content(workspace, format_table(*range(1, 9)), name="kept")
    run_coleman("replay", "kept", "--policy", "random")
    files_before = snapshot_files(workspace.home)
    import_content(workspace, format_table(*range(1, 9)))
    import_content(workspace, format_table(9))
    run_coleman("compare", "h", "--policy", "random", "--policy", "ucb", "--seeds", "2", "--budget", "0.5")
    run_coleman("order", "h", stdin="a\nb\n")
    files = snapshot_files(workspace.home)
    plan = run_coleman_json("history", "remove", "h", "--dry-run")
    assert [len(plan[key]) for key in ("jobs", "versions", "replays", "reports")] == [9, 2, 1, 1]
    assert snapshot_files(workspace.home) == files
    assert "Deleting 9 jobs with 18 rows of h" in run_coleman("history", "remove", "h").stdout
    assert snapshot_files(workspace.home) == files_before
    assert "There is no history 'h'" in run_coleman("history", "remove", "h", status=1).stderr


def test_remove_deletes_a_corrupt_history(workspace):
    flip_byte(import_content(workspace, format_table(1)).directory / "complete.json")
    Coleman().remove_history("h")
    assert (list_history_names(workspace), validate_store(workspace).findings) == ([], [])


def test_prune_keeps_the_last_builds_with_their_changes_and_maps(workspace, tmp_path):
    for build, variant in ((1, "x"), (2, "x"), (2, "y"), (3, "x")):
        function_map = write_file(tmp_path / "map", f"{build}{variant}")
        add_report(
            workspace,
            "a",
            "<failure/>",
            build=build,
            variant=variant,
            changes=[f"{build}.py"],
            function_map=function_map,
        )
    run_coleman("replay", "h", "--policy", "ucb")
    assert run_coleman_json("history", "prune", "h", "--keep", "2")["jobs"] == ["1 [x]"]
    assert read_labels(workspace) == ["2 [x]", "2 [y]", "3 [x]"]
    history = open_history(workspace, "h")
    assert (list(history.versions), list(history.ancestors), read_column(history, "Group")) == ([5], [], [1, 1, 2])
    assert history.read_changes().drop("OldPath").rows() == [(1, "2.py"), (2, "2.py"), (3, "3.py")]
    assert [path.read_text() for path in history.list_function_maps(workspace)] == ["3x", "2y", "2x"]
    assert (len(list_cached_files(workspace)), [path.name for path in history.root.iterdir()]) == (4, ["000005"])
    assert "Its versions are 5 to 5" in run_coleman("history", "show", "h:4", status=1).stderr
    assert "No build of h to delete" in run_coleman("history", "prune", "h", "--keep", "2").stdout
    run_coleman("replay", "h", "--policy", "ucb")
    assert [each.builds for each in add_report(workspace, "b", "<failure/>", build=4).ancestors] == [3]
    run_coleman("replay", "h", "--policy", "ucb")
    assert (read_labels(workspace)[-1], list_history_names(workspace)) == ("4", ["h"])


@pytest.mark.parametrize(
    ("ages", "expected_labels"),
    [((200, None, 91, None, 89, 1), ["4", "5", "6"]), ((91, 1, 500, 1), ["2", "3", "4"]), ((300, 200), ["2"])],
)
def test_prune_by_age(workspace, ages, expected_labels):
    for build, age in enumerate(ages, 1):
        add_report(workspace, "a", build=build, timestamp=age and (datetime.now(UTC) - timedelta(days=age)).isoformat())
    Coleman().prune_history("h", "90d")
    assert read_labels(workspace) == expected_labels


@pytest.fixture
def set_import_age(monkeypatch):
    def set_age(days):
        monkeypatch.setattr(added_times, "time", SimpleNamespace(time=lambda: time.time() - days * 86400))

    return set_age


def test_prune_by_age_dates_reports_without_a_timestamp_by_their_first_import(workspace, set_import_age):
    for build, age in enumerate((200, 100, 60, 20, 1), 1):
        set_import_age(age)
        history = add_report(workspace, "a", build=build)
    assert add_report(workspace, "a", build=1).manifest == history.manifest
    add_report(workspace, "shard", build=2)
    Coleman().prune_history("h", "90d")
    assert read_labels(workspace) == ["3", "4", "5"]
    assert list(open_history(workspace, "h").manifest.added_times) == ["3", "4", "5"]
    Coleman().prune_history("h", "30d")
    assert read_labels(workspace) == ["4", "5"]


def test_prune_by_age_dates_merged_reports_by_their_first_merge(workspace, tmp_path, set_import_age):
    for build, age in enumerate((100, 10, 1), 1):
        set_import_age(age)
        add_report(workspace, "a", build=build, name="job")
        Coleman().merge_histories(Coleman().export_history("job", tmp_path / "job.zip"), name="h")
    Coleman().prune_history("h", "90d")
    assert read_labels(workspace) == ["2", "3"]


def test_added_times_change_no_identity(workspace, set_import_age):
    identities = []
    for name, age in (("first", 100), ("second", 5)):
        set_import_age(age)
        histories = [add_report(workspace, "a", build=build, name=name) for build in (1, 2)]
        identities.append([(history.identity, history.manifest.parts) for history in histories])
    assert identities[0] == identities[1]


def test_dropped_build_returns_only_on_purpose(workspace, tmp_path):
    import_content(workspace, format_table(1, 2, 3))
    add_report(workspace, "unlabeled")
    add_report(workspace, "labeled", build=9)
    path = Coleman().export_history("h", tmp_path / "h.zip")
    assert Coleman().drop_builds("h", 2, "report")["job"].to_list() == ["2", "report"]
    Coleman().drop_builds("h", 9)
    Coleman().merge_histories(path)
    add_report(workspace, "unlabeled")
    import_content(workspace, format_table(2))
    import_content(workspace, format_table(1, 2, 3, 4))
    assert read_labels(workspace) == ["1", "3", "4"]
    import_content(workspace, format_table(2).replace("2;b;2", "2;b;5"))
    add_report(workspace, "labeled", build=9)
    assert read_labels(workspace) == ["1", "2", "3", "4", "9"]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("prune h --keep 0", "1 or more"),
        ("prune h --keep 3months", "neither a number"),
        ("prune h --keep 90d", "has a start time"),
        ("prune h:1 --keep 1", "not a valid history name"),
        ("drop h 7", "no build '7'. The latest are: 1, 2"),
        ("drop h 1 2", "coleman history remove h"),
        ("remove ..", "not a valid history name"),
    ],
)
def test_invalid_removal_changes_nothing(workspace, arguments, expected_message):
    import_content(workspace, format_table(1, 2))
    files_before = snapshot_files(workspace.home)
    assert expected_message in run_coleman("history", *arguments.split(), status=1).stderr
    assert snapshot_files(workspace.home) == files_before


def test_drop_beside_writers_loses_no_build(workspace, tmp_path):
    import_content(workspace, format_table(1, 2, 3))

    def run_task(number):
        if number < 3:
            return Coleman().drop_builds("h", number)
        return import_paths(
            workspace, write_file(tmp_path / f"r{number}.xml", format_report(("C", "a", 1))), build=number
        )

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run_task, (4, 1, 5, 6, 2, 7)))
    assert read_labels(workspace) == ["3", "4", "5", "6", "7"]


@pytest.mark.parametrize(("commit", "expected_labels"), [("old", ["2"]), ("new", ["1", "2"])])
def test_merge_adds_a_pruned_label_only_with_another_commit(workspace, tmp_path, commit, expected_labels):
    for build in (1, 2):
        add_report(workspace, "a", build=build, commit="old")
    Coleman().prune_history("h", "1")
    add_report(workspace, "other", build=1, commit=commit, name="job")
    Coleman().merge_histories(Coleman().export_history("job", tmp_path / "job.zip"), name="h")
    assert sorted(read_labels(workspace)) == expected_labels
