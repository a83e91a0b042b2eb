import numpy as np

from coleman_core.replay.batches import compute_batch
from coleman_core.simulation.build_arrays import read_build_arrays
from coleman_core.simulation.checkpoints import read_checkpoint, write_checkpoint
from tests.replay.support import build_native_frame, build_run_spec, generate_builds


def test_write_checkpoint_round_trips_any_seeds_and_stores_window_once(tmp_path):
    arrays, sizes = read_build_arrays(build_native_frame(generate_builds(100, tests=400)).lazy()), []
    for seeds in (range(1), range(10)):
        checkpoint = compute_batch(build_run_spec("frrmab"), arrays, (), seeds).checkpoint
        write_checkpoint(path := tmp_path / "checkpoint.parquet", checkpoint)
        assert read_checkpoint(path, seeds).equals(checkpoint)
        sizes.append(path.stat().st_size)
    assert np.array_equal(read_checkpoint(path, range(7, 8)).states[7].recent, checkpoint.states[7].recent)
    assert sizes[1] < 1.5 * sizes[0]
