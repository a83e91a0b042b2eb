"""How the paths of JUnit reports map to builds."""

import pytest

from tests.history.support import (
    format_report,
    format_table,
    get_import_error,
    import_paths,
    read_column,
    write_file,
    write_zip64,
)
from tests.support import run_coleman


def write_report(path, test, **options):
    return write_file(path, format_report(("C", test, 1), **options))


def test_builds_are_ordered_by_number_timestamp_or_label(workspace, tmp_path):
    times = {"9": "2024-01-03T00:00:00", "10": "2024-01-02T09:00:00+02:00", "11": "2024-01-02T08:00:00Z"}
    for name, label, timed, expected in [
        ("numeric", "{}", True, ["9", "10", "11"]),
        ("timestamp", "b{}", True, ["b10", "b11", "b9"]),
        ("natural", "b{}", False, ["b9", "b10", "b11"]),
    ]:
        paths = [
            write_report(tmp_path / name / label.format(n) / "out.xml", n, timestamp=timed and t)
            for n, t in times.items()
        ]
        history = import_paths(workspace, *reversed(paths), name=name)
        assert (history.manifest.order, read_column(history, "job", "jobs")) == (name, expected)


def test_same_path_is_appended_repeatedly(workspace, tmp_path):
    for test in ("one", "two", "two", "one", "three"):
        history = import_paths(workspace, write_report(tmp_path / "report.xml", test))
    assert read_column(history, "job", "jobs") == ["report", "report#2", "report#3"]
    assert read_column(history, "Group") == [1, 2, 3]
    assert import_paths(workspace, write_report(tmp_path / "copy.xml", "two")).identity == history.identity


def test_identical_reports_are_separate_builds_only_without_timestamps(workspace, tmp_path):
    untimed = [write_report(tmp_path / f"{n}.xml", "t") for n in range(3)]
    timed = [write_report(tmp_path / f"t{n}.xml", "t", timestamp="2024-01-01T00:00:00") for n in range(2)]
    assert [
        import_paths(workspace, *paths).manifest.counts.builds for paths in (untimed[:2], untimed[:2], untimed)
    ] == [
        2,
        2,
        3,
    ]
    assert [import_paths(workspace, *timed, name="timed").manifest.counts.builds for _ in range(2)] == [1, 1]
    assert import_paths(workspace, untimed[0], build="7").manifest.counts.builds == 4


def test_labeled_build_includes_every_path(workspace, tmp_path):
    shards = [write_report(tmp_path / "a.xml", "a"), write_report(tmp_path / "b.xml", "b")]
    history = import_paths(workspace, *shards, build="7")
    assert (read_column(history, "BuildId"), read_column(history, "Position")) == ([1, 1], [0, 1])
    assert import_paths(workspace, *shards, build="7").identity == history.identity
    assert "Pass --build 7 to add these" in get_import_error(workspace, write_report(tmp_path / "7.xml", "c"))


@pytest.mark.parametrize("is_archive", [False, True])
def test_directory_or_archive_is_one_build_in_execution_order(workspace, tmp_path, is_archive):
    files = {
        "a/TEST-A.xml": format_report(("A", "x", 1), ("A", "y", 1), timestamp="2024-01-01T10:00:05"),
        "b/TEST-B.XML": format_report(("B", "x", 1), timestamp="2024-01-01T10:00:00"),
        "failsafe-summary.xml": "<failsafe-summary/>",
        "._TEST-A.xml": "\0",
        "A.txt": "output",
    }
    for name, content in files.items():
        write_file(tmp_path / "reports" / name, content)
    history = import_paths(
        workspace, write_zip64(tmp_path / "reports.zip", files) if is_archive else tmp_path / "reports"
    )
    assert (read_column(history, "Name"), read_column(history, "job", "jobs")) == (
        ["B::x", "A::x", "A::y"],
        ["reports"],
    )


def test_one_malformed_report_rejects_build(workspace, tmp_path):
    write_report(tmp_path / "reports" / "a.xml", "a")
    write_file(tmp_path / "reports" / "b.xml", "<testsuite><testcase")
    assert "reports/b.xml" in get_import_error(workspace, tmp_path / "reports")


def test_reports_in_linked_and_hidden_directories_are_read_once(workspace, tmp_path):
    for path, test in (("run/a.xml", "a"), ("run/.hidden/b.xml", "b"), ("run/.c.xml", "c"), ("elsewhere/d.xml", "d")):
        write_report(tmp_path / path, test)
    write_file(tmp_path / "run/.idea/broken.xml", "<project")
    for link, target in (("linked", "../elsewhere"), ("again", "../elsewhere"), ("cycle", "."), ("0.xml", "a.xml")):
        (tmp_path / "run" / link).symlink_to(target)
    assert sorted(read_column(import_paths(workspace, tmp_path / "run"), "Name")) == ["C::a", "C::b", "C::c", "C::d"]


def test_hidden_table_is_named_and_not_read(tmp_path):
    write_file(tmp_path / "runs/a.csv", format_table(1))
    write_file(tmp_path / "runs/.checkpoints/a.csv", format_table(2))
    result = run_coleman("history", "add", tmp_path / "runs", "--name", "h")
    assert ".checkpoints/a.csv is hidden" in result.stderr and "Added 1 job" in result.stdout


@pytest.mark.parametrize(
    ("tests_by_path", "expected_labels"),
    [
        ({"r/TEST-A.xml": "a", "r/TEST-B.xml": "b"}, ["r"]),
        ({"r/unit.xml": "a", "r/system.xml": "b"}, ["r"]),
        ({"r/monday.xml": "a", "r/tuesday.xml": "a"}, ["monday", "tuesday"]),
        ({"r/1.xml": "a", "r/2.xml": "b"}, ["1", "2"]),
        ({"1/TEST-A.xml": "a", "1/TEST-B.xml": "b", "2/TEST-A.xml": "a", "2/TEST-B.xml": "b"}, ["1", "2"]),
        ({"shop/api/target/TEST-A.xml": "a", "shop/web/target/TEST-B.xml": "b"}, ["shop"]),
    ],
)
def test_files_of_one_run_are_one_build(workspace, tmp_path, tests_by_path, expected_labels):
    paths = [write_report(tmp_path / path, test) for path, test in tests_by_path.items()]
    assert read_column(import_paths(workspace, *paths), "job", "jobs") == expected_labels
