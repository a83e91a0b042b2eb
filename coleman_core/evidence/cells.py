"""The workspace's list of cells. Each is `recipes/ID.toml`: a recipe, or a pointer to a preset, a file or a trial."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.evidence.plans import CellContext, read_context, read_plan
from coleman_core.evidence.recipe import Recipe, parse_recipe, read_toml
from coleman_core.sources.archives import expand_user_path, is_file
from coleman_core.store.identifiers import IDENTIFIER_PATTERN, list_identifiers, validate_identifier
from coleman_core.store.publish import replace_bytes
from coleman_core.store.workspace import Workspace

PRESETS_DIRECTORY = Path(__file__).resolve().with_name("presets")


@dataclass(frozen=True)
class Cell:
    recipe: Recipe
    file: Path
    # Set for a cell that repeats a trial's. It has that trial's sources, from the cache, and by default its image.
    context: CellContext | None = None

    @property
    def is_trusted_preset(self) -> bool:
        """Whether this is a packaged preset without third-party code. A user's recipe never is, whatever its ID."""
        recipe = self.recipe
        sources = (recipe.buggy, recipe.fixed, recipe.fixture, *recipe.dependencies, *recipe.overlays, *recipe.patches)
        return not self.context and self.file.parent == PRESETS_DIRECTORY and all(source.path for source in sources)


def list_preset_ids() -> list[str]:
    return list_identifiers(PRESETS_DIRECTORY, ".toml")


def read_preset(name: str) -> Cell:
    return _read_cell(PRESETS_DIRECTORY / f"{name}.toml")


def list_cell_ids(workspace: Workspace) -> list[str]:
    """List the workspace's cells without reading a file."""
    return list_identifiers(workspace.home / "recipes", ".toml")


def find_cell(workspace: Workspace, name: str) -> Cell:
    """`name` is a cell of the workspace, a preset, or the path of a recipe."""
    if re.fullmatch(IDENTIFIER_PATTERN, name):
        if (entry_path := _get_entry_path(workspace, name)).is_file():
            return _resolve_entry(workspace, entry_path)
        if name in list_preset_ids():
            return read_preset(name)
    if is_file(path := expand_user_path(name)):
        return _read_cell(path.resolve())
    raise ColemanError(f"{name!r} is not a cell, a preset or a recipe file. `coleman faults list` shows the cells.")


def find_cells(workspace: Workspace, names: Iterable[str]) -> list[Cell]:
    """Return the cells sorted by ID. One cell may be named twice, but two may not share an ID."""
    cells_by_id: dict[str, Cell] = {}
    for cell in (find_cell(workspace, name) for name in names):
        if (other := cells_by_id.setdefault(cell.recipe.id, cell)) != cell:
            raise ColemanError(f"{other.file} and {cell.file} share the ID {cell.recipe.id}. Change one `id`.")
    return [cells_by_id[key] for key in sorted(cells_by_id)]


def add_cells(workspace: Workspace, names: Sequence[str]) -> list[str]:
    """Add presets or recipe files to the workspace, and return their IDs."""
    cells = find_cells(workspace, names)
    for entry_path, text in compute_pending_entries(workspace, cells).items():
        write_entry(entry_path, text)
    return [cell.recipe.id for cell in cells]


def compute_pending_entries(workspace: Workspace, cells: Iterable[Cell]) -> dict[Path, str]:
    """Return the text of each pointer file that must be written to add `cells`, by its path."""
    pending = {}
    for cell in cells:
        entry_path = _get_entry_path(workspace, cell.recipe.id)
        key, value = ("preset", cell.file.stem) if cell.file.parent == PRESETS_DIRECTORY else ("file", str(cell.file))
        entry_values = read_toml(entry_path) if entry_path.exists() else None
        if entry_path.resolve() == cell.file or entry_values == {key: value}:
            continue
        if entry_values is not None and not _is_pointer(entry_values):
            raise ColemanError(f"{entry_path} is another recipe with the ID {cell.recipe.id}. Change the ID of one.")
        pending[entry_path] = f"{key} = {json.dumps(value, ensure_ascii=False)}\n"
    return pending


def write_entry(entry_path: Path, text: str) -> None:
    if entry_path.exists() and entry_path.read_text("utf-8") != text:
        progress.report_message(f"The workspace's cell {entry_path.stem} is now {text.strip()}")
    replace_bytes(entry_path, text.encode())


def remove_cell(workspace: Workspace, cell: str) -> None:
    """Delete the cell's pointer file. Its trials are kept."""
    entry_path = _get_entry_path(workspace, validate_identifier("cell ID", cell))
    if not entry_path.exists():
        raise ColemanError(f"The workspace has no cell {cell}. `coleman faults list` shows the cells.")
    if not _is_pointer(read_toml(entry_path)):
        raise ColemanError(f"{entry_path} is the recipe itself. Move or delete that file.")
    entry_path.unlink()


def _get_entry_path(workspace: Workspace, cell: str) -> Path:
    return workspace.home / "recipes" / f"{cell}.toml"


def _is_pointer(values: dict[str, object]) -> bool:
    return set(values) in ({"preset"}, {"file"}, {"trial"})


def read_planned_cell(workspace: Workspace, trial: str, cell: str) -> Cell:
    context = read_context(workspace, read_plan(workspace, trial), cell)
    if not isinstance(context, CellContext):
        raise ColemanError(f"Trial {trial} was imported from observations, so {cell} cannot be run from it.")
    return Cell(context.recipe, _get_entry_path(workspace, cell).resolve(), context)


def _resolve_entry(workspace: Workspace, entry_path: Path) -> Cell:
    values, file = read_toml(entry_path), entry_path.resolve()
    if set(values) == {"trial"}:
        return read_planned_cell(workspace, str(values["trial"]), entry_path.stem)
    if _is_pointer(values):
        file = (
            PRESETS_DIRECTORY / f"{values['preset']}.toml"
            if "preset" in values
            else entry_path.parent / str(values["file"])
        )
        if not is_file(file):
            raise ColemanError(
                f"The recipe {file} does not exist. Restore it, or run `coleman faults remove {entry_path.stem}`."
            )
    cell = _read_cell(file)
    if cell.recipe.id != entry_path.stem:
        raise ColemanError(f"{entry_path} defines the cell {cell.recipe.id}. Rename it to {cell.recipe.id}.toml.")
    return cell


def _read_cell(file: Path) -> Cell:
    return Cell(parse_recipe(read_toml(file), file), file)
