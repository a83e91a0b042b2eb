"""native_parquet → one policy's results, or a grid's."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

import dagster as dg
import polars as pl

from coleman_assets.assets.history import GROUP, NATIVE_PARQUET
from coleman_assets.assets.report import list_comparisons
from coleman_assets.assets.staleness import build_refresh_condition, build_staleness_check
from coleman_assets.checks import build_validation_check
from coleman_assets.launchpad import build_config_schema, parse_step_options
from coleman_assets.metadata import Metadata, build_schema_metadata, build_table_metadata
from coleman_assets.partitions import HISTORIES
from coleman_assets.stored_asset import Step, StoredAsset, StoredResult
from coleman_assets.sync.fingerprints import cache_by_file
from coleman_core.errors import ColemanError
from coleman_core.history.repository import get_history_directory
from coleman_core.policies import POLICIES
from coleman_core.replay.engine import replay_history
from coleman_core.replay.options import ReplayOptions
from coleman_core.replay.repository import Replay, list_replay_directories, read_replay
from coleman_core.replay.result_schema import RESULT_COLUMNS, TOP_K_SCORE_COLUMNS
from coleman_core.replay.validation import validate_replays
from coleman_core.replay.variant_scores import summarize_variants
from coleman_core.store.directory_locks import acquire_shared_lock
from coleman_core.store.workspace import Workspace

_POLICIES_WITH_ASSETS = ("random", "ucb", "adaptive")
_PAPER_GRID = {
    "policies": ["random", "greedy", "epsilon-greedy", "ucb", "frrmab"],
    "rewards": ["rnfail", "timerank"],
    "budgets": [0.1, 0.5, 0.8],
    "seeds": 30,
}
_SUMMARY_COLUMNS = ("parameters", "reward", "budget_mode", "budget", "napfd", "napfd_sd", "apfdc", "apfdc_sd")

_read_replay = cache_by_file(read_replay, "complete.json")


def _build_metadata(workspace: Workspace, result: Replay) -> Metadata:
    first_row, history = result.summary[0], result.manifest.history
    rows = (
        {"policy": row.policy + " (reads the answer)" * row.reference}
        | {name: getattr(row, name) for name in (*_SUMMARY_COLUMNS, *(TOP_K_SCORE_COLUMNS if row.top_k else ()))}
        for row in result.summary
    )
    variants = pl.DataFrame()
    with suppress(ColemanError, OSError, pl.exceptions.PolarsError):  # The check reports it.
        variants = summarize_variants(workspace, result)
    return {
        **(first_row.model_dump(include={"napfd", "apfdc"}) if len(result.summary) == 1 else {}),
        "history version": history.version,
        "dagster/row_count": result.manifest.rows,
        **first_row.model_dump(include={"seeds", "failing_builds", "feedback"}),
        "generated": history.generated,
        "jobs grouped": history.grouped,
        "identity": result.identity,
        "path": result.results_directory,
        **build_table_metadata("summary", pl.DataFrame(rows, infer_schema_length=None)),
        **(build_table_metadata("variants", variants) if len(variants) else {}),
    }


def _build_result(workspace: Workspace, result: Replay) -> StoredResult:
    return StoredResult(
        result.identity, result.directory, partial(_build_metadata, workspace, result), result.manifest.history.identity
    )


def _get_owning_policy(result: Replay) -> str | None:
    """Return the policy whose asset shows the replay, or None if `grid_results` does."""
    policy, *others = {setting.policy for setting in result.manifest.settings}
    return policy if policy in _POLICIES_WITH_ASSETS and not others and result.manifest.requested_by != "grid" else None


def _list_results(policy: str | None, workspace: Workspace, name: str) -> list[StoredResult]:
    """A replay that a report made for itself belongs to no asset."""
    # Reports of store format 1 did not mark their replays.
    compared = {each.replay for report in list_comparisons(workspace, name) for each in report.manifest.subject.inputs}
    with acquire_shared_lock(get_history_directory(workspace, name)):
        replays = []
        for directory in list_replay_directories(workspace, name):
            with suppress(ColemanError):  # The check reports it.
                replays.append(_read_replay(directory))
        replays.sort(key=lambda each: (each.manifest.history.version, each.directory.stat().st_mtime))

    def is_owned(result: Replay) -> bool:
        is_internal = result.manifest.requested_by == "comparison" or (
            result.manifest.requested_by is None and result.identity in compared
        )
        return not is_internal and _get_owning_policy(result) == policy

    return [_build_result(workspace, result)._replace(is_default=is_owned(result)) for result in replays]


def _prepare_step(policy: str | None, step: Step) -> Callable[[str], StoredResult]:
    options = parse_step_options(step, ReplayOptions, **({"policies": [policy]} if policy else {}))
    return lambda name: _build_result(
        step.workspace, replay_history(step.workspace, name, options, requested_by=None if policy else "grid")
    )


def _load_inputs(result: StoredResult) -> Mapping[str, str]:
    history = _read_replay(result.path).manifest.history
    return {history.name: history.identity}


def _build_asset(name: str, policy: str | None, description: str) -> StoredAsset:
    return StoredAsset(
        dg.AssetSpec(
            name,
            description=description,
            deps=[NATIVE_PARQUET.key],
            group_name=GROUP,
            kinds={"parquet"},
            metadata=build_schema_metadata(RESULT_COLUMNS),
            partitions_def=HISTORIES,
            automation_condition=build_refresh_condition(name),
        ),
        directory="replays",
        list_results=partial(_list_results, policy),
        prepare_step=partial(_prepare_step, policy),
        checks=[
            build_validation_check(
                "results",
                "Stored results are unchanged, and replaying the history gives them again.",
                partial(validate_replays, policy=policy),
            ),
            build_staleness_check(_load_inputs),
        ],
        tracked_input=NATIVE_PARQUET,
        config_schema=build_config_schema(ReplayOptions, exclude={"policies"})
        if policy
        else build_config_schema(ReplayOptions, _PAPER_GRID),
    )


POLICY_RESULTS = [
    _build_asset(
        f"{policy}_results",
        policy,
        f"The history replayed under `{policy}`, with a row for each run and build: {POLICIES[policy].summary}",
    )
    for policy in _POLICIES_WITH_ASSETS
]
GRID_RESULTS = _build_asset(
    "grid_results", None, "Any policies, rewards, budgets and seeds. By default, the 900 runs of a COLEMAN paper."
)
