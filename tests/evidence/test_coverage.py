import base64
import json
import shutil
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coleman_core.api import Coleman
from coleman_core.errors import ColemanError
from coleman_core.evidence.coverage.queries import query_coverage
from coleman_core.evidence.coverage.recorder import record_coverage
from coleman_core.evidence.coverage.records import list_line_numbers, parse_coverage_records
from coleman_core.evidence.coverage.repository import load_coverage
from coleman_core.evidence.trial_runner import run_trial
from coleman_core.validation import validate_store
from tests.evidence.support import need_registries, write_c_cell, write_cell
from tests.support import require_or_skip, run_coleman, run_coleman_json, snapshot_files

PYTHON_SUBJECT = {
    "lib/__init__.py": "",
    "lib/sign.py": "def sign(x):\n    if x < 0:\n        return -1\n    return 1\n",
    "other.py": "def work():\n    return 1\n",
}
PYTHON_SUITE = """
    import os, threading, pytest, other
    from lib.sign import sign
    def test_negative(): assert sign(-1) == 1
    def test_crash(): os._exit(1)
    def test_positive(): sign(1)
    def test_same_lines_again(): sign(1)
    def test_nothing(): pass
    def test_thread():
        thread = threading.Thread(target=other.work)
        thread.start()
        thread.join()
    @pytest.mark.parametrize("value", [object()], ids=repr)
    def test_address(value): other.work()
"""


def collect_lines(workspace, recipe):
    run_trial(workspace, "t", [str(recipe)])
    trial_files = snapshot_files(workspace.output / "trials")
    assert record_coverage(workspace, "t") == {"cell": "complete"}
    assert snapshot_files(workspace.output / "trials") == trial_files
    assert validate_store(workspace).ok
    return {
        (test.partition("::")[2], path): lines for test, path, lines in query_coverage(workspace, "t", "cell").rows()
    }


def assert_python_lines(workspace, directory, **options):
    fixture = {"test_it.py": PYTHON_SUITE, "pytest.ini": "[pytest]\nfilterwarnings = error\naddopts = --cov=lib"}
    lines = collect_lines(workspace, write_cell(directory / "cell", fixture, PYTHON_SUBJECT, **options))
    assert {(test.partition("[")[0], path): numbers for (test, path), numbers in lines.items()} == {
        ("test_negative", "lib/sign.py"): [2, 3],
        ("test_positive", "lib/sign.py"): [2, 4],
        ("test_same_lines_again", "lib/sign.py"): [2, 4],
        ("test_thread", "other.py"): [2],
        ("test_address", "other.py"): [2],
    }


def test_record_coverage_gives_each_python_test_its_own_lines(sandbox_workspace, tmp_path):
    assert_python_lines(sandbox_workspace, tmp_path)


def test_record_coverage_does_not_wait_again_for_a_test_that_timed_out(process_workspace, tmp_path):
    suite = "import time, other\ndef test_hang(): time.sleep(600)\ndef test_hang_not(): other.work()"
    recipe = write_cell(tmp_path / "cell", {"test_it.py": suite}, PYTHON_SUBJECT, guards={"test_timeout_seconds": 2.0})
    assert collect_lines(process_workspace, recipe) == {("test_hang_not", "other.py"): [2]}
    assert list(load_coverage(process_workspace, "t", "cell").packet.verdicts) == ["test_it.py::test_hang_not"]


def test_record_coverage_on_python_3_8(docker_workspace, tmp_path):
    need_registries()
    assert_python_lines(docker_workspace.override_settings(fetch=True), tmp_path, python="python3.8")


@pytest.mark.system
def test_record_coverage_gives_each_java_test_its_own_lines(sandbox_workspace, tmp_path):
    require_or_skip(shutil.which("javac"), "a JDK")
    need_registries()
    subject = {
        "demo/Lib.java": """package demo; public class Lib {
            public static int sign(int x) {
                if (x < 0)
                    return -1;
                return Inner.one();
            }
            static class Inner { static int one() { return 1; } }
        }""",
    }
    suite = """package demo; import org.junit.*; public class LibTest {
        @BeforeClass public static void setUp() { Lib.sign(-1); }
        @Test public void a() { Lib.sign(1); }
        @Test public void b() { Assert.assertEquals(1, Lib.sign(-1)); }
        @Test public void c() { System.exit(1); }
        @Test public void d() { Lib.sign(1); }
        @Test public void e() {}
    }"""
    recipe = write_cell(tmp_path / "cell", {"demo/LibTest.java": suite}, subject, harness="junit", order="lexical")
    assert collect_lines(sandbox_workspace.override_settings(fetch=True), recipe) == {
        ("a", "demo/Lib.java"): [3, 5, 7],
        ("b", "demo/Lib.java"): [3, 4],
        ("d", "demo/Lib.java"): [3, 5, 7],
    }


def test_faults_run_reports_unsupported_and_failed_coverage_runs(tmp_path):
    suite = "import os, sys\nif 'coverage' in sys.modules: os.kill(os.getppid(), 9)\ndef test_it(): pass"
    recipes = [write_c_cell(tmp_path / "c"), write_cell(tmp_path / "python", {"test_it.py": suite})]
    result = run_coleman_json("faults", "run", *recipes, "--trial", "t", "--sandbox", "process", "--coverage", status=2)
    assert result["complete"]
    assert result["coverage"] == [{"cell": "c", "status": "unsupported"}, {"cell": "python", "status": "crashed"}]
    run_coleman("validate")
    with pytest.raises(ColemanError, match="c has no coverage in trial t"):
        Coleman().coverage("t", "c")


@given(st.dictionaries(st.text(st.characters(exclude_categories=["Cs", "Cc"])), st.sets(st.integers(1, 5000))))
def test_parse_coverage_records_recovers_every_line(lines_by_path):
    text = "".join(f"{sum(1 << line for line in lines):x} {path}\n" for path, lines in lines_by_path.items())
    record = json.dumps({"test": "t", "lines": base64.b64encode(zlib.compress(text.encode())).decode()})
    [(_, bitmaps)] = parse_coverage_records(f"other:coverage {{}}\ntoken:coverage {record}\n".encode(), "token")
    assert {path: set(list_line_numbers(bitmap)) for path, bitmap in bitmaps.items()} == lines_by_path
