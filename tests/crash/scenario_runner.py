"""Runs one scenario, and compares its store after an injected fault with that of a fault-free reference run."""

import json
import shutil
from collections import Counter

import polars as pl

from coleman_core.evidence.recipe import ROLES
from coleman_core.store.workspace import Workspace
from coleman_core.validation import validate_store
from tests.crash.scenarios import write_inputs

TRIAL = "output/trials/t"
CELL = f"{TRIAL}/cells/answer"
# These files of a collection contain a random token and timestamps.
_NONDETERMINISTIC_PATHS = (
    *(f"{CELL}/{part}" for part in (*ROLES, "dataset")),
    f"{TRIAL}/index",
    f"{TRIAL}/complete.json",
)


def read_visible_files(home):
    """Return each file's bytes and each symbolic link's target, excluding hidden paths."""
    paths = {path.relative_to(home): path for path in home.rglob("*") if not path.is_dir()}
    return {
        name.as_posix(): path.readlink() if path.is_symlink() else path.read_bytes()
        for name, path in paths.items()
        if not any(part.startswith(".") for part in name.parts)
    }


class ScenarioRunner:
    def __init__(self, fork_client, scenario, directory, home=None, **environment):
        self.fork_client, self.scenario = fork_client, scenario
        self.input_directory = directory / "inputs"
        self.initial_home = directory / "initial"
        self.home = home or directory / "home"
        self.environment = {"COLEMAN_HOME": self.home} | environment
        self.is_collection = scenario.command.startswith("faults run")
        write_inputs(self.input_directory)
        self.home.mkdir(exist_ok=True)
        for command in scenario.setup_commands:
            assert (result := self.run_command(command)[0]).status == 0, result.stderr
        if scenario.deleted_directory:
            shutil.rmtree(self.home / scenario.deleted_directory)
        shutil.copytree(self.home, self.initial_home, symlinks=True)
        (self.reference_result,) = self.run_command()
        assert self.reference_result.status == 0, self.reference_result.stderr
        self.reference_files = read_visible_files(self.home)
        self.assert_valid()
        if self.is_collection:
            assert json.loads(self.reference_result.stdout)["cells"][0]["expected"] == 1
            assert self.count_executions() == Counter(ROLES)
            self.reference_outcomes = self._read_outcomes()

    def run_command(self, command=None, **options):
        arguments = [
            argument.replace("@", str(self.input_directory)) for argument in (command or self.scenario.command).split()
        ]
        return self.fork_client.run_command(
            [*arguments, "--json"], self.environment, self.scenario.lazy_imports, **options
        )

    def reset_store(self):
        shutil.rmtree(self.home)
        shutil.copytree(self.initial_home, self.home, symlinks=True)
        (self.input_directory / "executions.log").write_text("")

    def count_executions(self):
        return Counter((self.input_directory / "executions.log").read_text().split())

    def assert_valid(self):
        assert validate_store(Workspace.open(self.home)).findings == [], "the store does not validate"

    def assert_intact(self):
        """Assert that the store lost no file and contains no partial file. Return its files."""
        remaining_files = read_visible_files(self.home)
        initial_files = read_visible_files(self.initial_home)
        assert self._select_retained_files(initial_files).items() <= remaining_files.items(), (
            "an earlier file was lost or changed"
        )
        assert (
            self._select_deterministic_files(remaining_files).items() <= (initial_files | self.reference_files).items()
        ), "a file differs from the reference run"
        self.assert_valid()
        return remaining_files

    def assert_recovers(self, remaining_files):
        """Run the command again, and return the roles that it records as interrupted."""
        interrupted_roles = [
            role
            for role in ROLES
            if f"{CELL}/{role}/started.json" in remaining_files and not (self.home / CELL / role / "result").exists()
        ]
        (retry,) = self.run_command()
        if self.scenario.absence_message and self.scenario.absence_message in retry.stderr:
            (retry,) = self.run_command("gc")
        assert retry.status == (2 if interrupted_roles else 0), retry.stderr
        assert self._select_retained_files(remaining_files).items() <= read_visible_files(self.home).items(), (
            "the second run changed a file"
        )
        self.assert_finished(interrupted_roles)
        return interrupted_roles

    def assert_finished(self, interrupted_roles=()):
        files = read_visible_files(self.home)
        assert self._select_deterministic_files(files) == self._select_deterministic_files(self.reference_files), (
            "the store differs from the reference run"
        )
        if self.is_collection:
            self.assert_valid()
            statuses = json.loads(files[f"{CELL}/dataset/dataset.json"])["summary"]["statuses"]
            assert statuses == {role: "interrupted" if role in interrupted_roles else "complete" for role in ROLES}
            assert (f"{TRIAL}/complete.json" in files) == (not interrupted_roles)
            assert self._read_outcomes() == [row for row in self.reference_outcomes if row[0] not in interrupted_roles]
            assert Counter(ROLES) - Counter(interrupted_roles) <= self.count_executions() <= Counter(ROLES), (
                "a role did not run exactly once"
            )

    def _select_retained_files(self, files):
        return {
            name: data
            for name, data in files.items()
            if name in self.reference_files or not self.scenario.deletes_files
        }

    def _select_deterministic_files(self, files):
        return {
            name: data
            for name, data in files.items()
            if not (self.is_collection and name.startswith(_NONDETERMINISTIC_PATHS))
        }

    def _read_outcomes(self):
        columns = ("role", "test", "outcome", "diagnostic", "observation")
        return pl.read_parquet(self.home / CELL / "dataset/observations.parquet").select(columns).rows()
