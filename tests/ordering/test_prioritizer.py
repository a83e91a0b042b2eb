import json
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coleman_core.errors import ColemanError
from coleman_core.history.case_names import convert_to_junit_name
from coleman_core.history.importer import add_history
from coleman_core.history.models import ImportOptions
from coleman_core.history.request import ImportRequest
from coleman_core.ordering.prioritizer import order_tests
from tests.replay.support import (
    SMOOTHING_POLICY,
    build_native_frame,
    build_run_spec,
    generate_builds,
    import_builds,
    trace_run,
)
from tests.support import COLEMAN_EXECUTABLE, run_coleman, snapshot_files

HISTORY = generate_builds(14)
STABLE_HISTORY = [
    [("slow", 8, False), ("broken", 1, build > 2), ("quick", 0.5, False), ("mid", 2.5, False)] for build in range(5)
]
NAMES = ["slow", "mid", "quick", "broken"]


def order_names(workspace, names, history="h", **options):
    return [test.name for test in order_tests(workspace, history, names, **options).tests]


def add_reports(workspace, tmp_path, builds, by="test"):
    """A build is {"classname::name": failed}."""
    for number, build in enumerate(builds, 1):
        cases = "".join(
            '<testcase classname="{}" name="{}" time="1">{}</testcase>'.format(*name.split("::"), "<failure/>" * failed)
            for name, failed in build.items()
        )
        (tmp_path / f"{number:02}.xml").write_text(f"<testsuite>{cases}</testsuite>")
    paths = tuple(map(str, sorted(tmp_path.glob("*.xml"))))
    add_history(workspace, "h", ImportRequest(paths=paths, options=ImportOptions(by=by)))


def test_order_command_matches_replay_of_next_build(workspace):
    replayed = trace_run(build_native_frame(HISTORY), build_run_spec("adaptive", feedback="full", budget=0.5)).orders
    for builds in (5, 6, 13):
        import_builds(workspace, "h", HISTORY[:builds])
        output = run_coleman("order", "h", stdin="".join(f"{name}\n" for name, _, _ in HISTORY[builds])).stdout
        assert output.splitlines() == list(dict.fromkeys(name for name, _ in replayed[builds]))


def test_order_tests_treats_repeated_name_as_two_only_if_stored_twice(workspace):
    import_builds(workspace, "h", [[("twice", 1, False), ("twice", 2, True), ("once", 4, False)]] * 2)
    result = order_tests(workspace, "h", ["once", "once", "twice", "twice", "twice"])
    assert [test[:3] for test in result.tests] == [("twice", 3, 2), ("once", 4, 0)]


def test_order_tests_deduplicates_and_ignores_input_order(workspace):
    import_builds(workspace, "h", STABLE_HISTORY)

    @given(st.lists(st.sampled_from(NAMES) | st.text(max_size=8), max_size=12))
    def check_names(names):
        order = order_names(workspace, [*names, "mid"])
        assert sorted(order) == sorted({"mid"} | {name.strip() for name in names} - {""})
        assert order_names(workspace, ["mid", *names[::-1]]) == order

    check_names()


def test_order_command_accepts_bom_and_crlf(workspace):
    import_builds(workspace, "h", STABLE_HISTORY)
    clean, windows_text = "slow\nbroken\nnü\x1b[1m\n", "\ufeffslow \r\n\r\nbroken\r\nslow\r\n\tnü\x1b[1m"
    outputs = {
        subprocess.run([COLEMAN_EXECUTABLE, "order", "h"], input=text.encode(), capture_output=True, check=True).stdout
        for text in (clean, windows_text)
    }
    assert outputs == {"broken\nnü\x1b[1m\nslow\n".encode()}


@pytest.mark.parametrize(
    ("budget", "expected_count"),
    [("2tests", 2), ("9tests", 4), ("4s", 3), ("3.9s", 2), (0.125, 2), ("100%", 4), ("0.1s", 1)],
)
def test_order_tests_keeps_longest_prefix_in_budget(workspace, budget, expected_count):
    import_builds(workspace, "h", STABLE_HISTORY)
    result = order_tests(workspace, "h", NAMES, budget=budget)
    assert [test.name for test in result.tests + result.excluded_tests] == ["broken", "quick", "mid", "slow"]
    assert len(result.tests) == expected_count


def test_order_tests_budgets_unknown_test_at_mean_duration(workspace):
    import_builds(workspace, "h", STABLE_HISTORY)
    assert order_names(workspace, ["broken", "slow", "new"], budget="5.5s") == ["broken", "new"]
    assert order_names(workspace, ["broken", "slow", "new"], budget="5.4s") == ["broken"]
    assert len(order_names(workspace, ["new", "newer"], budget="1s")) == 2


def test_order_command_rejects_missing_history_unless_missing_ok(workspace, home):
    import_builds(workspace, "shop", STABLE_HISTORY)
    before = snapshot_files(home)
    rejected = run_coleman("order", "shpo", stdin="b\na\n", status=1)
    assert not rejected.stdout and "stored: shop" in rejected.stderr and "--missing-ok" in rejected.stderr
    result = run_coleman("order", "shpo", "--missing-ok", "--budget", "1test", stdin="b\na\nb\n")
    assert result.stdout == "b\na\n" and "stored: shop" in result.stderr
    with pytest.raises(ColemanError, match="no policy"):
        order_names(workspace, ["a"], "shpo", missing_ok=True, policy="adpative")
    assert snapshot_files(home) == before


def test_order_command_keeps_input_order_if_no_name_matches(workspace):
    import_builds(workspace, "h", STABLE_HISTORY)
    result = run_coleman("order", "h", "--json", stdin="\n".join("ZAYBXCWD"))
    expected = [{"name": name, "seconds": None, "failures": 0, "reason": "it is new"} for name in "ZAYBXCWD"]
    assert json.loads(result.stdout)["tests"] == expected
    assert "contains none of these" in result.stderr


def test_order_command_keeps_policy_output_off_stdout(workspace, tmp_path):
    import_builds(workspace, "h", STABLE_HISTORY)
    (tmp_path / "mine.py").write_text(SMOOTHING_POLICY + "\nprint('loaded')\n")
    assert (
        run_coleman("order", "h", "--policy", tmp_path / "mine.py", stdin="slow\nbroken\n").stdout == "broken\nslow\n"
    )


@pytest.mark.parametrize(
    ("runner_name", "expected"),
    [
        ("tests/test_a.py::TestX::TestY::test_z[a/b::c.py]", "tests.test_a.TestX.TestY::test_z[a/b::c.py]"),
        (".\\tests\\test_a.py::test_z", "tests.test_a::test_z"),
        ("./tests/test_a.py", "tests.test_a"),
        ("core/src/test/java/shop/CartTest.java", "shop.CartTest"),
        ("shop.CartTest#total", "shop.CartTest::total"),
        ("adds #1 to a/b", "adds #1 to a/b"),
    ],
)
def test_convert_to_junit_name_handles_each_runner(runner_name, expected):
    assert convert_to_junit_name(runner_name) == expected


@pytest.mark.parametrize("by", ["test", "class"])
@pytest.mark.parametrize(
    "format_name",
    ["shop.{}".format, "{}".format, "src/test/java/shop/{}.java".format],
)
def test_order_tests_resolves_class_to_its_tests(workspace, tmp_path, by, format_name):
    build = {f"shop.{name}Test::t{i}": False for name in "ABCD" for i in range(2)} | {"shop.CTest$Empty::t": True}
    add_reports(workspace, tmp_path, [build | {"shop.CTest$Removed::t": False}, *[build] * 10], by)
    result = order_tests(workspace, "h", [format_name(f"{name}Test") for name in "ABCD"])
    assert result.tests[0][:3] == (format_name("CTest"), 3, 11)
    assert {test[1:3] for test in result.tests[1:]} == {(2, 0)}


def test_order_tests_divides_stored_class_among_its_tests(workspace, tmp_path):
    add_reports(workspace, tmp_path, [{"t.a::x": False, "t.b::x": True, "t.b::y": False}], "class")
    result = order_tests(workspace, "h", ["t/a.py::x", "t/b.py::y", "t/b.py::x"])
    assert [test[:3] for test in result.tests] == [("t/b.py::y", 1, 1), ("t/b.py::x", 1, 1), ("t/a.py::x", 1, 0)]


def test_order_tests_accepts_one_name_and_integer_names(workspace):
    import_builds(workspace, "h", [[("11", 1, False), ("12", 1, True)]])
    assert order_names(workspace, "abc") == ["abc"]
    assert order_names(workspace, np.array([11, 12]), seed=np.int64(1), parameters={"overhead": np.float32(2)}) == [
        "12",
        "11",
    ]


@pytest.mark.parametrize(
    ("names", "keywords", "message"),
    [
        ([None], {}, "string or an integer"),
        (b"a", {}, "string or an integer"),
        (["a"], {"policies": "ucb"}, "Did you mean 'policy'"),
        (["a"], {"policy": ["ucb", "random"]}, "policy: expected a name"),
        (["a"], {"seed": "x"}, "seed"),
        (["a"], {"parameters": {"overhead": [1, 2]}}, "one value"),
    ],
)
def test_order_tests_rejects_invalid_arguments(workspace, names, keywords, message):
    with pytest.raises(ColemanError, match=message):
        order_tests(workspace, "h", names, missing_ok=True, **keywords)


def test_order_command_does_not_compile_for_small_history(workspace, tmp_path, monkeypatch):
    import_builds(workspace, "h", HISTORY[:13])
    expected = trace_run(build_native_frame(HISTORY), build_run_spec("adaptive", feedback="full")).orders[13]
    monkeypatch.setenv("COLEMAN_COMPILED", str(tmp_path / "compiled"))
    output = run_coleman("order", "h", stdin="".join(f"{name}\n" for name, _, _ in HISTORY[13])).stdout
    assert output.splitlines() == list(dict.fromkeys(name for name, _ in expected))
    assert not (tmp_path / "compiled").exists()


@pytest.mark.parametrize("partial_count", [1, 15])
def test_order_tests_keeps_a_files_tests_after_partial_builds(workspace, tmp_path, partial_count):
    full = {f"t.a::slow{i}": True for i in range(8)} | {"t.a::quick": False, "t.b::x": False}
    add_reports(workspace, tmp_path, [full, *[{"t.a::quick": False}] * partial_count])
    assert order_tests(workspace, "h", ["t/b.py", "t/a.py"]).tests[0][:3] == ("t/a.py", 9, 8)


def test_order_tests_keeps_a_classes_tests_after_its_error(workspace, tmp_path):
    passing = {"shop.ATest::x": False, "shop.ATest::y": False, "shop.BTest::x": False}
    add_reports(workspace, tmp_path, [passing, {"shop.ATest::": True, "shop.BTest::x": False}, *[passing] * 12])
    assert {test[:2] for test in order_tests(workspace, "h", ["shop.ATest", "shop.BTest"]).tests} == {
        ("shop.ATest", 2),
        ("shop.BTest", 1),
    }


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("src/test/java/shop/TaxTest.java", "its file changed"),
        ("src/shop/Tax.java", "its name resembles a changed path"),
    ],
)
def test_order_command_ranks_by_changed_paths(workspace, tmp_path, path, reason):
    names = [f"shop.{name}Test" for name in ("Cart", "Stock", "Tax", "User", "Price", "Search")]
    import_builds(workspace, "h", [[(name, 1, False) for name in names]] * 3)
    (tmp_path / "changes.txt").write_text(f"README.md\n{path}\n")
    output = run_coleman("order", "h", "--json", "--changes", tmp_path / "changes.txt", stdin="\n".join(names)).stdout
    assert json.loads(output)["tests"][0] == {"name": "shop.TaxTest", "seconds": 1, "failures": 0, "reason": reason}


def test_order_tests_passes_changed_paths_to_a_users_policy(workspace):
    class ChangedFirst:
        def score(self, build):
            return [f"{test.name}.c" in build.changes for test in build.tests]

    import_builds(workspace, "h", STABLE_HISTORY)
    assert [order_names(workspace, NAMES, policy=ChangedFirst, changes=[f"{name}.c"])[0] for name in NAMES] == NAMES


def test_order_tests_tells_a_test_from_the_module_of_the_same_name(workspace, tmp_path):
    add_reports(workspace, tmp_path, [{"test_a::test_a": False, "test_a::test_b": True}])
    assert order_tests(workspace, "h", ["test_a.py::test_a"]).tests[0][1:3] == (1, 0)
    assert order_tests(workspace, "h", ["test_a.py"]).tests[0][1:3] == (2, 1)
