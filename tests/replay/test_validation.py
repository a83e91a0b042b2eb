"""Each rule against a mutation after which every digest and checksum is recomputed."""

import json
import shutil

import polars as pl
import pytest

from coleman_core.replay.engine import replay_history
from coleman_core.replay.options import ReplayOptions
from coleman_core.replay.repository import list_batch_directories
from coleman_core.replay.summary import summarize_config, summarize_runs
from coleman_core.replay.validation import validate_replays
from coleman_core.simulation.checkpoints import read_checkpoint, write_checkpoint
from coleman_core.store.documents import encode_with_checksum
from coleman_core.store.file_records import compute_file_record
from coleman_core.store.workspace import Workspace
from tests.replay.support import SMOOTHING_POLICY, generate_builds, import_builds
from tests.support import flip_byte, snapshot_files

SEEDS = range(42, 44)


def edit_manifest(path, change):
    body = json.loads(path.read_bytes())
    del body["seal"]
    change(body)
    path.write_bytes(encode_with_checksum(body))


class StoredReplay:
    def __init__(self, workspace, policy="ucb"):
        import_builds(workspace, "h", generate_builds(8))
        self.workspace, self.replay = (
            workspace,
            replay_history(workspace, "h", ReplayOptions(policies=[policy], seeds=2)),
        )
        (self.batch,) = list_batch_directories(workspace, "h")
        self.rows, self.results = self.batch / "rows.parquet", self.replay.results_directory / "000000.parquet"
        self.batch_manifest, self.replay_manifest = self.batch / "batch.json", self.replay.directory / "complete.json"

    def update_checksums(self):
        files = {
            name: compute_file_record(self.batch / f"{name}.parquet").model_dump()
            for name in ("rows", "checkpoint")
            if (self.batch / f"{name}.parquet").exists()
        }
        edit_manifest(self.batch_manifest, lambda body: body.update(files))
        results = {
            f"results/{path.name}": compute_file_record(path).model_dump()
            for path in self.replay.results_directory.iterdir()
        }
        edit_manifest(self.replay_manifest, lambda body: body.update(files=results))

    def change_rows(self, change, paths=None):
        rows = change(pl.read_parquet(self.rows))
        for path in paths or (self.rows, self.results):
            path.unlink()
            rows.write_parquet(path)
        if len(rows) == self.replay.row_count and not paths:
            run_summaries = summarize_runs(rows, SEEDS)
            summary = summarize_config(self.replay.manifest.settings[0], run_summaries)
            edit_manifest(
                self.batch_manifest, lambda body: body.update(tallies=[run.model_dump() for run in run_summaries])
            )
            edit_manifest(self.replay_manifest, lambda body: body.update(summary=[summary.model_dump()]))
        self.update_checksums()

    def change_checkpoint(self):
        checkpoint = read_checkpoint(self.batch / "checkpoint.parquet", SEEDS)
        write_checkpoint(
            self.batch / "checkpoint.parquet", checkpoint._replace(states=dict.fromkeys(SEEDS, checkpoint.states[42]))
        )
        self.update_checksums()

    def overwrite(self, path, write):
        write(path)
        self.update_checksums()

    def collect_finding_ids(self):
        return {finding.id for finding in validate_replays(self.workspace, "h")}


def inflate_napfd(rows):
    return rows.with_columns(pl.col("napfd") + 0.01)


MUTATIONS = {
    "a changed score": (lambda store: store.change_rows(inflate_napfd), "replay.scores"),
    "a zero for a null": (lambda store: store.change_rows(lambda rows: rows.fill_null(0)), "replay.scores"),
    "a dropped row": (lambda store: store.change_rows(lambda rows: rows[1:]), "replay.rows"),
    "a repeated row": (lambda store: store.change_rows(lambda rows: pl.concat([rows[:1], rows[:-1]])), "replay.rows"),
    "a changed build": (
        lambda store: store.change_rows(lambda rows: rows.with_columns(pl.col("tests") + 1)),
        "replay.rows",
    ),
    "a changed verdict": (
        lambda store: store.change_rows(
            lambda rows: rows.with_columns(rows["failures"].clone().scatter(0, 0)), [store.rows, store.results]
        ),
        "replay.rows",
    ),
    "changed results alone": (lambda store: store.change_rows(inflate_napfd, [store.results]), "replay.results"),
    "a dropped run": (
        lambda store: store.change_rows(lambda rows: rows.filter(seed=42), [store.results]),
        "replay.results",
    ),
    "repeated runs": (
        lambda store: store.overwrite(store.results.with_stem("000001"), lambda path: shutil.copy(store.results, path)),
        "replay.results",
    ),
    "runs that are not stored": (lambda store: shutil.rmtree(store.batch), "replay.results"),
    "another seed's state": (StoredReplay.change_checkpoint, "replay.checkpoint"),
    "not Parquet": (
        lambda store: store.overwrite(store.rows, lambda path: path.write_text("PAR1")),
        "replay.unreadable",
    ),
    "other columns": (
        lambda store: store.overwrite(store.rows, pl.DataFrame({"a": [1]}).write_parquet),
        "replay.unreadable",
    ),
    "no index": (
        lambda store: store.overwrite(store.batch / "checkpoint.parquet", pl.DataFrame({"words": [1.0]}).write_parquet),
        "replay.unreadable",
    ),
    "a run's mean": (
        lambda store: edit_manifest(store.batch_manifest, lambda body: body["tallies"][0].update(napfd=0.99)),
        "replay.tallies replay.summary",
    ),
    "the summary": (
        lambda store: edit_manifest(store.replay_manifest, lambda body: body["summary"][0].update(apfdc=0.99)),
        "replay.summary",
    ),
    "the row count": (
        lambda store: edit_manifest(store.replay_manifest, lambda body: body.update(rows=17)),
        "replay.summary",
    ),
    "a batch's budget": (
        lambda store: edit_manifest(store.batch_manifest, lambda body: body["setting"].update(budget=0.1)),
        "replay.misplaced-batch",
    ),
    "a replay's seeds": (
        lambda store: edit_manifest(store.replay_manifest, lambda body: body["seeds"].update(count=30)),
        "replay.identity",
    ),
    "the history's copy": (
        lambda store: edit_manifest(store.replay_manifest, lambda body: body["history"].update(grouped=True)),
        "replay.history",
    ),
    "no history": (lambda store: shutil.rmtree(store.workspace.output / "histories"), "replay.history"),
    "a stray file": (lambda store: shutil.copy(store.results, store.results.with_stem("copy")), "replay.stray-file"),
    "a flipped checkpoint": (lambda store: flip_byte(store.batch / "checkpoint.parquet"), "store.changed-file"),
    "flipped rows": (lambda store: flip_byte(store.rows), "store.changed-file"),
    "no manifest": (lambda store: store.replay_manifest.unlink(), "store.missing-file"),
}


@pytest.mark.parametrize("mutation", MUTATIONS)
def test_validate_replays_detects_mutation(workspace, mutation):
    store, (mutate, expected_ids) = StoredReplay(workspace), MUTATIONS[mutation]
    mutate(store)
    assert store.collect_finding_ids() == set(expected_ids.split())


def test_validate_replays_filters_by_policy_but_reports_unreadable_manifest(workspace):
    store = StoredReplay(workspace)
    store.change_rows(inflate_napfd)
    assert [len(validate_replays(workspace, "h", policy)) for policy in ("ucb", "random")] == [1, 0]
    flip_byte(store.batch_manifest)
    assert [finding.path for finding in validate_replays(workspace, "h", "random")] == [str(store.batch_manifest)]


def test_validate_replays_checks_user_policy_rows_without_running_it(workspace, tmp_path):
    (tmp_path / "mine.py").write_text(SMOOTHING_POLICY)
    store = StoredReplay(workspace, str(tmp_path / "mine.py"))
    (tmp_path / "mine.py").unlink()
    assert store.collect_finding_ids() == set()
    store.change_rows(inflate_napfd)
    assert store.collect_finding_ids() == {"replay.impossible"}


def test_validate_replays_accepts_copy_from_other_release_and_only_reads(workspace, tmp_path):
    store = StoredReplay(workspace)
    for path in (store.batch_manifest, store.replay_manifest):
        edit_manifest(path, lambda body: body.update(package_version="9.9"))
    for directory in [path for path in (workspace.output / "replays").rglob("*") if path.is_dir()]:
        (directory / ".DS_Store").touch()
    copy = Workspace.open(shutil.copytree(workspace.home, tmp_path / "elsewhere"))
    shutil.rmtree(workspace.home)
    before = snapshot_files(copy.home)
    assert validate_replays(copy, "h") == []
    assert snapshot_files(copy.home) == before
