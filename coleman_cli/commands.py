"""The command table. Only the invoked command's module is imported, so each may import the core at its top."""

import inspect
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Annotated, NamedTuple

import typer

from coleman_core import __version__


class Command(NamedTuple):
    function: str  # MODULE:NAME in this package. Its docstring, if any, continues the help.
    summary: str


GROUPS = {
    "history": "Add, inspect, merge and prune CI histories.",
    "faults": "Collect and read controlled fault evidence.",
    "config": "Show or change the workspace's settings.",
}

COMMANDS = {
    "demo": Command("demo:run_demo", "Materialize both pipelines on a sample cell and a generated history."),
    "ui": Command("deployment:start_ui", "Start Dagster's UI and daemon on the workspace."),
    "worker": Command("deployment:start_worker", "Execute the runs of `coleman ui --cluster` on this machine."),
    "history add": Command("history_add:run_history_add", "Create a history, or append the builds that it lacks."),
    "history generate": Command(
        "history_add:run_history_generate", "Generate a synthetic history, labeled as generated."
    ),
    "history list": Command("history_list:run_history_list", "List the histories in the workspace."),
    "history show": Command(
        "history_show:run_history_show",
        "Show a history's builds, durations, most failing, flipping and slowing tests, and excluded rows.",
    ),
    "history flaky": Command(
        "history_flaky:run_history_flaky", "List the tests that passed on a rerun, or had both verdicts on one commit."
    ),
    "history export": Command("history_merge:run_history_export", "Write a history's builds to one file, for `merge`."),
    "history merge": Command(
        "history_merge:run_history_merge", "Add the builds of other workspaces or exported files that a history lacks."
    ),
    "history prune": Command(
        "history_remove:run_history_prune", "Delete a history's old builds, with its replays and reports."
    ),
    "history drop": Command(
        "history_remove:run_history_drop", "Delete single builds, with the history's replays and reports."
    ),
    "history remove": Command("history_remove:run_history_remove", "Delete a history, with its replays and reports."),
    "replay": Command(
        "replay:run_replay",
        "Replay a CI history under every combination of policy, reward, budget (default 0.5) and seed.",
    ),
    "policies": Command("policies:list_policies", "List the built-in policies and rewards, with their parameters."),
    "score": Command(
        "score:score_schedules", "Score the orders that another tool produced, with no budget unless one is given."
    ),
    "compare": Command(
        "compare:run_comparison",
        "Write a report that ranks policies, tests their differences, and estimates the time saved.",
    ),
    "order": Command("order:print_test_order", "Order the tests named on stdin, one per line, for the next build."),
    "pytest-session": Command("pytest_session:serve_pytest_session", "Order and record a run for the pytest plug-in."),
    "faults run": Command(
        "faults_run:run_cells",
        "Run each cell's tests on its buggy and its fixed revision. Exits 2 if a role is incomplete.",
    ),
    "faults show": Command(
        "faults_show:show_evidence", "Show the trials, a trial's matrix, a cell's pairs or a test's diagnostics."
    ),
    "faults compare": Command(
        "faults_compare:compare_on_faults", "Write a report that ranks prioritization techniques on the trials' faults."
    ),
    "faults new": Command(
        "faults_new:create_recipe",
        "Write a recipe for a Python or Java bug from its repository and its fix, and add the cell.",
    ),
    "faults import": Command(
        "faults_import:import_observations", "Store observations that were made elsewhere as a trial."
    ),
    "faults list": Command(
        "faults:list_cells", "List the workspace's cells, then the presets that are not among them."
    ),
    "faults add": Command(
        "faults:add_workspace_cells", "Add cells to the workspace, for Dagster and for `faults run` without names."
    ),
    "faults remove": Command(
        "faults:remove_workspace_cells", "Remove cells from the workspace. Their recipe files and their trials stay."
    ),
    "faults sources": Command(
        "faults_sources:acquire_cell_sources",
        "Copy cells' sources into the cache without running anything, and show their pins.",
    ),
    "export": Command("replication:run_export", "Write trials, histories or reports as one replication package."),
    "import": Command("replication:run_import", "Take a replication package into an empty workspace. It runs nothing."),
    "rerun": Command("replication:run_rerun", "Run an imported package again, and list what differs."),
    "validate": Command(
        "validate:run_validation", "Recompute stored data from its bytes, offline, and list what does not agree."
    ),
    "gc": Command(
        "gc:run_garbage_collection", "Delete the sources, replays, checkpoints and staging files that nothing needs."
    ),
    "audit": Command(
        "audit:run_audit",
        "Test `coleman validate` on a scratch store: it must detect each fault and accept each harmless change.",
    ),
    "config show": Command("config:show_settings", "Show the settings in force."),
    "config set": Command("config:set_setting", "Change a setting, for the command line and for Dagster's runs."),
    "config unset": Command("config:unset_setting", "Return a setting to its default."),
    "doctor": Command(
        "doctor:show_environment",
        "Say what this machine has, and what to do about the rest. Exits 1 only if the workspace is unusable.",
    ),
}


def build_app(arguments: Sequence[str] | None = None) -> typer.Typer:
    """Build the application with the command that `arguments` invoke or, for None, with every command."""
    app = typer.Typer(
        help="Verifiable fault evidence and fast replay of CI histories, for test-case prioritization.",
        callback=_declare_global_options,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    groups = {"": app}
    for group_name, summary in GROUPS.items():
        groups[group_name] = typer.Typer(help=summary, no_args_is_help=True)
        app.add_typer(groups[group_name], name=group_name)
    positionals = [argument for argument in arguments or () if not argument.startswith("-")]
    for path, command in COMMANDS.items():
        is_invoked = arguments is None or positionals[: len(path.split())] == path.split()
        function = resolve_name(f"{__package__}.{command.function}") if is_invoked else lambda: None
        group_name, _, name = path.rpartition(" ")
        groups[group_name].command(name, help=f"{command.summary}\n\n{inspect.getdoc(function) or ''}")(function)
    return app


def _print_version(requested: bool) -> None:
    if requested:
        print(f"coleman {__version__}")
        raise typer.Exit


def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass
