"""Assigns each test an index: by first build, then by key, so that appending builds changes no index."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from coleman_core.policies.array_types import FloatArray, IndexArray, IntArray, KeyArray

_OCCURRENCE_STEP = np.uint64(0x9E3779B97F4A7C15)


class CaseIndex(NamedTuple):
    """The field names are stored in checkpoints."""

    keys: KeyArray  # hashes of name and occurrence, from which the random keys are derived
    name_keys: KeyArray
    seconds: FloatArray  # the last recorded duration

    @classmethod
    def create_empty(cls) -> Self:
        return cls(np.empty(0, np.uint64), np.empty(0, np.uint64), np.empty(0))

    def register_tests(
        self, names: Iterable[str], occurrences: IntArray, first_builds: IntArray
    ) -> tuple[CaseIndex, IndexArray]:
        """Return a copy that includes these distinct tests, and the index of each in it."""
        digests = b"".join(hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names)
        name_keys = np.frombuffer(digests, "<u8")
        keys = name_keys + occurrences.astype(np.uint64) * _OCCURRENCE_STEP
        new_tests = np.flatnonzero(~np.isin(keys, self.keys, assume_unique=True))
        new_tests = new_tests[np.lexsort((keys[new_tests], first_builds[new_tests]))]
        extended = CaseIndex(
            np.append(self.keys, keys[new_tests]),
            np.append(self.name_keys, name_keys[new_tests]),
            np.append(self.seconds, np.full(len(new_tests), np.nan)),
        )
        key_order = np.argsort(extended.keys)
        return extended, key_order[np.searchsorted(extended.keys[key_order], keys)].astype(np.uint32)

    def get_first_occurrence_indices(self) -> IndexArray:
        _, first_indices, name_indices = np.unique(self.name_keys, return_index=True, return_inverse=True)
        return first_indices[name_indices].astype(np.uint32)
