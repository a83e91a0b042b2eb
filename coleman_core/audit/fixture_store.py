"""The store that the self-audit mutates. The real pipelines build it from synthetic inputs."""

import json
import secrets
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from coleman_core import __version__
from coleman_core.audit.cases import Case, audit
from coleman_core.audit.stored import publish_audit
from coleman_core.comparison.engine import compare_policies
from coleman_core.comparison.options import ComparisonOptions
from coleman_core.evidence.captures import MARKER_FILE, StartMarker
from coleman_core.evidence.cells import PRESETS_DIRECTORY
from coleman_core.evidence.coverage.recorder import record_coverage
from coleman_core.evidence.importers.observations import import_report
from coleman_core.evidence.planner import freeze_plan
from coleman_core.evidence.repository import CaptureKey
from coleman_core.evidence.trial_runner import run_trial
from coleman_core.fault_comparison.engine import compare_techniques
from coleman_core.fault_comparison.options import FaultComparisonOptions
from coleman_core.history.importer import add_history, declare_history
from coleman_core.history.models import ChangedPath
from coleman_core.history.native_view import create_native_view
from coleman_core.history.request import ImportRequest
from coleman_core.replay.engine import replay_history
from coleman_core.replay.options import ReplayOptions
from coleman_core.store.documents import encode_document
from coleman_core.store.publish import publish_bytes
from coleman_core.store.settings import Settings
from coleman_core.store.workspace import Workspace

REPORT_OPTIONS = ComparisonOptions.parse(policies=["recorded"], seeds=2)

_DECLARED_TESTS = 'tests = ["test_median.py::test_even_count", "test_median.py::test_never_written"]'
_OBSERVATIONS = [
    ("regular", "trigger", "buggy", "fail", 120),
    ("regular", "trigger", "buggy", "fail", 120),
    ("regular", "trigger", "fixed", "pass", 80),
    ("regular", "untimed", "buggy", "pass", None),
    ("regular", "untimed", "fixed", "pass", 0),
    ("reversed", "backwards", "buggy", "pass", 50),
    ("reversed", "backwards", "fixed", "fail", 60),
]
_JUNIT_REPORT = """<testsuite name="shop">
<testcase classname="Cart" name="adds" time="0.4"/>
<testcase classname="Cart" name="totals" time="1.5"><failure/></testcase>
<testcase classname="Cart" name="untimed"/>
</testsuite>"""
_USER_POLICY = """class Policy:
    def score(self, build):
        return [len(test) for test in build.tests]

    def learn(self, results):
        pass
"""


def create_isolated_workspace(home: Path) -> Workspace:
    """Unlike `Workspace.open`, ignore COLEMAN_OUTPUT and similar variables, which point to the user's data."""
    return Workspace(home, home / "cache", home / "output", home / "tmp", Settings(sandbox="process"))


def build_fixture_store(workspace: Workspace) -> None:
    input_directory = workspace.home / "inputs"
    input_directory.mkdir(parents=True)
    with ThreadPoolExecutor(1) as executor:
        collection = executor.submit(_collect_trials, workspace, input_directory)  # This mostly waits for pytest.
        _import_observations(workspace, input_directory)
        _replay_histories(workspace, input_directory)
        cases = [
            Case("blank", "text", "", "empty"),
            Case("longer", "text", "more text"),
            Case("space", "text", " ", "empty"),
        ]
        publish_audit(workspace, audit(lambda text: [] if text else ["empty"], cases, ["empty", "long"]))
        collection.result()
    order_path = _write_text(input_directory / "order.txt", "test_median.py::test_even_count")
    compare_techniques(
        workspace, ["complete"], FaultComparisonOptions(techniques=("changed-coverage", str(order_path)))
    )


def _collect_trials(workspace: Workspace, input_directory: Path) -> None:
    """Run two trials of one cell. In the second, the fixed role has only a start marker, as after a crash."""
    shutil.copytree(PRESETS_DIRECTORY / "sample", input_directory / "sample")
    recipe = (PRESETS_DIRECTORY / "sample.toml").read_text("utf-8") + _DECLARED_TESTS
    run_trial(workspace, "complete", [str(_write_text(input_directory / "sample.toml", recipe))])
    record_coverage(workspace, "complete")
    key, context = CaptureKey("interrupted", "sample", "fixed"), freeze_plan(workspace, "interrupted").cells["sample"]
    marker = StartMarker(
        trial=key.trial,
        cell=key.cell,
        role=key.role,
        only=None,
        context=context,
        token=secrets.token_hex(16),
        started_ns=time.time_ns(),
        parallel_roles=1,
        made_by=__version__,
    )
    publish_bytes(key.get_directory(workspace) / MARKER_FILE, encode_document(marker))
    run_trial(workspace, "interrupted")


def _import_observations(workspace: Workspace, input_directory: Path) -> None:
    rows = [dict(zip(("cell", "test", "role", "outcome", "elapsed_ns"), row, strict=True)) for row in _OBSERVATIONS]
    import_report(workspace, _write_text(input_directory / "observations.json", json.dumps(rows)), trial="imported")


def _replay_histories(workspace: Workspace, input_directory: Path) -> None:
    csv_path, report_path = (
        _write_text(input_directory / "jobs.csv", _build_jobs_csv()),
        _write_text(input_directory / "report.xml", _JUNIT_REPORT),
    )
    declare_history(workspace, "declared", ImportRequest((str(csv_path),)))
    for name in ("compared", "ci"):
        add_history(workspace, name, ImportRequest((str(csv_path),)))
    request = ImportRequest((str(report_path),), commit="c0ffee", changes=(ChangedPath("src/cart.py"),))
    create_native_view(add_history(workspace, "ci", request).history)
    replay_history(
        workspace,
        "ci",
        ReplayOptions.parse(policies=["ucb", str(_write_text(input_directory / "longest.py", _USER_POLICY))], seeds=2),
    )
    compare_policies(workspace, ["compared"], REPORT_OPTIONS)


def _build_jobs_csv() -> str:
    """Return eight jobs with some failures, a duplicate row, a skipped test and a missing duration."""
    rows = [
        f"{job},Test{test},{test},{(1 + test * job % 5) / 4},2,{int((job + 2 * test) % 7 == 0)},0,0"
        for job in range(1, 9)
        for test in range(5)
    ]
    header = "travisJobId,testName,index,duration,count,failures,errors,skipped"
    return "\n".join([header, *rows, rows[0], "2,Skipped,5,0,1,0,0,1", "3,Untimed,5,,1,0,0,0"])


def _write_text(path: Path, text: str) -> Path:
    path.write_text(text, "utf-8")
    return path
