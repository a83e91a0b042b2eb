"""Generates a synthetic history for the demo and for benchmarks. It is labeled as generated, and is not evidence."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl
from numpy.typing import NDArray

from coleman_core.errors import ColemanError
from coleman_core.history.importer import add_history, declare_history
from coleman_core.history.models import HistoryDeclaration, ImportOptions
from coleman_core.history.repository import History
from coleman_core.history.request import ImportRequest
from coleman_core.store.publish import create_staging_directory
from coleman_core.store.workspace import Workspace
from coleman_core.tables.limits import check_row_count

_PACKAGES = ("account", "billing", "catalog", "checkout", "delivery", "inventory", "pricing", "search")
_CLASS_SUFFIXES = (
    "Cache",
    "Client",
    "Export",
    "Mapper",
    "Parser",
    "Policy",
    "Repository",
    "Scheduler",
    "Service",
    "Validator",
)
_TESTS_PER_MODULE = 8


def generate_rows(builds: int, tests: int, seed: int = 42) -> pl.DataFrame:
    """Return RTPTorrent's columns. Tests are added and removed, some are flaky or skipped, and failures persist."""
    if min(builds, tests) < 1 or seed < 0:
        raise ColemanError("A generated history needs at least one build and one test, and a seed of 0 or more.")
    check_row_count(builds * tests, "The generated history")
    generator = np.random.default_rng(seed)
    first_build = np.where(generator.random(tests) < 0.2, generator.integers(builds, size=tests), 0)
    end_build = np.where(
        generator.random(tests) < 0.05, first_build + 1 + generator.integers(builds, size=tests), builds
    )
    first_build[0], end_build[0] = 0, builds
    build_indices = np.arange(builds)[:, None]
    is_present = (first_build <= build_indices) & (build_indices < end_build)
    build, test = np.nonzero(is_present)
    is_skipped = (generator.random(tests) < 0.02)[test]
    case_counts = generator.integers(1, 25, tests)[test]
    seconds = generator.lognormal(-1.5, 1.6, tests)[test] * generator.lognormal(0, 0.2, len(test))
    names = pl.Series([_format_test_name(number) for number in range(tests)], dtype=pl.Categorical)
    return pl.DataFrame(
        {
            "travisJobId": (9_990_000 + generator.integers(1, 200, builds).cumsum())[build],
            "testName": names.gather(test),
            "index": (is_present.cumsum(axis=1, dtype=np.int32) - 1)[is_present],
            "duration": np.where(is_skipped, 0, seconds.round(3)),
            "count": case_counts,
            "failures": (_generate_failures(generator, builds, tests)[is_present] & ~is_skipped).astype(np.int8),
            "errors": np.zeros(len(test), np.int8),
            "skipped": case_counts * is_skipped,
        }
    )


def add_synthetic_history(
    workspace: Workspace, name: str, builds: int = 400, tests: int = 120, seed: int = 42
) -> History:
    with _create_request(workspace, builds, tests, seed) as request:
        return add_history(workspace, name, request).history


def declare_synthetic_history(
    workspace: Workspace, name: str, builds: int = 400, tests: int = 120, seed: int = 42
) -> HistoryDeclaration:
    with _create_request(workspace, builds, tests, seed) as request:
        return declare_history(workspace, name, request)


@contextmanager
def _create_request(workspace: Workspace, builds: int, tests: int, seed: int) -> Iterator[ImportRequest]:
    rows = generate_rows(builds, tests, seed)
    with create_staging_directory(workspace.cache) as staging_directory:
        path = staging_directory / f"generated-{builds}x{tests}-seed-{seed}.csv"
        rows.write_csv(path)
        yield ImportRequest((str(path),), ImportOptions(generated=True), groups=False)


def _format_test_name(number: int) -> str:
    module = number // _TESTS_PER_MODULE
    package = _PACKAGES[module % len(_PACKAGES)]
    suffix = _CLASS_SUFFIXES[number % len(_CLASS_SUFFIXES)]
    return f"com.example.generated.{package}.module{module}.{package.title()}{suffix}Test"


def _generate_failures(generator: np.random.Generator, builds: int, tests: int) -> NDArray[np.bool_]:
    """A change fails some tests of one module for several builds. A few modules receive most of the changes."""
    failed = np.zeros((builds, tests), bool)
    change_weights = generator.pareto(1.2, -(-tests // _TESTS_PER_MODULE)) + 0.05
    failure_probabilities = generator.beta(0.8, 2.5, tests)
    breaking_builds = np.flatnonzero(generator.random(builds) < 0.12)
    for start, module in zip(
        breaking_builds,
        generator.choice(len(change_weights), len(breaking_builds), p=change_weights / change_weights.sum()),
        strict=True,
    ):
        module_tests = slice(module * _TESTS_PER_MODULE, (module + 1) * _TESTS_PER_MODULE)
        failed[start : start + generator.geometric(0.5), module_tests] |= (
            generator.random(len(failure_probabilities[module_tests])) < failure_probabilities[module_tests]
        )
    for flaky_test in generator.choice(tests, min(tests, 3), replace=False):
        failed[:, flaky_test] |= generator.random(builds) < 0.015
    return failed
