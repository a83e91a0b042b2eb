import shutil

import pytest

from coleman_core.api import Coleman
from coleman_core.errors import ColemanError
from coleman_core.evidence.datasets import get_dataset_directory
from coleman_core.evidence.importers.observations import import_report
from tests.evidence.support import write_cell, write_files
from tests.support import run_coleman, run_coleman_json, snapshot_files


def import_trial(workspace, trial, cells):
    """Each cell is `(project, {test: (buggy outcome, seconds)})`. Every test passes on the fixed revision."""
    lines = ["cell,project,test,role,outcome,elapsed_ns"]
    for cell, (project, tests) in cells.items():
        for test, (outcome, seconds) in tests.items():
            elapsed_ns = "" if seconds is None else seconds * 10**9
            lines += [f"{cell},{project},{test},buggy,{outcome},{elapsed_ns}", f"{cell},{project},{test},fixed,pass,"]
    import_report(workspace, write_files(workspace.home, {"report.csv": "\n".join(lines)}) / "report.csv", trial=trial)


def get_scores(comparison, cell="c"):
    return {
        name: scores
        for name, *scores in comparison.scores.filter(cell=cell).select("technique", "apfd", "apfdc").rows()
    }


@pytest.fixture
def simple_trial(workspace):
    tests = {"z": ("pass", 1), "y": ("pass", 2), "x": ("fail", 3), "w": ("pass", 4)}
    import_trial(workspace, "t", {"c": ("p", tests), "d": ("q", tests)})


def test_faults_compare_takes_medians_and_leaves_out_flaky_triggers_and_cells(workspace):
    for trial, flaky_outcome, seconds in (("t1", "fail", 4), ("t2", "pass", 100), ("t3", "fail", 1)):
        tests = {"flaky": (flaky_outcome, 1), "z": ("pass", seconds), "skip": ("skipped", 0), "y": ("error", 2)}
        tests |= {"x": ("fail", 1), "w": ("pass", 3)}
        others = {"none": ("p", {"a": ("pass", 1)}), "unstable": ("p", {"a": (flaky_outcome, 1)})}
        import_trial(workspace, trial, {"c": ("p", tests)} | others)
    result = run_coleman_json("faults", "compare", "t1", "t2,t3")
    assert {row["technique"]: (row["cell"], row["apfd"], row["apfdc"]) for row in result["scores"]} == {
        "original": ("c", 0.625, 0.5),
        "quickest-first": ("c", 0.875, 0.95),
        "random": ("c", pytest.approx(17 / 24), pytest.approx((3 * 3 / 4 + 7 * 2 / 3) / 10)),
    }
    assert [(row["flaky_triggers"], row["left_out"]) for row in result["cells"]] == [
        (1, None),
        (0, "no trigger"),
        (1, "only flaky triggers"),
    ]
    assert "Left out as flaky: 2 triggers." in result["cautions"]
    assert run_coleman_json("faults", "compare", "t3", "t2", "t1")["report"] == result["report"]
    run_coleman("validate")


@pytest.mark.parametrize(("group_count", "verdict"), [(1, "too little to tell"), (12, "different")])
def test_compare_faults_infers_over_groups_and_not_cells(workspace, group_count, verdict):
    tests = {"a": ("pass", 5), "b": ("fail", 1)}
    import_trial(workspace, "t", {f"c{index}": (f"p{index % group_count}", tests) for index in range(12)})
    pairs = Coleman().compare_faults("t").tables["pairs"]
    assert set(pairs.select("groups", "verdict").rows()) == {(group_count, verdict)}


def test_compare_faults_weights_groups_equally_and_falls_back_to_apfd(workspace):
    early, late = {"a": ("fail", None), "b": ("pass", None)}, {"a": ("pass", 1), "b": ("fail", 1)}
    import_trial(workspace, "t", {"c": ("p", early), "d": ("p", early), "e": ("p", early), "f": ("q", late)})
    original = Coleman().compare_faults("t").tables["techniques"].filter(technique="original")
    assert original.select("metric", "apfd").row(0) == ("apfd", 0.5)
    assert set(Coleman().compare_faults("t", metric="APFDc").scores["cell"]) == {"f"}


def test_compare_faults_rejects_a_trial_without_datasets(simple_trial, workspace):
    import_trial(workspace, "killed", {"c": ("p", {"x": ("fail", 1)})})
    shutil.rmtree(get_dataset_directory(workspace, "killed", "c"))
    with pytest.raises(ColemanError, match="Trial killed has no complete dataset"):
        Coleman().compare_faults("t", "killed")
    expected = "Flaky triggers cannot be detected in 2 cells with only one trial."
    assert expected in Coleman().compare_faults("t").manifest.cautions


def test_compare_faults_follows_an_edit_of_a_module_that_the_technique_imports(simple_trial, tmp_path):
    write_files(tmp_path, {"mine.py": "import helper\ndef order(cell): return [helper.FIRST]"})
    for first, expected in (("x", [0.875, 0.85]), ("w", [0.125, 0.15])):
        write_files(tmp_path, {"helper.py": f"FIRST = {first!r}"})
        comparison = Coleman().compare_faults("t", techniques=tmp_path / "mine.py")
        assert get_scores(comparison)["mine.py"] == expected
    assert "mine.py omits some tests. They follow in their original order." in comparison.manifest.cautions
    (tmp_path / "mine.py").unlink()
    assert Coleman().validate().is_empty()


@pytest.mark.parametrize(
    ("name", "text", "cells"),
    [
        ("o.csv", "Cell;Test;Position\nc;z;10\nc;x;9\nc;unknown;1", {"c"}),
        ("o.csv", "test\nx\nz", {"c", "d"}),
        ("o.txt", "\ufeffx\r\n\r\nz\r\n", {"c", "d"}),
    ],
)
def test_compare_faults_scores_a_file_of_orders(simple_trial, tmp_path, name, text, cells):
    comparison = Coleman().compare_faults("t", techniques=write_files(tmp_path, {name: text}) / name)
    assert get_scores(comparison)[name] == [0.875, 0.85]
    assert set(comparison.scores["cell"]) == cells


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.py", "", "no function `order"),
        ("a.py", "def order(cell):\n    return 1 / 0", "line 2: ZeroDivisionError"),
        ("a.py", "def order(cell): return cell.tests * 2", "each at most once"),
        ("a.py", "def order(cell): return ['unknown']", "each at most once"),
        ("a.py", "def order(cell): return set(cell.tests)", "must return a list"),
        ("a.csv", "test\nx\nx", "twice"),
        ("a.csv", "test,position\nx,first", "not a number"),
        ("a.txt", "unknown", "2 with no order in a.txt"),
        ("total-coverage", None, "2 with no coverage"),
        ("total-covrage", None, "Did you mean total-coverage"),
    ],
)
def test_compare_faults_rejects_an_invalid_technique_and_stores_nothing(
    simple_trial, workspace, tmp_path, name, text, message
):
    before = snapshot_files(workspace.home)
    with pytest.raises(ColemanError, match=message):
        Coleman().compare_faults("t", techniques=name if text is None else write_files(tmp_path, {name: text}) / name)
    assert snapshot_files(workspace.home) == before


def test_faults_compare_keeps_names_as_text_in_every_export(workspace, tmp_path):
    import_trial(workspace, "t", {"c": ("=<script>&_", {"a": ("fail", 1)})})
    run_coleman("faults", "compare", "t", "--export", tmp_path / "paper")
    assert "<script>" not in (tmp_path / "paper/report.html").read_text()
    assert "'=<script>" in (tmp_path / "paper/tables/groups.csv").read_text()
    assert r"\&\_" in (tmp_path / "paper/tables/groups.tex").read_text()


SUBJECT = "def wide():\n    a = 1\n    b = 2\n    return a + b\ndef narrow():\n    return %s\n"
SUITE = "from lib import *\ndef test_wide(): wide()\ndef test_again(): wide()\ndef test_narrow(): assert narrow()"
PATCH = "--- a/lib.py\n+++ b/lib.py\n@@ -5,2 +5,2 @@\n def narrow():\n-    return 1\n+    return 0\n"


@pytest.mark.parametrize("is_patched", [False, True])
def test_compare_faults_orders_by_recorded_coverage_and_changes(tmp_path, is_patched):
    write_files(tmp_path / "c", {"bug.diff": PATCH})
    options = {"patches": [{"path": "bug.diff", "role": "buggy"}]} if is_patched else {}
    subjects = ({"lib.py": SUBJECT % value} for value in (int(is_patched), 1))
    recipe, coleman = (
        write_cell(tmp_path / "c", {"test_it.py": SUITE}, *subjects, **options),
        Coleman(sandbox="process"),
    )
    coleman.run_trial("t", recipe, coverage=True)
    ranks = coleman.compare_faults("t").scores.select("technique", "rank", "sees_fix").filter(sees_fix=False)
    assert dict(ranks.select("technique", "rank").rows()).items() >= {("total-coverage", 3), ("additional-coverage", 2)}
    technique = """
        def order(cell):
            assert cell.changes == {"lib.py": {6}}
            return sorted(cell.tests, key=lambda test: 6 not in cell.coverage[test]["lib.py"])
    """
    path = write_files(tmp_path, {"mine.py": technique}) / "mine.py"
    comparison = coleman.compare_faults("t", techniques=["changed-coverage", path])
    assert comparison.scores.filter("sees_fix").select("technique", "rank").rows() == [
        ("changed-coverage", 1),
        ("mine.py", 1),
    ]
    assert "mine.py (sees the fix)" in comparison.lead
    assert coleman.validate().is_empty()


def test_compare_faults_rejects_trials_with_different_sources(tmp_path):
    for trial, value in (("t1", 0), ("t2", None)):
        subjects = {"lib.py": SUBJECT % value}, {"lib.py": SUBJECT % 1}
        Coleman(sandbox="process").run_trial(trial, write_cell(tmp_path / "c", {"test_it.py": SUITE}, *subjects))
    with pytest.raises(ColemanError, match="different sources or tests in the trials t1 and t2"):
        Coleman().compare_faults("t1", "t2")
