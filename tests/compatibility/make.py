"""Creates a fixture with the current code: `python -m tests.compatibility.make tests/compatibility/store-N.tar.gz`.

It needs a C compiler. It never overwrites an archive, because each one records what an earlier release stored.
"""

import base64
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
import zlib
from contextlib import suppress
from pathlib import Path

import polars as pl

from coleman_core.audit.cases import Case, audit
from coleman_core.audit.stored import publish_audit
from coleman_core.ordering.function_map import FunctionVersion, MapEntry, write_function_map
from coleman_core.policies import POLICIES
from coleman_core.policies.rewards import REWARDS
from coleman_core.store.workspace import Workspace
from tests.compatibility import inputs
from tests.compatibility.reading import read_tables
from tests.support import COLEMAN_EXECUTABLE, ROOT, run_coleman

# Validation replays each of these again, so a policy or reward that changes without a new version fails the test.
EVERY_POLICY = f"--policy {','.join(POLICIES)} --seeds 2"
EVERY_REWARD = f"--policy ucb --reward {','.join(REWARDS)} --budget 5s,2tests --feedback full"
SHEET = "--build-column Run --test-column Case --duration-column Millis --outcome-column Result --time-column Started"

# Each command with its exit status.
COMMANDS = {
    "faults run classes --trial whole": 0,
    "faults run hangs ends --trial rough --parallel 2": 2,
    "faults run --trial interrupted": 2,
    "faults import observations.csv --trial imported --cell elsewhere": 0,
    "history add first.csv --name table --context SLOC": 0,
    f"replay table {EVERY_POLICY}": 0,
    "history add second.csv --name table": 0,
    f"replay table:2 {EVERY_POLICY}": 0,
    f"replay table {EVERY_REWARD}": 0,
    "replay table --policy longest.py": 0,
    "history add 1.xml --name junit --no-detect": 0,
    "history add 2.xml --name junit --no-detect": 0,
    "history add rtp/us@toy --name torrent --jobs 10,11": 0,
    f"history add sheet.csv --name sheet {SHEET} --unit ms --passed gut --failed rot": 0,
    "history add floats.parquet --name floats": 0,
    "history add first.csv --name declared --declare": 0,
    "compare table:1 --policy ucb --budget 0.5 --seeds 2": 0,
    "faults compare whole": 0,
    # A shard, a late build, a variant and a rename. Then the same history after a prune.
    "history add 1.xml --name live --build 1 --commit aa --no-detect": 0,
    "history add 4.xml --name live --build 3 --commit cc --changes changes.txt --no-detect": 0,
    "history add shard.xml --name live --build 3 --commit cc --function-map functions.zst --no-detect": 0,
    "history add 2.xml --name live --build 2 --commit bb --no-detect": 0,
    "history add 5.xml --name live --build 4 --variant linux --branch main --changes changes.txt --no-detect": 0,
    "replay live --policy adaptive --top-k 2": 0,
    "history export live live.zip": 0,
    "history merge live.zip --name pruned": 0,
    "history prune pruned --keep 2": 0,
    "validate": 0,
}


def kill_during_role(home, trial, role):
    marker = home / f"output/trials/{trial}/cells/slow/{role}/started.json"
    with subprocess.Popen(
        [COLEMAN_EXECUTABLE, "faults", "run", "slow", "--trial", trial], stderr=subprocess.DEVNULL
    ) as collector:
        while not marker.exists():
            assert collector.poll() is None
            time.sleep(0.01)
        collector.kill()


def build_audit():
    """Return an audit with most result types, which a passing self-audit never has."""

    def validate_number(number):
        return ["small"] if 1 / number > 1 else []

    faults = [Case(f"fault {number}", 1, number, "small") for number in (0.5, 2, 0)]
    other_cases = [
        Case("other ID", 1, 0.5, "large"),
        Case("bad baseline", 0.5, 1),
        Case("kept", 1, 2),
        Case("lost", 1, 0.5),
    ]
    return audit(validate_number, faults + other_cases, ["small", "untested"])


def populate_workspace(home, directory):
    inputs.write_files(home, {"settings.toml": inputs.SETTINGS, "recipes/sample.toml": 'preset = "sample"\n'})
    inputs.write_files(home / "recipes", inputs.RECIPES)
    inputs.write_files(directory, inputs.FILES)
    pl.DataFrame(inputs.FLOATS).write_parquet(directory / "floats.parquet")
    entry = MapEntry([FunctionVersion("test_a.py", "0a", "test_a", "0b")], is_traced=True)
    write_function_map(directory / "functions.zst", {"test_a::test_a": entry})
    kill_during_role(home, "interrupted", "buggy")
    kill_during_role(home, "killed", "fixed")
    publish_audit(Workspace.open(), build_audit())
    for command, status in COMMANDS.items():
        run_coleman(*command.split(), status=status, cwd=directory)
    run_coleman("order", "table", stdin="t\ntt\n")
    # Locks and staging files are not part of the format, and one lock is named after the host.
    shutil.rmtree(home / "tmp")
    for hidden in sorted(home.rglob(".*"), reverse=True):
        (shutil.rmtree if hidden.is_dir() else Path.unlink)(hidden)


def list_decoded_contents(data):
    """Yield `data`, and everything that is compressed or encoded in it."""
    yield data
    if data.startswith((b"PAR1", b"ARROW1")):
        yield repr((pl.read_parquet if data.startswith(b"PAR1") else pl.read_ipc)(data).rows()).encode()
    for stream in re.findall(rb"stream\n(.*?)\nendstream", data, re.DOTALL):
        with suppress(zlib.error):
            yield zlib.decompress(stream)
    for encoded in re.findall(rb";base64,([\w+/=]+)", data):
        yield from list_decoded_contents(base64.b64decode(encoded))


def assert_no_host_details(directory):
    directories = (f"{directory}/" for directory in (tempfile.gettempdir(), ROOT, sys.prefix, Path.home()))
    # Match only a delimited host name: a short one occurs by chance in compressed data.
    host = rf"(?<![^\s\"'/@=]){re.escape(socket.gethostname())}(?![^\s\"'/:.])"
    host_details = re.compile("|".join([*map(re.escape, directories), host]).encode())
    for path in filter(Path.is_file, directory.rglob("*")):
        for data in list_decoded_contents(path.read_bytes()):
            assert not (match := host_details.search(data)), f"{path} holds {match[0]}"


def clear_owner_and_mtime(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(archive_path):
    with tempfile.TemporaryDirectory() as scratch:
        archive_root = Path(scratch, "kept")
        for role in ("CACHE", "OUTPUT", "TEMPORARY"):
            os.environ.pop(f"COLEMAN_{role}", None)
        os.environ["COLEMAN_HOME"] = str(archive_root / "home")
        populate_workspace(archive_root / "home", Path(scratch, "inputs"))
        (archive_root / "tables.json").write_text(json.dumps(read_tables(Workspace.open())))
        assert_no_host_details(archive_root)
        with tarfile.open(archive_path, "x:gz") as archive:
            archive.add(archive_root, ".", filter=clear_owner_and_mtime)
    print(f"{archive_path.name}: {archive_path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
