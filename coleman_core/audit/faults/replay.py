"""Mutations of replays. `ci` was replayed by a user's policy, which has no checkpoint, and by `ucb`."""

import shutil
from collections.abc import Callable
from pathlib import Path

import polars as pl

from coleman_core.audit.mutators import (
    MutationsByRule,
    Mutator,
    build_faults,
    drop_first_row,
    edit_document,
    encode_parquet,
    find_first_path,
    get_entry_directory,
    remove_path,
    replace_file,
    rewrite_and_update_digests,
    set_columns,
    set_fields,
    swap_paths,
    transform_table,
    truncate_parquet,
)
from coleman_core.replay.repository import BATCH_MANIFEST_NAME, ROWS_FILE_NAME, open_batch, read_replay
from coleman_core.replay.summary import summarize_config, summarize_runs
from coleman_core.simulation.checkpoints import CHECKPOINT_FILE_NAME, write_checkpoint
from coleman_core.store.file_records import compute_file_records

_VERSION = "replays/ci/*"
_GRID = f"{_VERSION}/grids/*"
_COMPLETE, _RESULTS = f"{_GRID}/complete.json", f"{_GRID}/results/000000.parquet"


def _find_batch(version: Path, policy: str) -> Path:
    return next(
        directory for directory in version.glob("runs/*/*") if open_batch(directory).manifest.setting.policy == policy
    )


def _mutate_batch_file(name: str, mutate: Mutator, policy: str = "ucb") -> Mutator:
    return lambda version: mutate(_find_batch(version, policy) / name)


def _mutate_rows_and_means(mutate: Mutator, policy: str = "ucb") -> Mutator:
    """Return a mutator of a batch's rows and the results, which also recomputes the run means and the summary."""

    def apply_mutation(version: Path) -> None:
        batch, grid = open_batch(_find_batch(version, policy)), find_first_path(version, "grids/*")
        mutate(batch.directory / ROWS_FILE_NAME)
        run_means = summarize_runs(
            pl.read_parquet(batch.directory / ROWS_FILE_NAME, glob=False), batch.manifest.seeds.range
        )
        set_fields(tallies=[means.model_dump() for means in run_means])(batch.directory / BATCH_MANIFEST_NAME)
        index = read_replay(grid).manifest.settings.index(batch.manifest.setting)
        set_fields(f"summary.{index}", **summarize_config(batch.manifest.setting, run_means).model_dump())(
            grid / "complete.json"
        )

    return apply_mutation


def _mutate_results(mutate: Mutator) -> Mutator:
    """Return a mutator of a results file, which updates the grid's manifest and leaves the batches unchanged."""

    def apply_mutation(path: Path) -> None:
        mutate(path)
        files = {f"results/{name}": record.model_dump() for name, record in compute_file_records(path.parent).items()}
        set_fields(files=files)(path.parents[1] / "complete.json")

    return apply_mutation


def _transform_results(transform: Callable[[pl.DataFrame], pl.DataFrame]) -> Mutator:
    return _mutate_results(
        lambda path: replace_file(path, encode_parquet(transform(pl.read_parquet(path, glob=False))))
    )


def _copy_first_seed_state(path: Path) -> None:
    batch, scratch_path = open_batch(path.parent), path.with_name(".scratch")
    seeds = batch.manifest.seeds.range
    checkpoint = batch.read_checkpoint(seeds)
    write_checkpoint(scratch_path, checkpoint._replace(states=dict.fromkeys(seeds, checkpoint.states[seeds[0]])))
    rewrite_and_update_digests(path, scratch_path.read_bytes())


def _copy_user_policy_scores(path: Path) -> None:
    """Replace the rows with those of the user's policy, but keep the `policy` and `parameters` columns."""
    other_rows = pl.read_parquet(_find_batch(path.parents[3], "longest.py") / ROWS_FILE_NAME, glob=False)
    transform_table(lambda rows: other_rows.with_columns(rows.select("policy", "parameters")))(path)


def _mutate_history(pattern: str, mutate: Mutator) -> Mutator:
    return lambda path: mutate(find_first_path(get_entry_directory(path).parents[1], pattern))


_raise_scores = set_columns(napfd=pl.col("napfd") * 0.5 + 0.5)
_replace_last_row_with_first = transform_table(lambda rows: pl.concat([rows[:1], rows[:-1]]))

_MUTATIONS: MutationsByRule = {
    "replay.scores": [
        ("a better score, with its means", _VERSION, _mutate_rows_and_means(_raise_scores)),
        (
            "passing builds scored as 1",
            _VERSION,
            _mutate_rows_and_means(set_columns(apfdc=pl.col("apfdc").fill_null(1))),
        ),
        (
            "a zero instead of a missing time",
            _VERSION,
            _mutate_rows_and_means(transform_table(lambda rows: rows.fill_null(0))),
        ),
        ("another policy's scores", _VERSION, _mutate_rows_and_means(_copy_user_policy_scores)),
    ],
    "replay.impossible": [
        ("a better score for a user's policy", _VERSION, _mutate_rows_and_means(_raise_scores, "longest.py")),
        (
            "missed failures hidden",
            _VERSION,
            _mutate_rows_and_means(set_columns(missed=pl.col("missed") * 0), "longest.py"),
        ),
    ],
    "replay.rows": [
        ("a dropped row", _VERSION, _mutate_batch_file(ROWS_FILE_NAME, drop_first_row)),
        ("a duplicate row", _VERSION, _mutate_rows_and_means(_replace_last_row_with_first)),
        ("builds with fewer failures", _VERSION, _mutate_rows_and_means(set_columns(failures=pl.col("failures") * 0))),
        ("rows labelled with another budget", _VERSION, _mutate_rows_and_means(set_columns(budget=0.1))),
    ],
    "replay.checkpoint": [
        ("another seed's state", _VERSION, _mutate_batch_file(CHECKPOINT_FILE_NAME, _copy_first_seed_state)),
        ("an omitted checkpoint", _VERSION, _mutate_batch_file(BATCH_MANIFEST_NAME, set_fields(checkpoint=None))),
    ],
    "replay.unreadable": [
        ("rows that are not Parquet", _VERSION, _mutate_batch_file(ROWS_FILE_NAME, truncate_parquet)),
        (
            "rows without a column",
            _VERSION,
            _mutate_batch_file(ROWS_FILE_NAME, transform_table(lambda rows: rows.drop("missed"))),
        ),
        (
            "a checkpoint without its index",
            _VERSION,
            _mutate_batch_file(CHECKPOINT_FILE_NAME, transform_table(lambda table: table)),
        ),
    ],
    "replay.tallies": [
        ("a run's mean", _VERSION, _mutate_batch_file(BATCH_MANIFEST_NAME, set_fields("tallies.0", napfd=0.99)))
    ],
    "replay.misplaced-batch": [
        (
            "a batch with another budget",
            _VERSION,
            _mutate_batch_file(BATCH_MANIFEST_NAME, set_fields("setting", budget=0.1)),
        ),
        ("batches swapped between policies", _VERSION, lambda path: swap_paths(*path.glob("runs/*/*"))),
        (
            "a batch copied to other seeds",
            f"{_VERSION}/runs/*/*",
            lambda path: shutil.copytree(path, path.with_name("44-45")),
        ),
    ],
    "replay.results": [
        (
            "a better score in the results alone",
            _RESULTS,
            _transform_results(lambda rows: rows.with_columns(napfd=1.0)),
        ),
        ("a run dropped from the results", _RESULTS, _transform_results(lambda rows: rows.filter(seed=42))),
        ("swapped results", _RESULTS, _mutate_results(lambda path: swap_paths(path, path.with_stem("000001")))),
        (
            "duplicate results",
            _RESULTS,
            _mutate_results(lambda path: replace_file(path.with_stem("000002"), path.read_bytes())),
        ),
        ("a policy dropped from the results", f"{_GRID}/results/000001.parquet", _mutate_results(remove_path)),
        ("a deleted batch", f"{_VERSION}/runs/*", remove_path),
    ],
    "replay.summary": [
        ("a better summary", _COMPLETE, set_fields("summary.0", napfd=0.99)),
        ("a policy dropped from the summary", _COMPLETE, edit_document(lambda body: body["summary"].pop())),
        ("a changed count of rows", _COMPLETE, set_fields(rows=1000)),
    ],
    "replay.identity": [
        ("more seeds than were run", _COMPLETE, set_fields("seeds", count=30)),
        ("a renamed directory", _GRID, lambda path: path.rename(path.with_name("0" * 20))),
    ],
    "replay.history": [
        ("a changed copy of the history's manifest", _COMPLETE, set_fields("history", grouped=True)),
        ("the history's last version deleted", _VERSION, _mutate_history("histories/ci/000002", remove_path)),
        ("the history deleted", _VERSION, _mutate_history("histories/ci", remove_path)),
        (
            "a batch of an earlier version",
            _VERSION,
            _mutate_batch_file(BATCH_MANIFEST_NAME, set_fields(history_version=1)),
        ),
    ],
    "replay.stray-file": [
        ("an unlisted file", _RESULTS, lambda path: replace_file(path.with_stem("copy"), path.read_bytes()))
    ],
}
FAULTS = build_faults("replay", _MUTATIONS)
