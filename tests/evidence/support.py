"""Small cells and repositories for tests to run."""

import functools
import json
import os
import shutil
import subprocess
import textwrap
import time

import psutil
import requests
import tomlkit

from coleman_core.evidence.collector import capture_role
from coleman_core.evidence.library_cache import LIBRARY_CACHE_NAME
from coleman_core.evidence.planner import freeze_plan
from coleman_core.sources.maven import build_maven_url
from coleman_core.store.documents import encode_with_checksum
from tests.support import require_or_skip

JUNIT_3 = {"maven": "junit:junit:3.8.1", "sha256": "b58e459509e190bed737f3592bc1950485322846cf10e78ded1d065153012d70"}
ECHO_ORACLE = '#include "coleman.h"\nvoid oracle(char **input, FILE *answer) { fputs(input[0], answer); }'


def write_files(directory, files):
    directory.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
    return directory


def write_cell(directory, fixture, buggy=None, fixed=None, harness="pytest", **options):
    buggy = buggy or {"notes.txt": ""}
    for name, files in {"tests": fixture, "buggy": buggy, "fixed": fixed or buggy}.items():
        write_files(directory / name, files)
    recipe = {"schema_version": 1, "id": directory.name, "project": "demo", "fault": directory.name, "harness": harness}
    recipe |= {"buggy": {"path": "buggy"}, "fixed": {"path": "fixed"}, "fixture": {"path": "tests"}}
    (directory / "cell.toml").write_text(tomlkit.dumps(recipe | options))
    return directory / "cell.toml"


def write_c_cell(directory, buggy="", fixed="", inputs=("a", "b"), **options):
    """Write the fastest kind of cell. Each role runs its statements, then echoes its input, as the oracle does."""
    require_or_skip(shutil.which("cc"), "a C compiler")
    headers = "".join(f"#include <{name}.h>\n" for name in ("signal", "stdio", "stdlib", "string", "unistd"))
    function = (
        headers + "#define ON(name) if (!strcmp(input[0], name))\n"
        "void observe(char **input, FILE *answer) { %s; fputs(input[0], answer); }"
    )
    table = {name: [name] for name in inputs}
    subjects = ({"subject.c": function % statements} for statements in (buggy, fixed))
    return write_cell(directory, {"oracle.c": ECHO_ORACLE}, *subjects, harness="c", inputs=table, **options)


FAIL_ON_INPUT_A = 'ON("a") fputs("?", answer)'


def capture_recipe(workspace, recipe, role="buggy"):
    cell = recipe.parent.name
    freeze_plan(workspace, cell, [str(recipe)])
    return capture_role(workspace, cell, cell, role)


def get_outcomes(captured):
    """Return the outcomes by the last part of each test's ID, in execution order."""
    return {test.rpartition("::")[2]: verdict.outcome for test, verdict in captured.packet.verdicts.items()}


def rewrite_document(path, edit_body):
    """Edit a stored document and recompute its checksum."""
    body = json.loads(path.read_bytes())
    del body["seal"]
    edit_body(body)
    path.write_bytes(encode_with_checksum(body))


def run_git(directory, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    result = subprocess.run(["git", "-C", directory, *identity, *arguments], check=True, capture_output=True, text=True)
    return result.stdout.strip()


def commit_files(directory, files):
    require_or_skip(shutil.which("git"), "git")
    write_files(directory, files)
    run_git(directory, "init", "--quiet")
    run_git(directory, "config", "uploadpack.allowFilter", "true")
    run_git(directory, "add", "--all")
    run_git(directory, "commit", "--quiet", "--message", "Change")
    return run_git(directory, "rev-parse", "HEAD")


@functools.cache
def _are_registries_reachable():
    try:
        return requests.head(build_maven_url(JUNIT_3["maven"]), allow_redirects=True, timeout=30).ok
    except requests.RequestException:
        return False


def need_registries():
    require_or_skip(_are_registries_reachable(), "PyPI and Maven Central")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "the condition was not met within 120 s"
        time.sleep(0.02)


def list_containers(workspace):
    command = ["docker", "ps", "--all", "--quiet", "--filter", f"label=coleman.temporary={workspace.temporary}"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()


def list_sandbox_processes(workspace):
    """List the processes whose working directory is in the workspace's temporary directory."""
    all_processes = psutil.process_iter(["cwd"])
    return [
        process for process in all_processes if (process.info["cwd"] or "").startswith(f"{workspace.temporary}{os.sep}")
    ]


def assert_no_leaked_resources(workspace):
    assert not list_sandbox_processes(workspace)
    library_cache = workspace.temporary / LIBRARY_CACHE_NAME
    assert not [path for path in workspace.temporary.rglob("*") if path.is_file() and library_cache not in path.parents]
    if workspace.settings.sandbox == "docker":
        assert not list_containers(workspace)
