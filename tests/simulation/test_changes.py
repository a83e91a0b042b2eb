"""Changed files and renames, from a history's rows to a policy's state."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coleman_core.policies.adaptive import layout
from coleman_core.simulation import kernel_state as ks
from coleman_core.simulation.build_arrays import CHANGE_COLUMNS, read_build_arrays
from coleman_core.simulation.change_features import ChangeFeatures
from coleman_core.simulation.runner import Runner
from tests.replay.support import build_native_frame, build_run_spec

FILES = ["cart", "tax", "tax_rate", "user"]
files = st.sampled_from(FILES)
builds = st.lists(
    st.tuples(
        st.lists(st.tuples(files.map("t.test_{}::x".format), st.sampled_from([0, 1, 7]), st.booleans()), min_size=1),
        st.dictionaries(files.map("t/test_{}.py".format), st.none() | files.map("t/test_{}.py".format)),
    ),
    min_size=2,
    max_size=8,
)


def read_arrays(history, offset=0, case_index=None, next_build=False):
    rows = [(number, *change) for number, (_, changes) in enumerate(history, 1) for change in changes.items()]
    changes = pl.DataFrame(rows, {"BuildId": pl.Int64, "Path": pl.String, "OldPath": pl.String}, orient="row")
    frame = build_native_frame([tests for tests, _ in history])
    if next_build:
        frame = frame.with_columns(Duration=pl.when(pl.col("BuildId") < len(history)).then("Duration"))
    return read_build_arrays(frame.lazy(), [CHANGE_COLUMNS], offset, case_index, changes, for_ordering=next_build)


def run_adaptive(arrays, initial_state=None, budget=1, feedback="full", interpret=False):
    runner = Runner(
        build_run_spec("adaptive", budget=budget, feedback=feedback), arrays, CHANGE_COLUMNS, interpret=interpret
    )
    state = runner.run_seed(7, initial_state)
    return runner, state, [array.tobytes() for array in (*state, runner.get_last_ranks())]


def test_compute_similarities_matches_hand_calculation():
    features = ChangeFeatures(["TaxRateTest", "TaxTest", "CartTest"])
    tax, rate = (math.floor(16 * math.log(4 / (count + 0.5)) ** 2) for count in (2, 1))
    similarities = features.compute_similarities(features.name_files, ["src/Tax.java", "README.md"])
    assert similarities == pytest.approx([tax / (tax + rate), 1, 0], abs=1e-5)


@settings(max_examples=40)
@given(builds, st.sampled_from([(1, "full"), (0.5, "budget")]))
def test_adaptive_gives_the_same_bits_interpreted_compiled_and_resumed(history, condition):
    expected = run_adaptive(read_arrays(history), None, *condition)[2]
    assert run_adaptive(read_arrays(history), None, *condition, interpret=True)[2] == expected
    prefix = read_arrays(history[:1])
    state = run_adaptive(prefix, None, *condition)[1]
    assert run_adaptive(read_arrays(history, 1, prefix.case_index), state, *condition)[2] == expected


@settings(max_examples=40)
@given(builds)
def test_adaptive_orders_the_next_build_as_a_replay_does(history):
    replayed = run_adaptive(read_arrays(history))[2][-1]
    for interpret in (False, True):
        assert run_adaptive(read_arrays(history, next_build=True), interpret=interpret)[2][-1] == replayed


def test_read_build_arrays_follows_renames_and_separates_copies():
    a, b, c = ((f"t.test_{name}::x", 1, False) for name in "abc")
    history = [([a], {}), ([b], {"t/test_b.py": "t/test_a.py"}), ([c], {"t/test_c.py": "t/test_b.py"}), ([a, c], {})]
    assert read_arrays(history).tests.tolist() == [0, 0, 0, 0, 1]


def test_adaptive_learns_whether_changes_predict_failures():
    def compute_mean_rank(offset):
        history = [
            (
                [(f"t.test_{i}::x", 1, i == (7 * build + offset) % 40) for i in range(40)],
                {f"t/test_{7 * build % 40}.py": None},
            )
            for build in range(120)
        ]
        runner, state, _ = run_adaptive(read_arrays(history))
        return np.mean(runner.kernel.metrics[ks.FIRST_RANK, 60:]), state.shared[layout.AGING_TABLE_OFFSET - 1]

    (related_rank, related_weight), (_, unrelated_weight) = compute_mean_rank(0), compute_mean_rank(20)
    assert related_rank == 1 and related_weight > 0 > unrelated_weight
