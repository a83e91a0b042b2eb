import pytest

from tests.evidence.support import FAIL_ON_INPUT_A, write_c_cell
from tests.support import run_coleman, run_coleman_json, snapshot_files


@pytest.fixture
def recipe(tmp_path):
    return write_c_cell(tmp_path / "echo", f'puts("buggy output"); {FAIL_ON_INPUT_A}', 'puts("fixed output")')


def list_added_cells():
    return [row["cell"] for row in run_coleman_json("faults", "list")["cells"] if row["added"]]


def test_list_shows_added_cells_before_presets(recipe):
    assert list_added_cells() == []
    run_coleman("faults", "add", recipe, "cli-13")
    rows = run_coleman_json("faults", "list")["cells"]
    assert rows[1] == {"cell": "echo", "added": True, "harness": "c", "project": "demo", "fault": "echo"}
    assert [row["added"] for row in rows[:3]] == [True, True, False]
    assert [row["cell"] for row in rows].count("cli-13") == 1
    assert run_coleman("faults", "list").stdout.splitlines()[2].split() == ["echo", "yes", "c", "demo", "echo"]


def test_list_reports_a_missing_recipe_in_its_row(recipe):
    run_coleman("faults", "add", recipe)
    recipe.unlink()
    row = run_coleman_json("faults", "list")["cells"][0]
    assert (row["cell"], row["harness"]) == ("echo", None) and str(recipe) in row["fault"]


def test_remove_keeps_the_recipe_and_its_trials(home, recipe):
    run_coleman("faults", "add", recipe, "sample")
    run_coleman("faults", "run", "echo", "--trial", "t", "--sandbox", "process")
    stored_files = snapshot_files(home / "output")
    run_coleman("faults", "remove", "echo")
    assert list_added_cells() == ["sample"]
    assert recipe.is_file() and snapshot_files(home / "output") == stored_files
    assert "has no cell echo" in run_coleman("faults", "remove", "echo", status=1).stderr


def test_remove_refuses_to_delete_a_recipe_in_the_workspace(home, recipe):
    (home / "recipes").mkdir(parents=True)
    moved_recipe = recipe.rename(home / "recipes/echo.toml")
    assert "is the recipe itself" in run_coleman("faults", "remove", "echo", status=1).stderr
    assert moved_recipe.is_file()


def test_sources_caches_each_pin_and_runs_nothing(home, recipe):
    (pins,) = run_coleman_json("faults", "sources", recipe)["cells"]
    digests = {pins[name]["sha256"] for name in ("buggy", "fixed", "fixture")}
    assert len(digests) == 3 and digests <= {path.name for path in home.glob("cache/sha256/*/*")}
    assert not (home / "output/trials").exists()
    table = run_coleman("faults", "sources", recipe).stdout
    assert all(digest in table for digest in digests)

    (recipe.parent / "buggy/extra.c").write_text("int extra;")
    (changed_pins,) = run_coleman_json("faults", "sources", recipe)["cells"]
    assert changed_pins["buggy"]["sha256"] != pins["buggy"]["sha256"] and changed_pins["fixed"] == pins["fixed"]


def test_sources_downloads_nothing_without_fetch():
    assert "--fetch" in run_coleman("faults", "sources", "jsonschema-575", status=1).stderr


def test_show_prints_role_output_only_on_request(recipe):
    run_coleman("faults", "run", recipe, "--trial", "t", "--sandbox", "process")
    assert "buggy output" not in run_coleman("faults", "show", "t", "echo").stdout
    buggy_text, _, fixed_text = run_coleman("faults", "show", "t", "echo", "--output").stdout.partition("--- fixed")
    assert "buggy output" in buggy_text and "fixed output" in fixed_text
    assert "output" not in run_coleman_json("faults", "show", "t", "echo")
    outputs = run_coleman_json("faults", "show", "t", "echo", "--output")["output"]
    assert {role: text.count(f"{role} output") for role, text in outputs.items()} == {"buggy": 2, "fixed": 2}
