from pathlib import Path

import pytest

from coleman_core.errors import ColemanError
from coleman_core.evidence.cells import find_cell, list_cell_ids
from coleman_core.evidence.checkout import write_checkout
from coleman_core.evidence.importers.defects4j import add_defects4j_cells
from coleman_core.evidence.queries import query_matrix
from coleman_core.evidence.source_pinning import acquire_sources
from coleman_core.evidence.trial_runner import run_trial
from tests.evidence.defects4j_support import SOURCE, SOURCE_PATH, TEST, TEST_PATH, build_patch, write_jar, write_project
from tests.evidence.support import need_registries, write_files
from tests.support import run_coleman, run_coleman_json

GENERATED_SOURCE = "package demo.info;\npublic class Version {}\n"
POM = "<project><parent><version>7</version></parent><version>2.1.0-SNAPSHOT</version></project>"


@pytest.fixture
def checkout(tmp_path):
    write_jar(tmp_path / "defects4j/framework/projects/lib/junit-4.12-hamcrest-1.3.jar", "org.junit", "org.hamcrest")
    return tmp_path / "defects4j"


def test_add_selects_projects_and_bugs(checkout):
    write_project(checkout, "Cli", bug_count=3)
    write_project(checkout, "Csv", bug_count=2)
    result = run_coleman_json("faults", "add", "--defects4j", checkout, "Cli-2,Csv")
    assert result == {"added": ["Cli-2", "Csv-1", "Csv-2"], "skipped": []}
    assert "Added 5 " in run_coleman("faults", "add", "--defects4j", checkout).stdout
    run_coleman("faults", "remove", "Cli-1")


@pytest.mark.parametrize(("name", "message"), [("Cli-9", "not an active bug"), ("Nothing", "Choose from Cli")])
def test_add_rejects_an_unknown_name_before_it_adds_anything(workspace, checkout, name, message):
    write_project(checkout, "Cli")
    with pytest.raises(ColemanError, match=message):
        add_defects4j_cells(workspace, checkout, ["Cli-1", name])
    assert list_cell_ids(workspace) == []


def test_add_rejects_another_directory(tmp_path):
    assert "top directory" in run_coleman("faults", "add", "--defects4j", tmp_path, status=1).stderr


def test_add_reports_each_unusable_bug_and_adds_the_others(workspace, checkout):
    directory, _ = write_project(checkout, "Cli", bug_count=4)
    write_files(directory, {"patches/1.src.patch": build_patch(SOURCE_PATH, "other\n", "other", "text")})
    (directory / "trigger_tests/2").unlink()
    with (directory / "active-bugs.csv").open("a") as file:
        file.write("5,2264,2266,UNKNOWN,UNKNOWN\n")
    write_project(checkout, "Csv", {"src/main/java/demo/B.java": "package demo;\nimport org.absent.Type;\n"})
    write_files(checkout, {"framework/core/Project/Lang.pm": 'my $name = "absent";'})
    write_files(directory.with_name("Lang"), {path.name: path.read_bytes() for path in directory.glob("*.csv")})
    result = add_defects4j_cells(workspace, checkout, ["Cli", "Csv", "Lang-1"])
    assert result.added == list_cell_ids(workspace) == ["Cli-3", "Cli-4"]
    reasons = {"Cli-1": "does not apply", "Cli-2": "trigger_tests", "Cli-5": "not a Git commit"}
    reasons |= {"Csv-1": "import org.absent", "Lang-1": "init.sh"}
    assert result.skipped.keys() == reasons.keys()
    assert all(reason in result.skipped[bug] for bug, reason in reasons.items()), result.skipped


def test_add_keeps_an_edited_recipe(workspace, checkout):
    write_project(checkout, "Cli")
    add_defects4j_cells(workspace, checkout)
    recipe_path = find_cell(workspace, "Cli-1").file
    recipe_path.write_text(edited_text := f"# Edited\n{recipe_path.read_text()}")
    assert "other content" in add_defects4j_cells(workspace, checkout).skipped["Cli-1"]
    assert recipe_path.read_text() == edited_text


def test_recipe_applies_patches_and_generated_sources_by_role(workspace, checkout, tmp_path):
    directory, _ = write_project(checkout, "Cli", {"pom.xml": POM, "build.xml": "old\n"}, bug_count=2)
    project_files = {
        "compile-errors/test-1-1.diff": build_patch(TEST_PATH, TEST, "broken", "renamed", prefixes=("", "")),
        "compile-errors/build-1-2.diff": build_patch("build.xml", "old\n", "old", "new"),
        "compile-errors/stale-1-2.optional.diff": build_patch(TEST_PATH, "other\n", "other", "text"),
        "compile-errors/later-2-9.diff": build_patch(TEST_PATH, TEST, "resource()", "later()"),
        "generated_sources/2.1.0/Version.java": GENERATED_SOURCE,
    }
    write_files(directory, project_files)
    assert add_defects4j_cells(workspace, checkout, ["Cli-1"]).skipped == {}
    recipe, inputs = find_cell(workspace, "Cli-1").recipe, acquire_sources(workspace, "Cli-1")
    assert (recipe.known_triggers, recipe.exclude_tests) == (["demo.AnswerTest::answer"], ["demo.AnswerTest::broken"])
    for role, source in {"buggy": SOURCE.replace("42", "43"), "fixed": SOURCE}.items():
        written = write_checkout(workspace, recipe, inputs, role, tmp_path / role)
        assert written.subject_files == [SOURCE_PATH, "src/main/java/demo/info/Version.java"]
        assert (tmp_path / role / SOURCE_PATH).read_text() == source
        assert (tmp_path / role / TEST_PATH).read_text() == TEST.replace("broken", "renamed")


def test_recipe_takes_jars_from_build_files_then_from_imports(workspace, checkout, tmp_path):
    write_jar(tmp_path / "committed.jar", "org.committed")
    imports = b"package demo;\nimport org.named.Type;\nimport static org.found.Type.*;\n"
    imports += b"import org.committed.*;\n// \xe9"
    files = {"src/test/java/demo/B.java": imports, "lib/committed.jar": (tmp_path / "committed.jar").read_bytes()}
    directory, commit = write_project(checkout, "Cli", files)
    for name in ("named-1.0", "named-2.0", "found-1.9", "found-1.10", "unused-1.0", "junit-3.8.1"):
        write_jar(directory / f"lib/org/{name}/{name}.jar", f"org.{name.partition('-')[0]}")
    class_path = '<pathelement location="${repo}/named-1.0.jar"/><pathelement location="${repo}/junit-3.8.1.jar"/>'
    write_files(directory, {f"build_files/{commit}/maven-build.xml": class_path})
    add_defects4j_cells(workspace, checkout)
    recipe = find_cell(workspace, "Cli-1").recipe
    jar_names = {Path(source.path).name for source in recipe.dependencies if source.path}
    assert jar_names == {"named-1.0.jar", "found-1.10.jar", "committed.jar"}
    assert [Path(source.path).name for source in recipe.framework] == ["junit-4.12-hamcrest-1.3.jar"]
    assert (recipe.encoding, recipe.limitations) == ("ISO-8859-1", [])


def test_matrix_compares_triggers_with_trigger_tests(docker_workspace, tmp_path):
    need_registries()
    directory, _ = write_project(tmp_path / "defects4j", "Cli", bug_count=2)
    write_files(directory, {"trigger_tests/2": "--- demo.AnswerTest::resource\n"})
    add_defects4j_cells(docker_workspace, tmp_path / "defects4j")
    assert run_trial(docker_workspace.override_settings(fetch=True), "t").complete
    assert query_matrix(docker_workspace).select("triggers", "both_pass", "known_triggers").rows() == [
        (1, 1, "matches"),
        (1, 1, "differs: 1 missing, 1 unlisted"),
    ]
