"""`coleman history list`, which does not load Polars."""

from coleman_cli.history_output import describe_history
from coleman_cli.options import JsonOption
from coleman_cli.output import print_json, print_table, print_text
from coleman_core.history.repository import History, list_declared_names, list_history_names, read_latest_version
from coleman_core.store.workspace import Workspace


def run_history_list(as_json: JsonOption = False) -> None:
    workspace = Workspace.open()
    histories = [read_latest_version(workspace, name) for name in list_history_names(workspace)]
    declared_names = list_declared_names(workspace)
    if as_json:
        print_json({"histories": list(map(describe_history, histories)), "declared": declared_names})
        return
    if histories:
        header = ["name", "version", "format", "builds", "failing", "replayable", "notes"]
        print_table(header, map(_build_row, histories))
    if declared_names:
        print_text(f"Declared, not imported yet: {', '.join(declared_names)}")
    if not histories and not declared_names:
        print_text("No histories yet. Add one with `coleman history add PATH --name NAME`.")


def _build_row(history: History) -> tuple[object, ...]:
    manifest, counts = history.manifest, history.manifest.counts
    flags = {"generated": manifest.generated, "grouped": manifest.grouped, "by class": manifest.options.by == "class"}
    notes = ", ".join(note for note, is_set in flags.items() if is_set)
    return (
        history.name,
        manifest.version,
        manifest.format,
        counts.builds,
        counts.failing_builds,
        counts.replayable,
        notes,
    )
