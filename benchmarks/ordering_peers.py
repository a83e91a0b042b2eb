"""The orders that testhunch and pytest-ranking give a history's failing builds, computed by their own code."""

import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

import polars as pl
from uv import find_uv_bin

REQUIREMENTS = ("testhunch==0.6.0", "pytest-ranking==0.3.4", "pytest-split==0.11.0")


class Job(NamedTuple):
    build: int
    names: list[str]
    seconds: list[float]
    failed: list[int]


class Peer(Protocol):
    def order_names(self, names: Sequence[str], paths: Sequence[str]) -> list[str]: ...

    def learn_job(self, job: Job) -> None: ...


def install_peers(directory: Path) -> None:
    """Outside the environment, where pytest would load them as plug-ins."""
    subprocess.run(
        [find_uv_bin(), "pip", "install", "-q", "--no-deps", f"--target={directory}", *REQUIREMENTS], check=True
    )
    sys.path.append(str(directory))


class Testhunch:
    """It ranks only the tests that it knows, so new ones go first."""

    def __init__(self) -> None:
        self._cases: dict[str, list[Any]] = {}  # runs, failures, the last failure, its priority, and total milliseconds
        self._build_count = 0

    def order_names(self, names: Sequence[str], paths: Sequence[str]) -> list[str]:
        from testhunch.models import CaseHistory, History
        from testhunch.prioritize import rank

        known = {name: self._cases[name] for name in names if name in self._cases}
        cases = tuple(CaseHistory(name, None, *case[:4], case[4] / case[0]) for name, case in known.items())
        return [name for name in names if name not in known] + [
            test.key for test in rank(History(self._build_count, cases), paths)
        ]

    def learn_job(self, job: Job) -> None:
        from testhunch.prioritize import add_failure

        for name, seconds, failed in zip(job.names, job.seconds, job.failed, strict=True):
            case = self._cases.setdefault(name, [0, 0, None, 0.0, 0.0])
            case[0], case[1], case[4] = case[0] + 1, case[1] + failed, case[4] + 1000 * seconds
            if failed:
                case[2:4] = add_failure(case[2], case[3], self._build_count)
        self._build_count += 1


class PytestRanking:
    """Weights 1-1-1. It sees every changed path, and not only Python files."""

    def __init__(self) -> None:
        values: dict[str, Any] = {}
        self._config = SimpleNamespace(cache=SimpleNamespace(get=values.get, set=values.__setitem__))

    def order_names(self, names: Sequence[str], paths: Sequence[str]) -> list[str]:
        from pytest_ranking.change_tracker import changeTracker, tokenize
        from pytest_ranking.const import LEVEL
        from pytest_ranking.plugin import RTPRunner

        tracker, runner = object.__new__(changeTracker), object.__new__(RTPRunner)
        tokens = {token for path in paths for token in tokenize(path)}
        vars(tracker).update(pytest_config=self._config, delta=tokens, num_delta_files=len(paths), runtime=0)
        vars(runner).update(
            config=self._config, weights=[1 / 3] * 3, level=LEVEL.PUT, replay_file=None, chgtracker=tracker, log={}
        )
        runner.run_rtp(items := [SimpleNamespace(nodeid=name, get_closest_marker=lambda name: None) for name in names])
        return [item.nodeid for item in items]

    def learn_job(self, job: Job) -> None:
        from pytest_ranking.const import DEFAULT_HIST_LEN
        from pytest_ranking.plugin import compute_test_features

        reports = [
            SimpleNamespace(nodeid=name, duration=seconds, outcome="failed" if failed else "passed")
            for name, seconds, failed in zip(job.names, job.seconds, job.failed, strict=True)
        ]
        compute_test_features(self._config, reports, DEFAULT_HIST_LEN)


def iterate_groups(native: pl.DataFrame) -> Iterator[list[Job]]:
    for group in native.sort("BuildId", "Position").partition_by("Group"):
        jobs = group.group_by("BuildId", maintain_order=True).agg("Name", "Duration", "Verdict")
        yield [Job(*row) for row in jobs.iter_rows()]


def apply_peer_order(peer: Peer, native: pl.DataFrame, changed_paths: Mapping[int, list[str]]) -> pl.DataFrame:
    """Return `native` with the peer's order as each failing build's Position."""
    rows = []
    for jobs in iterate_groups(native):
        for job in filter(lambda job: any(job.failed), jobs):
            order = peer.order_names(list(dict.fromkeys(job.names)), changed_paths.get(job.build, []))
            rows += [(job.build, name, rank) for rank, name in enumerate(order)]
        for job in jobs:
            peer.learn_job(job)
    ranks = pl.DataFrame(rows, ["BuildId", "Name", "rank"], orient="row")
    return native.join(ranks, ["BuildId", "Name"], "left", maintain_order="left").with_columns(
        Position=pl.coalesce("rank", "Position")
    )
