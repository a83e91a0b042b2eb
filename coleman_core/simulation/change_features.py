"""How a build's changed files relate to each of its tests: the two context columns of a policy that uses changes.

A value depends only on that build's tests and paths, so an append changes none. All sums are of integers, which makes
them exact in any order, and so identical on every machine.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from coleman_core.history.source_locations import Location, locate_path, locate_test
from coleman_core.policies.array_types import BoolArray, FloatArray, IntArray
from coleman_core.policies.portable_math import compute_log

# A larger change says little about any one test, and is sampled.
_MAX_COMPARED_PATHS = 128
_WEIGHT_SCALE, _SIMILARITY_SCALE = 16, 2**20


class _BuildVocabulary(NamedTuple):
    """The words of one build's files, as pairs of a file and a word."""

    row_files: IntArray  # for each row of the build, its index among the build's files
    files: IntArray
    words: IntArray
    weights: FloatArray  # by word: the squared inverse document frequency, or 0 if no file has the word
    squared_norms: FloatArray  # by file


class ChangeFeatures:
    """`name_files` gives the file index of each of `names`. The methods take the file index of each row of a build."""

    def __init__(self, names: Sequence[str]) -> None:
        file_indices: dict[Location, int] = {}
        self.name_files = np.array([file_indices.setdefault(locate_test(name), len(file_indices)) for name in names])
        self._files_by_stem = defaultdict[str, list[tuple[Location, int]]](list)
        self._word_indices: dict[str, int] = {}
        pairs = []
        for location, file in file_indices.items():
            self._files_by_stem[location.stem].append((location, file))
            pairs += [
                (file, self._word_indices.setdefault(word, len(self._word_indices))) for word in location.list_words()
            ]
        self._pair_files, self._pair_words = np.array(pairs, np.int64).reshape(-1, 2).T
        self._file_count = len(file_indices)
        self._match_path = cache(self._find_files_and_words)
        self._last_vocabulary: tuple[IntArray, _BuildVocabulary] | None = None

    def flag_changed_files(self, row_files: IntArray, paths: Sequence[str]) -> BoolArray:
        is_changed = np.zeros(self._file_count, np.bool)
        is_changed[[file for path in paths for file in self._match_path(path)[0]]] = True
        return is_changed[row_files]

    def compute_similarities(self, row_files: IntArray, paths: Sequence[str]) -> FloatArray:
        """Sum, over the paths, the squared cosine between the IDF-weighted words of the path and of the test's file."""
        vocabulary = self._get_vocabulary(row_files)
        sampled_paths = sorted(paths)[:: -(-len(paths) // _MAX_COMPARED_PATHS)]
        words_by_path = [self._match_path(path)[1] for path in sampled_paths]
        columns = {word: column for column, word in enumerate({word for words in words_by_path for word in words})}
        path_weights = np.zeros((len(columns), len(sampled_paths)))
        for index, words in enumerate(words_by_path):
            path_weights[[columns[word] for word in words], index] = vocabulary.weights[words]
        word_columns = np.full(len(self._word_indices), -1)
        word_columns[list(columns)] = range(len(columns))
        # The extra column collects the words that no path has.
        has_word = np.zeros((len(vocabulary.squared_norms), len(columns) + 1))
        has_word[vocabulary.files, word_columns[vocabulary.words]] = 1.0
        products = has_word[:, :-1] @ path_weights
        norms = np.maximum(np.outer(vocabulary.squared_norms, path_weights.sum(axis=0)), 1.0)
        similarities = np.floor(products * products / norms * _SIMILARITY_SCALE).sum(axis=1) / _SIMILARITY_SCALE
        row_similarities: FloatArray = similarities[vocabulary.row_files]
        return row_similarities

    def _find_files_and_words(self, path: str) -> tuple[list[int], list[int]]:
        location = locate_path(path)
        files = [file for test, file in self._files_by_stem.get(location.stem, ()) if test.is_suffix_of(location)]
        return files, [self._word_indices[word] for word in location.list_words() if word in self._word_indices]

    def _get_vocabulary(self, row_files: IntArray) -> _BuildVocabulary:
        """Consecutive builds mostly have the same tests, so the last result is kept."""
        if not (self._last_vocabulary and np.array_equal(self._last_vocabulary[0], row_files)):
            is_in_build = np.bincount(row_files, minlength=self._file_count) > 0
            indices, file_count = is_in_build.cumsum() - 1, int(is_in_build.sum())
            is_pair_in_build = is_in_build[self._pair_files]
            files, words = indices[self._pair_files[is_pair_in_build]], self._pair_words[is_pair_in_build]
            frequencies = np.bincount(words, minlength=len(self._word_indices))
            inverse_frequencies = compute_log((file_count + 1) / (frequencies + 0.5))
            weights = np.floor(inverse_frequencies * inverse_frequencies * _WEIGHT_SCALE) * (frequencies > 0)
            squared_norms = np.bincount(files, weights[words], file_count).astype(np.float64)
            self._last_vocabulary = (
                row_files,
                _BuildVocabulary(indices[row_files], files, words, weights, squared_norms),
            )
        return self._last_vocabulary[1]
