"""Small histories whose expected results can be computed by hand."""

import csv

import numpy as np

from coleman_core.comparison.analysis.tabulation import build_tables
from coleman_core.comparison.options import ComparisonOptions, build_config, build_grid
from coleman_core.history.importer import add_history
from coleman_core.history.models import ImportOptions
from coleman_core.history.repository import open_history
from coleman_core.history.request import ImportRequest
from coleman_core.replay.engine import replay_history
from coleman_core.replay.grid import expand_grid

MINIMAL_OPTIONS = ComparisonOptions(policies=("quickest-first",), seeds=2)


def import_builds(workspace, name, builds, groups=None, generated=False):
    """Each of `builds` is a list of (test, seconds, failed), in the recorded order."""
    path = workspace.home.parent / f"{name}-{len(builds)}.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["BuildId", "Name", "Duration", "Verdict", "Run"])
        for index, build in enumerate(builds):
            group = groups[index] if groups else index
            writer.writerows([index + 1, test, seconds, int(failed), group] for test, seconds, failed in build)
    import_options = ImportOptions(columns={"group": "Run"} if groups else {}, generated=generated)
    return add_history(workspace, name, ImportRequest(paths=(str(path),), options=import_options)).history


def make_build(*failing_tests, seconds=(4, 3, 2, 1), names="abcd"):
    """By default, the slowest test is recorded first."""
    return [(name, duration, name in failing_tests) for name, duration in zip(names, seconds, strict=True)]


def make_alternating_builds(episode_count=20, **build_options):
    """The fastest test fails in every second build, so each failure is a separate episode."""
    return [make_build(**build_options), make_build("d", **build_options)] * episode_count


def make_random_episodes(seed, episode_count=30, test_count=12):
    """In each episode, a random test fails in consecutive builds, which a passing build follows."""
    rng = np.random.default_rng(seed)
    names, seconds = [f"t{index}" for index in range(test_count)], rng.lognormal(0, 0.5, test_count).round(3)
    builds = []
    for _ in range(episode_count):
        builds += [make_build(rng.choice(names), seconds=seconds, names=names)] * rng.geometric(0.2)
        builds.append(make_build(seconds=seconds, names=names))
    return builds


def compute_tables(workspace, history_names, options=MINIMAL_OPTIONS):
    """Return the tables and the configuration, without rendering a report."""
    grid = build_grid(options)
    config = build_config(options, expand_grid(grid), has_durations=True)
    replays = [(open_history(workspace, name), replay_history(workspace, name, grid)) for name in history_names]
    return build_tables(replays, config), config
