"""The compiled ranking against NumPy's sort."""

import numpy as np
import pytest

from coleman_core.simulation.build_arrays import read_build_arrays
from coleman_core.simulation.runner import Runner
from tests.replay.support import build_native_frame, build_run_spec

DISTRIBUTIONS = {
    "equal": lambda random, n: np.zeros(n),
    "uniform": lambda random, n: random.random(n),
    "few values": lambda random, n: random.integers(-2, 3, n) * 1.0,
    "one outlier": lambda random, n: np.append(1 + random.integers(0, 50, n - 1) * 2.0**-52, 1e6),
    "every scale": lambda random, n: random.choice([-1, 1], n) * 2.0 ** random.integers(-1074, 1023, n),
    "nested clusters": lambda random, n: 1 + 2.0 ** -random.integers(0, 53, n),
    "limits": lambda random, n: random.choice([-np.inf, np.inf, 0.0, -0.0, 5e-324, -5e-324, 1.7e308], n),
}


@pytest.mark.parametrize("n", [1, 2, 7, 8, 9, 127, 128, 129, 130, 1000, 20_000])
def test_rank_tests_matches_lexsort(n):
    arrays = read_build_arrays(build_native_frame([[(f"t{i}", 1, False) for i in range(n)]]).lazy(), [("Position",)])
    runner = Runner(build_run_spec("recorded"), arrays, ("Position",))
    for seed, (name, generate_keys) in enumerate(DISTRIBUTIONS.items()):
        runner.kernel.context[:, 0] = keys = generate_keys(np.random.default_rng(seed), n)
        runner.run_seed(seed)
        assert np.argsort(runner.get_last_ranks()).tolist() == np.lexsort((runner.kernel.random_keys, keys)).tolist(), (
            name
        )
