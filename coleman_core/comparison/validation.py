"""Validates a stored comparison: its tables against the replays, and its text against its tables."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from coleman_core.comparison.analysis.schemas import Tables
from coleman_core.comparison.repository import (
    IDENTITY_RULE,
    Comparison,
    ComparisonInput,
    compute_generator_digest,
    get_table_filename,
    read_comparison,
)
from coleman_core.history.repository import History, get_history_directory, read_version
from coleman_core.policies import POLICIES
from coleman_core.replay.repository import REPLAY_MANIFEST_NAME, Replay, has_ancestor, open_replay
from coleman_core.replay.successors import locate_replay, truncate_replay
from coleman_core.store.directory_locks import acquire_shared_lock
from coleman_core.store.file_records import verify_file
from coleman_core.store.findings import Finding, Rule, RuleViolationError, collect_findings
from coleman_core.store.workspace import Workspace
from coleman_core.tables.parquet import read_parquet

_REGENERATE_ADVICE = "Move the report's directory out of the store, and run `coleman compare` again."
TABLE_RULE = Rule(
    "comparison.table", "A report's table differs from the one recomputed from its replays.", _REGENERATE_ADVICE
)
TEXT_RULE = Rule(
    "comparison.text",
    "A report's page, sentences, CSV or LaTeX differ from those rendered from its tables.",
    _REGENERATE_ADVICE,
)


def validate_comparison(workspace: Workspace, directory: Path) -> list[Finding]:
    """A report with another generator digest cannot be recomputed: only its checksums and inputs are verified."""
    try:
        comparison = read_comparison(directory)
    except RuleViolationError as error:
        return [error.finding]
    checks = (partial(verify_file, directory / name, record) for name, record in comparison.manifest.files.items())
    return collect_findings(*checks) or collect_findings(partial(_verify_content, workspace, comparison))


def _verify_content(workspace: Workspace, comparison: Comparison) -> None:
    key = comparison.manifest.subject
    with ExitStack() as stack:
        for history_input in key.inputs:
            stack.enter_context(acquire_shared_lock(get_history_directory(workspace, history_input.name)))
        inputs = [_open_input(workspace, comparison, history_input) for history_input in key.inputs]
        if key.edition != compute_generator_digest():
            return
        for _, replay in inputs:
            is_match = comparison.config.matches_replay(replay.manifest.settings, replay.manifest.seeds.count)
            message = "the replay does not match the configuration in the manifest"
            IDENTITY_RULE.require(is_match, comparison.directory / REPLAY_MANIFEST_NAME, message)
        tables = _read_tables(comparison, inputs)
    _verify_text(comparison, tables)


def _read_tables(comparison: Comparison, inputs: list[tuple[History, Replay]]) -> Tables:
    """Verify the tables against the replays, unless a replay's successor does not contain its rows."""
    from coleman_core.comparison.analysis.tabulation import build_tables  # imports scipy
    from coleman_core.comparison.report.verification import read_verified_table

    replays = [(history, own) for history, replay in inputs if (own := _recover_replay(history, replay))]
    if len(replays) < len(inputs):
        names = [Path(name).stem for name in comparison.manifest.files if name.endswith(".parquet")]
        return {name: read_parquet(comparison.directory / get_table_filename(name), TABLE_RULE) for name in names}
    expected = build_tables(replays, comparison.config)
    return {
        name: read_verified_table(TABLE_RULE, comparison.directory, comparison.manifest.files, name, frame)
        for name, frame in expected.items()
    }


def _recover_replay(history: History, replay: Replay) -> Replay | None:
    """`replay` is that of `history`, or its successor. A user's policy need not give the same rows twice."""
    if replay.manifest.history.version == history.manifest.version:
        return replay
    later_history = read_version(history.root, replay.manifest.history.version)
    is_builtin = all(config.policy in POLICIES for config in replay.manifest.settings)
    return truncate_replay(replay, history) if is_builtin and has_ancestor(later_history, history.identity) else None


def _open_input(workspace: Workspace, comparison: Comparison, expected: ComparisonInput) -> tuple[History, Replay]:
    history = read_version(get_history_directory(workspace, expected.name), expected.version)
    message = f"the identity of history {expected.name}:{expected.version} differs from the one in the manifest"
    IDENTITY_RULE.require(history.identity == expected.history, comparison.directory / REPLAY_MANIFEST_NAME, message)
    history.verify_parts("native")
    return history, open_replay(locate_replay(workspace, history, expected.replay))


def _verify_text(comparison: Comparison, tables: Tables) -> None:
    from coleman_core.comparison.report.renderer import build_policy_content
    from coleman_core.comparison.report.verification import verify_rendered_files

    manifest, directory = comparison.manifest, comparison.directory
    summary, content = build_policy_content(manifest.subject, tables)
    is_match = (summary.lead, summary.saving, summary.cautions) == (manifest.lead, manifest.saving, manifest.cautions)
    TEXT_RULE.require(
        is_match, directory / REPLAY_MANIFEST_NAME, "the summary differs from the one rendered from the tables"
    )
    verify_rendered_files(TEXT_RULE, directory, manifest.files, content)
