"""Compares `faults new` and `faults run` with plain pytest, on Git repositories built from consecutive sdists.

Needs PyPI, and each project's Python on PATH or in pyenv. Arguments select projects by name.
The reference is pytest in a virtual environment, in which uv installs the checkout and the packages listed here.
"""

import io
import json
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import time
import tomllib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import requests
import uv
from pypi_simple import PyPISimple

from benchmarks.timing import COLEMAN_EXECUTABLE, create_scratch_workspace, measure_command, print_row
from coleman_core.api import Coleman
from coleman_core.harnesses.base import RUNNERS_DIRECTORY


class Project(NamedTuple):
    name: str
    buggy: str
    fixed: str
    test_directory: str
    # What the project's documentation installs for its tests, beside the checkout.
    install_arguments: str


PROJECTS = (
    Project("cachetools", "5.5.1", "5.5.2", "tests", "-e . pytest"),
    Project("cssselect", "1.2.0", "1.3.0", "tests", "-e . pytest pytest-cov lxml setuptools sybil"),
    Project("humanize", "4.12.1", "4.12.2", "tests", "-e .[tests]"),
    Project("jinja2", "3.1.5", "3.1.6", "tests", "-e . -r requirements/tests.txt"),
    Project("markupsafe", "3.0.2", "3.0.3", "tests", "-e . pytest pytest-run-parallel"),
    Project("pluggy", "1.5.0", "1.6.0", "testing", "-e .[testing]"),
    Project("tomlkit", "0.13.2", "0.13.3", "tests", "-e . pytest<8 pytest-cov<5 pyyaml"),
)
REPETITION_COUNT = int(os.environ.get("REPETITIONS", "3"))
# Records pytest's own category of each report, and each collector that failed.
RECORDER_PLUGIN = """
import json, os
categories = {}
def pytest_collectreport(report):
    if report.failed:
        categories[report.nodeid] = "unloadable"
def pytest_runtest_logreport(report):
    if categories.get(report.nodeid) != "failed" and (report.when == "call" or not report.passed):
        categories[report.nodeid] = report.outcome
def pytest_sessionfinish():
    with open(os.environ["CATEGORIES_PATH"], "w") as file:
        json.dump(categories, file)
"""
# pytest does not distinguish a failed assertion from another exception.
CATEGORIES = {"pass": "passed", "fail": "failed", "error": "failed", "skipped": "skipped"}


def run_command(directory: Path, *command: object, **variables: str) -> str:
    environment = os.environ | variables
    return subprocess.check_output([*map(str, command)], cwd=directory, env=environment, text=True).strip()


def extract_sdist(name: str, version: str, directory: Path) -> str:
    """Return the sdist's upload time."""
    with PyPISimple() as client:
        packages = client.get_project_page(name).packages
    sdist = next(package for package in packages if (package.version, package.package_type) == (version, "sdist"))
    with tarfile.open(fileobj=io.BytesIO(requests.get(sdist.url, timeout=120).content)) as archive:
        for member in archive:
            path = member.name.partition("/")[2]
            # A repository holds no generated file, so the build must produce each one.
            if member.isfile() and not any(part in path for part in ("PKG-INFO", ".egg-info", "/_version.py")):
                archive.extract(member.replace(name=path), directory, filter="data")
    assert sdist.upload_time
    return sdist.upload_time.isoformat()


def create_repository(project: Project, directory: Path) -> str:
    """Commit both releases, leave each one's files in a directory named for its role, and return the fix's time."""
    run_command(directory, "git", "init", "--quiet", "--bare", project.name)
    for role, version in (("buggy", project.buggy), ("fixed", project.fixed)):
        upload_time = extract_sdist(project.name, version, directory / role)
        git = [
            "git",
            f"--git-dir=../{project.name}",
            "--work-tree=.",
            "-c",
            "user.name=b",
            "-c",
            "user.email=b@invalid",
        ]
        run_command(directory / role, *git, "add", "--all", "--force")
        run_command(directory / role, *git, "commit", "--quiet", "-m", version, GIT_COMMITTER_DATE=upload_time)
        run_command(directory / role, *git, "tag", version)
    shutil.rmtree(directory / "buggy" / project.test_directory)
    shutil.copytree(directory / "fixed" / project.test_directory, directory / "buggy" / project.test_directory)
    return upload_time


def install_reference(project: Project, checkout: Path, python: str, upload_time: str) -> None:
    script = f'. "$0" && find_python {python} && echo "$python"'
    interpreter = run_command(checkout, "sh", "-c", script, RUNNERS_DIRECTORY / "pytest" / "find_python.sh")
    run_command(checkout, uv.find_uv_bin(), "venv", "--quiet", f"--python={interpreter}", f"{checkout}-venv")
    install = [uv.find_uv_bin(), "pip", "install", "--quiet", "--system-certs", f"--exclude-newer={upload_time}"]
    variables = {"VIRTUAL_ENV": f"{checkout}-venv", "SETUPTOOLS_SCM_PRETEND_VERSION": project.fixed}
    run_command(checkout, *install, *project.install_arguments.split(), **variables)


def run_reference(checkout: Path) -> tuple[dict[str, str], float]:
    """Return pytest's category of each node ID, and its wall time."""
    categories_path, bin_directory = checkout.with_suffix(".json"), f"{checkout}-venv/bin"
    environment = {"PATH": f"{bin_directory}:{os.defpath}", "LANG": "C.UTF-8", "TZ": "UTC"}
    environment |= {"PYTHONPATH": str(checkout.parent / "plugin"), "CATEGORIES_PATH": str(categories_path)}
    command = [f"{bin_directory}/pytest", "-q", "--tb=short", "-p", "recorder", "--continue-on-collection-errors"]
    start = time.perf_counter()
    subprocess.run(command, cwd=checkout, env=environment, stdout=subprocess.DEVNULL, stdin=subprocess.DEVNULL)
    return json.loads(categories_path.read_text()), time.perf_counter() - start


def count_agreements(cell: str, fixture_root: str, role: str, expected: dict[str, str]) -> Counter[bool]:
    """Print each test whose verdicts differ. A test of a module that pytest cannot import counts as failed."""
    rows = Coleman().pairs(f"{cell}-0", cell).iter_rows(named=True)
    actual = {}
    for row in rows:
        path, separator, name = row["test"].partition("::")
        actual[os.path.normpath(Path(fixture_root, path)) + separator + name] = CATEGORIES.get(row[role])
    unloadable = tuple(f"{node}::" for node, category in expected.items() if category == "unloadable")
    expected = {test: category for test, category in expected.items() if category != "unloadable"}
    expected |= {test: "failed" for test in actual if test.startswith(unloadable)}
    agreements = Counter[bool]()
    for test in sorted(expected.keys() | {test for test, category in actual.items() if category}):
        agreements[expected.get(test) == actual.get(test)] += 1
        if expected.get(test) != actual.get(test):
            print(f"{role} {test}: pytest {expected.get(test)}, coleman {actual.get(test)}", file=sys.stderr)
    return agreements


def benchmark_project(project: Project, directory: Path) -> None:
    (directory / "plugin").mkdir(parents=True)
    (directory / "plugin" / "recorder.py").write_text(RECORDER_PLUGIN)
    upload_time = create_repository(project, directory)
    new = [COLEMAN_EXECUTABLE, "faults", "new", directory / project.name, "HEAD", "--fetch", "--json"]
    created = json.loads(measure_command(*new).stdout)
    cell, recipe = created["cell"], tomllib.loads(Path(created["recipe"]).read_text())
    run = [COLEMAN_EXECUTABLE, "faults", "run", cell, "--sandbox", "process", "--parallel", "2", "--json", "--trial"]
    trigger_count = json.loads(measure_command(*run, f"{cell}-0", "--fetch").stdout)["cells"][0]["triggers"]
    agreements = Counter[bool]()
    for role in ("buggy", "fixed"):
        install_reference(project, directory / role, recipe["python"], upload_time)
        expected, _ = run_reference(directory / role)
        agreements += count_agreements(cell, recipe["fixture"].get("root", ""), role, expected)
    label = f"{project.name} {project.buggy} to {project.fixed}, {recipe['python']}"
    print_row(label, f"{agreements[True]} of {agreements.total()} verdicts agree; {trigger_count} triggers", "all")
    # Alternating the two exposes both to the same load. The reference is installed, and has its bytecode.
    timings = [
        (
            measure_command(*run, f"{cell}-{index + 1}").seconds,
            sum(run_reference(directory / role)[1] for role in ("buggy", "fixed")),
        )
        for index in range(REPETITION_COUNT)
    ]
    if timings:
        pair_seconds, pytest_seconds = map(statistics.median, zip(*timings, strict=True))
        measured = f"{pair_seconds / pytest_seconds:.2f} ({pair_seconds:.1f} s over {pytest_seconds:.1f} s)"
        print_row(f"{project.name}: a pair, over pytest on both revisions", measured, "at most 0.75")


def main() -> None:
    with create_scratch_workspace() as directory:
        for project in PROJECTS:
            if project.name in sys.argv[1:] or not sys.argv[1:]:
                benchmark_project(project, directory / project.name)


if __name__ == "__main__":
    main()
