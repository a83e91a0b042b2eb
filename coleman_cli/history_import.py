"""Runs the imports of `coleman history add`, and reports each."""

from contextlib import closing

from coleman_cli.history_output import describe_history, format_count, print_counts
from coleman_cli.output import print_text
from coleman_core.history.importer import ImportResult, add_history, declare_history, iter_project_imports
from coleman_core.history.repository import get_history_directory, get_latest_version
from coleman_core.history.request import ImportRequest
from coleman_core.history.source_staging import SharedInputs
from coleman_core.store.workspace import Workspace


def import_history(
    workspace: Workspace, name: str, request: ImportRequest, *, declare_only: bool, quiet: bool
) -> dict[str, object]:
    """Return the `--json` object."""
    return (_declare_and_report if declare_only else _add_and_report)(workspace, name, request, None, quiet=quiet)


def import_all_projects(
    workspace: Workspace, request: ImportRequest, *, declare_only: bool, quiet: bool
) -> dict[str, object]:
    """Return the `--json` object."""
    run_import = _declare_and_report if declare_only else _add_and_report
    with closing(iter_project_imports(workspace, request)) as imports:
        return {"histories": [run_import(workspace, *arguments, quiet=quiet) for arguments in imports]}


def _add_and_report(
    workspace: Workspace, name: str, request: ImportRequest, shared: SharedInputs | None, *, quiet: bool
) -> dict[str, object]:
    latest_version = get_latest_version(get_history_directory(workspace, name))
    return report_import(add_history(workspace, name, request, shared), latest_version, quiet=quiet)


def report_import(result: ImportResult, earlier_version: int, *, quiet: bool) -> dict[str, object]:
    """Return the `--json` object. `earlier_version` was the latest one before the import."""
    history, job_count, row_count = result
    if not quiet:
        if job_count:
            print_text(f"Added {format_count(job_count, 'job')} with {format_count(row_count, 'row')}.")
        elif row_count:
            print_text(f"Added {format_count(row_count, 'row')} to stored jobs.")
        else:
            print_text("Nothing new to add." if history.manifest.version == earlier_version else "No new rows.")
        print_counts(history)
    return describe_history(history) | {"added_jobs": job_count, "added_rows": row_count}


def _declare_and_report(
    workspace: Workspace, name: str, request: ImportRequest, shared: SharedInputs | None, *, quiet: bool
) -> dict[str, object]:
    declaration = declare_history(workspace, name, request, shared)
    if not quiet:
        print_text(f"Declared {name}. Import it in `coleman ui`, or with `coleman history add --name {name}`.")
    return declaration.model_dump(mode="json") | {"declared": True}
