import pytest

from coleman_core.errors import ColemanError
from coleman_core.history.importer import declare_history, export_history
from coleman_core.history.repository import load_declaration, open_history
from coleman_core.history.request import build_import_request
from tests.history.support import COLEMAN_HEADER, import_content, write_file
from tests.support import snapshot_files


def test_load_declaration_prefers_latest_version(workspace, tmp_path):
    path = write_file(tmp_path / "t.csv", COLEMAN_HEADER + "1;a;1;0")
    declaration = declare_history(workspace, "h", build_import_request(path))
    assert load_declaration(workspace, "h") == declaration
    export_history(workspace, "h")
    history = import_content(workspace, COLEMAN_HEADER + "2;a;1;0")
    assert load_declaration(workspace, "h").sources == history.manifest.sources != declaration.sources


def test_load_declaration_does_not_fetch_preset(workspace):
    with pytest.raises(ColemanError, match="no history 'hikaricp'"):
        load_declaration(workspace.override_settings(fetch=True), "hikaricp")
    assert snapshot_files(workspace.home) == {}


@pytest.mark.parametrize(
    ("name", "expected_message"), [("other", "stored: h"), ("h:2", "versions are 1 to 1"), ("h:x", "no version")]
)
def test_open_history_rejects_unknown_name_or_version(workspace, name, expected_message):
    import_content(workspace, COLEMAN_HEADER + "1;a;1;0")
    with pytest.raises(ColemanError, match=expected_message):
        open_history(workspace, name)
