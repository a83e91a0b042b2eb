"""`coleman faults new`: writes a recipe from a repository and a fix commit. None of its code is run."""

import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

import tomlkit

from coleman_core.errors import ColemanError
from coleman_core.evidence.cells import add_cells, list_cell_ids
from coleman_core.evidence.importers import maven_project, python_project
from coleman_core.evidence.importers.fix_commit import FixCommit, RecipeRequest
from coleman_core.evidence.recipe import parse_recipe
from coleman_core.sources.archives import expand_user_path
from coleman_core.sources.cache import require_fetch_permission
from coleman_core.sources.git import GitRepository, is_remote_url
from coleman_core.store.identifiers import validate_identifier
from coleman_core.store.publish import create_staging_directory, publish_bytes
from coleman_core.store.workspace import Workspace

# By the suffix of the first source file that the fix changes.
_LANGUAGES: dict[str, Callable[[Workspace, FixCommit], dict[str, Any]]] = {
    ".java": maven_project.build_recipe_keys,
    ".py": python_project.build_recipe_keys,
}


def write_recipe(workspace: Workspace, request: RecipeRequest) -> tuple[str, Path]:
    """Write the recipe, by default into the workspace, and add its cell. Return the cell's ID and the path."""
    for release in request.dependencies:
        require_fetch_permission(workspace, release)
    with create_staging_directory(workspace.temporary) as scratch_directory:
        if is_remote_url(request.repository):
            require_fetch_permission(workspace, request.repository)
            repository = GitRepository.create_partial_clone(
                request.repository, scratch_directory / "git", request.fix, depth=2
            )
            fixed = repository.resolve_revision("FETCH_HEAD")
            buggy = (
                repository.fetch_revision(request.buggy) if request.buggy else repository.resolve_revision(f"{fixed}~")
            )
        else:
            directory = expand_user_path(request.repository).resolve()
            repository = GitRepository(directory, str(directory))
            fixed = repository.resolve_revision(request.fix)
            buggy = repository.resolve_revision(request.buggy or f"{request.fix}~")
        values = _build_recipe_values(workspace, FixCommit(request, repository, buggy, fixed, scratch_directory))
    cell = parse_recipe(values, "The new recipe").id
    file = request.file or workspace.home / "recipes" / f"{cell}.toml"
    text = tomlkit.dumps(values).encode()
    if (file.exists() and file.read_bytes() != text) or (not file.exists() and cell in list_cell_ids(workspace)):
        raise ColemanError(f"{file if file.exists() else cell} exists already. Remove it, or pass another --id.")
    if request.file:
        file.write_bytes(text)
    else:
        publish_bytes(file, text)
    add_cells(workspace, [str(file.absolute())])
    return cell, file


def _build_recipe_values(workspace: Workspace, commit: FixCommit) -> dict[str, Any]:
    origin = commit.repository.origin.rstrip("/").removesuffix("/.git")
    project = re.split(r"[/:]", origin)[-1].removesuffix(".git")
    cell = commit.request.id or f"{re.sub(r'[^A-Za-z0-9]+', '-', project).strip('-')}-{commit.fixed[:7]}"
    return {
        "schema_version": 1,
        "id": validate_identifier("cell ID", cell),
        "project": project,
        "fault": commit.fixed[:12],
    } | _LANGUAGES[PurePosixPath(commit.source_path).suffix](workspace, commit)
