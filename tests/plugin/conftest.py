import os
import subprocess
import sys
from textwrap import dedent

import pytest

CONFTEST_SOURCE = """
import os, pytest

def append_log(line):
    with open(os.path.join(os.path.dirname(__file__), "log"), "a") as file:
        print(line, file=file)

@pytest.fixture(autouse=True)
def log_test_name(request):
    append_log(request.node.name)
    assert request.node.name not in os.environ["FAILING_TESTS"].split()
"""


class Project:
    """A real pytest project, whose tests log their names and fail if `failing_tests` names them."""

    def __init__(self, directory):
        self.directory = directory
        self.write_modules(conftest=CONFTEST_SOURCE)
        (directory / "pytest.ini").write_text("[pytest]\nfilterwarnings = error\nmarkers = order\npythonpath = .\n")

    def write_modules(self, **modules):
        for name, text in modules.items():
            path = self.directory / f"{name.replace('__', '/')}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(dedent(text))

    def run_pytest(self, *options, failing_tests="", status=None, env=None):
        (self.directory / "log").write_text("")
        plugins = ["-p", "coleman_pytest.plugin", "-p", "xdist.plugin"]
        variables = {
            "FAILING_TESTS": failing_tests,
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        process = subprocess.run(
            [sys.executable, "-P", "-m", "pytest", *plugins, *options],
            cwd=self.directory,
            env=os.environ | variables | (env or {}),
            capture_output=True,
            text=True,
        )
        self.output = process.stdout + process.stderr
        assert process.returncode == (bool(failing_tests) if status is None else status), self.output
        return (self.directory / "log").read_text().splitlines()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")
