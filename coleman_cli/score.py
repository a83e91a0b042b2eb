"""`coleman score`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from coleman_cli.options import JsonOption, split_comma_separated
from coleman_cli.output import print_json, print_table
from coleman_cli.replay_options import TOP_K_HEADERS, BudgetsOption, StringList, TopKOption
from coleman_core.history.models import ImportOptions
from coleman_core.history.repository import open_history
from coleman_core.replay.schedules import score_schedule
from coleman_core.simulation.run_config import Budget
from coleman_core.store.workspace import Workspace

_SUMMARY_FIELDS = {"builds", "failing_builds", "napfd", "apfdc", "rectified_apfd", "rectified_apfdc", *TOP_K_HEADERS}
_OUTCOME_HELP = "Additional values that mean this outcome."


def score_schedules(
    schedules: Annotated[list[Path], typer.Argument(metavar="FILE...", help="CSV or Parquet: build, test and rank.")],
    history_name: Annotated[
        str | None, typer.Option("--history", metavar="NAME", help="Take outcomes and durations from it.")
    ] = None,
    budgets: BudgetsOption = None,
    top_k: TopKOption = None,
    unit: Annotated[
        Literal["ns", "us", "ms", "s", "min", "h"], typer.Option("--unit", help="The unit of the files' durations.")
    ] = "s",
    decimal: Annotated[
        Literal["point", "comma"] | None, typer.Option("--decimal", help="Default: detected from the column.")
    ] = None,
    encoding: Annotated[str | None, typer.Option("--encoding", metavar="NAME", help="Default: UTF-8.")] = None,
    passed_values: Annotated[StringList, typer.Option("--passed", metavar="VALUES", help=_OUTCOME_HELP)] = None,
    failed_values: Annotated[StringList, typer.Option("--failed", metavar="VALUES", help=_OUTCOME_HELP)] = None,
    not_run_values: Annotated[StringList, typer.Option("--not-run", metavar="VALUES", help=_OUTCOME_HELP)] = None,
    json: JsonOption = False,
) -> None:
    by_outcome = {"passed": passed_values, "failed": failed_values, "not_run": not_run_values}
    outcomes = {value: outcome for outcome, values in by_outcome.items() for value in split_comma_separated(values)}
    options = ImportOptions.model_validate(
        {"unit": unit, "decimal": decimal, "encoding": encoding, "outcomes": outcomes}
    )
    history = open_history(Workspace.open(), history_name) if history_name else None
    rows = []
    for path in schedules:
        scored = score_schedule(path, split_comma_separated(budgets) or 1, history, options, top_k)
        counts = {"unlisted": scored.unlisted_count, "untimed": scored.untimed_count}
        for summary in scored.summary:
            budget = Budget(summary.budget_mode, summary.budget)
            budget_fields = {"budget_mode": budget.mode, "budget": budget.size} if json else {"budget": str(budget)}
            rows.append(
                {"schedule": str(path), **budget_fields, **summary.model_dump(include=_SUMMARY_FIELDS), **counts}
            )
    if json:
        print_json({"summary": rows})
    else:
        header = max((list(row) for row in rows), key=len)
        print_table(header, ([row.get(name) for name in header] for row in rows))
