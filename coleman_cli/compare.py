"""`coleman compare`."""

from pathlib import Path
from typing import Annotated

import typer

from coleman_cli.options import JsonOption, split_comma_separated
from coleman_cli.output import print_json, print_table, print_text
from coleman_cli.replay_options import (
    BudgetsOption,
    FeedbackOption,
    ParametersOption,
    RewardsOption,
    SeedsOption,
    StringList,
    parse_parameters,
    redirect_stdout_to_stderr,
    split_list_options,
)
from coleman_core.comparison.engine import compare_policies
from coleman_core.comparison.export import export_comparison, resolve_export_directory
from coleman_core.comparison.options import METRIC_NAMES, ComparisonOptions
from coleman_core.comparison.report.formatting import list_policy_labels, partition_by_history
from coleman_core.store.workspace import Workspace

PoliciesOption = Annotated[
    StringList,
    typer.Option(
        "--policy",
        metavar="LIST",
        help="Names from `coleman policies`, or your own .py files. Default: adaptive,frrmab,recently-failed,ucb. "
        "random, recorded and hindsight are always added.",
    ),
]
FocusOption = Annotated[
    str | None, typer.Option(metavar="BUDGET", help="Budget of the significance tests. Default: the median budget.")
]
MetricOption = Annotated[
    str | None,
    typer.Option(
        metavar="apfdc|napfd", help="Metric of the significance tests. Default: apfdc, or napfd if durations are zero."
    ),
]
ExportOption = Annotated[
    Path | None, typer.Option(metavar="DIRECTORY", help="Copy the page, the tables and the figures to this directory.")
]


def run_comparison(
    histories: Annotated[list[str], typer.Argument(help="Histories, each a name or NAME:VERSION.")],
    policies: PoliciesOption = None,
    rewards: RewardsOption = None,
    budgets: BudgetsOption = None,
    focus: FocusOption = None,
    metric: MetricOption = None,
    seeds: SeedsOption = ComparisonOptions.model_fields["seeds"].default,
    feedback: FeedbackOption = ComparisonOptions.model_fields["feedback"].default,
    parameters: ParametersOption = None,
    level: Annotated[
        float, typer.Option(metavar="P", help="Significance level: the accepted false positive rate.")
    ] = ComparisonOptions.model_fields["level"].default,
    export: ExportOption = None,
    json: JsonOption = False,
) -> None:
    """Runs any missing replays. The default budgets are 0.1, 0.5 and 0.8."""

    options = ComparisonOptions.parse(
        **split_list_options(policies=policies, rewards=rewards, budgets=budgets),
        focus=focus,
        metric=metric,
        seeds=seeds,
        feedback=feedback,
        parameters=parse_parameters(parameters),
        level=level,
    )
    workspace = Workspace.open()
    export_directory = export and resolve_export_directory(workspace, export)
    with redirect_stdout_to_stderr():
        comparison = compare_policies(workspace, split_comma_separated(histories), options)
    report_path = export_comparison(workspace, comparison, export_directory) if export_directory else comparison.report
    config, tables = comparison.config, comparison.tables
    if json:
        paths = {"report": report_path, "folder": report_path.parent}
        summary = comparison.manifest.model_dump(include={"identity", "lead", "saving", "cautions"})
        rows = {name: tables[name].to_dicts() for name in ("scores", "time_saved", "budgets", "pairs", "ranks")}
        print_json({**paths, **summary, "question": config.model_dump(), **rows})
        return
    print_text(f"{comparison.lead}\n\n{comparison.saving}\n")
    if intervals := partition_by_history(tables["intervals"]):
        columns = [list_policy_labels(tables["ranks"]), *(frame["score"] for frame in intervals.values())]
        print_table([METRIC_NAMES[config.metric], *intervals], zip(*columns, strict=True))
        print_text()
    for caution in comparison.manifest.cautions:
        print_text(f"Note: {caution}")
    print_text(f"Report: {report_path}")
