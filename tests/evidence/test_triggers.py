"""Triggers under the default settings, from a recipe to the matrix."""

import pytest

from coleman_core.evidence.queries import query_matrix, query_pairs
from coleman_core.evidence.trial_runner import run_trial
from tests.evidence.support import FAIL_ON_INPUT_A, write_c_cell, write_cell
from tests.support import run_coleman, run_coleman_json

BUGGY, FIXED = {"subject.py": "VALUES = []"}, {"subject.py": "VALUES = [1]"}
THREAD_TEST = """
    import subject, threading
    def test_threads():
        barrier = threading.Barrier(201)
        for _ in range(200):
            threading.Thread(target=barrier.wait, daemon=True).start()
        barrier.wait()
        assert subject.VALUES
"""
LARGE_FILE_TEST = """
    import subject, tempfile
    def test_large_file():
        with tempfile.TemporaryFile() as file:
            for _ in range(200):
                file.write(bytes(1_000_000))
        assert subject.VALUES
"""


def run_cell(workspace, tmp_path, fixture, **options):
    recipe = write_cell(tmp_path / "cell", fixture, BUGGY, FIXED, **options)
    assert run_trial(workspace, "t", [str(recipe)], parallel=2).complete
    return query_pairs(workspace).select("test", "trigger", "pair").rows()


def test_exceptions_addresses_and_working_directory(process_workspace, tmp_path):
    module = """
        import pathlib, pytest, subject
        def test_index(): subject.VALUES[0]
        def test_read(): assert pathlib.Path("tests/resources/x").read_text() == "data"
        def test_write(): pathlib.Path(__file__).with_name("written").write_text("")
        @pytest.mark.parametrize("value", [object()], ids=repr)
        def test_address(value): assert subject.VALUES
    """
    pairs = run_cell(process_workspace, tmp_path, {"test_a.py": module, "resources/x": "data"})
    assert [row[1:] for row in pairs] == [
        ("assertion", "expected"),
        ("exception", "inconclusive"),
        (None, "both_pass"),
        (None, "both_pass"),
    ]
    assert query_matrix(process_workspace).select("triggers", "expected").rows() == [(2, 1)]


def test_default_guards_allow_200_threads_and_200_megabytes(sandbox_workspace, tmp_path):
    pairs = run_cell(sandbox_workspace, tmp_path, {"test_a.py": THREAD_TEST, "test_b.py": LARGE_FILE_TEST})
    assert [trigger for _, trigger, _ in pairs] == ["assertion", "assertion"]
    assert query_matrix(sandbox_workspace)["limit_reached"].to_list() == [None]


def test_reached_tmpfs_guard_is_named_after_the_file_is_deleted(sandbox_workspace, tmp_path):
    run_cell(sandbox_workspace, tmp_path, {"test_b.py": LARGE_FILE_TEST}, guards={"tmpfs_mib": 32})
    assert query_matrix(sandbox_workspace)["limit_reached"].to_list() == ["buggy: tmpfs, fixed: tmpfs"]
    assert "reached guards.tmpfs_mib" in run_coleman("faults", "show", "t", "cell").stdout


def test_show_lists_triggers_first_and_passing_tests_on_request(tmp_path):
    inputs = ["passing", "a", "reversed", "z"]
    buggy, fixed = f'{FAIL_ON_INPUT_A}; ON("z") abort()', 'ON("reversed") fputs("?", answer)'
    recipe = write_c_cell(tmp_path / "cell", buggy, fixed, inputs, known_triggers=["a", "absent"])
    (row,) = run_coleman_json("faults", "run", recipe, "--trial", "t", "--sandbox", "process")["cells"]
    assert (row["triggers"], row["known_triggers"]) == (2, "differs: 1 missing, 1 unlisted")

    def list_shown_tests(*flags):
        table = run_coleman("faults", "show", "t", "cell", *flags).stdout.partition("\n\n")[0]
        return [line.split()[4] for line in table.splitlines()[1:]]

    assert list_shown_tests() == ["a", "z", "reversed"]
    assert list_shown_tests("--all") == ["a", "z", "reversed", "passing"]
    shown = run_coleman_json("faults", "show", "t", "cell")
    assert (shown["triggers"], shown["FAIL_TO_PASS"], shown["PASS_TO_PASS"]) == (2, ["a", "z"], ["passing"])
    assert run_coleman_json("faults", "show", "t", "cell", "z")["trigger"] == "crash"


@pytest.mark.parametrize(("buggy", "is_identical"), [("", True), (FAIL_ON_INPUT_A, False)])
def test_run_warns_of_identical_sources(tmp_path, buggy, is_identical):
    recipe = write_c_cell(tmp_path / "cell", buggy)
    result = run_coleman("faults", "run", recipe, "--trial", "t", "--sandbox", "process")
    assert ("are identical" in result.stderr) == is_identical
