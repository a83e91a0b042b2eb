import pytest

from tests.history.support import (
    CUSTOM_COLUMNS,
    RTPTORRENT_HEADER,
    get_content_error,
    import_content,
    import_paths,
    read_column,
    write_file,
)


def format_table(labels, times=None, extra_column="timestamp"):
    header = "run|test|took|result" + (f"|{extra_column}" if times else "")
    return "\n".join(
        [header, *(f"{label}|t|1|ok" + (f"|{times[i]}" if times else "") for i, label in enumerate(labels))]
    )


@pytest.mark.parametrize(
    ("labels", "times", "order", "expected_indices"),
    [
        (["10000000", "9999999", "1" * 30], None, "numeric", [1, 0, 2]),
        (["2", "1"], ["2024-01-01", "2024-01-02"], "numeric", [1, 0]),
        (["B10", "b9", "12.10", "12.9"], None, "natural", [3, 2, 1, 0]),
        (["fe12ab3", "0a1b2c3", "9999999"], None, "file", [0, 1, 2]),
        (["13/01/2024", "02/02/2024", "31/12/2023"], None, "timestamp", [2, 0, 1]),
        *(
            (labels, None, "timestamp", [1, 0])
            for labels in (
                ["1-Feb-2026", "5-Jan-2026"],
                ["1-FEB-26", "5-JAN-26"],
                ["01Feb2026", "05Jan2026"],
                ["February 1st, 2026", "January 5th, 2026"],
                ["Feb-1-2026", "Jan-5-2026"],
                ["1 Oct 2026", "5 Sept 2026"],
                ["2026-Feb-01", "2026-Jan-05"],
                ["Feb 2026", "Jan 2026"],
                ["nightly-1-Feb-2026", "weekly-5-Jan-2026"],
                ["run_1.2.2026", "run_5.1.2026"],
                ["Mon, 02 Feb 2026 10:00:00 GMT", "Tue, 06 Jan 2026 10:00:00 GMT"],
                ["5 Jan 2026 10:00:00 +0000", "5 Jan 2026 11:00:00 +0200"],
            )
        ),
        (["12-linux-24", "3-linux-25", "1.2.10"], None, "natural", [2, 1, 0]),
        (["1.200", "1.100", "2.00"], None, "natural", [1, 0, 2]),
        (["a", "b"], ["2024-01-01T10:00:00Z", "2024-01-01T11:00:00+02:00"], "timestamp", [1, 0]),
        (["a", "b"], ["1/15/24 1:00 PM", "1/15/24 9:30 AM"], "timestamp", [1, 0]),
        (["a", "b"], ["01.02.2024 10:00", "02.01.2024 10:00"], "timestamp", [1, 0]),
        (["a", "b"], ["2 Feb 2024", "Jan 15, 2024"], "timestamp", [1, 0]),
        (["a", "b", "c"], ["1704189601", "1704189600000", "45292.5"], "timestamp", [2, 1, 0]),
    ],
)
def test_read_jobs_orders_jobs(workspace, labels, times, order, expected_indices):
    history = import_content(workspace, format_table(labels, times), columns=CUSTOM_COLUMNS)
    assert (history.manifest.order, read_column(history, "job", "jobs")) == (
        order,
        [labels[index] for index in expected_indices],
    )


def test_time_column_overrides_numeric_order_and_places_late_builds(workspace):
    history = import_content(
        workspace, format_table("12", ["2024-01-03", "2024-01-02"], "at"), columns=CUSTOM_COLUMNS | {"time": "at"}
    )
    assert read_column(history, "job", "jobs") == ["2", "1"]
    assert read_column(import_content(workspace, format_table("3", ["2023-01-01"], "at")), "job", "jobs")[0] == "3"


def test_job_requires_one_timestamp(workspace):
    assert "line 3, column timestamp" in get_content_error(
        workspace, format_table("ab", ["2024-01-02", ""]), columns=CUSTOM_COLUMNS
    )
    history = import_content(workspace, format_table("abb", ["2024-01-02", "", "2024-01-01"]), columns=CUSTOM_COLUMNS)
    assert read_column(history, "job", "jobs") == ["b", "a"]


def test_ambiguous_dates_are_rejected(workspace):
    message = get_content_error(workspace, format_table("ab", ["01/02/2024", "02/01/2024"]), columns=CUSTOM_COLUMNS)
    assert "line 2, column timestamp: '01/02/2024' is an ambiguous date" in message


def test_group_jobs_by_column_merges_interleaved_groups(workspace):
    columns = CUSTOM_COLUMNS | {"group": "pipeline"}
    history = import_content(
        workspace, format_table("1234567", ["a", "b", "a", "b", "", "", "c"], "pipeline"), columns=columns
    )
    assert (read_column(history, "Group"), history.manifest.grouped) == ([1, 1, 1, 1, 2, 3, 4], True)
    assert read_column(import_content(workspace, format_table("89", "cc", "pipeline")), "Group")[-3:] == [4, 4, 4]
    assert "line 3, column pipeline" in get_content_error(
        workspace, format_table("11", "ab", "pipeline"), name="x", columns=columns
    )


def test_jobs_are_grouped_by_commit_file(workspace, tmp_path):
    table = write_file(
        tmp_path / "rtp" / "o@r" / "o@r.csv",
        RTPTORRENT_HEADER + "".join(f"{job},t,0,1,1,0,0,0\n" for job in range(1, 8)),
    )
    commits = "tr_job_id,git_commit_id\n1,a\n1,b\n2,b\n2,a\n2,a\n3,a\n6,a\n6,b\n99,a\n5,\n4,\n7,b\n7,a"
    path = write_file(tmp_path / "rtp" / "tr_all_built_commits.csv", commits)
    for number, source in enumerate([table, table.parent, tmp_path / "rtp"]):
        history = import_paths(workspace, source, name=f"h{number}")
        assert (read_column(history, "Group"), history.manifest.grouped) == ([1, 1, 2, 3, 4, 5, 5], True)
    ungrouped = import_paths(workspace, table, groups=False)
    assert (read_column(ungrouped, "Group"), ungrouped.manifest.grouped) == ([1, 2, 3, 4, 5, 6, 7], False)
    assert (
        import_paths(workspace, table, name="moved", commits=str(path.rename(tmp_path / "c.csv"))).identity
        == history.identity
    )
