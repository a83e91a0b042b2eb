"""The commands that faults are injected into, and their inputs. `@` expands to the input directory."""

import json
import os
from dataclasses import dataclass

from tests.compatibility.inputs import write_files

# Unless this is set, the tests sample the kill points and the disk sizes. See docs/store-internals.md.
EXHAUSTIVE = os.environ.get("COLEMAN_SWEEP") == "all"

SUBJECT_SOURCE = """#include <stdio.h>
int answer(const char *log_path) {
    FILE *file = fopen(log_path, "a");
    fputs("%s\\n", file);
    fclose(file);
    return %d;
}
"""
OBSERVE_SOURCE = """#include "coleman.h"
int answer(const char *log_path);
void observe(char **input, FILE *out) { fprintf(out, "%d", answer(input[0])); }
"""
ORACLE_SOURCE = '#include "coleman.h"\nvoid oracle(char **input, FILE *out) { fputs("42", out); }\n'
RECIPE = """schema_version = 1
id = "answer"
project = "crash"
fault = "off-by-one"
harness = "c"
buggy.path = "buggy"
fixed.path = "fixed"
fixture.path = "fixture"
inputs.only = [%s]
"""


@dataclass(frozen=True)
class Scenario:
    command: str
    setup_commands: tuple[str, ...] = ()
    # Modules that the command imports lazily. The fork server imports them once for all children.
    lazy_imports: tuple[str, ...] = ()
    # Deleted after `setup_commands`, so that the command has only this directory to create.
    deleted_directory: str | None = None
    # Whether the command may delete files, which are then those that the reference run deletes.
    deletes_files: bool = False
    # If set, a second run may fail with this text, because the first one had deleted its subject. `gc` then follows.
    absence_message: str | None = None


_ADD_TABLE = "history add @/first.csv --name h"
_APPEND_TABLE = "history add @/second.csv --name h"
_ADD_JUNIT = "history add @/1.xml --name h"
_ADD_SECOND_JUNIT = "history add @/2.xml --name h"
_REPLAY = "replay h --seeds 2 --threads 1"
_COMPARE = "compare h --policy ucb --budget 0.5 --seeds 2"
_REPORT_MODULES = tuple(
    f"coleman_core.comparison.{name}"
    for name in ("engine", "report.plotting", "report.renderer", "analysis.tabulation")
)

SCENARIOS = {
    "collection": Scenario("faults run @/answer.toml --trial t --sandbox process"),
    "observations": Scenario("faults import @/observations.csv --trial t --cell c"),
    "table": Scenario(_ADD_TABLE),
    "table-append": Scenario(_APPEND_TABLE, (_ADD_TABLE,)),
    "junit": Scenario(_ADD_JUNIT),
    "junit-append": Scenario(_ADD_SECOND_JUNIT, (_ADD_JUNIT,)),
    "replay": Scenario(_REPLAY, (_ADD_TABLE,)),
    "replay-continued": Scenario(_REPLAY, (_ADD_TABLE, _REPLAY, _APPEND_TABLE), deletes_files=True),
    "gc": Scenario(
        "gc",
        (_ADD_TABLE, _REPLAY, _APPEND_TABLE, _REPLAY, "history add @/1.xml --name deleted"),
        deleted_directory="output/histories/deleted",
        deletes_files=True,
    ),
    "junit-late": Scenario("history add @/1.xml --name h --changes @/changes.txt", (_ADD_SECOND_JUNIT,)),
    "merge": Scenario(
        "history merge @/h.zip",
        (_ADD_JUNIT, _ADD_SECOND_JUNIT, "history export h @/h.zip", "history remove h", _ADD_JUNIT),
    ),
    "prune": Scenario("history prune h --keep 4", (_ADD_TABLE, _APPEND_TABLE, _REPLAY), deletes_files=True),
    "drop": Scenario("history drop h 3", (_ADD_TABLE, _APPEND_TABLE), deletes_files=True, absence_message="no build"),
    "remove": Scenario(
        "history remove h", (_ADD_TABLE, _APPEND_TABLE, _REPLAY), deletes_files=True, absence_message="no history"
    ),
    "report": Scenario(_COMPARE, (_ADD_TABLE, _COMPARE), _REPORT_MODULES, "output/comparisons"),
}
# For the full-disk and concurrent-writer tests.
MAIN_SCENARIOS = list(SCENARIOS) if EXHAUSTIVE else ["collection", "table-append", "replay", "report"]


def _build_csv(builds):
    rows = (f"{build};t{test};{test + 1}.5;{int((build + test) % 5 == 0)}\n" for build in builds for test in range(4))
    return "BuildId;Name;Duration;Verdict\n" + "".join(rows)


def _build_junit_report(day):
    cases = f'<testcase name="a" time="{day}"/><testcase name="b" time="0.5"><failure/></testcase>'
    return f'<testsuite name="s" timestamp="2024-01-0{day}T00:00:00">{cases}</testsuite>'


def write_inputs(directory):
    """Each execution of a role appends the role's name to `executions.log`, which is outside the store."""
    files = {
        "answer.toml": RECIPE % json.dumps(str(directory / "executions.log")),
        "buggy/answer.c": SUBJECT_SOURCE % ("buggy", 41),
        "fixed/answer.c": SUBJECT_SOURCE % ("fixed", 42),
        "fixture/observe.c": OBSERVE_SOURCE,
        "fixture/oracle.c": ORACLE_SOURCE,
        "observations.csv": "test,role,outcome,elapsed_ns\na,buggy,fail,5\na,fixed,pass,0\n",
        "first.csv": _build_csv(range(1, 9)),
        "second.csv": _build_csv(range(9, 12)),
        "changes.txt": "src/a.py\n",
        "1.xml": _build_junit_report(1),
        "2.xml": _build_junit_report(2),
    }
    write_files(directory, files)
