"""A checkpoint is the case index and each seed's policy state.

The file is Parquet with one column of 8-byte words: the concatenated arrays, whose names, dtypes and shapes are in the
metadata. The column is Float64 for every dtype, because Polars writes that type without copying or hashing.

With the metadata key `xor`, each seed's `recent` is stored as its XOR with the previous seed's. A sliding window lists
the same tests for every seed, so most of it is then zeros.
"""

import json
import math
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from coleman_core.policies.array_types import FloatArray, FloatMatrix
from coleman_core.simulation.case_index import CaseIndex
from coleman_core.simulation.parquet_files import UNREADABLE_TABLE
from coleman_core.tables.parquet import read_parquet, write_parquet

CHECKPOINT_FILE_NAME = "checkpoint.parquet"
_SCHEMA = pl.Schema({"words": pl.Float64})


class RunState(NamedTuple):
    """The persistent arrays of `PolicyState`. The field names are stored in checkpoints."""

    per_test: FloatMatrix
    shared: FloatArray
    recent: FloatMatrix


class Checkpoint(NamedTuple):
    case_index: CaseIndex
    states: Mapping[int, RunState]  # by seed

    def get_named_arrays(self) -> dict[str, NDArray[Any]]:
        arrays: dict[str, NDArray[Any]] = self.case_index._asdict()
        for seed, state in self.states.items():
            arrays |= {f"{seed}/{name}": array for name, array in state._asdict().items()}
        return arrays

    def equals(self, other: Checkpoint) -> bool:
        pairs = zip(self.get_named_arrays().values(), other.get_named_arrays().values(), strict=True)
        return all(left.dtype == right.dtype and np.array_equal(left, right, equal_nan=True) for left, right in pairs)


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    arrays = checkpoint.get_named_arrays()
    index = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    for previous, seed in pairwise(checkpoint.states):
        arrays[f"{seed}/recent"] = _xor_words(checkpoint.states[seed].recent, checkpoint.states[previous].recent)
    words = pl.concat([pl.Series("words", array.ravel().view(np.float64)) for array in arrays.values()], rechunk=False)
    metadata = {"arrays": json.dumps(index), "xor": "recent"}
    write_parquet(path, words.to_frame(), compression="zstd", compression_level=1, statistics=False, metadata=metadata)


def read_checkpoint(path: Path, seeds: range) -> Checkpoint:
    words = read_parquet(path, UNREADABLE_TABLE, _SCHEMA)["words"].to_numpy()
    arrays: dict[str, Any] = {}
    try:
        metadata = pl.read_parquet_metadata(path)
        for name, dtype, shape in json.loads(metadata["arrays"]):
            array_words, words = np.split(words, [math.prod(shape)])
            arrays[name] = array_words.view(dtype).reshape(shape)
        if seeds and "xor" in metadata:
            for previous, name in pairwise([name for name in arrays if name.endswith("/recent")]):
                arrays[name] = _xor_words(arrays[name], arrays[previous])
        states = {seed: RunState(*(arrays[f"{seed}/{name}"] for name in RunState._fields)) for seed in seeds}
        return Checkpoint(CaseIndex(*(arrays[name] for name in CaseIndex._fields)), states)
    except (KeyError, ValueError, TypeError) as error:
        raise UNREADABLE_TABLE.create_violation(path, "the checkpoint's index does not describe its arrays") from error


def _xor_words(first: FloatMatrix, second: FloatMatrix) -> FloatMatrix:
    return (first.view(np.uint64) ^ second.view(np.uint64)).view(np.float64)
