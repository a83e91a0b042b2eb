"""The table of built-in techniques."""

from math import inf

from coleman_core.fault_comparison.techniques import coverage, path_similarity
from coleman_core.fault_comparison.techniques.interface import Technique, sort_descending

ORIGINAL, RANDOM = "original", "random"

TECHNIQUES = {
    ORIGINAL: Technique("the order in which the project runs its tests", lambda suite: list(range(len(suite.tests)))),
    RANDOM: Technique("chance: the exact mean over all orders", None),
    "quickest-first": Technique(
        "ascending median duration",
        lambda suite: sort_descending([-inf if seconds is None else -seconds for seconds in suite.durations]),
        ("durations",),
    ),
    "total-coverage": Technique("the number of lines covered", coverage.order_by_total_coverage, ("coverage",)),
    "additional-coverage": Technique(
        "the number of lines that no earlier test covers", coverage.order_by_additional_coverage, ("coverage",)
    ),
    "changed-coverage": Technique(
        "the number of changed lines covered, then of lines in changed files",
        coverage.order_by_changed_coverage,
        ("coverage", "changes"),
    ),
    "path-similarity": Technique(
        "the similarity of the test's ID to the changed paths", path_similarity.order_by_path_similarity, ("changes",)
    ),
}
