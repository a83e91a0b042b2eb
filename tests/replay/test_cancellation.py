import signal
import subprocess
import time

from coleman_core.replay.engine import replay_history
from coleman_core.replay.options import ReplayOptions
from coleman_core.replay.repository import list_batch_directories, list_replay_directories
from coleman_core.replay.validation import validate_replays
from tests.replay.support import generate_builds, import_builds
from tests.support import COLEMAN_EXECUTABLE

SLOW_POLICY = """
import pathlib, time

class Policy:
    def __init__(self):
        with pathlib.Path(__file__).with_suffix(".runs").open("a") as runs:
            runs.write("x")
            self.slow = runs.tell() > 2

    def score(self, build):
        time.sleep(0.1 * self.slow)
        return [0] * len(build.tests)
"""


def start_replay(*arguments):
    # A test runner that was started in the background passes on an ignored SIGINT.
    return subprocess.Popen(
        [COLEMAN_EXECUTABLE, "replay", *map(str, arguments)],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )


def signal_when_ready(process, is_ready, signal_number):
    with process:
        while not is_ready() and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(signal_number)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode != 0


def test_replay_command_resumes_after_sigkill(workspace):
    options = ReplayOptions(policies=["ucb"], budgets=[budget / 40 for budget in range(1, 41)], seeds=30)
    for name in ("killed", "whole"):
        import_builds(workspace, name, generate_builds(50, tests=200))
    uninterrupted = replay_history(workspace, "whole", options)
    process = start_replay(
        "killed", "--policy", "ucb", "--seeds", 30, "--threads", 1, "--budget", ",".join(map(str, options.budgets))
    )
    signal_when_ready(process, lambda: list_batch_directories(workspace, "killed"), signal.SIGKILL)
    assert list_replay_directories(workspace, "killed") == []
    resumed = replay_history(workspace, "killed", options)
    assert 0 < resumed.computed_count < resumed.run_count
    assert resumed.scan().collect().equals(uninterrupted.scan().collect())


def test_replay_command_keeps_finished_runs_after_sigint(workspace, tmp_path):
    import_builds(workspace, "h", generate_builds(200))
    (tmp_path / "stalling.py").write_text(SLOW_POLICY)
    runs = tmp_path / "stalling.runs"
    process = start_replay("h", "--policy", tmp_path / "stalling.py", "--seeds", 3)
    signal_when_ready(process, lambda: runs.exists() and runs.read_text() == "xxx", signal.SIGINT)
    assert [directory.name for directory in list_batch_directories(workspace, "h")] == ["42-43"]
    assert validate_replays(workspace, "h") == []


def test_replay_command_converges_when_run_concurrently(workspace):
    import_builds(workspace, "h", generate_builds(30))
    for process in [start_replay("h", "--seeds", 3) for _ in range(3)]:
        errors = process.communicate()[1]
        assert process.returncode == 0, errors
    assert (len(list_replay_directories(workspace, "h")), len(list_batch_directories(workspace, "h"))) == (1, 2)
    assert validate_replays(workspace, "h") == []
