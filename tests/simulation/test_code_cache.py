import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import coleman_core
from tests.support import flip_byte

# Prints how the code was obtained, and the score of a test whose state is [0, 1, 2, 3].
LOAD_SCRIPT = """
import sys
import polars as pl
from coleman_core.replay.grid import expand_grid
from coleman_core.replay.options import ReplayOptions
from coleman_core.simulation import build_arrays, kernel_state as ks, runner
from coleman_core.simulation.jit import code_cache

(spec,) = expand_grid(ReplayOptions(policies="quickest-first"))
row = {"BuildId": 1, "Group": 1, "Name": "a", "Occurrence": 1, "Duration": 1.0, "Verdict": 0}
kernel = runner.Runner(spec, build_arrays.read_build_arrays(pl.LazyFrame([row])), interpret=True).kernel
kernel = kernel._replace(per_test=kernel.scores.repeat(4).reshape(1, 4) + [0, 1, 2, 3])
table = ks.build_address_table(kernel)
code_cache.EntryFunction(code_cache.load_step(code_cache.KernelStep(spec.policy.score, ks.get_score_arguments)))(
    table.ctypes.data
)
print("compiled" if "numba" in sys.modules else "loaded", kernel.scores[0])
"""


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(Path(coleman_core.__file__).parent, tmp_path / "coleman_core")


def load_step(package, cache_directory, process_count=1):
    environment = os.environ | {"COLEMAN_COMPILED": str(cache_directory), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", LOAD_SCRIPT]
    processes = [
        subprocess.Popen(command, cwd=package.parent, env=environment, stdout=subprocess.PIPE, text=True)
        for _ in range(process_count)
    ]
    return sorted(process.communicate()[0].strip() for process in processes)


def test_load_step_compiles_once_and_again_after_corruption(package, tmp_path):
    assert load_step(package, tmp_path / "cache", 2) == ["compiled -2.0", "loaded -2.0"]
    flip_byte(*tmp_path.glob("cache/quickest*"))
    assert load_step(package, tmp_path / "cache") == ["compiled -2.0"]


def test_load_step_recompiles_after_imported_constant_changes(package, tmp_path):
    policy_path, constants_path = package / "policies/quickest_first.py", package / "policies/constants.py"
    source = policy_path.read_text().replace("run_statistics.LAST_SECONDS", "COLUMN")
    policy_path.write_text(f"from coleman_core.policies.constants import COLUMN\n{source}")
    constants_path.write_text("COLUMN = 2\n")
    assert load_step(package, tmp_path / "cache") == ["compiled -2.0"]
    (stale_path,) = tmp_path.glob("cache/quickest*")
    constants_path.write_text("COLUMN = 3\n")
    assert load_step(package, tmp_path / "cache") == ["compiled -3.0"]
    # The checksum covers the cache key, so stale code under the current name is not run either.
    (current_path,) = set(tmp_path.glob("cache/quickest*")) - {stale_path}
    stale_path.replace(current_path)
    assert load_step(package, tmp_path / "cache") == ["compiled -3.0"]


def test_load_step_works_without_writable_cache(package):
    assert load_step(package, package / "__init__.py" / "not-a-directory") == ["compiled -2.0"]
