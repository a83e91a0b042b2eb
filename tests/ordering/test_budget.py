import pytest

from coleman_core.ordering.budget import MAX_WAIT_BUILDS
from coleman_core.ordering.prioritizer import order_tests
from tests.replay.support import import_builds
from tests.support import run_coleman

DURATIONS = {"broken": 1, "long": 5, "endless": 50, **{f"quick-{index}": 1 for index in range(5)}}


@pytest.mark.parametrize("budget", ["6s", "3tests"])
def test_order_tests_runs_or_names_every_test_within_the_maximum_wait(workspace, budget):
    builds, last_seen = [[(name, seconds, name == "broken") for name, seconds in DURATIONS.items()]], {}
    for number in range(1, MAX_WAIT_BUILDS + 8):
        import_builds(workspace, "h", builds)
        ordering = order_tests(workspace, "h", [*DURATIONS], budget=budget)
        names = [test.name for test in ordering.tests]
        last_seen |= dict.fromkeys(names + ordering.overdue_names, number)
        assert all(number - last_seen.get(name, 0) < MAX_WAIT_BUILDS for name in DURATIONS)
        assert len(names) == 3 if budget == "3tests" else sum(map(DURATIONS.get, names)) <= 6
        builds.append([(name, DURATIONS[name], name == "broken") for name in names])
    never_run = DURATIONS.keys() - {name for build in builds[1:] for name, _, _ in build}
    assert never_run == set(ordering.overdue_names) == ({"endless"} if budget == "6s" else set())


def test_order_command_prints_the_remainder(workspace):
    import_builds(workspace, "h", [[("a", 1, True), ("b", 2, False), ("c", 3, False)]])
    outputs = [
        run_coleman("order", "h", "--budget=2s", *flag, stdin="c\nb\na\n").stdout for flag in ([], ["--remainder"])
    ]
    assert outputs == ["a\n", "b\nc\n"]
    assert "--budget" in run_coleman("order", "h", "--remainder", stdin="a\n", status=1).stderr


@pytest.mark.parametrize("names", [["t.a::x", "t.b::x", "t.c::x"], ["t/a.py", "t/b.py", "{}/t/c.py"]])
def test_order_tests_spends_no_budget_on_skipped_tests(workspace, tmp_path, names):
    cases = "".join(
        f'<testcase classname="t.{file}" name="x" time="1">{"<skipped/>" * (file != "c")}</testcase>' for file in "abc"
    )
    (tmp_path / "1.xml").write_text(f"<testsuite>{cases}</testsuite>")
    run_coleman("history", "add", tmp_path / "1.xml", "--name=h")
    names = [name.format(tmp_path) for name in names]
    ordering = order_tests(workspace, "h", names, budget="1tests", directory=tmp_path)
    assert [test.name for test in ordering.tests] == names[2:] and not ordering.overdue_names
    assert {test.reason for test in ordering.excluded_tests} == {"it has been skipped"}
