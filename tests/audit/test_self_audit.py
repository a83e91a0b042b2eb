import os
import re
import shutil
import stat
from pathlib import Path

import pytest

from coleman_core.artifact_kinds import list_rules
from coleman_core.audit import self_audit
from coleman_core.audit.controls import CONTROLS
from coleman_core.audit.faults import FAULTS
from coleman_core.audit.fixture_store import build_fixture_store, create_isolated_workspace
from coleman_core.audit.self_audit import audit_fixture_store
from coleman_core.audit.stored import list_audit_directories, read_audit
from coleman_core.history.synthetic import add_synthetic_history
from coleman_core.store.findings import RESTORE_ADVICE, Rule
from coleman_core.store.workspace import Workspace
from tests.public_interface.support import assert_pinned, list_key_paths
from tests.support import ROOT, run_coleman, run_coleman_json, snapshot_files

ONE_CONTROL = dict([next(iter(CONTROLS.items()))])


@pytest.fixture(scope="module")
def fixture_store(tmp_path_factory):
    workspace = create_isolated_workspace(tmp_path_factory.mktemp("audit") / "fixture")
    build_fixture_store(workspace)
    return workspace


@pytest.fixture(scope="module")
def store_without_report(fixture_store, tmp_path_factory):
    """Validates in a fifth of the time."""
    home, ignore_report = tmp_path_factory.mktemp("audit") / "fixture", shutil.ignore_patterns("*compar*")
    return create_isolated_workspace(shutil.copytree(fixture_store.home, home, symlinks=True, ignore=ignore_report))


@pytest.mark.system
def test_audit_command_passes_without_an_engine_and_preserves_user_data(tmp_path, monkeypatch):
    for name in ("home", "cache", "output", "temporary"):
        monkeypatch.setenv(f"COLEMAN_{name.upper()}", str(tmp_path / "Müller [1] *" / name))
    workspace = Workspace.open()
    add_synthetic_history(workspace, "ci", builds=3, tests=3)
    workspace.home.mkdir()
    (workspace.home / "settings.toml").write_text('sandbox = "docker"\nimage = "none"')
    before = snapshot_files(tmp_path)
    result = run_coleman_json("audit", "--cases", env={"DOCKER_HOST": f"unix://{tmp_path}/none.sock"})
    assert_pinned("json_keys_audit", {"audit --cases": list_key_paths(result)})
    assert result["faults"] == result["detected"] == len(FAULTS) >= 100
    assert result["controls"] == result["preserved"] == len(CONTROLS) >= 20
    assert {case["expects"] for case in result["cases"]} == {*list_rules(), None} and result["untested"] == []
    assert len({case["name"] for case in result["cases"]}) == len(result["cases"])
    after = snapshot_files(tmp_path)
    del after[Path(result["receipt"]).relative_to(tmp_path)]
    assert after == before
    assert run_coleman_json("validate", result["receipt"])["checked"][0].startswith("audits/")


def disable_rule(monkeypatch, rule):
    """Simulate deleting the checks of `rule`: `require` accepts everything, so validation continues.

    Where the rule wraps an exception, as in `except ...: raise RULE.create_violation(...)`, the validator crashes.
    """
    require, create_violation = Rule.require, Rule.create_violation
    monkeypatch.setattr(Rule, "require", lambda self, *args: None if self.id == rule else require(self, *args))
    monkeypatch.setattr(
        Rule,
        "create_violation",
        lambda self, *args: RuntimeError() if self.id == rule else create_violation(self, *args),
    )


@pytest.mark.system
def test_audit_fixture_store_fails_if_any_rule_is_disabled(fixture_store, store_without_report, tmp_path, monkeypatch):
    for rule in list_rules():
        fault = next(fault for fault in FAULTS if fault.expects == rule)
        with monkeypatch.context() as patch:
            disable_rule(patch, rule)
            store = fixture_store if "compar" in fault.path_pattern else store_without_report
            (case,) = audit_fixture_store(store, tmp_path / rule, [fault], {}).failures
        assert case.result in ("survived", "unattributed", "error"), rule


def test_audit_command_stores_and_lists_failures_and_exits_1(store_without_report, workspace, monkeypatch):
    monkeypatch.setattr(
        self_audit, "build_fixture_store", lambda target: shutil.copytree(store_without_report.home, target.home, True)
    )
    monkeypatch.setattr(self_audit, "FAULTS", [fault for fault in FAULTS if "a false complete.json" in fault.name])
    monkeypatch.setattr(self_audit, "CONTROLS", ONE_CONTROL)
    disable_rule(monkeypatch, "evidence.not-complete")
    stdout = run_coleman("audit", status=1).stdout
    assert re.search(r"survived +trial: a false complete.json +evidence.not-complete", stdout)
    assert "1 of 2 faults detected" in stdout and "Untested: audit.classification" in stdout
    assert not read_audit(*list_audit_directories(workspace)).audit.ok


@pytest.mark.system
def test_audit_fixture_store_isolates_faults_from_each_other_and_from_the_fixture(fixture_store, tmp_path, monkeypatch):
    def map_inodes(home):
        entries = (
            (directory, name) for directory, subdirectories, names in os.walk(home) for name in subdirectories + names
        )
        stats = {(directory[len(str(home)) :], name): os.lstat(f"{directory}/{name}") for directory, name in entries}
        return {
            location: None if stat.S_ISDIR(entry_stat.st_mode) else entry_stat.st_ino
            for location, entry_stat in stats.items()
        }

    def add_precondition(fault):
        def mutate(path):
            assert map_inodes(tmp_path / "case" / "home") == original_inodes, fault.name
            fault.mutate(path)

        return fault._replace(mutate=mutate)

    original_inodes, before = map_inodes(fixture_store.home), snapshot_files(fixture_store.home)
    monkeypatch.setattr(self_audit, "_validate_target", lambda subject: [])
    assert audit_fixture_store(
        fixture_store, tmp_path / "case", list(map(add_precondition, FAULTS)), {}
    ).counts.faults == len(FAULTS)
    assert snapshot_files(fixture_store.home) == before


def test_controls_each_modify_the_workspace(fixture_store, tmp_path):
    def read_file_metadata(workspace):
        paths = [*workspace.home.rglob("*"), workspace.home]
        return {path: (path.stat().st_mode, path.stat().st_mtime_ns) for path in paths if not path.is_dir()}

    for name, control in CONTROLS.items():
        copy = create_isolated_workspace(shutil.copytree(fixture_store.home, tmp_path / "case" / "home", symlinks=True))
        before, result = read_file_metadata(copy), control(copy)
        assert read_file_metadata(result if isinstance(result, Workspace) else copy) != before, name
        shutil.rmtree(tmp_path / "case")


def test_findings_page_matches_the_rules():
    rows = re.findall(
        r"^\| `([\w-]+\.[\w-]+)` \| (.*) \| (.*) \|$", (ROOT / "docs/findings.md").read_text("utf-8"), re.M
    )
    assert rows == [
        (rule.id, rule.description, "Restore" if rule.advice == RESTORE_ADVICE else rule.advice)
        for _, rule in sorted(list_rules().items())
    ]
    assert RESTORE_ADVICE in (ROOT / "docs/findings.md").read_text("utf-8")
