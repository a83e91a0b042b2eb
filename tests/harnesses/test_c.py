from coleman_core.evidence.queries import query_matrix, query_pairs
from coleman_core.evidence.trial_runner import run_trial
from tests.evidence.support import assert_no_leaked_resources, capture_recipe, get_outcomes, write_c_cell, write_files

FAULTY_STATEMENTS = r"""
    ON("crash") raise(SIGSEGV);
    ON("exit") { fputs("exit", answer); fflush(answer); exit(0); }
    ON("printed") { printf("printed[returned]"); exit(0); }
    ON("wrong") fputs("\xff\"\n", answer);
    ON("forked") if (fork()) usleep(1000)
"""


def test_c_harness_isolates_a_crash_to_its_input(sandbox_workspace, tmp_path):
    names = ["wrong", "crash", "exit", "printed", "forked", 'é "quoted" $(name)']
    captured = capture_recipe(sandbox_workspace, write_c_cell(tmp_path / "cell", FAULTY_STATEMENTS, inputs=names))
    assert captured.complete, captured.read_output()
    assert list(get_outcomes(captured)) == sorted(names)
    assert [get_outcomes(captured)[name] for name in names] == ["fail", "error", "error", "error", "pass", "pass"]
    assert captured.packet.verdicts["wrong"].diagnostic == "oracle: wrong\nsubject: \\xff\\x22\\x0awrong\n"
    assert "signal 11" in captured.packet.verdicts["crash"].diagnostic
    assert_no_leaked_resources(sandbox_workspace)


def test_c_harness_recovers_after_an_input_exceeds_the_pids_limit(docker_workspace, tmp_path):
    forks = 'ON("a") for (int i = 0; i < 100; i++) { int child = fork(); if (child < 0) abort(); if (!child) pause(); }'
    captured = capture_recipe(docker_workspace, write_c_cell(tmp_path / "cell", forks, guards={"pids": 64}))
    assert get_outcomes(captured) == {"a": "error", "b": "pass"}
    assert captured.execution.process.limit_reached == "pids"
    assert_no_leaked_resources(docker_workspace)


def test_c_harness_continues_after_a_test_timeout(sandbox_workspace, tmp_path):
    statements = 'ON("a") { signal(SIGALRM, SIG_IGN); for (;;) pause(); } ON("b") abort(); ON("c") fputs("?", answer)'
    recipe = write_c_cell(tmp_path / "cell", statements, inputs="abcd", guards={"test_timeout_seconds": 1.5})
    assert run_trial(sandbox_workspace, "t", [str(recipe)]).complete
    assert query_pairs(sandbox_workspace)["trigger"].to_list() == ["timeout", "crash", "assertion", None]
    assert query_matrix(sandbox_workspace).select("triggers", "expected", "limit_reached").rows() == [(3, 1, None)]
    assert_no_leaked_resources(sandbox_workspace)


def test_c_harness_runs_only_selected_inputs(process_workspace, tmp_path):
    inputs = ["add", "add.large", "add.small", "address", "subtract"]
    recipe = write_c_cell(tmp_path / "cell", inputs=inputs, select_tests=["add"], exclude_tests=["add.large"])
    assert list(get_outcomes(capture_recipe(process_workspace, recipe))) == ["add", "add.small"]


def test_c_harness_rejects_an_oracle_that_calls_the_subject(process_workspace, tmp_path):
    recipe = write_c_cell(tmp_path / "cell")
    oracle = '#include "coleman.h"\nvoid oracle(char **input, FILE *answer) { observe(input, answer); }'
    write_files(tmp_path / "cell" / "tests", {"oracle.c": oracle})
    captured = capture_recipe(process_workspace, recipe)
    assert (captured.status, get_outcomes(captured)) == ("compile_failed", {})
    assert "observe" in captured.read_output()


def test_c_harness_reports_no_tests_for_empty_inputs(process_workspace, tmp_path):
    assert capture_recipe(process_workspace, write_c_cell(tmp_path / "cell", inputs=[])).status == "no_tests"
