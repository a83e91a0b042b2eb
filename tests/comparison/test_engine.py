import shlex

import pytest
from lxml import html

from coleman_core.comparison.engine import compare_policies
from coleman_core.comparison.options import ComparisonOptions
from coleman_core.comparison.repository import list_comparison_directories
from coleman_core.comparison.validation import validate_comparison
from coleman_core.errors import ColemanError
from coleman_core.store.workspace import Workspace
from tests.comparison.support import MINIMAL_OPTIONS, import_builds, make_alternating_builds, make_build
from tests.replay.support import replace_options
from tests.support import run_coleman, run_coleman_json, snapshot_files


def test_compare_command_from_page_reproduces_report_after_append(workspace, tmp_path):
    import_builds(workspace, "h", make_alternating_builds())
    first = run_coleman_json("compare", "h", "--seeds", 2, "--param", "ucb.c=0.2")
    assert {row["policy"] for row in first["scores"]} >= {"adaptive", "ucb", "random", "recorded", "hindsight"}
    [directory] = list_comparison_directories(workspace)
    assert first["report"] == str(directory / "report.html")
    import_builds(workspace, "h", make_alternating_builds(22))
    before = snapshot_files(workspace.home)
    command = shlex.split(html.parse(first["report"]).find(".//pre").text)
    stdout = run_coleman(*command[1:], "--export", tmp_path / "paper").stdout
    assert snapshot_files(workspace.home) == before
    assert stdout.startswith(first["lead"])
    assert "hindsight (reads the answer)" in stdout
    assert snapshot_files(tmp_path / "paper") == snapshot_files(directory)


def test_compare_policies_with_equivalent_options_is_byte_identical_across_workspaces(workspace, tmp_path):
    other = Workspace.open(tmp_path / "other")
    for current_workspace in (workspace, other):
        import_builds(current_workspace, "h", make_alternating_builds(9))
    first = compare_policies(
        workspace, ["h"], ComparisonOptions(policies=("ucb", "random"), budgets=(0.8, 0.5), seeds=2)
    )
    second = compare_policies(
        other, ["h:1", "h"], ComparisonOptions(policies=("UCB",), budgets=("50%", 0.8), seeds=2, metric="APFDc")
    )
    assert snapshot_files(first.directory) == snapshot_files(second.directory)


def test_compare_policies_without_failing_builds(workspace):
    import_builds(workspace, "passing", [make_build()] * 3)
    comparison = compare_policies(workspace, ["passing"], MINIMAL_OPTIONS)
    assert comparison.lead == "There is nothing to compare: in passing, no build failed."
    assert comparison.figures == {}
    assert validate_comparison(workspace, comparison.directory) == []


def test_compare_policies_without_durations_defaults_to_napfd(workspace):
    import_builds(workspace, "untimed", make_alternating_builds(1, seconds=(0, 0, 0, 0)))
    import_builds(workspace, "passing", [make_build()])
    comparison = compare_policies(workspace, ["untimed", "passing"], replace_options(MINIMAL_OPTIONS, seeds=1))
    assert "highest NAPFD" in comparison.lead
    assert comparison.saving.startswith("No time saved can be given")
    assert all(
        any(text in caution for caution in comparison.manifest.cautions)
        for text in ("are zero", "passing: no build", "One seed")
    )
    explicit_apfdc = compare_policies(workspace, ["untimed"], replace_options(MINIMAL_OPTIONS, seeds=1, metric="apfdc"))
    assert "no failing build has a duration" in explicit_apfdc.lead


@pytest.mark.parametrize(
    ("names", "overrides", "message"),
    [
        (["h", "missing"], {}, "no history 'missing'"),
        ([], {}, "at least one history"),
        (["h"], {"policies": ("hindsight", "random")}, "at least one policy"),
        (["h"], {"policies": ("linucb",)}, "requires context"),
        (["h"], {"policies": ("ucb",), "parameters": {"c": range(50)}}, "limit of 40"),
        (["h"], {"metric": "speed"}, "'apfdc' or 'napfd'"),
        (["h"], {"level": 0.95}, "such as 0.05"),
        (["h"], {"focus": "2"}, "not a budget"),
        (["h"], {"budgets": ()}, "at least one budget"),
        (["h"], {"seeds": 0}, "number of seeds"),
    ],
)
def test_compare_policies_with_invalid_input_raises_and_stores_nothing(workspace, names, overrides, message):
    import_builds(workspace, "h", make_alternating_builds(1))
    before = snapshot_files(workspace.home)
    with pytest.raises(ColemanError, match=message):
        compare_policies(workspace, names, replace_options(MINIMAL_OPTIONS, **overrides))
    assert snapshot_files(workspace.home) == before
