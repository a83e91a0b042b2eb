import polars as pl

from coleman_core.evidence import queries
from coleman_core.evidence.trial_runner import run_trial
from coleman_core.evidence.validation import validate_trial
from coleman_core.store.workspace import Workspace
from tests.evidence.support import write_c_cell, write_cell
from tests.support import run_coleman, run_coleman_json, snapshot_files


def test_faults_show_reads_the_offline_sample_from_matrix_to_diagnostic(home, tmp_path):
    offline = {"DOCKER_HOST": f"unix://{tmp_path}/none"}
    result = run_coleman_json("faults", "run", "sample", "--trial", "t1", env=offline)
    assert result["complete"]
    assert [result["cells"][0][key] for key in ("cell", "expected", "both_pass")] == ["sample", 1, 3]
    before = snapshot_files(home)
    assert run_coleman_json("faults", "run", "sample", "--trial", "t1", env=offline) == result
    assert snapshot_files(home) == before
    assert run_coleman_json("faults", "show")["trials"] == [
        {"trial": "t1", "cells": 1, "datasets": 1, "complete": True}
    ]
    assert (
        "assertion  expected  fail   pass   test_median.py::test_even_count"
        in run_coleman("faults", "show", "t1", "sample").stdout
    )
    assert "assert 3 == 2.5" in run_coleman("faults", "show", "t1", "sample", "even").stdout
    assert pl.read_parquet(f"{home}/output/trials/*/cells/*/dataset/observations.parquet").height == 8


def test_query_flaky_tests_ignores_trials_with_other_inputs(tmp_path):
    workspace = Workspace.open(tmp_path / "[odd] *home: é").override_settings(sandbox="process")
    flag_file = tmp_path / "switch"
    recipe = write_c_cell(tmp_path / "cell", f'ON("a") if (!access("{flag_file}", F_OK)) abort()')
    run_trial(workspace, "t1", [str(recipe)])
    flag_file.touch()
    run_trial(workspace, "t2")
    write_c_cell(tmp_path / "cell", 'ON("b") abort()')
    run_trial(workspace, "t3")
    assert queries.query_flaky_tests(workspace).rows() == [("cell", "a", "buggy", ["pass", "error"], ["t1", "t2"])]
    assert queries.query_pairs(workspace).filter("flaky").select("trial", "test").rows() == [("t1", "a"), ("t2", "a")]
    assert queries.query_observations(workspace)["observation"].n_unique() == 12


def test_query_pairs_reports_order_dependent_and_absent_tests(process_workspace, tmp_path):
    tests = """
        import lib
        import pytest

        def test_a_prepares(): lib.used = True
        def test_b_needs_a(): assert lib.FIXED or not lib.used

        @pytest.mark.parametrize("name", lib.NAMES)
        def test_c(name): pass
    """
    roles = ({"lib.py": f"FIXED = {fixed}; used = False; NAMES = {[1, 2][: 1 + fixed]}"} for fixed in (False, True))
    recipe = write_cell(tmp_path / "cell", {"test_it.py": tests}, *roles, run_triggers_alone=True, tests=["gone"])
    assert run_trial(process_workspace, "t", [str(recipe)], parallel=2).complete
    assert queries.query_pairs(process_workspace).select("pair", "reason", "alone", "order_dependent").rows() == [
        ("unobserved", "buggy: absent; fixed: absent", None, None),
        ("both_pass", None, None, None),
        ("expected", None, "both_pass", True),
        ("both_pass", None, None, None),
        ("inconclusive", "buggy: absent", None, None),
    ]
    assert queries.query_matrix(process_workspace)["order_dependent"].to_list() == [1]
    assert validate_trial(process_workspace, "t") == []


def test_queries_return_empty_frames_for_an_empty_workspace(workspace):
    assert [
        query(workspace).height
        for query in (queries.query_matrix, queries.query_pairs, queries.query_observations, queries.query_flaky_tests)
    ] == [0] * 4
