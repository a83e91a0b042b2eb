"""A history's builds as flat arrays of 13 bytes per row, read in chunks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from coleman_core.policies.array_types import BoolArray, FloatArray, FloatMatrix, IndexArray, IntArray
from coleman_core.policies.interface import OWN_FILE_CHANGED, PATH_SIMILARITY
from coleman_core.simulation.case_index import CaseIndex
from coleman_core.simulation.change_features import ChangeFeatures
from coleman_core.simulation.renames import add_original_names, list_renames

_CHUNK_ROWS = 2_000_000
# The key of `BuildArrays.contexts` for a policy that uses changes. No column's name contains a NUL.
CHANGE_COLUMNS = ("\0changes",)


@dataclass(frozen=True)
class BuildArrays:
    """Within a build, rows are sorted by test index, because the recorded order could leak the outcome."""

    build_offset: int  # the number of earlier builds, which a checkpoint covers
    case_index: CaseIndex  # after the last build
    # Name, Occurrence and `test` (the index) of the tests in these builds. A renamed test has its original name.
    test_names: pl.DataFrame
    row_offsets: IntArray  # each build's first row, and then the number of rows
    group_ends: IntArray  # for each build, the first build of the next group
    known_test_counts: IntArray  # for each build, the number of tests seen up to and including it
    tests: IndexArray
    seconds: FloatArray
    failed: BoolArray
    contexts: dict[tuple[str, ...], FloatMatrix]  # by column names
    changed_paths: dict[int, list[str]]  # by BuildId

    @property
    def build_count(self) -> int:
        return len(self.known_test_counts)

    @cached_property
    def failure_counts(self) -> IntArray:
        builds = np.searchsorted(self.row_offsets, np.flatnonzero(self.failed), side="right") - 1
        return np.bincount(builds, minlength=self.build_count)

    @cached_property
    def total_seconds(self) -> FloatArray:
        total_seconds = np.zeros(self.build_count)
        for begin, end in self.split_builds(_CHUNK_ROWS):
            # Unlike `sum`, `bincount` adds sequentially, so every machine gets the same bits.
            builds = np.repeat(np.arange(end - begin), np.diff(self.row_offsets[begin : end + 1]))
            total_seconds[begin:end] = np.bincount(
                builds, self.seconds[self.row_offsets[begin] : self.row_offsets[end]]
            )
        return total_seconds

    @cached_property
    def first_occurrences(self) -> IndexArray:
        return self.case_index.get_first_occurrence_indices()

    @cached_property
    def max_build_size(self) -> int:
        return int(np.diff(self.row_offsets).max())

    def split_builds(self, row_count: int) -> Iterator[tuple[int, int]]:
        """Yield ranges of builds that consist of complete groups and about `row_count` rows."""
        begin = 0
        while begin < self.build_count:
            last = (
                min(int(np.searchsorted(self.row_offsets, self.row_offsets[begin] + row_count)), self.build_count) - 1
            )
            yield begin, (begin := int(self.group_ends[last]))


def read_build_arrays(
    native: pl.LazyFrame,
    contexts: Sequence[tuple[str, ...]] = ((),),
    build_offset: int = 0,
    case_index: CaseIndex | None = None,
    changes: pl.DataFrame | None = None,
    *,
    for_ordering: bool = False,
) -> BuildArrays:
    """Read the builds after `build_offset`, of which there must be one. `case_index` covers the earlier ones.

    `changes` is `History.read_changes()`. With `for_ordering`, only the last build and the failing ones get their
    PATH_SIMILARITY.
    """
    native = native.filter(pl.col("BuildId") > build_offset)
    changed_paths: dict[int, list[str]] = {}
    if changes is not None:
        changed_paths = dict(changes.filter(pl.col("BuildId") > build_offset).group_by("BuildId").agg("Path").rows())
    # Prefix the names, because a context column can have any name.
    required_columns = {"BuildId", "Name", "Duration", "Verdict"}.union(*(set(contexts) - {CHANGE_COLUMNS}))
    native = native.select(
        "BuildId", "Name", "Occurrence", "Group", *(pl.col(name).alias(f"_{name}") for name in required_columns)
    )
    native = add_original_names(native, [] if changes is None else list_renames(changes)).with_columns(
        Name="OriginalName"
    )
    test_names, builds = pl.collect_all(
        [
            native.group_by("Name", "Occurrence").agg(pl.col("BuildId").min()),
            native.group_by("BuildId").agg(pl.len(), pl.col("Group").min()).sort("BuildId"),
        ],
        engine="streaming",
    )
    previous_index = case_index or CaseIndex.create_empty()
    first_builds = test_names["BuildId"].to_numpy()
    case_index, tests = previous_index.register_tests(
        test_names["Name"].to_list(), test_names["Occurrence"].to_numpy(), first_builds
    )
    new_test_counts = np.bincount(
        first_builds[tests >= len(previous_index.keys)] - build_offset - 1, minlength=len(builds)
    )
    row_offsets = np.append(0, np.cumsum(builds["len"].to_numpy(), dtype=np.int64))
    groups = builds["Group"].rle_id().to_numpy()
    row_count = int(row_offsets[-1])
    arrays = BuildArrays(
        build_offset=build_offset,
        case_index=case_index,
        test_names=test_names.select("Name", "Occurrence", test=tests),
        row_offsets=row_offsets,
        group_ends=np.searchsorted(groups, groups, side="right"),
        known_test_counts=len(previous_index.keys) + np.cumsum(new_test_counts),
        tests=np.empty(row_count, np.uint32),
        seconds=np.empty(row_count),
        failed=np.empty(row_count, np.bool),
        contexts={
            columns: np.empty((row_count, 2 * bool(changed_paths) if columns == CHANGE_COLUMNS else len(columns)))
            for columns in contexts
        },
        changed_paths=changed_paths,
    )
    for begin, end in arrays.split_builds(_CHUNK_ROWS):
        _read_chunk(arrays, native, range(begin, end), for_ordering)
    return arrays


def _read_chunk(arrays: BuildArrays, native: pl.LazyFrame, builds: range, for_ordering: bool) -> None:
    begin, end = builds.start, builds.stop
    uses_changes = CHANGE_COLUMNS in arrays.contexts and bool(arrays.changed_paths)
    contexts = {columns: context for columns, context in arrays.contexts.items() if columns != CHANGE_COLUMNS}
    required_columns = {"BuildId", "Duration", "Verdict", *["Name"] * uses_changes}.union(*contexts)
    table = (
        native.filter(pl.col("BuildId").is_between(arrays.build_offset + begin + 1, arrays.build_offset + end))
        .join(arrays.test_names.lazy(), on=["Name", "Occurrence"], maintain_order="left")
        .select("test", *(f"_{column}" for column in required_columns))
        .collect(engine="streaming")
    )
    tests = table["test"].to_numpy()
    order = np.argsort(table["_BuildId"].to_numpy() << 32 | tests)
    rows = slice(arrays.row_offsets[begin], arrays.row_offsets[end])
    arrays.tests[rows] = tests[order]
    arrays.seconds[rows] = table["_Duration"].to_numpy()[order]
    arrays.failed[rows] = table["_Verdict"].to_numpy()[order]
    if uses_changes:
        names = table["_Name"].unique()
        name_indices = table["_Name"].cast(pl.Enum(names)).to_physical().to_numpy()[order]
        _fill_change_context(arrays, builds, ChangeFeatures(names.to_list()), name_indices, for_ordering)
    for columns, context in contexts.items():
        for index, column in enumerate(columns):
            context[rows, index] = np.nan_to_num(table[f"_{column}"].to_numpy()[order])
    last_durations = table.drop_nulls("_Duration").group_by("test").agg(pl.col("_Duration").last())
    arrays.case_index.seconds[last_durations["test"].to_numpy()] = last_durations["_Duration"].to_numpy()


def _fill_change_context(
    arrays: BuildArrays, builds: range, features: ChangeFeatures, name_indices: IndexArray, for_ordering: bool
) -> None:
    """`name_indices` covers the rows of `builds`."""
    offsets, files = arrays.row_offsets, features.name_files[name_indices]
    for build in builds:
        rows = slice(offsets[build], offsets[build + 1])
        context = arrays.contexts[CHANGE_COLUMNS][rows]
        context[:] = -1.0
        if paths := arrays.changed_paths.get(arrays.build_offset + build + 1):
            row_files = files[rows.start - offsets[builds.start] : rows.stop - offsets[builds.start]]
            context[:, OWN_FILE_CHANGED] = features.flag_changed_files(row_files, paths)
            if not for_ordering or build == arrays.build_count - 1 or arrays.failed[rows].any():
                context[:, PATH_SIMILARITY] = features.compute_similarities(row_files, paths)
