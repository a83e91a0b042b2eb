from coleman_core.api import Coleman
from tests.history.support import format_report, import_paths, write_file
from tests.replay.support import generate_builds, import_builds
from tests.support import run_coleman, run_coleman_json


def test_summarize_variants_separates_jobs_of_each_variant(workspace, tmp_path):
    # linux fails at rank 1 in both builds, and windows at rank 2 in the first.
    for build, variant, failing_test in ((1, "linux", "a"), (1, "windows", "b"), (2, "linux", "a"), (2, "windows", "")):
        report = format_report(*(("C", name, 1, "<failure/>" * (name == failing_test)) for name in "ab"))
        import_paths(workspace, write_file(tmp_path / "report.xml", report), build=build, variant=variant)
    variants = Coleman(workspace.home).replay("h", policies="recorded", budgets=1, seeds=3, top_k=1).variants
    assert variants.select("variant", "builds", "failing_builds", "napfd", "recall_at_k").rows() == [
        ("linux", 2, 2, 0.75, 1),
        ("windows", 2, 1, 0.25, 0),
    ]
    assert [row["variant"] for row in run_coleman_json("replay", "h")["variants"]] == ["linux", "windows"] * 2
    assert "windows" in run_coleman("replay", "h").stdout.partition("By variant:")[2]


def test_summarize_variants_without_variants_is_empty(workspace):
    import_builds(workspace, "h", generate_builds(3))
    assert run_coleman_json("replay", "h")["variants"] == []
