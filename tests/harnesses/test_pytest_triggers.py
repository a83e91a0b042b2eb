"""Whole trials of Python projects: each test's name starts with the trigger that it must be."""

import pytest

from coleman_core.api import Coleman
from coleman_core.evidence.importers.fix_commit import RecipeRequest
from coleman_core.evidence.importers.git_commit import write_recipe
from tests.evidence.support import commit_files, need_registries, write_cell

SUITE = """
    import os, signal, threading, time, unittest, warnings
    from pathlib import Path
    import pytest
    from lib import IS_FIXED

    STATE = []

    def test_none_setup(): STATE.append(1)
    def test_assertion_needs_the_earlier_test(): assert len(STATE) == IS_FIXED
    def test_exception_index_error(): [0][not IS_FIXED]
    def test_exception_warning():
        if not IS_FIXED: warnings.warn("deprecated")
    def test_assertion_top_level_fixture(expected): assert IS_FIXED == expected

    def test_timeout_hang():
        while not IS_FIXED: time.sleep(1)
    def test_crash_segmentation_fault():
        if not IS_FIXED: os.kill(os.getpid(), signal.SIGSEGV)
    def test_assertion_after_the_restarts(): assert IS_FIXED

    def test_assertion_threads():
        barrier = threading.Barrier(201)
        for _ in range(200): threading.Thread(target=barrier.wait).start()
        barrier.wait()
        assert IS_FIXED

    def test_none_files_beside_the_test():
        Path(__file__).with_name("output.txt").write_text(Path("tests/data.txt").read_text())

    @pytest.mark.parametrize("value", [object()], ids=lambda value: f"<object at {id(value) + os.getpid():#x}>")
    def test_assertion_address(value): assert IS_FIXED

    class Subtests(unittest.TestCase):
        def test_assertion_subtest_after_a_skipped_one(self):
            with self.subTest(1): self.skipTest("unsupported")
            with self.subTest(2): self.assertTrue(IS_FIXED)
            with self.subTest(3): self.assertTrue(IS_FIXED)
"""
TESTS = {
    "test_it.py": SUITE,
    "test_new.py": "from lib import added\ndef test_exception_imports_a_new_name(): pass",
    "data.txt": "data",
}
CONFTEST = {"conftest.py": "import pytest\n@pytest.fixture\ndef expected(): return True"}
PYPROJECT = {"pyproject.toml": '[tool.pytest.ini_options]\nfilterwarnings = ["error"]'}
BUGGY, FIXED = {"lib.py": "IS_FIXED = False"}, {"lib.py": "IS_FIXED = added = True"}
GUARDS = {"test_timeout_seconds": 4}


def assert_named_triggers(workspace, recipe, test_count):
    settings = workspace.settings
    coleman = Coleman(workspace.home, sandbox=settings.sandbox, image=settings.image, fetch=settings.fetch)
    matrix = coleman.run_trial("t", recipe)
    assert matrix.select("buggy", "fixed").rows() == [("complete", "complete")]
    rows = coleman.pairs("t").select("test", "trigger", "fixed").rows()
    actual = {test.rpartition("::")[2]: (trigger or "none", fixed) for test, trigger, fixed in rows}
    assert actual == {name: (name.split("_")[1], "pass") for name in actual}
    assert len(actual) == test_count


def write_suite_cell(tmp_path, **options):
    common = CONFTEST | PYPROJECT
    return write_cell(tmp_path / "cell", TESTS, BUGGY | common, FIXED | common, guards=GUARDS, **options)


def test_handwritten_recipe_gives_the_triggers_of_pytest(process_workspace, tmp_path):
    assert_named_triggers(process_workspace, write_suite_cell(tmp_path), 13)


@pytest.mark.parametrize("python", ["python3.8", "python3.11"])
def test_pytest_8_gives_the_same_triggers(docker_workspace, tmp_path, python):
    need_registries()
    recipe = write_suite_cell(tmp_path, python=python)
    assert_named_triggers(docker_workspace.override_settings(fetch=True), recipe, 13)


def test_faults_new_gives_the_triggers_of_pytest(process_workspace, tmp_path):
    commit_files(tmp_path / "repository", BUGGY | PYPROJECT)
    commit_files(tmp_path / "repository", FIXED | CONFTEST | {f"tests/{name}": text for name, text in TESTS.items()})
    _, recipe = write_recipe(process_workspace, RecipeRequest(str(tmp_path / "repository"), "HEAD"))
    recipe.write_text("guards.test_timeout_seconds = 4\n" + recipe.read_text())
    assert_named_triggers(process_workspace, recipe, 13)


def test_default_guards_allow_a_200_mb_file(sandbox_workspace, tmp_path):
    test = """
        from lib import IS_FIXED

        def test_assertion_large_write(tmp_path):
            (tmp_path / "large").write_bytes(bytes(200_000_000))
            assert IS_FIXED
    """
    assert_named_triggers(sandbox_workspace, write_cell(tmp_path / "cell", {"test_it.py": test}, BUGGY, FIXED), 1)


@pytest.mark.parametrize(
    ("name", "section"), [("pytest.ini", "pytest"), ("tox.ini", "pytest"), ("setup.cfg", "tool:pytest")]
)
def test_faults_new_follows_testpaths_and_addopts(process_workspace, tmp_path, name, section):
    configuration = f"[{section}]\ntestpaths = tests lib\naddopts = -x --doctest-modules -k 'not deselected'"
    module = "VALUE = {}\ndef doctest_assertion():\n    '''\n    >>> VALUE\n    2\n    '''\n"
    test = "from lib import VALUE\ndef test_deselected(): pass\ndef test_assertion_value(): assert VALUE == 2"
    commit_files(tmp_path / "repository", {name: configuration, "lib/__init__.py": module.format(1)})
    commit_files(tmp_path / "repository", {"lib/__init__.py": module.format(2), "tests/test_it.py": test})
    _, recipe = write_recipe(process_workspace, RecipeRequest(str(tmp_path / "repository"), "HEAD"))
    assert_named_triggers(process_workspace, recipe, 2)
