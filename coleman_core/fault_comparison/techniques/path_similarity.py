"""Orders by the cosine similarity between the words of a test's ID and those of the changed paths."""

import re
from collections import Counter
from math import fsum, log, sqrt

from coleman_core.fault_comparison.techniques.interface import TechniqueInput, sort_descending

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\dA-Za-z_]+|\d+")
_STOP_WORDS = {"test", "tests", "py", "java", "c", "h", "init"}
_TIE_DECIMALS = 12


def order_by_path_similarity(suite: TechniqueInput) -> list[int]:
    """A word's weight is its inverse document frequency among the cell's tests."""
    test_words, changed_words = list(map(split_words, suite.tests)), split_words(" ".join(suite.changes))
    frequencies = Counter(word for words in test_words for word in words)
    squared_weights = {word: log(1 + len(test_words) / count) ** 2 for word, count in frequencies.items()}

    def compute_similarity(words: set[str]) -> float:
        # The changed paths' norm is the same for all tests.
        norm = sqrt(fsum(map(squared_weights.__getitem__, words))) or 1.0
        return round(fsum(map(squared_weights.__getitem__, words & changed_words)) / norm, _TIE_DECIMALS)

    return sort_descending(list(map(compute_similarity, test_words)))


def split_words(text: str) -> set[str]:
    """Split at punctuation and in camel case."""
    return {word.lower() for word in _WORD.findall(text)} - _STOP_WORDS
