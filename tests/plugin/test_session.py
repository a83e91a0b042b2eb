import os
import signal
import subprocess
import sys
import time

import pytest

from coleman_core.history.repository import list_history_names, open_history
from tests.support import flip_byte, run_coleman

PLUGIN_OPTION = "--coleman=shop"


def build_test_module(*names):
    return "".join(f"def test_{name}(): pass\n" for name in names)


def read_outcomes(workspace, name="shop"):
    rows = open_history(workspace, name).scan("observations").select("test", "outcome").collect()
    return rows.rows()


def test_session_runs_a_repeatedly_failing_test_first(project, workspace):
    project.write_modules(
        test_cart=build_test_module("add", "remove"),
        test_stock=build_test_module("count"),
        test_tax=build_test_module("rate", "round"),
    )
    names = ["test_add", "test_remove", "test_count", "test_rate", "test_round"]
    failures_by_commit = [
        "",
        "test_round",
        "test_remove",
        "test_round",
        "",
        "test_round",
        "test_round",
        "",
        "test_round",
        "",
    ]
    orders = []
    for commit, failing_tests in enumerate(failures_by_commit):
        if commit == 4:
            project.write_modules(test_search=build_test_module("find"))
            names.append("test_find")
        orders.append(project.run_pytest(PLUGIN_OPTION, failing_tests=failing_tests))
        assert sorted(orders[-1]) == sorted(names)
    assert orders[0] == names[:5]
    assert [order[0] for order in orders[6:]] == ["test_round"] * 4
    assert open_history(workspace, "shop").manifest.counts.builds == 10
    assert "coleman: Ordered by shop, after build 9." in project.output


def test_plugin_imports_and_writes_nothing_without_the_option(project, home):
    project.write_modules(
        test_a="""
        import sys
        def test_modules():
            assert {name for name in sys.modules if "coleman" in name} == {"coleman_pytest", "coleman_pytest.plugin"}
        """
    )
    subprocess.run([sys.executable, "-m", "pytest", "--noconftest"], cwd=project.directory, check=True)
    assert not home.exists()


def test_session_records_the_same_names_as_junitxml(project, workspace, home):
    project.write_modules(
        polars="raise ImportError('the project has a module of this name')",
        unit__test_a="""
        import os, sys, pytest
        @pytest.fixture
        def failing_teardown():
            yield
            raise RuntimeError
        class TestA:
            @pytest.mark.parametrize("text", ["a/b::c", "<&ü> "])
            def test_pass(self, text): assert "numpy" not in sys.modules
        def test_fail(): assert not "a secret"
        def test_teardown(failing_teardown): pass
        def test_skip(): pytest.skip()
        @pytest.mark.xfail
        def test_expected(): assert False
        def test_subtests(subtests):
            with subtests.test(): pytest.skip()
        def test_changes_process_state():
            os.chdir("/")
            os.environ["COLEMAN_HOME"] = "/nowhere"
        """,
    )
    project.run_pytest(PLUGIN_OPTION, "--junitxml=pytest.xml", status=1)
    outcomes = dict(read_outcomes(workspace))
    assert list(outcomes.values()) == ["passed", "passed", "failed", "failed", "not_run", "not_run", "passed", "passed"]
    assert not any(b"a secret" in path.read_bytes() for path in home.rglob("*") if path.is_file())
    run_coleman("history", "add", project.directory / "pytest.xml", "--name", "reference")
    assert set(dict(read_outcomes(workspace, "reference"))) == set(outcomes)


def test_session_records_only_finished_tests_after_an_early_stop(project, workspace):
    project.write_modules(
        test_m=build_test_module("a", "b") + "def test_c(): raise KeyboardInterrupt\n" + build_test_module("d")
    )
    project.run_pytest(PLUGIN_OPTION, "--setup-only")
    assert list_history_names(workspace) == []
    project.run_pytest(PLUGIN_OPTION, status=2)
    project.run_pytest(PLUGIN_OPTION, "-x", failing_tests="test_a")
    project.run_pytest(PLUGIN_OPTION, "--coleman-no-record", "-k", "test_d")
    assert read_outcomes(workspace) == [
        ("test_m::test_a", "passed"),
        ("test_m::test_b", "passed"),
        ("test_m::test_a", "failed"),
    ]


def test_session_shares_one_order_and_records_one_build_with_xdist(project, workspace):
    project.write_modules(test_a=build_test_module("a", "b", "c"), test_b=build_test_module("d", "e"))
    project.run_pytest(PLUGIN_OPTION, failing_tests="test_e")
    assert sorted(project.run_pytest(PLUGIN_OPTION, "-n2", failing_tests="test_e")) == [
        f"test_{name}" for name in "abcde"
    ]
    assert project.output.count("coleman: Ordered by") == 1
    assert len(read_outcomes(workspace)) == 10
    assert project.run_pytest(PLUGIN_OPTION, "--coleman-no-record", "-n1", "--dist=loadfile")[0] == "test_e"


def test_session_reports_workspace_errors_without_failing(project, workspace):
    project.write_modules(test_a=build_test_module("a", "b"))
    assert project.run_pytest(PLUGIN_OPTION, env={"COLEMAN_HOME": str(project.directory / "pytest.ini")}) == [
        "test_a",
        "test_b",
    ]
    assert "coleman: The run is not recorded" in project.output
    project.run_pytest(PLUGIN_OPTION, failing_tests="test_b")
    flip_byte(open_history(workspace, "shop").directory / "native.parquet")
    assert sorted(project.run_pytest(PLUGIN_OPTION, "-n2", "--coleman-no-record")) == ["test_a", "test_b"]
    assert "coleman: The order is unchanged" in project.output and "native.parquet" in project.output


def test_session_runs_unordered_without_the_command(project):
    project.write_modules(test_a=build_test_module("a", "b"))
    for executable in ("/nonexistent/coleman", "false"):
        assert project.run_pytest(PLUGIN_OPTION, env={"COLEMAN_EXECUTABLE": executable}) == ["test_a", "test_b"]
        assert "The order is unchanged" in project.output and "The run is not recorded" in project.output


@pytest.mark.parametrize(
    "arguments", [["--coleman", "test_a.py"], ["--coleman", "unit"], ["--coleman=test_a.py::test_a"]]
)
def test_plugin_rejects_a_path_as_the_history(project, home, arguments):
    project.write_modules(test_a=build_test_module("a"), unit__test_b=build_test_module("b"))
    assert project.run_pytest(*arguments, status=4) == []
    assert "--coleman=NAME" in project.output and not home.exists()


@pytest.mark.parametrize(("options", "status"), [(["--continue-on-collection-errors"], 1), ([], 2), (["-n1"], 1)])
def test_session_records_a_collection_error_as_a_failure(project, workspace, options, status):
    project.write_modules(test_a=build_test_module("a"), unit__test_b="import missing_module")
    project.run_pytest(PLUGIN_OPTION, *options, status=status)
    assert ("unit.test_b", "failed") in read_outcomes(workspace)
    assert open_history(workspace, "shop").manifest.counts.failing_builds == 1


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_session_records_finished_tests_after_a_signal(project, workspace, signal_number):
    killing_test = f"def test_c(): import os, time; os.kill(os.getpid(), {signal_number}); time.sleep(60)"
    project.write_modules(test_m=build_test_module("a", "b") + killing_test)
    project.run_pytest(PLUGIN_OPTION, failing_tests="test_b", status=-signal_number)
    deadline = time.monotonic() + 60
    while signal_number == signal.SIGKILL and not list_history_names(workspace) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert read_outcomes(workspace) == [("test_m::test_a", "passed"), ("test_m::test_b", "failed")]


def test_session_is_invisible_to_tests_that_manage_processes(project):
    project.write_modules(
        test_a="""
        import os, signal, time, pytest
        def test_children():
            with pytest.raises(ChildProcessError): os.wait()
            if not (pid := os.fork()):
                os._exit(signal.getsignal(signal.SIGTERM) != signal.SIG_DFL)
            assert os.wait() == (pid, 0)
        """
    )
    assert project.run_pytest(PLUGIN_OPTION) == ["test_children"]


def test_session_marks_a_test_that_passes_on_a_rerun_as_flaky(project, workspace):
    project.write_modules(
        test_m="""
        attempts = []
        def test_flaky():
            attempts.append(1)
            assert len(attempts) > 1
        def test_broken(): assert False
        def test_stable(): pass
        """
    )
    project.run_pytest(PLUGIN_OPTION, "-p", "pytest_rerunfailures", "--reruns=2", status=1)
    rows = open_history(workspace, "shop").scan("observations").select("outcome", "flaky").collect().rows()
    assert [(outcome, bool(flaky)) for outcome, flaky in rows] == [
        ("passed", True),
        ("failed", False),
        ("passed", False),
    ]


@pytest.mark.parametrize("options", [[], ["-n1"]])
def test_session_charges_a_shared_fixture_to_no_test(project, workspace, options):
    project.write_modules(
        test_m="""
        import time, pytest
        @pytest.fixture(scope="session", autouse=True)
        def server():
            time.sleep(1.5)
            yield
            time.sleep(1.5)
        @pytest.fixture
        def row(): time.sleep(0.2)
        def test_first(row): pass
        def test_last(): pass
        """
    )
    project.run_pytest(PLUGIN_OPTION, *options)
    first, last = open_history(workspace, "shop").scan_native().collect()["Duration"]
    assert 0.2 <= first < 1.5 and last < 1.5


def test_session_applies_a_budget_and_summarizes_the_first_failure(project):
    project.write_modules(test_m=build_test_module(*"abcd"))
    project.run_pytest(PLUGIN_OPTION, failing_tests="test_d")
    assert project.run_pytest(PLUGIN_OPTION, "--coleman-budget=1tests", failing_tests="test_d") == ["test_d"]
    assert "3 deselected" in project.output and "The budget leaves out 3 of 4 tests." in project.output
    project.run_pytest(PLUGIN_OPTION, "-n2", failing_tests="test_d")
    assert "test_m.py::test_d, ran at position 1 of 4: it failed in its last run." in project.output


def test_session_shards_partition_the_tests_while_the_history_grows(project):
    project.write_modules(test_m=build_test_module(*"abc"))
    shards = [project.run_pytest(PLUGIN_OPTION, f"--coleman-shard={number}/4") for number in (1, 2, 3, 4)]
    assert sorted(name for shard in shards for name in shard) == ["test_a", "test_b", "test_c"]


@pytest.mark.parametrize("options", [[], ["-n1"]])
def test_session_refuses_a_shard_that_it_cannot_select(project, options):
    project.write_modules(test_m=build_test_module("a", "b"))
    options = [PLUGIN_OPTION, "--coleman-shard=1/2", *options]
    assert project.run_pytest(*options, "--coleman-shard-key=0123456789abcdef", status=4) == []
    assert "no version with the shard key" in project.output
    assert project.run_pytest(*options, env={"COLEMAN_EXECUTABLE": os.devnull}, status=4) == []


def test_session_leaves_sigterm_to_the_tests(project, workspace):
    project.write_modules(
        test_a="""
        import signal
        def test_default(): assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        def test_failure(): pass
        def test_chained_handler():
            previous = signal.signal(signal.SIGTERM, lambda *arguments: callable(previous) and previous(*arguments))
            signal.raise_signal(signal.SIGTERM)
            signal.signal(signal.SIGTERM, previous)
        """
    )
    project.run_pytest(PLUGIN_OPTION, failing_tests="test_failure")
    assert [outcome for _, outcome in read_outcomes(workspace)] == ["passed", "failed", "passed"]
