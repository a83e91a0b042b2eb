"""The package as users get it: installed outside the checkout, in a clean environment, by a user who is not root."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from coleman_core import __version__
from coleman_core.comparison.options import ComparisonOptions
from coleman_core.history.synthetic import add_synthetic_history
from coleman_core.replay.engine import replay_history
from coleman_core.replay.options import ReplayOptions
from coleman_core.simulation.jit.code_cache import get_code_cache_directory
from tests.assets.ui_client import start_ui
from tests.support import ROOT

UV = Path(sys.executable).with_name("uv")
NOBODY_ID = 65534


class User:
    def __init__(self, directory):
        self.directory = directory
        inherited_names = ("DOCKER_HOST", "SSL_CERT_FILE", "UV_DEFAULT_INDEX", "HTTPS_PROXY")
        environment = {name: os.environ[name] for name in inherited_names if name in os.environ}
        self.options = {"cwd": directory, "env": environment | {"HOME": str(directory), "PATH": "/usr/bin:/bin"}}
        if os.geteuid() == 0:
            socket = Path(os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://"))
            self.options |= {"user": NOBODY_ID, "group": NOBODY_ID, "extra_groups": [socket.stat().st_gid]}

    def run_command(self, *command):
        result = subprocess.run([*map(str, command)], capture_output=True, text=True, **self.options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def install_tool(self, *requirement):
        """Runs the README's install command, with `requirement` in place of the checkout."""
        (command,) = re.findall(r"^uv (tool install .*) \.$", (ROOT / "README.md").read_text(), re.M)
        uv = shutil.copy(UV, self.directory)
        # The interpreter that runs the tests may be in a home directory that this user cannot read.
        python_directory = shutil.copytree(Path(sys.base_prefix).resolve(), self.directory / "python", symlinks=True)
        self.options["env"]["PATH"] += f":{python_directory}/bin"
        if os.geteuid() == 0:
            subprocess.run(["chown", "-R", f"{NOBODY_ID}:{NOBODY_ID}", self.directory], check=True)
        self.run_command(uv, *command.split(), *requirement)
        return self.directory / ".local" / "bin" / "coleman"


@pytest.fixture
def user(image, workspace):
    """Its code cache holds the demo's policies, and `ucb1` is left to compile."""
    add_synthetic_history(workspace, "h", 3, 3)
    replay_history(
        workspace,
        "h",
        ReplayOptions(
            policies=[*ComparisonOptions().policies, "random", "greedy", "epsilon-greedy", "recorded", "hindsight"]
        ),
    )
    with tempfile.TemporaryDirectory(prefix="coleman-user-") as directory:
        shutil.copytree(
            get_code_cache_directory(),
            f"{directory}/.cache/coleman/compiled",
            ignore=shutil.ignore_patterns(".*", "ucb1*"),
        )
        yield User(Path(directory))


def assert_installation_works(user, coleman, image):
    def run_json(*arguments):
        return json.loads(user.run_command(coleman, *arguments, "--json"))

    assert user.run_command(coleman, "--version") == f"coleman {__version__}\n"
    run_json(
        "history", "generate", "--name", "demo-generated", "--builds", 60, "--tests", 10
    )  # Smaller than the demo's.
    assert [row["pair"] for row in run_json("demo", "--no-audit")["pairs"]].count("expected") == 1
    assert run_json("replay", "demo-generated", "--policy", "ucb1", "--seeds", 2)["rows"] == 120
    trial = run_json(
        "faults", "run", "c-unsigned-add", "sample", "--trial", "t1", "--sandbox", "docker", "--image", image
    )
    assert [cell["expected"] for cell in trial["cells"]] == [1, 1]
    assert {"name": "engine", "present": True}.items() <= run_json("doctor")["items"][1].items()
    with start_ui(executable=coleman, **user.options) as ui:
        assert ui.get_metadata("matrix_index")["demo"]["complete"] is True


def test_wheel_holds_only_our_files_and_works_with_the_latest_libraries(user, image):
    subprocess.run([UV, "build", "--quiet", "--wheel", "--out-dir", user.directory, ROOT], check=True)
    (wheel,) = user.directory.glob("*.whl")
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "coleman_*"]
    assert shipped == set(subprocess.check_output(listing, cwd=ROOT, text=True).splitlines())
    allowed_suffixes = {".py", ".typed", ".toml", ".yaml", ".sh", ".java", ".c", ".h", ".html", ".css", ".tex", ".txt"}
    assert {Path(name).suffix for name in shipped} <= allowed_suffixes
    assert_installation_works(user, user.install_tool(wheel), image)


def test_git_url_works_with_the_pinned_libraries(user, image):
    clone = user.directory / "clone"
    subprocess.run(["git", "clone", "--quiet", "--no-hardlinks", ROOT, clone], check=True)
    installed = user.install_tool("--constraints", clone / "constraints.txt", f"git+{clone.as_uri()}")
    assert_installation_works(user, installed, image)
