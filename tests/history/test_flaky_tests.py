from coleman_core.api import Coleman
from tests.history.support import RTPTORRENT_HEADER, format_report, import_content, import_paths, write_file
from tests.support import run_coleman, run_coleman_json

FAILURE = "<failure/>"


def test_find_flaky_tests_needs_a_rerun_or_both_verdicts_on_one_commit_and_variant(workspace, tmp_path):
    def add_build(build, commit, variant, **children):
        cases = [
            ("C", name, 1, children.get(name, "")) for name in ("fixed", "windows", "retried", "unstable", "joined")
        ]
        report = format_report(*cases, ("C", "twin", 1, FAILURE), ("C", "twin", 1))
        import_paths(workspace, write_file(tmp_path / "r.xml", report), build=build, commit=commit, variant=variant)

    add_build(1, "c1", "linux", fixed=FAILURE, unstable=FAILURE, retried="<flakyFailure/>")
    add_build(1, "c1", "windows", fixed=FAILURE, windows=FAILURE)
    add_build(2, "c1", "linux", fixed=FAILURE, retried="<flakyFailure/>")
    add_build(3, "c2", "linux", joined=FAILURE)
    add_build(3, "c2", "linux")
    add_build(4, None, "linux", unstable=FAILURE)
    assert Coleman().flaky_tests("h").rows() == [
        ("C::retried", 6, 2, 0, "2 [linux]", "c1", "linux"),
        ("C::joined", 6, 0, 1, "3 [linux]", "c2", "linux"),
        ("C::unstable", 6, 0, 1, "2 [linux]", "c1", "linux"),
    ]
    assert [row["test"] for row in run_coleman_json("history", "flaky", "h", "--window", "2")["tests"]] == ["C::joined"]
    assert "C::retried" in run_coleman("history", "flaky", "h").stdout


def test_history_flaky_of_an_empty_history(workspace):
    import_content(workspace, RTPTORRENT_HEADER)
    assert "No test passed on a rerun" in run_coleman("history", "flaky", "h").stdout
