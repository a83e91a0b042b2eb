"""Compares each verdict of a Java pair with `mvn test`, and times both. Arguments: artifact IDs, by default all.

Needs Maven Central, Maven and a JDK. Maven runs the projects' builds on this machine, without a sandbox.
"""

import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.maven_releases import build_repository, run_git
from benchmarks.timing import COLEMAN_EXECUTABLE, create_scratch_workspace, measure_command, print_row
from coleman_core.evidence.captures import load_capture
from coleman_core.evidence.recipe import ROLES
from coleman_core.store.workspace import Workspace

RELEASES = {
    "commons-cli:commons-cli": ("1.8.0", "1.9.0"),
    "commons-validator:commons-validator": ("1.10.0", "1.10.1"),
    "org.apache.commons:commons-csv": ("1.14.0", "1.14.1"),
    "org.apache.commons:commons-numbers-fraction": ("1.1", "1.2"),
}
# The older sources do not compile against the newer POM's dependencies.
BUGGY_FILES = {"commons-numbers-fraction": ["pom.xml"]}
# The license and style checks reject a tree that was assembled from archives.
MAVEN_COMMAND = ["mvn", "--batch-mode", "test", "-Drat.skip", "-Dcheckstyle.skip", "-Dmaven.test.failure.ignore"]
SUREFIRE_OUTCOMES = {"failure": "fail", "error": "error", "skipped": "skipped"}

type Verdicts = Counter[tuple[str, str]]


def run_maven(directory: Path) -> tuple[float, list[str]]:
    """Return the seconds of an offline build, and the test files that were deleted because they do not compile."""
    deleted_files: list[str] = []
    has_downloaded = False
    while True:
        shutil.rmtree(directory / "target", ignore_errors=True)
        start = time.perf_counter()
        process = subprocess.run([*MAVEN_COMMAND, "--offline"], cwd=directory, capture_output=True, errors="replace")
        if not process.returncode:
            return time.perf_counter() - start, deleted_files
        if broken_files := set(re.findall(r"\[ERROR\] (/\S+/src/test/\S+\.java):\[", process.stdout)):
            for path in map(Path, broken_files):
                path.unlink()
                deleted_files.append(path.stem)
            # The build now reaches later plug-ins.
            has_downloaded = False
        elif has_downloaded:
            sys.exit(process.stdout[-3000:])
        else:
            subprocess.run(MAVEN_COMMAND, cwd=directory, capture_output=True)
            has_downloaded = True


def normalize_test_id(test: str) -> str:
    """Surefire formats parameter types differently, so keep only the class, the method and the invocation indexes."""
    return re.sub(r"\([^)]*\)|\{[^}]*\}", "", test)


def read_surefire_verdicts(directory: Path) -> Verdicts:
    return Counter(
        (
            normalize_test_id(f"{case.get('classname')}::{case.get('name')}"),
            next((SUREFIRE_OUTCOMES[child.tag] for child in case if child.tag in SUREFIRE_OUTCOMES), "pass"),
        )
        for report in directory.glob("target/surefire-reports/TEST-*.xml")
        for case in ElementTree.parse(report).iter("testcase")
    )


def benchmark_project(directory: Path, artifact: str) -> None:
    name = artifact.partition(":")[2]
    repository = directory / name
    build_repository(repository, artifact, RELEASES[artifact])
    measure_command(COLEMAN_EXECUTABLE, "faults", "new", repository, "HEAD", "--id", name, "--java", 25, "--fetch")
    measure_command(COLEMAN_EXECUTABLE, "faults", "sources", name)
    run_command = [COLEMAN_EXECUTABLE, "faults", "run", name, "--sandbox", "process", "--parallel", "2", "--trial"]
    measure_command(*run_command, f"{name}-first")  # Maven's timed run is not its first one either.
    pair_seconds, maven_seconds = measure_command(*run_command, name).seconds, 0.0
    for role in reversed(ROLES):
        if role == "buggy":
            run_git(repository, "restore", "--source=HEAD~", "src/main", *BUGGY_FILES.get(name, ()))
        seconds, deleted_files = run_maven(repository)
        maven_seconds += seconds
        packet = load_capture(Workspace.open(), name, name, role).packet
        actual = Counter((normalize_test_id(test), verdict.outcome) for test, verdict in packet.verdicts.items())
        expected = read_surefire_verdicts(repository)
        outcomes = dict(Counter(outcome for _, outcome in expected.elements()))
        print_row(
            f"{name}, {role}: equal verdicts", f"{(actual & expected).total()} of {expected.total()}: {outcomes}", "all"
        )
        for label, difference in (("coleman", actual - expected), ("Maven", expected - actual)):
            for test, outcome in sorted(difference.elements()):
                print_row(f"Only {label}: {test}", outcome)
        if deleted_files or packet.load_errors:
            unloadable = sorted(
                prefix[:-2].rpartition(".")[2] for prefix in packet.load_errors if prefix.endswith("::")
            )
            print_row(
                f"{name}, {role}: classes that do not compile", f"coleman {unloadable}, Maven {sorted(deleted_files)}"
            )
    measured = f"{pair_seconds / maven_seconds:.2f} ({pair_seconds:.1f} s over {maven_seconds:.1f} s)"
    print_row(f"{name}: a pair, over `mvn test` on both revisions", measured, "at most 0.5")


def main() -> None:
    with create_scratch_workspace() as directory:
        for artifact in RELEASES:
            if not sys.argv[1:] or artifact.partition(":")[2] in sys.argv[1:]:
                benchmark_project(directory, artifact)


if __name__ == "__main__":
    main()
