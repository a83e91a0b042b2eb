"""Runs a comparison: computes the missing replays, then publishes the report."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from coleman_core import __version__, progress
from coleman_core.comparison.analysis.policy_variants import build_variants
from coleman_core.comparison.options import ComparisonOptions, build_config, build_grid
from coleman_core.comparison.repository import (
    MANIFEST_FILE,
    Comparison,
    ComparisonInput,
    ComparisonKey,
    ComparisonManifest,
    compute_generator_digest,
    get_comparison_directory,
    open_comparison,
)
from coleman_core.errors import ColemanError
from coleman_core.history.repository import History
from coleman_core.replay.engine import open_replayable_history, replay_history
from coleman_core.replay.grid import expand_grid
from coleman_core.replay.reclaiming import reclaim_earlier_versions
from coleman_core.replay.repository import Replay
from coleman_core.simulation.run_config import RunSpec
from coleman_core.simulation.runner import get_context_columns
from coleman_core.store.artifacts import publish_artifact
from coleman_core.store.directory_locks import acquire_shared_lock
from coleman_core.store.file_records import compute_file_records
from coleman_core.store.workspace import Workspace

MAX_VARIANTS = 40


def compare_policies(
    workspace: Workspace, history_names: Sequence[str], options: ComparisonOptions | None = None
) -> Comparison:
    """Each of `history_names` is `NAME` or `NAME:VERSION`. Returns the stored comparison if it exists."""
    options = options or ComparisonOptions()
    plans = expand_grid(build_grid(options))
    histories = _open_histories(workspace, history_names, plans)
    _check_variant_count(options, plans)
    with ExitStack() as stack:
        for history in histories:
            stack.enter_context(acquire_shared_lock(history.root))
        comparison = _open_or_publish_comparison(workspace, histories, options, plans)
    # The earliest version of each history, so that the same call finds all of its replays again.
    for history in {each.name: each for each in sorted(histories, key=lambda each: -each.manifest.version)}.values():
        reclaim_earlier_versions(workspace, history)
    return comparison


def _open_or_publish_comparison(
    workspace: Workspace, histories: Sequence[History], options: ComparisonOptions, plans: Sequence[RunSpec]
) -> Comparison:
    grid = build_grid(options)
    replays = [
        (
            history,
            replay_history(workspace, f"{history.name}:{history.manifest.version}", grid, requested_by="comparison"),
        )
        for history in histories
    ]
    key = _build_key(options, plans, replays)
    directory = get_comparison_directory(workspace, key.identity)
    if not directory.exists():
        publish_artifact(workspace, directory, MANIFEST_FILE, partial(_write_report, key, replays))
    return open_comparison(directory)


def _open_histories(workspace: Workspace, history_names: Sequence[str], plans: Sequence[RunSpec]) -> list[History]:
    """Validate every history before the first replay, so that invalid input fails early and stores nothing."""
    opened = (open_replayable_history(workspace, name) for name in history_names)
    histories = list({(history.name, history.manifest.version): history for history in opened}.values())
    if not histories:
        raise ColemanError("Specify at least one history. `coleman history list` lists them.")
    for history in histories:
        for plan in plans:
            get_context_columns(plan, history.manifest.context)
    return histories


def _check_variant_count(options: ComparisonOptions, plans: Sequence[RunSpec]) -> None:
    contestants = build_config(options, plans, has_durations=True).policies
    variant_count = len(build_variants([plan.config for plan in plans], contestants))
    if variant_count > MAX_VARIANTS:
        raise ColemanError(
            f"The options give {variant_count} combinations of policy, reward and parameters, which exceeds the "
            f"limit of {MAX_VARIANTS} per report. Split them into several comparisons."
        )


def _build_key(
    options: ComparisonOptions, plans: Sequence[RunSpec], replays: Sequence[tuple[History, Replay]]
) -> ComparisonKey:
    summaries = (result.summary[0] for _, result in replays)
    has_durations = all(summary.apfdc is not None for summary in summaries if summary.failing_builds)
    inputs = tuple(
        ComparisonInput(
            name=history.name, version=history.manifest.version, history=history.identity, replay=result.identity
        )
        for history, result in replays
    )
    config = build_config(options, plans, has_durations=has_durations)
    return ComparisonKey(edition=compute_generator_digest(), question=config, inputs=inputs)


def _write_report(key: ComparisonKey, replays: Sequence[tuple[History, Replay]], directory: Path) -> ComparisonManifest:
    # Importing scipy and matplotlib takes over a second, and is unnecessary when the report is already stored.
    from coleman_core.comparison.analysis.tabulation import build_tables
    from coleman_core.comparison.report.renderer import build_policy_content
    from coleman_core.comparison.report.writer import write_report

    with progress.track_task("Computing the statistics"):
        summary, content = build_policy_content(key, build_tables(replays, key.question))
    write_report(content, directory)
    return ComparisonManifest(
        identity=key.identity,
        subject=key,
        lead=summary.lead,
        saving=summary.saving,
        cautions=summary.cautions,
        files=compute_file_records(directory),
        package_version=__version__,
    )
