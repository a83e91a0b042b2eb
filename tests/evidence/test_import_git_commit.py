import pytest

from coleman_core.errors import ColemanError
from coleman_core.evidence.cells import find_cell
from coleman_core.evidence.importers.fix_commit import RecipeRequest
from coleman_core.evidence.importers.git_commit import write_recipe
from tests.evidence.support import JUNIT_3, commit_files, need_registries
from tests.support import run_coleman_json, snapshot_files


def test_faults_new_creates_a_cell_that_reproduces_the_fault(tmp_path):
    repository = tmp_path / "my lib"
    commit_files(
        repository, {"lib/__init__.py": "", "mylib/__init__.py": "ANSWER = 41", "setup.py": "raise SystemExit"}
    )
    test = "import mylib\ndef test_answer(): assert mylib.ANSWER == 42"
    commit_files(repository, {"mylib/__init__.py": "ANSWER = 42", "tests/test_answer.py": test})
    cell = run_coleman_json("faults", "new", ".", "HEAD", cwd=repository)["cell"]
    result = run_coleman_json("faults", "run", cell, "--trial", "t", "--sandbox", "process", "--parallel", "2")
    assert result["cells"][0]["expected"] == 1


@pytest.mark.parametrize(
    ("source", "test", "roots"),
    [
        ("src/pkg/a.py", "tests/unit/test_a.py", ("src", "tests")),
        ("a.py", "test_a.py", ("", "")),
        ("src/java/org/A.java", "src/test/org/ATest.java", ("src/java", "src/test")),
        ("core/src/main/java/A.java", "core/src/test/java/ATest.java", ("core/src/main/java", "core/src/test/java")),
    ],
)
def test_write_recipe_detects_common_layouts_in_a_remote_repository(workspace, tmp_path, source, test, roots):
    buggy = commit_files(tmp_path / "remote", {source: "old"})
    fixed = commit_files(tmp_path / "remote", {source: "new", test: ""})
    cell, _ = write_recipe(
        workspace.override_settings(fetch=True), RecipeRequest((tmp_path / "remote").as_uri(), fixed)
    )
    recipe = find_cell(workspace, cell).recipe
    assert (recipe.buggy.commit, recipe.fixed.commit, recipe.fixture.commit) == (buggy, fixed, fixed)
    assert (recipe.fixed.root, recipe.fixture.root) == roots
    assert recipe.buggy.includes_path(source)
    assert recipe.fixture.includes_path(test)
    assert not recipe.fixture.includes_path(source)


def test_write_recipe_pins_dependencies_and_detects_latin_1(workspace, tmp_path):
    need_registries()
    commit_files(tmp_path / "old", {"src/java/A.java": "", "src/test/ATest.java": ""})
    commit_files(tmp_path / "old", {"src/java/A.java": b"// \xe9", "build.xml": ""})
    request = RecipeRequest(str(tmp_path / "old"), "HEAD", dependencies=[JUNIT_3["maven"], "six==1.16.0"])
    recipe = find_cell(workspace, write_recipe(workspace.override_settings(fetch=True), request)[0]).recipe
    assert [source.sha256[:8] for source in recipe.dependencies] == [JUNIT_3["sha256"][:8], "8abb2f1d"]
    assert recipe.encoding == "ISO-8859-1"
    assert recipe.buggy.includes_path("build.xml")


@pytest.mark.parametrize(
    ("fix", "message"), [("nonsense", "no commit nonsense"), ("HEAD", "changes no Python or Java")]
)
def test_write_recipe_rejects_a_commit_without_a_source_change(workspace, tmp_path, fix, message):
    commit_files(tmp_path / "repository", {"a.py": ""})
    commit_files(tmp_path / "repository", {"README": ""})
    with pytest.raises(ColemanError, match=message):
        write_recipe(workspace, RecipeRequest(str(tmp_path / "repository"), fix))
    assert snapshot_files(workspace.home) == {}
