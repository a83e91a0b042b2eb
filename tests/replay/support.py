"""Small histories, and a trace of the compiled loop.

A history here is a list of builds, and a build a list of (name, seconds, failed) in the order that CI ran them.
"""

from collections import Counter
from dataclasses import replace
from random import Random
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import polars as pl
from hypothesis import strategies as st

from coleman_core.history.importer import add_history
from coleman_core.history.models import ImportOptions
from coleman_core.history.request import ImportRequest
from coleman_core.policies import POLICIES
from coleman_core.replay.batches import compute_batch
from coleman_core.replay.grid import expand_grid
from coleman_core.replay.history_arrays import list_contexts
from coleman_core.replay.options import ReplayOptions
from coleman_core.simulation import compiled_backend
from coleman_core.simulation import kernel_state as ks
from coleman_core.simulation.build_arrays import read_build_arrays
from coleman_core.simulation.jit.code_cache import EntryFunction
from coleman_core.simulation.runner import Runner, get_context_columns

CONTEXT_COLUMNS = ("size",)
# A user's implementation of `recently-failed`, which prints and keeps global state.
SMOOTHING_POLICY = """
scores = {}

class Policy:
    def __init__(self, alpha=0.8):
        self.alpha = alpha

    def score(self, build):
        print("ordering", build.number)
        return [scores.get(test, 0.0) for test in build.tests]

    def learn(self, results):
        for result in results:
            assert result.ran or (result.failed, result.seconds, result.reward) == (None, None, 0)
            scores[result.test] = self.alpha * result.reward + (1 - self.alpha) * scores.get(result.test, 0.0)
"""

durations = st.sampled_from([0.0, 0.001, 0.1, 0.2, 0.3, 1.0, 2.5, 40.0])
executions = st.tuples(st.sampled_from("abcdefgh"), durations, st.booleans())
builds = st.lists(executions, min_size=1, max_size=12)
histories = st.lists(builds, min_size=1, max_size=8)


def generate_builds(count, tests=12, seed=0):
    """Tests are added, removed and repeated, and some fail far more often than others."""
    random = Random(seed)
    return [
        [
            (
                f"t{test % (tests - 1 + build // 4)}",
                round(random.uniform(0, 3), 2),
                random.random() < 0.4 / (1 + test % 5),
            )
            for test in random.sample(range(tests + build // 4), random.randint(tests // 2, tests))
        ]
        for build in range(count)
    ]


def build_native_frame(history, groups=None):
    rows = []
    for number, build in enumerate(history, 1):
        occurrence_counts = Counter()
        for position, (name, seconds, failed, *size) in enumerate(build):
            occurrence_counts[name] += 1
            group, size = groups[number - 1] if groups else number, size[0] if size else 1 + ord(name[-1]) % 3
            rows.append(
                (number, name, float(seconds), int(failed), occurrence_counts[name], position, group, float(size))
            )
    names = ["BuildId", "Name", "Duration", "Verdict", "Occurrence", "Position", "Group", "size"]
    return pl.DataFrame(rows, names, orient="row")


def import_builds(workspace, name, history, groups=None, context=(), shuffle=None):
    """Use the real importer. A longer history under the same name is an append."""
    frame = build_native_frame(history, groups).rename({"Position": "Id", "Group": "pipeline"}).drop("Occurrence")
    path = workspace.home.with_name(f"{name}-{len(history)}.csv")
    (frame if shuffle is None else frame.sample(fraction=1, shuffle=True, seed=shuffle)).write_csv(path)
    options = ImportOptions(context=context, columns={"group": "pipeline"} if groups else {})
    return add_history(workspace, name, ImportRequest(paths=(str(path),), options=options)).history


def build_run_spec(policy, reward="rnfail", budget=1, feedback="budget", **parameters):
    options = ReplayOptions(policies=policy, rewards=reward, budgets=budget, feedback=feedback, parameters=parameters)
    return expand_grid(options)[0]


def compute_rows(frame, spec, seeds=range(42, 43)):
    columns = get_context_columns(spec, CONTEXT_COLUMNS)
    return compute_batch(
        spec, read_build_arrays(frame.lazy(), list_contexts(spec.config, columns)), columns, seeds
    ).rows


class RunTrace(NamedTuple):
    orders: list  # for each build, (name, occurrence) from first to last
    rewards: list  # for each group's last build, in that order
    scores_after: list  # likewise: the policy's scores after it has learned from that build


def trace_run(frame, spec, seed=42, use_recorded_order=False, context=CONTEXT_COLUMNS):
    """Trace the compiled loop. With `use_recorded_order`, the policy only learns, and does not choose the order."""
    score = EntryFunction(compiled_backend.load_step_addresses(spec.policy, spec.config.reward)[ks.SCORE_ADDRESS])
    if use_recorded_order:
        spec = replace(
            spec, policy=replace(spec.policy, score=POLICIES["recorded"].score, native_columns=("Position",))
        )
    columns = get_context_columns(spec, context)
    arrays = read_build_arrays(frame.lazy(), [columns])
    tests = {test: (name, occurrence) for name, occurrence, test in arrays.test_names.iter_rows()}
    runner, trace = Runner(spec, arrays, columns), RunTrace([], [], [])

    def record_group(row_count):
        kernel = runner.kernel
        for index in range(kernel.registers[ks.GROUP_START], kernel.registers[ks.BUILD_INDEX] + 1):
            kernel.registers[ks.BUILD_INDEX] = index
            order = np.argsort(runner.get_last_ranks())
            trace.orders.append([tests[test] for test in kernel.tests[ks.get_build_rows(kernel)][order]])
        kernel.registers[ks.LEARNED_COUNT] += 1
        address_table = ks.build_address_table(kernel)
        score(address_table.ctypes.data)
        trace.rewards.append(kernel.rewards[order].tolist())
        trace.scores_after.append(kernel.scores[order].tolist())

    with patch.object(compiled_backend, "ROWS_PER_CALL", 1):
        runner.run_seed(seed, report_progress=record_group)
    return trace


def replace_options(options, **changes):
    return options.parse(**{**dict(options), **changes})
