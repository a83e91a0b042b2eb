"""Commands, flags, `--json` keys and the files that the commands store."""

import json
import re
import shutil
import subprocess
import sys
from collections import defaultdict

import polars as pl
import pytest

from coleman_core.api import Coleman
from coleman_core.audit.cases import Case, audit
from coleman_core.audit.stored import publish_audit
from tests.compatibility import inputs
from tests.evidence.support import commit_files
from tests.public_interface.support import PIN_DIRECTORY, assert_pinned, list_key_paths, read_pins
from tests.support import ROOT, require_or_skip, run_coleman, run_coleman_json

# System tests pin the `--json` keys of `demo`, below, and of the whole `audit`, in tests/audit/test_self_audit.py.
COMMANDS = [
    "faults run classes --trial t",
    "faults run sample --trial python",
    "faults run sample --trial python --coverage",
    "faults compare python",
    "faults add sample",
    "faults import observations.csv --trial imported --cell elsewhere",
    "faults import validator.csv --trial validator --cell jsonschema-575",
    "faults show",
    "faults show t",
    "faults show t classes --output",
    "faults show t classes old",
    "faults list",
    "faults sources classes",
    "faults new repository HEAD --id new",
    "history add first.csv --name table --context SLOC",
    "history add 1.xml --name junit",
    "history add rtp --all",
    "history add first.csv --name declared --declare",
    "history generate --name generated --builds 3 --tests 3",
    "history list",
    "history show table",
    "history show junit",
    "history flaky junit",
    "history export table table.zip",
    "history merge table.zip --name merged",
    "history prune merged --keep 5",
    "history drop table 1 --dry-run",
    "history remove merged",
    "replay table --policy ucb --seeds 2",
    "replay table --policy ucb --top-k 2",
    "compare table --policy ucb --budget 0.5 --seeds 2",
    "order table --policy ucb --budget 1test",
    "score schedule.csv",
    "policies",
    "audit --trial validator",
    "gc --dry-run",
    "config show",
    "doctor",
]
INPUT_FILES = inputs.FILES | {
    "schedule.csv": "BuildId,Name,Duration,Verdict\n1,a,1,0\n1,b,2,1\n",
    "validator.csv": "test,role,outcome\ntest_trigger_a,buggy,fail\ntest_trigger_a,fixed,pass\n",
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("interface")


@pytest.fixture(scope="module")
def outputs(directory):
    """The `--json` output of each command, run in order on the workspace `directory / "home"`."""
    require_or_skip(shutil.which("cc"), "a C compiler")
    inputs.write_files(directory, INPUT_FILES)
    inputs.write_files(directory / "home", {"settings.toml": 'sandbox = "process"'})
    inputs.write_files(directory / "home/recipes", inputs.RECIPES)
    commit_files(directory / "repository", {"library.py": "ANSWER = 41"})
    commit_files(directory / "repository", {"library.py": "ANSWER = 42", "tests/test_library.py": "def test_a(): pass"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLEMAN_HOME", str(directory / "home"))
        patch.setenv("DOCKER_HOST", f"unix://{directory}/none.sock")
        for name in ("COLEMAN_CACHE", "COLEMAN_OUTPUT", "COLEMAN_TEMPORARY"):
            patch.delenv(name, raising=False)
        results = {command: run_coleman_json(*command.split(), cwd=directory, stdin="t\ntt\n") for command in COMMANDS}
        cases = [Case("fault", 1, 0, "zero"), Case("control", 1, 2)]
        publish_audit(Coleman().workspace, audit(lambda number: [] if number else ["zero"], cases, ["zero"]))
        next(directory.glob("home/output/histories/generated/*/jobs.parquet")).unlink()
        return results | {"validate generated": run_coleman_json("validate", "generated", status=1)}


@pytest.fixture(scope="module")
def stored_files(directory, outputs):
    """Each stored file, with its path in the workspace. `*` replaces digests and `N` replaces numbers."""
    home = directory / "home"
    paths = {path: path.relative_to(home).as_posix() for path in home.glob("*/**/*") if not path.is_dir()}
    return {
        path: re.sub(r"\b\d+\b", "N", re.sub(r"[0-9a-f]{12,}|(?<=sha256/)\w\w", "*", name))
        for path, name in paths.items()
        if name.startswith(("output/", "cache/sha256/")) and "/." not in name
    }


def collect_by_file_type(stored_files, suffix, list_names):
    names = defaultdict(set)
    for path, pattern in stored_files.items():
        if path.suffix == suffix:
            parts = pattern.split("/")
            names[f"{parts[0]}/{parts[1]} {parts[-1]}"].update(list_names(path))
    return names


def collect_flags(*command):
    """Return the subcommands and flags in the `--help` of `command`, and in that of each subcommand."""
    options, _, listing = run_coleman(*command, "--help").stdout.partition("\nCommands:\n")
    subcommands = re.findall(r"^  (\w[\w-]*)", listing, re.M)
    declarations = " ".join(re.findall(r"^  (-\S+(?: \S+)*)", options.partition("\nOptions:\n")[2], re.M))
    flags = {" ".join(["coleman", *command]): [*subcommands, *re.findall(r"(?<!\S)--?\w[\w-]*", declarations)]}
    for subcommand in subcommands:
        flags |= collect_flags(*command, subcommand)
    return flags


def test_commands_and_flags():
    assert_pinned("flags", collect_flags())


def test_pytest_plugin_flags(tmp_path):
    usage = subprocess.check_output([sys.executable, "-m", "pytest", "--help"], cwd=tmp_path, text=True)
    assert_pinned("pytest_flags", {"pytest": re.findall(r"--coleman[\w-]*", usage)})


def test_json_keys(outputs):
    assert_pinned("json_keys", {command: list_key_paths(output) for command, output in outputs.items()})


def test_replication_json_keys(tmp_path, monkeypatch):
    run_coleman("faults", "run", "sample", "--trial", "t")
    results = {"export t": run_coleman_json("export", "t", "--out", tmp_path / "t.zip")}
    monkeypatch.setenv("COLEMAN_HOME", str(tmp_path / "reviewer"))
    results["import t.zip"] = run_coleman_json("import", tmp_path / "t.zip")
    results["rerun"] = run_coleman_json("rerun", "--sandbox", "process")
    assert_pinned("json_keys_replication", {command: list_key_paths(output) for command, output in results.items()})


@pytest.mark.system
def test_demo_json_keys():
    result = run_coleman("demo", "--no-audit", "--json", in_subprocess=True)
    assert "Warning" not in result.stderr
    assert_pinned("json_keys_demo", {"demo": list_key_paths(json.loads(result.stdout))})


def test_every_command_with_json_output_has_pinned_keys():
    pinned = [f"coleman {command} " for path in PIN_DIRECTORY.glob("json_keys*") for command in read_pins(path)]
    commands = [command for command, flags in read_pins(PIN_DIRECTORY / "flags.txt").items() if "--json" in flags]
    assert commands
    assert [command for command in commands if not any(line.startswith(f"{command} ") for line in pinned)] == []


def test_policy_reward_parameter_and_preset_names(outputs):
    names = {"presets": [row["cell"] for row in outputs["faults list"]["cells"] if not row["added"]]}
    for kind, entries in outputs["policies"].items():
        names[kind] = [entry["name"] for entry in entries]
        names |= {
            f"{kind} {entry['name']}": [parameter["name"] for parameter in entry["parameters"]] for entry in entries
        }
    assert_pinned("catalogue", names)


def test_finding_ids():
    """tests/audit asserts that this page lists exactly the IDs that validation reports."""
    finding_ids = re.findall(r"^\| `([\w-]+\.[\w-]+)` \|", (ROOT / "docs/findings.md").read_text("utf-8"), re.M)
    assert_pinned("finding_ids", {"findings": finding_ids})


def test_stored_paths(stored_files):
    names = defaultdict(set)
    for pattern in stored_files.values():
        parent, _, name = pattern.rpartition("/")
        names[parent].add(name)
    assert_pinned("stored_paths", names)


def test_stored_json_fields(stored_files):
    fields = collect_by_file_type(stored_files, ".json", lambda path: list_key_paths(json.loads(path.read_bytes())))
    for path, pattern in stored_files.items():
        if pattern.startswith("cache/") and b'"seal":' in (content := path.read_bytes()) and content.startswith(b"{"):
            fields["cache"] |= list_key_paths(json.loads(content))
    assert_pinned("stored_fields", fields)


def test_parquet_columns(stored_files):
    assert_pinned("parquet_columns", collect_by_file_type(stored_files, ".parquet", pl.read_parquet_schema))


def test_checkpoint_array_names(stored_files):
    checkpoints = [path for path in stored_files if path.name == "checkpoint.parquet"]
    names = [name for path in checkpoints for name, _, _ in json.loads(pl.read_parquet_metadata(path)["arrays"])]
    assert_pinned("checkpoint_arrays", {"arrays": names})
