import json

import pytest

from coleman_core.audit.known_defects import classify_known_defects
from coleman_core.evidence.importers.observations import import_report
from tests.support import run_coleman, run_coleman_json


def import_observations(workspace, tmp_path, cell, trigger, control="pass pass"):
    rows = [
        {"test": f"test_x.py::test_{test}_x", "role": role, "outcome": outcome}
        for test, outcomes in (("trigger", trigger), ("control", control))
        for role, outcome in zip(("buggy", "fixed"), outcomes.split(), strict=True)
        if outcome != "absent"
    ]
    (tmp_path / "report.json").write_text(json.dumps(rows))
    import_report(workspace, tmp_path / "report.json", trial="t", cell=cell)


@pytest.mark.parametrize(
    ("cell", "trigger", "control", "expected", "reproduced"),
    [
        ("jsonschema-575", "fail pass", "pass pass", "survived detected", True),
        ("jsonschema-575", "pass fail", "pass pass", "detected survived", False),
        ("jsonschema-575", "fail pass", "fail pass", "baseline_failed detected", False),
        ("jsonschema-1018", "error pass", "pass error", "error baseline_failed", False),
        ("marshmallow-2891", "timeout absent", "pass pass", "incomplete incomplete", False),
        ("marshmallow-2936", "fail pass", "pass pass", "regressed preserved", True),
    ],
)
def test_classify_known_defects_derives_results_from_observations(
    workspace, tmp_path, cell, trigger, control, expected, reproduced
):
    import_observations(workspace, tmp_path, cell, trigger, control)
    (result,) = classify_known_defects(workspace, "t")
    assert (result.cell, f"{result.before} {result.after}", result.reproduced) == (cell, expected, reproduced)


def test_audit_trial_without_known_cells_prints_the_command_to_run(workspace, tmp_path):
    import_observations(workspace, tmp_path, "mine", "fail pass")
    assert "coleman faults run jsonschema-575" in run_coleman("audit", "--trial", "t", status=1).stderr


def test_audit_trial_matches_published_results_on_released_packages(image):
    expected = {
        "jsonschema-575": ["survived", "detected"],
        "jsonschema-1018": ["error", "preserved"],
        "marshmallow-2891": ["regressed", "preserved"],
        "marshmallow-2936": ["preserved", "preserved"],
    }
    run_coleman("faults", "run", *expected, "--trial", "t", "--fetch", "--image", image)
    cells = run_coleman_json("audit", "--trial", "t")["cells"]
    assert {row["cell"]: [row["before"], row["after"]] for row in cells} == expected
    assert {row["cell"]: row["published"] for row in cells} == expected
    assert [row["cell"] for row in cells if not row["reproduced"]] == ["marshmallow-2936"]
