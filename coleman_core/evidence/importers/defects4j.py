"""`coleman faults add --defects4j`: writes a recipe for each bug of a Defects4J checkout. None of its code is run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import tomlkit

from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.evidence.cells import Cell, compute_pending_entries, write_entry
from coleman_core.evidence.importers.defects4j_project import Bug, Project, list_projects
from coleman_core.evidence.importers.defects4j_recipe import build_recipe_values
from coleman_core.evidence.recipe import parse_recipe
from coleman_core.store.publish import publish_bytes
from coleman_core.store.workspace import Workspace


@dataclass(frozen=True)
class Defects4JResult:
    added: list[str] = field(default_factory=list)
    # The reason why each other bug could not be set up, by its ID.
    skipped: dict[str, str] = field(default_factory=dict)


def add_defects4j_cells(workspace: Workspace, directory: Path, names: Sequence[str] = ()) -> Defects4JResult:
    """`names` are projects such as `Csv`, or bugs such as `Cli-5`. Without any, every active bug is added."""
    selected_bugs = _select_bugs(list_projects(directory.expanduser().resolve()), names)
    result = Defects4JResult()
    with progress.track_task("Reading Defects4J", len(selected_bugs)) as advance:
        for project, bug in selected_bugs:
            try:
                _add_bug(workspace, project, bug)
                result.added.append(bug.id)
            except ColemanError as error:
                result.skipped[bug.id] = str(error)
            advance(1)
    return result


def _select_bugs(projects: dict[str, Project], names: Sequence[str]) -> list[tuple[Project, Bug]]:
    selected: dict[str, tuple[Project, Bug]] = {}
    for name in names or projects:
        project_name = re.sub(r"-\d+$", "", name)
        if project_name not in projects:
            raise ColemanError(f"Defects4J has no project {project_name!r}. Choose from {', '.join(projects)}.")
        project = projects[project_name]
        bugs = [bug for bug in project.list_bugs() if name in (project_name, bug.id)]
        if not bugs and name != project_name:
            raise ColemanError(f"{name} is not an active bug. {project.directory / 'active-bugs.csv'} lists them.")
        selected |= {bug.id: (project, bug) for bug in bugs}
    return list(selected.values())


def _add_bug(workspace: Workspace, project: Project, bug: Bug) -> None:
    recipe_path = (workspace.home / "recipes" / "defects4j" / f"{bug.id}.toml").resolve()
    values = build_recipe_values(workspace, project, bug, recipe_path.parent)
    entries = compute_pending_entries(workspace, [Cell(parse_recipe(values, bug.id), recipe_path)])
    text = tomlkit.dumps(values).encode()
    if not recipe_path.exists():
        publish_bytes(recipe_path, text)
    elif recipe_path.read_bytes() != text:
        raise ColemanError(f"{recipe_path} exists with other content. Delete it to have it written again.")
    for entry_path, entry_text in entries.items():
        write_entry(entry_path, entry_text)
