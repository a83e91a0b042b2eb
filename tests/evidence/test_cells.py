import shutil

import pytest

from coleman_core.errors import ColemanError
from coleman_core.evidence.cells import add_cells, find_cell, list_cell_ids, list_preset_ids, remove_cell
from coleman_core.evidence.source_pinning import acquire_sources
from tests.evidence.support import write_c_cell


def test_add_cells_never_overwrites_a_recipe(workspace, tmp_path):
    recipe = write_c_cell(tmp_path / 'a "quoted" é' / "cell")
    assert add_cells(workspace, ["sample", str(recipe)]) == list_cell_ids(workspace) == ["cell", "sample"]
    assert acquire_sources(workspace, "cell") == acquire_sources(workspace, "cell")
    remove_cell(workspace, "cell")
    stored_recipe = shutil.copy(recipe, workspace.home / "recipes" / "cell.toml")
    assert find_cell(workspace, "cell").file == stored_recipe
    for attempt in (lambda: add_cells(workspace, [str(recipe)]), lambda: remove_cell(workspace, "cell")):
        with pytest.raises(ColemanError, match=r"cell\.toml is"):
            attempt()


def test_is_trusted_preset_excludes_third_party_code(workspace):
    assert [name for name in list_preset_ids() if find_cell(workspace, name).is_trusted_preset] == [
        "c-unsigned-add",
        "sample",
    ]
