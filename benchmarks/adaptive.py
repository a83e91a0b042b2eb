"""The tables of docs/adaptive.md: parameters chosen leaving one history out, then other histories as a check."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.timing import SHARED_DIRECTORY, create_scratch_workspace
from coleman_core.history.importer import add_history
from coleman_core.history.models import ImportOptions
from coleman_core.history.request import ImportRequest
from coleman_core.history.synthetic import add_synthetic_history
from coleman_core.replay.engine import replay_history
from coleman_core.replay.options import ReplayOptions
from coleman_core.store.workspace import Workspace

HISTORIES = {
    "retrofit": "coleman/retrofit.parquet",
    "druid": "coleman/druid.parquet",
    "jade4j": "changes/jade4j/runs.parquet",  # It has the groups, so no job learns from a sibling.
    "iofrol": "retecs/iofrol.csv",
}
PUBLISHED = ("ucb", "frrmab", "recently-failed")
CANDIDATES = {"overhead": (0.5, 1, 2), "confidence": (0.5, 1, 2), "rotation": (0, 0.25, 0.5)}
SEED_COUNT = 30

Condition = tuple[float, str]  # a budget and a kind of feedback
CONDITIONS: list[Condition] = [(0.1, "budget"), (0.5, "budget"), (0.8, "budget"), (1, "full")]
ScorePair = tuple[float, float]  # NAPFD and APFDc
Scores = dict[str, dict[Condition, ScorePair]]  # by policy or, in a sweep, by parameters


class HistoryShape(NamedTuple):
    tests: int
    builds: int
    jobs: int = 1  # of a build, which run at the same time
    repeats: int = 1  # of each test in a job
    selection_rate: float = 1.0  # the share of tests that a job runs
    median_seconds: float = 0.3  # seconds, which are rounded to the millisecond
    duration_exponent: float = 0.0  # a test's failure weight is proportional to its duration to this power
    regression_rate: float = 0.1  # new regressions per build
    mean_fix_builds: float = 3.0  # builds until a regression is fixed
    flaky_rate: float = 0.05  # flaky failures per job


SHAPES = {
    "20 tests, 60 builds": HistoryShape(20, 60, regression_rate=0.2),
    "4 jobs a build, repeats, many zeros": HistoryShape(150, 400, jobs=4, repeats=2, median_seconds=0.001),
    "2,000 tests, long flaky ones": HistoryShape(2000, 300, duration_exponent=1.0, flaky_rate=0.4),
    "failures that never last": HistoryShape(300, 1000, mean_fix_builds=1.0, duration_exponent=0.5),
    "a fifth of the tests a build, many failing": HistoryShape(
        1500, 300, selection_rate=0.2, median_seconds=60, regression_rate=8, mean_fix_builds=20
    ),
}


def measure_scores(name: str, policies: Sequence[str], sweep: Mapping[str, Sequence[float]] | None = None) -> Scores:
    scores: Scores = {}
    for budget, feedback in CONDITIONS:
        options = ReplayOptions(
            policies=policies, budgets=[budget], seeds=SEED_COUNT, feedback=feedback, parameters=sweep or {}
        )
        for row in replay_history(Workspace.open(), name, options).summary:
            assert row.napfd is not None and row.apfdc is not None
            scores.setdefault(row.parameters if sweep else row.policy, {})[budget, feedback] = row.napfd, row.apfdc
    return scores


def select_parameters(sweeps: Mapping[str, Scores], others: Mapping[str, Scores], left_out: str) -> str:
    """Of the parameters that are least often behind a published policy at budget 0.5, those that close most gap."""
    names, half = [name for name in sweeps if name != left_out], (0.5, "budget")

    def compute_sort_key(key: str) -> tuple[int, float]:
        pairs = (zip(sweeps[name][key][half], get_best_published(others[name], half), strict=True) for name in names)
        win_count = sum(ours >= theirs for pair in pairs for ours, theirs in pair)
        return win_count, fmean(
            compute_closed_gap(others[name] | sweeps[name], key, each) for name in names for each in CONDITIONS
        )

    return max(sweeps[names[0]], key=compute_sort_key)


def get_best_published(scores: Scores, condition: Condition) -> ScorePair:
    napfd, apfdc = zip(*(scores[policy][condition] for policy in PUBLISHED), strict=True)
    return max(napfd), max(apfdc)


def compute_closed_gap(scores: Scores, policy: str, condition: Condition) -> float:
    published = get_best_published(scores, condition)[1]
    return (scores[policy][condition][1] - published) / (scores["hindsight"][condition][1] - published)


def generate_history(shape: HistoryShape) -> pl.DataFrame:
    random = np.random.default_rng(43)
    seconds = shape.median_seconds * random.lognormal(0, 1.8, shape.tests)
    failure_weights = random.lognormal(0, 2, shape.tests) * seconds**shape.duration_exponent
    failure_weights /= failure_weights.sum()
    first_builds = np.where(random.random(shape.tests) < 0.3, random.integers(shape.builds, size=shape.tests), 0)
    is_failing, jobs = np.zeros(shape.tests, bool), []
    for build in range(shape.builds):
        is_failing &= random.random(shape.tests) > 1 / shape.mean_fix_builds
        for first in random.choice(shape.tests, random.poisson(shape.regression_rate), p=failure_weights):
            is_failing[first : first + random.geometric(0.5)] = True
        for _ in range(shape.jobs):
            tests = np.flatnonzero(
                (first_builds <= build) & (random.random(shape.tests) < shape.selection_rate)
            ).repeat(shape.repeats)
            speed = random.lognormal(0, 0.3) * random.lognormal(0, 0.3, len(tests))
            failed = is_failing[tests] | (
                random.random(len(tests)) < shape.flaky_rate * failure_weights[tests] / shape.repeats
            )
            job = {"Name": tests, "Duration": (seconds[tests] * speed).round(3), "Verdict": failed.astype(int)}
            jobs.append(pl.DataFrame({"BuildId": len(jobs) + 1, "commit": build, **job}))
    return pl.concat(jobs)


def import_holdout_histories(workspace: Workspace, directory: Path) -> Iterator[tuple[str, str]]:
    add_history(
        workspace, "hikaricp-20", ImportRequest((str(SHARED_DIRECTORY / "data/rtptorrent/HikariCP-20-jobs.csv"),))
    )
    yield "HikariCP, 20 jobs (4 failing)", "hikaricp-20"
    yield "`coleman history generate`", add_synthetic_history(workspace, "generated").name
    for number, (label, shape) in enumerate(SHAPES.items()):
        generate_history(shape).write_parquet(path := directory / f"shape-{number}.parquet")
        add_history(
            workspace,
            path.stem,
            ImportRequest((str(path),), ImportOptions(generated=True, columns={"group": "commit"})),
        )
        yield label, path.stem


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")
    print(flush=True)


def format_pair(pair: ScorePair) -> str:
    return "/".join(f"{value:.3f}".removeprefix("0") for value in pair)


def format_condition(condition: Condition) -> str:
    return "Full feedback, no budget" if condition[1] == "full" else f"Budget {condition[0]}"


def build_comparison_rows(histories: Mapping[str, Scores], condition: Condition) -> Iterator[list[str]]:
    ours = ("adaptive", "left out")
    for name, scores in histories.items():
        pairs = [get_best_published(scores, condition), *(scores[key][condition] for key in (*ours, "hindsight"))]
        yield [name, *map(format_pair, pairs), *(f"{compute_closed_gap(scores, key, condition):.0%}" for key in ours)]
    means = (fmean(compute_closed_gap(scores, key, condition) for scores in histories.values()) for key in ours)
    yield ["mean", "", "", "", "", *(f"**{mean:.0%}**" for mean in means)]


def main() -> None:
    with create_scratch_workspace() as directory:
        workspace, policies = Workspace.open(), ["adaptive", "hindsight", *PUBLISHED]
        for name, path in HISTORIES.items():
            options = ImportOptions(columns={"group": "Group"} if name == "jade4j" else {})
            add_history(workspace, name, ImportRequest((str(SHARED_DIRECTORY / "data" / path),), options))
        sweeps = {name: measure_scores(name, ["adaptive"], CANDIDATES) for name in HISTORIES}
        real = {name: measure_scores(name, policies) for name in HISTORIES}
        chosen = {name: select_parameters(sweeps, real, name) for name in (*HISTORIES, "none")}
        print_table(["Left out", "Chosen on the others"], chosen.items())
        for name, scores in real.items():
            scores["left out"] = sweeps[name][chosen[name]]
        for condition in CONDITIONS:
            header = ["Best published", "Defaults", "Left out", "`hindsight`", "Gap closed", "Left out"]
            print_table([format_condition(condition), *header], build_comparison_rows(real, condition))
        holdout_scores = {
            label: measure_scores(name, policies) for label, name in import_holdout_histories(workspace, directory)
        }
        print_table(
            ["Best published → `adaptive`", *map(format_condition, CONDITIONS)],
            (
                [
                    label,
                    *(
                        f"{format_pair(get_best_published(s, each))} → {format_pair(s['adaptive'][each])}"
                        for each in CONDITIONS
                    ),
                ]
                for label, s in holdout_scores.items()
            ),
        )


if __name__ == "__main__":
    main()
