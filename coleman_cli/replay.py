"""`coleman replay`."""

from typing import Annotated, Any

import typer

from coleman_cli.options import JsonOption
from coleman_cli.output import print_json, print_table, print_text
from coleman_cli.replay_options import (
    TOP_K_HEADERS,
    BudgetsOption,
    FeedbackOption,
    HistoryArgument,
    ParametersOption,
    RewardsOption,
    SeedsOption,
    StringList,
    TopKOption,
    parse_parameters,
    redirect_stdout_to_stderr,
    split_list_options,
)
from coleman_core.replay.engine import replay_history
from coleman_core.replay.models import ConfigSummary
from coleman_core.replay.options import ReplayOptions
from coleman_core.replay.repository import Replay
from coleman_core.replay.variant_scores import summarize_variants
from coleman_core.simulation.run_config import Budget
from coleman_core.store.workspace import Workspace

PoliciesOption = Annotated[
    StringList,
    typer.Option(
        "--policy", metavar="LIST", help="Names from `coleman policies`, or your own .py files. Default: random,ucb."
    ),
]
ThreadsOption = Annotated[int | None, typer.Option("--threads", metavar="N", help="Default: enough for every core.")]


def run_replay(
    history: HistoryArgument,
    policies: PoliciesOption = None,
    rewards: RewardsOption = None,
    budgets: BudgetsOption = None,
    seed_count: SeedsOption = ReplayOptions.model_fields["seeds"].default,
    feedback: FeedbackOption = ReplayOptions.model_fields["feedback"].default,
    parameters: ParametersOption = None,
    top_k: TopKOption = None,
    thread_count: ThreadsOption = None,
    json: JsonOption = False,
) -> None:
    options = ReplayOptions.parse(
        **split_list_options(policies=policies, rewards=rewards, budgets=budgets),
        seeds=seed_count,
        feedback=feedback,
        parameters=parse_parameters(parameters),
        top_k=top_k,
    )
    workspace = Workspace.open()
    with redirect_stdout_to_stderr():
        replay = replay_history(workspace, history, options, thread_count)
    variants = summarize_variants(workspace, replay).to_dicts()
    if not json:
        _print_replay(replay, variants)
        return
    print_json(
        {
            "identity": replay.identity,
            "results": replay.results_directory,
            "rows": replay.row_count,
            "runs": replay.run_count,
            "computed": replay.computed_count,
            "continued": replay.continued_count,
            "summary": [row.model_dump() for row in replay.summary],
            "variants": variants,
            "history": replay.manifest.history.model_dump(mode="json", exclude={"parts"}),
        }
    )


def _print_replay(replay: Replay, variants: list[dict[str, Any]]) -> None:
    history, first_row = replay.manifest.history, replay.summary[0]
    seeds = "1 seed, which is noisy (try --seeds 30)" if first_row.seeds == 1 else f"{first_row.seeds:,} seeds"
    name = history.name + " (generated)" * history.generated
    print_text(f"{name}: means over {first_row.failing_builds:,} failing builds of {first_row.builds:,}; {seeds}.")
    observed = "every outcome" if first_row.feedback == "full" else "only the tests that ran"
    grouping = "Jobs of one build are grouped." if history.grouped else "Jobs are not grouped."
    print_text(f"Policies observed {observed}. {grouping}\n")
    _print_rows([_format_summary_row(row) for row in replay.summary])
    if variants:
        print_text("\nBy variant:")
        _print_rows([_format_variant_row(row) for row in variants])
    continued = f" ({replay.continued_count:,} from a checkpoint)" if replay.continued_count else ""
    print_text(
        f"\n{replay.computed_count:,} of {replay.run_count:,} runs computed{continued}. "
        f"{replay.row_count:,} rows in {replay.results_directory}"
    )


def _print_rows(rows: list[dict[str, object]]) -> None:
    header = [key for key in rows[0] if key in ("NAPFD", "APFDc") or any(row[key] not in (None, "") for row in rows)]
    print_table(header, ([row[key] for key in header] for row in rows))


def _format_variant_row(row: dict[str, Any]) -> dict[str, object]:
    return {
        **{name: row[name] for name in ("policy", "parameters", "reward")},
        "budget": str(Budget(row["budget_mode"], row["budget"])),
        "variant": row["variant"],
        "failing builds": row["failing_builds"],
        "NAPFD": row["napfd"],
        "APFDc": row["apfdc"],
        **{header: row.get(name) for name, header in TOP_K_HEADERS.items()},
    }


def _format_summary_row(row: ConfigSummary) -> dict[str, object]:
    return {
        "policy": row.policy + " (reads the answer)" * row.reference,
        "parameters": row.parameters,
        "reward": row.reward,
        "budget": str(Budget(row.budget_mode, row.budget)),
        "NAPFD": row.napfd,
        "NAPFD sd": row.napfd_sd,
        "APFDc": row.apfdc,
        "APFDc sd": row.apfdc_sd,
        "NAPFD, green as 1": row.napfd_green_as_one,
        "nothing ran": f"{row.nothing_ran:.1%}",
        **{header: getattr(row, name) for name, header in TOP_K_HEADERS.items()},
    }
