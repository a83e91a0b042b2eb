"""The table of docs/adaptive.md for histories with changed files, and the fit of the change model's prior weights.

It needs a network, for the peers. Each history is scored with weights that were fitted to the other fourteen.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import polars as pl

from benchmarks.adaptive import print_table
from benchmarks.ordering_peers import PytestRanking, Testhunch, apply_peer_order, install_peers, iterate_groups
from benchmarks.timing import SHARED_DIRECTORY, create_scratch_workspace
from coleman_core.history.importer import add_history
from coleman_core.history.request import build_import_request
from coleman_core.ordering.options import OrderOptions
from coleman_core.policies import adaptive
from coleman_core.policies.adaptive import change_model, layout
from coleman_core.policies.array_types import BoolArray, FloatArray, FloatMatrix
from coleman_core.simulation import kernel_state as ks
from coleman_core.simulation.build_arrays import read_build_arrays
from coleman_core.simulation.runner import Runner, get_context_columns
from coleman_core.store.workspace import Workspace

TIMED_NAMES = ("jade4j", "okhttp", "ratis")
PAIRS_PER_BUILD, NEW_FAILURE_SHARE, RIDGE = 96, 0.3, 0.05


class Pairs(NamedTuple):
    differences: FloatMatrix  # of the features of a failed test and a passed one
    weights: FloatArray


@dataclass
class Subject:
    native: pl.DataFrame
    changes: pl.DataFrame

    def __post_init__(self) -> None:
        """Mark the failing builds in which no failing test had failed on its previous run, and none ever had."""
        last_failed, ever_failed, rows = set[str](), set[str](), []
        for jobs in iterate_groups(self.native):
            failures = [{name for name, failed in zip(job.names, job.failed, strict=True) if failed} for job in jobs]
            rows += [(bool(names), not names & last_failed, not names & ever_failed) for names in failures]
            for job, names in zip(jobs, failures, strict=True):
                last_failed, ever_failed = (last_failed - {*job.names}) | names, ever_failed | names
        is_failing, is_first, is_new = np.array(rows).T
        self.slices: list[BoolArray] = [is_failing, is_failing & is_first, is_failing & is_new]

    def create_runner(
        self, policy: str, with_changes: bool, native: pl.DataFrame | None = None, **options: Any
    ) -> Runner:
        spec = OrderOptions(policy=policy).build_run_spec()
        columns, rows = get_context_columns(spec, ()), (self.native if native is None else native).lazy()
        return Runner(
            spec, read_build_arrays(rows, [columns], changes=self.changes if with_changes else None), columns, **options
        )

    def measure_slices(self, runner: Runner, seeds: Iterable[int] = range(42, 52)) -> FloatArray:
        means = []
        for seed in seeds:
            runner.run_seed(seed)
            means.append([np.nanmean(runner.kernel.metrics[ks.APFDC, mask]) for mask in self.slices])
        return np.mean(means, axis=0)

    def sample_pairs(self) -> Pairs:
        """Each history weighs the same, and its new failures together weigh NEW_FAILURE_SHARE more."""
        runner, generator = self.create_runner("adaptive", True, interpret=True), np.random.default_rng(0)
        differences, weights, (is_failing, _, is_new) = [], [], self.slices

        def record_features(state: Any, scores: FloatArray, budget_share: float) -> None:
            failed, index = (
                runner.kernel.failed[ks.get_build_rows(runner.kernel)],
                runner.kernel.registers[ks.BUILD_INDEX],
            )
            if failed.any() and not failed.all():
                failures, passes = (
                    generator.choice(np.flatnonzero(mask), PAIRS_PER_BUILD) for mask in (failed, ~failed)
                )
                features = state.scratch[layout.LOG_SHARE : layout.LOG_SHARE + layout.CHANGE_FEATURE_COUNT].T
                differences.append(features[failures] - features[passes])
                weights.append(1 / is_failing.sum() + NEW_FAILURE_SHARE * is_new[index] / (is_new.sum() + 5))

        with patch.object(adaptive, "compute_change_scores", record_features):
            runner.run_seed(42)
        return Pairs(np.concatenate(differences), np.repeat(weights, PAIRS_PER_BUILD) / PAIRS_PER_BUILD)


def fit_weights(samples: Iterable[Pairs]) -> FloatArray:
    """Minimize the logistic loss with Newton's method."""
    differences, pair_weights = map(np.concatenate, zip(*samples, strict=True))
    weights = np.zeros(differences.shape[1])
    for _ in range(10):
        errors = 1 / (1 + np.exp(differences @ weights))
        hessian = (differences.T * (errors * (1 - errors) * pair_weights)) @ differences + RIDGE * np.eye(len(weights))
        weights += np.linalg.solve(hessian, differences.T @ (errors * pair_weights) - RIDGE * weights)
    return weights


def measure_subject(subject: Subject, left_out_weights: FloatArray) -> dict[str, FloatArray]:
    scores, paths = {}, dict(subject.changes.group_by("BuildId").agg("Path").rows())
    for label, peer in (("testhunch", Testhunch()), ("pytest-ranking", PytestRanking())):
        scores[label] = subject.measure_slices(
            subject.create_runner("recorded", False, apply_peer_order(peer, subject.native, paths))
        )
    scores["`adaptive` without changes"] = subject.measure_slices(subject.create_runner("adaptive", False))
    with patch.object(change_model, "PRIOR_WEIGHTS", left_out_weights):
        scores["`adaptive`, left out"] = subject.measure_slices(
            subject.create_runner("adaptive", True, interpret=True), [42]
        )
    scores["`adaptive`"] = subject.measure_slices(subject.create_runner("adaptive", True))
    scores["`hindsight`"] = subject.measure_slices(subject.create_runner("hindsight", False))
    return scores


def main() -> None:
    with create_scratch_workspace() as directory:
        install_peers(directory / "peers")
        subjects = {}
        for path in sorted((SHARED_DIRECTORY / "data/changes").glob("*/runs.parquet")):
            request = build_import_request(path, changes=path.with_name("changes.parquet"), columns={"group": "Group"})
            history = add_history(Workspace.open(), path.parent.name, request).history
            subjects[history.name] = Subject(history.scan_native().collect(), history.read_changes())
        samples = {name: subject.sample_pairs() for name, subject in subjects.items()}
        print("Fitted to all:", fit_weights(samples.values()).round(2), end="\n\n")
        scores = {
            name: measure_subject(subject, fit_weights(pairs for other, pairs in samples.items() if other != name))
            for name, subject in subjects.items()
        }
    sets = [name for name in scores if name not in TIMED_NAMES], TIMED_NAMES, ["jade4j"]
    print_table(
        ["All / first / never", "Untimed", "Timed", "jade4j"],
        (
            [
                label,
                *(
                    " / ".join(f"{value:.3f}"[1:] for value in np.mean([scores[name][label] for name in names], 0))
                    for names in sets
                ),
            ]
            for label in scores["jade4j"]
        ),
    )


if __name__ == "__main__":
    main()
