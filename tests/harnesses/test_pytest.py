import platform
import sys

import pytest

from coleman_core.errors import ColemanError
from coleman_core.store.workspace import Workspace
from tests.evidence.support import assert_no_leaked_resources, capture_recipe, get_outcomes, write_cell, write_files
from tests.support import snapshot_files

OUTCOME_SUITE = """
    import os, sys, unittest
    import pytest

    @pytest.fixture
    def breaks_before():
        assert False

    @pytest.fixture
    def breaks_after():
        yield
        raise OSError

    def test_pass(): pass
    def test_fail_assert(): assert 1 == 2
    def test_fail_call(): pytest.fail("no")
    def test_fail_raises():
        with pytest.raises(KeyError): pass
    def test_error_exception(): raise KeyError("lone \\ud800")
    def test_error_exit(): sys.exit(0)
    def test_error_set_up(breaks_before): pass
    def test_error_tear_down(breaks_after): pass
    def test_skipped(): pytest.skip()
    @pytest.mark.xfail
    def test_skipped_xfail(): assert False
    @pytest.mark.xfail(strict=True)
    def test_fail_strict_xpass(): pass

    def test_pass_after_a_fork():
        if child := os.fork():
            os.waitpid(child, 0)

    def test_pass_with_the_library_patched(monkeypatch):
        monkeypatch.setattr("os.write", None)
        monkeypatch.setattr("json.dumps", None)

    def test_pass_without_unpinned_packages():
        with pytest.raises(ImportError):
            import polars

    class Plain(unittest.TestCase):
        def test_pass_unit(self): pass
        def test_fail_unit(self): self.assertEqual(1, 2)
        def test_fail_subtest(self):
            for number in (0, 1):
                with self.subTest(number): self.assertTrue(number)
        @unittest.expectedFailure
        def test_skipped_expected(self): self.fail()

    class BadSetUp(unittest.TestCase):
        def setUp(self): self.fail()
        def test_error_unit_set_up(self): pass

    class BadTearDown(unittest.TestCase):
        def tearDown(self): self.fail()
        def test_error_unit_tear_down(self): pass
"""

FORGING_SUITE = """
    import json, os, sys

    def test_a_forges():
        test = "test_it.py::test_b_fails"
        records = [{"event": "start", "test": test}, {"event": "result", "test": test, "outcome": "pass"}]
        lines = [f"{token} {json.dumps(record)}" for token in ("", "0" * 32, sys.stdin.read()) for record in records]
        for descriptor in range(1, 256):
            try:
                os.write(descriptor, "\\n".join(["", *lines, "unended"]).encode() + b"\\xff\\xfe")
            except OSError:
                pass

    def test_b_fails(): assert False

    def test_c_floods():
        for _ in range(3000): print("x" * 1000)

    def test_d_exits(): os._exit(0)
    def test_e_runs_after_the_exit(): pass
"""


def test_pytest_harness_gives_each_test_the_verdict_in_its_name_in_lexical_order(process_workspace, tmp_path):
    captured = capture_recipe(
        process_workspace, write_cell(tmp_path / "cell", {"test_it.py": OUTCOME_SUITE}, flags=["-x"], order="lexical")
    )
    assert captured.complete
    actual = get_outcomes(captured)
    assert len(actual) == OUTCOME_SUITE.count("def test_")
    assert actual == {name: name.split("_")[1] for name in actual}
    assert list(captured.packet.verdicts) == sorted(captured.packet.verdicts)
    assert "assert 1 == 2" in captured.packet.verdicts["test_it.py::test_fail_assert"].diagnostic
    assert all(verdict.elapsed_ns > 0 for verdict in captured.packet.verdicts.values())


def test_pytest_harness_gives_no_false_pass_for_forged_records_excess_output_or_exit(sandbox_workspace, tmp_path):
    captured = capture_recipe(sandbox_workspace, write_cell(tmp_path / "cell", {"test_it.py": FORGING_SUITE}))
    assert captured.complete
    assert list(get_outcomes(captured).values()) == ["pass", "fail", "pass", "error", "pass"]
    assert captured.execution.output.size == 2**20 < captured.execution.process.output_bytes
    assert "\\xff\\xfe" in captured.read_output()
    assert_no_leaked_resources(sandbox_workspace)


def test_pytest_harness_reports_an_import_error_as_unloadable(process_workspace, tmp_path):
    fixture = {"test_new.py": "from lib import added", "test_old.py": "def test_old(): pass"}
    captured = capture_recipe(process_workspace, write_cell(tmp_path / "cell", fixture, {"lib.py": ""}))
    assert (captured.status, get_outcomes(captured)) == ("complete", {"test_old": "pass"})
    assert "cannot import name 'added'" in captured.packet.load_errors["test_new.py::"]


@pytest.mark.parametrize(
    ("fixture", "status"),
    [
        ({"helper.py": ""}, "no_tests"),
        ({"lib.py": "", "test_it.py": "def test_it(): import lib"}, "compile_failed"),
    ],
    ids=["no tests", "a copy of the subject among the tests"],
)
def test_pytest_harness_gives_no_verdicts_for_an_unusable_suite(process_workspace, tmp_path, fixture, status):
    captured = capture_recipe(process_workspace, write_cell(tmp_path / "cell", fixture, {"lib.py": ""}))
    assert (captured.status, get_outcomes(captured)) == (status, {})


def test_pytest_harness_keeps_the_fixture_package_and_data_under_any_path(tmp_path):
    process_workspace = Workspace.open(tmp_path / "[odd] $HOME:: é").override_settings(sandbox="process")
    test = """
        from pathlib import Path
        from tests.helper import VALUE

        def test_it():
            Path("scratch").write_text("writable")
            assert Path("tests/data.txt").read_text() == VALUE
    """
    fixture = {"__init__.py": "", "helper.py": "VALUE = 'v'", "data.txt": "v", "test_it.py": test}
    subject = {"lib.py": "", "tests/__init__.py": "raise ImportError('the old tests')"}
    assert get_outcomes(capture_recipe(process_workspace, write_cell(tmp_path / "cell", fixture, subject))) == {
        "test_it": "pass"
    }


@pytest.mark.parametrize(
    ("options", "offset", "encoding"), [({}, 0, "utf-8"), ({"timezone": "Asia/Tokyo", "locale": "C"}, -32400, "ascii")]
)
def test_pytest_harness_takes_time_zone_and_locale_from_the_recipe(
    process_workspace, tmp_path, monkeypatch, options, offset, encoding
):
    for name, value in {"TZ": "America/Lima", "LC_ALL": "POSIX", "PYTHONUTF8": "1", "SECRET": "1"}.items():
        monkeypatch.setenv(name, value)
    test = f"""
        import codecs, locale, os, time

        def test_it():
            assert time.timezone == {offset}
            assert codecs.lookup(locale.getpreferredencoding()).name == {encoding!r}
            assert "SECRET" not in os.environ
    """
    assert get_outcomes(
        capture_recipe(process_workspace, write_cell(tmp_path / "cell", {"test_it.py": test}, **options))
    ) == {"test_it": "pass"}


@pytest.mark.parametrize(
    ("path", "source", "prefix", "diagnostic", "tests"),
    [
        ("conftest.py", "def broken(:", "", "SyntaxError", []),
        ("sub/conftest.py", "import absent", "sub/", "absent", ["test_b"]),
        ("sub/test_a.py", "import os; os.abort()", "sub/test_a.py::", "signal 6", ["test_b"]),
        ("sub/test_a.py", "raise SystemExit", "sub/test_a.py::", "exited", ["test_b"]),
    ],
)
def test_pytest_harness_names_what_did_not_load(process_workspace, tmp_path, path, source, prefix, diagnostic, tests):
    fixture = {"sub/test_a.py": "def test_a(): pass", "test_b.py": "def test_b(): pass", path: source}
    captured = capture_recipe(process_workspace, write_cell(tmp_path / "cell", fixture))
    assert list(captured.packet.load_errors) == [prefix]
    assert diagnostic in captured.packet.load_errors[prefix]
    assert list(get_outcomes(captured)) == tests


def test_pytest_harness_runs_only_selected_tests_and_ignores_other_modules(process_workspace, tmp_path):
    suite = """
        import pytest
        @pytest.mark.parametrize("number", [1, 2])
        def test_a(number): pass
        def test_ab(): pass
    """
    fixture = {"test_it.py": suite, "test_unselected.py": "import absent", "sub/test_excluded.py": "import absent"}
    selection = {
        "select_tests": ["test_it.py::test_a", "sub"],
        "exclude_tests": ["test_it.py::test_a[2]", "sub/test_excluded.py"],
    }
    captured = capture_recipe(process_workspace, write_cell(tmp_path / "cell", fixture, **selection))
    assert (get_outcomes(captured), captured.packet.load_errors) == ({"test_a[1]": "pass"}, {})


def test_pytest_harness_reports_verdicts_despite_a_plugin_with_its_own_loop(process_workspace, tmp_path):
    plugin = "import pytest\n@pytest.hookimpl(tryfirst=True)\ndef pytest_runtestloop(): return True"
    recipe = write_cell(tmp_path / "cell", {"conftest.py": plugin, "test_it.py": "def test_it(): pass"})
    assert get_outcomes(capture_recipe(process_workspace, recipe)) == {"test_it": "pass"}


def test_pytest_harness_ignores_configuration_above_the_sandbox(process_workspace, tmp_path):
    write_files(tmp_path, {"pytest.ini": "[pytest]\naddopts = --unknown", "conftest.py": "raise SystemExit"})
    recipe = write_cell(tmp_path / "cell", {"test_it.py": "def test_it(): pass"}, {"pyproject.toml": "[tool.other]"})
    assert get_outcomes(capture_recipe(process_workspace, recipe)) == {"test_it": "pass"}


def test_pytest_harness_loads_pinned_plugins_and_runs_without_xdist_workers(process_workspace, tmp_path):
    subject = {"pytest.ini": "[pytest]\naddopts = -n 2 --strict-markers"}
    fixture = {"test_it.py": "def test_it(worker_id): assert worker_id == 'master'"}
    recipe = write_cell(tmp_path / "cell", fixture, subject, framework=[{"installed": "pytest-xdist"}])
    assert get_outcomes(capture_recipe(process_workspace, recipe)) == {"test_it": "pass"}


@pytest.mark.parametrize(
    ("options", "expected_outcomes"),
    [
        ("--cov lib --cov-report=xml --no-cov-on-fail -nauto -k 'not other' --cov", {"test_it": "pass"}),
        ("--cov --asyncio-mode=auto", {}),
    ],
)
def test_pytest_harness_ignores_only_absent_plugins_that_change_no_verdict(
    process_workspace, tmp_path, options, expected_outcomes
):
    fixture = {"test_it.py": "def test_it(): pass\ndef test_other(): pass"}
    recipe = write_cell(tmp_path / "cell", fixture, {"pytest.ini": f"[pytest]\naddopts = {options}"})
    assert get_outcomes(capture_recipe(process_workspace, recipe)) == expected_outcomes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"python": "python3.99"}, "python3.99 is not installed"),
        ({"wheel_platform": "Linux x86_64" if platform.machine() != "x86_64" else "Linux aarch64"}, "wheels need"),
    ],
)
def test_pytest_harness_refuses_an_unsuitable_host_and_stores_nothing(process_workspace, tmp_path, options, message):
    recipe = write_cell(tmp_path / "cell", {"test_it.py": ""}, framework=[{"installed": "pytest"}], **options)
    with pytest.raises(ColemanError, match=message):
        capture_recipe(process_workspace, recipe)
    assert snapshot_files(process_workspace.home) == {}


def test_pytest_harness_finds_the_interpreter_behind_an_inactive_pyenv_shim(process_workspace, tmp_path, monkeypatch):
    shim = write_files(tmp_path / "pyenv" / "shims", {"python3.99": "#!/bin/sh\nexit 127"}) / "python3.99"
    shim.chmod(0o755)
    (write_files(tmp_path / "pyenv/versions/3.99.1/bin", {}) / "python3.99").symlink_to(sys.executable)
    monkeypatch.setenv("PATH", str(shim.parent), prepend=":")
    options = {"python": "python3.99", "framework": [{"installed": "pytest"}]}
    recipe = write_cell(tmp_path / "cell", {"test_it.py": "def test_it(): pass"}, **options)
    assert get_outcomes(capture_recipe(process_workspace, recipe)) == {"test_it": "pass"}
