import csv
import os

import pytest

from coleman_cli.progress_reporter import StderrReporter
from coleman_core import progress
from coleman_core.history.formats import junit_bundle
from tests.history.support import SAMPLES, format_report, get_import_error, import_paths, read_column, write_file


def import_observations(workspace, content, *names, **keywords):
    history = import_paths(workspace, write_file(workspace.home.parent / "report.xml", content), **keywords)
    return history.scan("observations").select(names).collect().rows()


def test_shared_reports_have_expected_counts_or_are_rejected(workspace, data):
    rows = list(csv.DictReader((data / "junit" / "expected.csv").read_text().splitlines()))
    assert len(rows) > 30
    for number, row in enumerate(rows):
        path = data / "junit" / row["file"]
        if row["result"] == "refuse":
            assert path.name in get_import_error(workspace, path, name="refused")
        else:
            counts = import_paths(workspace, path, name=f"h{number}").manifest.counts
            actual = [counts.observed, counts.outcomes.failed, counts.outcomes.not_run]
            assert actual == [int(row[key]) for key in ("tests", "failed", "not_run")], path


@pytest.mark.parametrize(
    ("tool", "first", "outcomes", "classes"),
    [
        ("surefire", "shop.CartTest::totals", "failed passed not_run passed", "failed"),
        ("gradle", "shop.CartTest::totals", "failed passed not_run failed", "failed"),
        ("pytest", "test_cart.TestCart::test_adds", "passed failed not_run passed passed failed", "failed failed"),
        ("jest", "cart adds", "passed failed not_run passed passed", "passed failed not_run passed"),
        ("go", "example.com/cart::TestAdds", "passed failed not_run", "failed"),
        ("ctest", "adds", "passed failed not_run unknown", "passed failed not_run unknown"),
    ],
)
def test_reports_of_real_tools(workspace, tool, first, outcomes, classes):
    history = import_paths(workspace, SAMPLES / f"{tool}.xml")
    assert (read_column(history, "Name")[0], read_column(history, "outcome", "observations")) == (
        first,
        outcomes.split(),
    )
    assert sum(read_column(history, "flaky", "observations")) == (tool == "surefire")
    by_class = import_paths(workspace, SAMPLES / f"{tool}.xml", name="classes", by="class")
    assert read_column(by_class, "outcome", "observations") == classes.split()


def test_by_class_sums_durations_exactly(workspace):
    content = format_report(
        *[("A", "x", "0.1"), ("B", "x", "1e-3"), ("A", "y", "0.2", "<flakyFailure/>"), ("A", "z", "", "<skipped/>")],
        *[("C", "x", "10"), ("C", "y", ""), ("D", "x", "0", "<skipped/>"), ("E", "x", "10", "<error/>")],
        ("F", "x", "0.0012345678901234567891234"),
    )
    assert import_observations(
        workspace, content, "test", "duration", "count", "skipped", "outcome", "flaky", by="class"
    ) == [
        ("A", "0.3", 3, 1, "passed", True),
        ("B", "0.001", 1, 0, "passed", False),
        ("C", None, 2, 0, "passed", False),
        ("D", "0", 1, 1, "not_run", False),
        ("E", "10", 1, 0, "failed", False),
        ("F", "0.00123456789012345679", 1, 0, "passed", False),
    ]


def test_suite_error_is_failure_without_duration(workspace):
    content = '<testsuite name="A" time="3"><testcase name="x" time="1"/><error/></testsuite>'
    columns = ("test", "outcome", "duration")
    assert import_observations(workspace, content, *columns) == [("A::x", "passed", "1"), ("A", "failed", None)]
    assert import_observations(workspace, content, *columns, by="class", name="classes") == [("A", "failed", "3")]


def test_namespaces_nesting_and_statuses(workspace):
    content = """<testsuites xmlns="urn:x"><!-- c --><testsuite name="S"><testcase name="a" status="timeout">
        <!-- c --><testcase name="b&#10;c" status="run" result="skipped"/></testcase>
        <testcase name="d" status="FAILED"/></testsuite></testsuites>"""
    expected = [("S::a", "unknown"), ("S::b c", "not_run"), ("S::d", "failed")]
    assert import_observations(workspace, content.encode("utf-16"), "test", "outcome") == expected


def test_durations_in_locale_variants(workspace, tmp_path):
    content = format_report(("C", "a", "1,200.058"), ("C", "b", "0,5"), ("C", "c", "1.234"), ("C", "d", "NaN"))
    assert import_observations(workspace, content, "duration") == [("1200.058",), ("0.5",), ("1.234",), (None,)]
    ambiguous_path = write_file(tmp_path / "ambiguous.xml", format_report(("C", "a", "1,200")))
    assert "ambiguous.xml, column time: '1,200' has an ambiguous decimal" in get_import_error(workspace, ambiguous_path)
    assert read_column(import_paths(workspace, ambiguous_path, name="comma", decimal="comma"), "Duration") == [1.2]


def test_report_without_cases_adds_nothing_and_warns(workspace, tmp_path, capsys):
    first = import_paths(workspace, write_file(tmp_path / "a.xml", format_report(("C", "a", 1))))
    with progress.use_reporter(StderrReporter()):
        assert import_paths(workspace, write_file(tmp_path / "none.xml", format_report())).identity == first.identity
    assert "No test cases in" in capsys.readouterr().err


def test_entities_are_neither_loaded_nor_expanded(workspace, tmp_path):
    # Reading this would block forever.
    os.mkfifo(tmp_path / "private")
    nested_entities = '<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    for doctype, name, body in [
        (f'<!ENTITY x SYSTEM "file://{tmp_path}/private">', "a", "&x;"),
        (f'<!ENTITY % x SYSTEM "file://{tmp_path}/private">%x;', "a", ""),
        (nested_entities, "&e12;", ""),
        (nested_entities, "a", "&e12;"),
    ]:
        path = write_file(
            tmp_path / "entities.xml", f"<!DOCTYPE testsuite [{doctype}]>" + format_report(("C", name, 1, body))
        )
        assert "entit" in get_import_error(workspace, path).partition("entities.xml")[2]
    content = f'<!DOCTYPE testsuite SYSTEM "file://{tmp_path}/private">' + format_report(("C", "a", 1))
    assert import_observations(workspace, content, "test") == [("C::a",)]


def test_report_with_large_output(workspace):
    assert import_observations(
        workspace, format_report(("C", "a", 1, f"<system-out>{'x' * 11_000_000}</system-out>")), "test"
    ) == [("C::a",)]


def test_parse_bundle_gives_same_rows_with_workers(workspace, tmp_path, monkeypatch):
    paths = [write_file(tmp_path / f"{n}.xml", format_report(*[("C", f"t{i}", n) for i in range(n)])) for n in range(8)]
    sequential = import_paths(workspace, *paths, name="alone")
    monkeypatch.setattr(junit_bundle, "_BATCH_BYTES", 1)
    monkeypatch.setattr(junit_bundle, "_MIN_BATCHES_PER_WORKER", 1)
    monkeypatch.setattr(os, "cpu_count", lambda: 3)
    parallel = import_paths(workspace, *paths)
    assert parallel.identity == sequential.identity
    assert parallel.scan_native().collect().equals(sequential.scan_native().collect())
