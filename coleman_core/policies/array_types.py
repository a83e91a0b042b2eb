"""Array types. The compiler reads their dtypes and dimensions with `get_args`, so they cannot be `type` aliases."""

import numpy as np

FloatArray = np.ndarray[tuple[int], np.dtype[np.float64]]
FloatMatrix = np.ndarray[tuple[int, int], np.dtype[np.float64]]
IntArray = np.ndarray[tuple[int], np.dtype[np.int64]]
BoolArray = np.ndarray[tuple[int], np.dtype[np.bool]]
KeyArray = np.ndarray[tuple[int], np.dtype[np.uint64]]
# Unsigned, so that compiled indexing skips the check for a negative index.
IndexArray = np.ndarray[tuple[int], np.dtype[np.uint32]]
