import pytest

from coleman_core.history.case_names import convert_to_junit_name
from coleman_core.history.formats.junit_cases import format_case_name
from tests.history.support import SAMPLES, format_report, import_paths, read_jobs, write_file


@pytest.fixture
def read_rows(workspace, tmp_path):
    def import_report(report, **keywords):
        path = write_file(tmp_path / "report.xml", report) if isinstance(report, str) else report
        observations = import_paths(workspace, path, **keywords).scan("observations").collect()
        return [
            (test, "flaky" if flaky else outcome, float(time))
            for test, outcome, flaky, time in observations.select("test", "outcome", "flaky", "duration").rows()
        ]

    return import_report


def test_pytest_reruns_and_collection_errors(read_rows):
    assert [row[:2] for row in read_rows(SAMPLES / "pytest-reruns.xml")] == [
        (convert_to_junit_name("tests/test_k.py") + ".TestK", "failed"),
        (convert_to_junit_name("tests/test_s.py"), "not_run"),
        (convert_to_junit_name("tests/test_x.py"), "failed"),
        ("tests.test_a::test_always", "failed"),
        ("tests.test_a::test_flaky", "flaky"),
        ("tests.test_a::test_ok", "passed"),
        ("tests.test_a::test_teardown", "failed"),
    ]


def test_pytest_attempts_are_merged_when_xdist_interleaves_them(read_rows):
    report = format_report(("test_m", "test_a", "0.1"), ("test_m", "test_b", 1), ("test_m", "test_a", "0.2"))
    assert read_rows(report) == [("test_m::test_a", "flaky", 0.3), ("test_m::test_b", "passed", 1)]


def test_repeated_jvm_cases_stay_separate(read_rows):
    report = format_report(("a.ConvTest", "testParse", 1, "<failure/>"), ("a.ConvTest", "testParse", 2))
    assert [row[1:] for row in read_rows(report)] == [("failed", 1), ("passed", 2)]


def test_go_subtests_are_part_of_their_test(read_rows):
    cases = [("TestA/one", 1, "<failure/>"), ("TestA", 3, "<failure/>"), ("TestA/two", 2), ("TestA/two/deep", 2)]
    cases += [("TestParallel", 0), ("TestParallel/p", 4), ("TestParallel/q", 5), ("TestOrphan/x", 1)]
    cases += [("TestRerun", 1, "<failure/>"), ("TestRerun/x", 1, "<failure/>"), ("TestRerun", 1), ("TestRerun/x", 1)]
    assert read_rows(format_report(*(("x/p", *case) for case in cases))) == [
        ("x/p::TestA", "failed", 3),
        ("x/p::TestParallel", "passed", 5),
        ("x/p::TestOrphan/x", "passed", 1),
        ("x/p::TestRerun", "flaky", 2),
    ]


def test_jest_tests_are_named_by_their_file(workspace, read_rows):
    rows = [row[:2] for row in read_rows(SAMPLES / "jest-files.xml")]
    assert {("src/a/cart.test.js::cart adds", "passed"), ("src/b/cart.test.js::cart adds", "passed")} <= set(rows)
    assert [row for row in rows if "broken" in row[0]] == [("src/broken.test.js", "failed")]
    # The suite that failed to load has the timestamp 1970-01-01.
    assert read_jobs(import_paths(workspace, SAMPLES / "jest-files.xml"), "started")[0][0].year > 2000


@pytest.mark.parametrize(("suite", "expected"), [("src/a.test.tsx", "src/a.test.tsx::adds"), ("cart", "cart::adds")])
def test_jest_suite_names_a_test_without_a_file_attribute(read_rows, suite, expected):
    case = '<testcase classname=" adds" name=" adds" time="1"/>'
    report = f'<testsuites name="jest tests"><testsuite name="{suite}">{case}</testsuite></testsuites>'
    assert read_rows(report) == [(expected, "passed", 1)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("parse[a.Conv@1b6d3586, 2]", "parse[a.Conv, 2]"),
        ("[1] [B@4f3f5b24 [Ljava.lang.String;@6e8cf4c6 Outer$1@3d4eac6", "[1] [B [Ljava.lang.String; Outer$1"),
        ("a.T$$Lambda/0x000076e1a8088a10@5f4da5c3 a.T$$Lambda$14/1225358173@1", "a.T$$Lambda a.T$$Lambda"),
        ("test[<m.Conv object at 0x7f3c76562b60>]", "test[<m.Conv object at 0x>]"),
        ("TestA/&{0xc000012345}", "TestA/&{0x}"),
        *((name, name) for name in ("mail[Bob@facade.com]", "pin[lib@1b6d3586]", "Node@22", "read at 0x00ff00ff")),
    ],
)
def test_format_case_name_removes_object_identities(name, expected):
    assert format_case_name("C", name) == f"C::{expected}"


@pytest.mark.parametrize(
    ("suite_time", "classnames", "expected_seconds"),
    [
        ("3.3", ["a.T", "a.T"], [3.3]),
        ("3.3", ["a.T", "a.T$Inner"], [3.255, 0.045]),
        ("0", ["a.T", "a.T"], [0.09]),
        ("N/A", ["a.T", "a.T"], [0.09]),
        ("3.3", ["a.T", "a.U"], [0.045, 0.045]),
    ],
)
def test_by_class_includes_the_set_up_time_of_a_suite(read_rows, suite_time, classnames, expected_seconds):
    cases = "".join(f'<testcase classname="{name}" name="t{n}" time="0.045"/>' for n, name in enumerate(classnames))
    rows = read_rows(f'<testsuite name="a.T" time="{suite_time}">{cases}</testsuite>', by="class")
    assert [seconds for _, _, seconds in rows] == expected_seconds
