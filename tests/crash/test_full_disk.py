"""A real file system that runs out of blocks, or of inodes, at each stage of a command."""

import os
import subprocess
from collections import Counter
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest

from tests.crash.scenario_runner import ScenarioRunner
from tests.crash.scenarios import EXHAUSTIVE, MAIN_SCENARIOS, SCENARIOS
from tests.support import require_or_skip

LARGE_DISK_OPTIONS = "size=256m,nr_inodes=10000"


@dataclass
class Disk:
    directory: Path

    def remount(self, options):
        subprocess.run(["mount", "-o", f"remount,{options}", self.directory], check=True)

    def set_free_space(self, free_count, unit):
        usage = os.statvfs(self.directory)
        if unit == "blocks":
            self.remount(f"nr_blocks={usage.f_blocks - usage.f_bfree + free_count}")
        else:
            self.remount(f"nr_inodes={usage.f_files - usage.f_ffree + free_count}")


@pytest.fixture
def disk(tmp_path):
    (directory := tmp_path / "disk").mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", LARGE_DISK_OPTIONS, "tmpfs", directory], capture_output=True)
    require_or_skip(mount.returncode == 0, "permission to mount a tmpfs")
    try:
        (directory / "padding").write_bytes(b"To tmpfs, a size of 0 means no limit.")
        yield Disk(directory)
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)


def sweep_free_space(runner, disk, unit, step):
    """Raise the free space from zero until the command succeeds. Return the count of each retry outcome."""
    counts = Counter()
    for free_count in count(0, step):
        runner.reset_store()
        disk.set_free_space(free_count, unit)
        (result,) = runner.run_command()
        disk.remount(LARGE_DISK_OPTIONS)
        try:
            if result.status == 0:
                runner.assert_finished()
                break
            message = result.stderr[result.stderr.find("coleman: ") :]
            assert result.status == 1 and "space" in message and "unexpected" not in message, result.stderr
            assert message.count("\n") == 1 and len(message) < 500 and "Traceback" not in result.stderr, result.stderr
            counts["interrupted" if runner.assert_recovers(runner.assert_intact()) else "equal"] += 1
        except AssertionError as error:
            error.add_note(f"With {free_count} {unit} free, after {result.calls[-1:]}")
            raise
    return counts


def get_step(name, unit):
    if name == "report":
        return 20
    return 1 if EXHAUSTIVE else {"collection": 5}.get(name, 1) * {"blocks": 1, "inodes": 4}[unit]


@pytest.mark.timeout(0 if EXHAUSTIVE else 600)
@pytest.mark.parametrize("unit", ["blocks", "inodes"])
@pytest.mark.parametrize("name", MAIN_SCENARIOS)
def test_full_store_disk_gives_a_short_error_and_loses_nothing(fork_client, tmp_path, disk, name, unit):
    environment = {"COLEMAN_TEMPORARY": tmp_path / "temporary"}
    runner = ScenarioRunner(fork_client, SCENARIOS[name], tmp_path, disk.directory / "home", **environment)
    counts = sweep_free_space(runner, disk, unit, get_step(name, unit))
    print(name, unit, dict(counts))
    assert counts["equal"]


@pytest.mark.parametrize("free_count", [0, 16, 32])
def test_full_temporary_directory_is_not_recorded_as_a_result(fork_client, tmp_path, disk, free_count):
    runner = ScenarioRunner(
        fork_client, SCENARIOS["collection"], tmp_path, COLEMAN_TEMPORARY=disk.directory / "temporary"
    )
    runner.reset_store()
    disk.set_free_space(free_count, "blocks")
    (result,) = runner.run_command()
    disk.remount(LARGE_DISK_OPTIONS)
    assert result.status == 1 and "space" in result.stderr, result.stderr
    assert runner.assert_recovers(runner.assert_intact()) == []
