"""The recipes of docs/ci.md, with the real runners."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from coleman_core.history.repository import open_history
from coleman_core.store.workspace import Workspace
from tests.support import ROOT, require_or_skip

PAGE = (ROOT / "docs" / "ci.md").read_text()
NAMES = ["a", "b", "c", "d"]
POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>shop</groupId><artifactId>shop</artifactId><version>1</version>
<properties><maven.compiler.release>17</maven.compiler.release></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version></dependency>
</dependencies><build><plugins><plugin><artifactId>maven-surefire-plugin</artifactId><version>3.5.5</version></plugin>
</plugins></build></project>"""
# Each test logs its name, takes 0.1 s so that noise decides no order, and fails if FAILING is its name.
JAVA_TEST = """package shop; import java.nio.file.*;
public class %sTest { @org.junit.Test public void run() throws Exception {
  Files.writeString(Path.of(System.getenv("LOG")), "NAME", StandardOpenOption.APPEND); Thread.sleep(100);
  org.junit.Assert.assertNotEquals("NAME", System.getenv("FAILING")); } }"""
JAVASCRIPT_TEST = """test("runs", async () => {
  process.getBuiltinModule("fs").appendFileSync(process.env.LOG, "NAME");
  await new Promise((end) => setTimeout(end, 100));
  expect(process.env.FAILING).not.toBe("NAME"); });"""
GO_TEST = """package NAME
import ("os"; "testing"; "time")
func TestRun(t *testing.T) {
  log, _ := os.OpenFile(os.Getenv("LOG"), os.O_APPEND|os.O_WRONLY, 0); log.WriteString("NAME"); time.Sleep(1e8)
  if os.Getenv("FAILING") == "NAME" { t.Fail() } }"""


def list_blocks(heading, language):
    section = re.search(rf"^### {heading}\n(.*?)(?=^##|\Z)", PAGE, re.M | re.S)[1]
    return re.findall(rf"^```{language}\n(.*?)^```", section, re.M | re.S)


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def run_script(directory, script, status=0, **variables):
    """Run it as GitHub does. Return the tests' log."""
    (log := directory.parent / "log").write_text("")
    path = os.pathsep.join([str(directory.parent / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "LOG": str(log), "FAILING": "", **variables}
    command = ["bash", "-eo", "pipefail", "-c", script]
    process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert process.returncode == status, process.stdout + process.stderr
    return log.read_text()


def install_script(directory, name, text):
    write_files(directory.parent, {f"bin/{name}": f"#!/bin/sh\n{text}\n"})
    (directory.parent / "bin" / name).chmod(0o755)


def create_maven_project(directory):
    tests = {f"src/test/java/shop/{n.upper()}Test.java": (JAVA_TEST % n.upper()).replace("NAME", n) for n in NAMES}
    write_files(directory, {"pom.xml": POM, **tests})
    return list_blocks("Maven", "bash")[0]


def create_jest_project(directory):
    order, sequencer, _ = list_blocks("Jest and Vitest", "js")
    tests = {f"src/{name}.test.js": JAVASCRIPT_TEST.replace("NAME", name) for name in NAMES}
    files = {
        "coleman-order.cjs": order,
        "coleman-sequencer.cjs": sequencer,
        "package.json": '{"jest": {"maxWorkers": 1}}',
    }
    write_files(directory, files | tests)
    run_script(directory, "npm install --no-audit --no-fund jest jest-junit")
    return list_blocks("Jest and Vitest", "bash")[0]


def create_vitest_project(directory):
    order, _, config = list_blocks("Jest and Vitest", "js")
    header = 'import { expect, test } from "vitest";\n'
    tests = {f"src/{name}.test.js": header + JAVASCRIPT_TEST.replace("NAME", name) for name in NAMES}
    write_files(directory, {"coleman-order.cjs": order, "vitest.config.mjs": config, "package.json": "{}", **tests})
    run_script(directory, "npm install --no-audit --no-fund vitest")
    return "export VITEST_MAX_WORKERS=1\n" + list_blocks("Jest and Vitest", "bash")[1]


def create_go_project(directory):
    tests = {f"{name}/run_test.go": GO_TEST.replace("NAME", name) for name in NAMES}
    write_files(directory, {"go.mod": "module example.com/shop\n", **tests})
    run_script(directory, "go install gotest.tools/gotestsum@v1.13.0", GOBIN=str(directory.parent / "bin"))
    return "export GOFLAGS=-p=1\n" + list_blocks("Go", "bash")[0]


@pytest.mark.system
@pytest.mark.parametrize(
    ("tool", "create_project"),
    [
        ("mvn", create_maven_project),
        ("npm", create_jest_project),
        ("npm", create_vitest_project),
        ("go", create_go_project),
    ],
)
def test_runner_recipe_runs_the_last_failure_first_and_survives_a_broken_command(tmp_path, tool, create_project):
    require_or_skip(shutil.which(tool), f"{tool} on PATH")
    script = create_project(project := tmp_path / "project")
    first_order = run_script(project, script, BUILD="1")
    failing = first_order[-1]
    # Jest and Vitest would run the last failure first by themselves, if their own cache knew of it.
    run_script(project, script, 1, BUILD="2", FAILING=failing)
    run_script(project, "rm -rf node_modules/.vite; if [ -e node_modules/jest ]; then npx jest --clearCache; fi")
    order = run_script(project, script, BUILD="3")
    assert order[0] == failing and sorted(order) == sorted(first_order) == NAMES
    install_script(project, "coleman", "exit 1")
    assert sorted(run_script(project, script, BUILD="4")) == NAMES


@pytest.mark.system
@pytest.mark.parametrize("service", ["GitHub Actions", "GitLab"])
def test_workflow_recipe_keeps_both_of_two_concurrent_builds(tmp_path, service):
    documents = list(map(yaml.safe_load, list_blocks(service, "yaml")))
    if service == "GitLab":
        test_commands = documents[0]["test"]["script"] + documents[0]["test"]["after_script"]
        merge_commands, artifact_pattern = documents[0]["history"]["script"], "builds/*.zip"
    else:
        test_commands, merge_commands = (
            [step["run"] for job in document["jobs"].values() for step in job["steps"] if "run" in step]
            for document in documents
        )
        artifact_pattern = "build.zip"
    (merger := tmp_path / "merger").mkdir()
    for number in "12":
        write_files(job := tmp_path / number, {"test_a.py": "def test_a(): pass", ".gitignore": ".coleman/\n"})
        run_script(job, "git init -q")
        home = job / ".coleman" if service == "GitLab" else tmp_path / f"home-{number}"
        run_script(job, "\n".join(test_commands), BUILD=number, CI_JOB_ID=number, COLEMAN_HOME=str(home))
        (artifact,) = job.glob(artifact_pattern)
        directory = merger / "builds" if service == "GitLab" else tmp_path / "artifacts" / number / "coleman-job"
        directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(artifact, directory)
    # The third run has no artifact.
    install_script(
        merger, "gh", f'[ "$2" = list ] && echo 2 3 1 && exit; mkdir -p "$7"; cp -r {tmp_path}/artifacts/$3/* "$7"'
    )
    for _ in range(2):
        run_script(merger, "\n".join(merge_commands))
    history = open_history(Workspace.open(), "shop")
    assert history.scan("jobs").collect()["job"].to_list() == ["1", "2"] and history.manifest.version == 2
