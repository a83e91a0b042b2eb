"""Generates many fast cells from the C preset."""

import shutil
from pathlib import Path

import tomlkit

from coleman_core.evidence.cells import PRESETS_DIRECTORY
from coleman_core.evidence.recipe import read_toml


def write_c_cells(directory: Path, cell_count: int, test_count: int) -> list[Path]:
    recipe = read_toml(PRESETS_DIRECTORY / "c-unsigned-add.toml")
    shutil.copytree(PRESETS_DIRECTORY / "c-unsigned-add", directory / "c-unsigned-add")
    recipe["inputs"] = {
        f"add-{index}": [2**32 - test_count + test_count // 10 + 1, index] for index in range(test_count)
    }
    files = [directory / f"{index}.toml" for index in range(cell_count)]
    for file in files:
        file.write_text(tomlkit.dumps(recipe | {"id": f"cell-{file.stem}", "fault": file.stem}))
    return files
