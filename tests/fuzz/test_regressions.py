"""Inputs for which a fuzzer once raised an exception other than `ColemanError`."""

import json

import pytest

from coleman_core.errors import ColemanError
from coleman_core.evidence.cells import find_cell
from coleman_core.evidence.importers.observations import import_report
from coleman_core.store.workspace import Workspace


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        pytest.param("~no-such-user/cache", "is unusable: Could not determine home directory", id="user"),
        pytest.param("\0", "is unusable: .*embedded null", id="nul"),
        pytest.param("a" * 300, "component of over 255 bytes", id="long"),
        pytest.param("absent/" + "é" * 128, "component of over 255 bytes", id="long-in-absent-parent"),
        pytest.param("loop/cache", "is unusable: .*Too many levels of symbolic links", id="loop"),
    ],
)
def test_open_workspace_rejects_impossible_directory(home, setting, message):
    home.mkdir()
    (home / "loop").symlink_to("loop")
    (home / "settings.toml").write_text(f"cache = {json.dumps(setting)}")
    with pytest.raises(ColemanError, match=message):
        Workspace.open(home)


def test_open_workspace_accepts_255_byte_component(home):
    home.mkdir()
    (home / "settings.toml").write_text(f'cache = "{"a" * 255}"')
    assert Workspace.open(home).cache == home / ("a" * 255)


def test_find_cell_rejects_overlong_preset_name(workspace):
    (workspace.home / "recipes").mkdir(parents=True)
    (workspace.home / "recipes/a.toml").write_text(f'preset = "{"a" * 300}"')
    with pytest.raises(ColemanError, match="coleman faults remove a"):
        find_cell(workspace, "a")


def test_find_cell_rejects_home_of_unknown_user(workspace):
    with pytest.raises(ColemanError, match="is not a cell"):
        find_cell(workspace, "~no-such-user/a.toml")


def test_import_observations_rejects_nul_in_project(workspace, tmp_path):
    (report := tmp_path / "r.json").write_text(
        '[{"test": "a", "role": "buggy", "outcome": "pass", "project": "\\u0000"}]'
    )
    with pytest.raises(ColemanError, match="has a bad project"):
        import_report(workspace, report, trial="t", cell="c")
