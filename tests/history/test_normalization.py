import hashlib
import itertools
import struct
from collections import Counter

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coleman_core.history import normalization
from coleman_core.history.native_view import create_native_view
from coleman_core.history.schemas import HISTORY_COLUMNS
from coleman_core.tables.parquet import build_schema
from tests.history.support import (
    COLEMAN_HEADER,
    RTPTORRENT_HEADER,
    get_content_error,
    import_content,
    import_paths,
    read_column,
)

HISTORY_NAMES = (f"h{number}" for number in itertools.count())


@pytest.mark.parametrize(
    ("path", "observed", "replayable", "builds", "failing"),
    [
        ("rtptorrent/neuland@jade4j", 35_887, 30_922, 932, 96),
        ("rtptorrent/HikariCP-20-jobs.csv", 723, 723, 20, 4),
        ("coleman/retrofit.parquet", 71_238, 71_238, 2711, 125),
        ("coleman/druid.parquet", 308_998, 308_998, 168, 71),
        ("retecs/iofrol.csv", 32_260, 32_260, 320, 271),
    ],
)
def test_real_histories_have_expected_counts(workspace, data, path, observed, replayable, builds, failing):
    history = import_paths(workspace, data / path)
    counts = history.manifest.counts
    assert (counts.observed, counts.replayable, counts.builds, counts.failing_builds) == (
        observed,
        replayable,
        builds,
        failing,
    )
    native = pl.read_parquet(create_native_view(history))
    assert native.equals(native.sort("BuildId", "Position"))
    assert native.filter(Occurrence=1).height == native.n_unique(["BuildId", "Name"])


def test_exclusions_apply_in_order_and_preserve_values(workspace):
    rows = [
        "1,outside,0,-1,0,0,0,0",
        "2,skipped,0,,2,0,0,2",
        "2,empty,1,1,0,0,0,0",
        "2,unknown,2,,1,,0,0",
        "2,negative,3,-0.50,1,1,0,0",
        "2,missing,4,,1,0,0,0",
        "2,zero,5,0.0,1,0,0,0",
        "2,failed,6,1.10,,,1,",
        "2,failed,6,1.10,,,1,",
    ]
    history = import_content(workspace, RTPTORRENT_HEADER + "\n".join(rows), jobs=("2",))
    assert history.scan("observations").select("excluded", "outcome", "duration", "duration_raw").collect().rows() == [
        ("outside_jobs", "not_run", None, "-1"),
        ("not_run", "not_run", None, ""),
        ("not_run", "not_run", "1", None),
        ("unknown_outcome", "unknown", None, ""),
        ("unavailable_duration", "failed", None, "-0.50"),
        ("unavailable_duration", "passed", None, ""),
        (None, "passed", "0.0", None),
        (None, "failed", "1.10", None),
    ]
    assert history.scan_native().collect().rows() == [
        (1, "zero", 0.0, 0, 7, 1, 5, 2),
        (1, "failed", 1.1, 1, 8, 1, 6, 2),
    ]
    assert (history.manifest.counts.input_rows, history.manifest.counts.duplicates) == (9, 1)


def test_stored_files_match_history_columns(workspace):
    history = import_content(workspace, COLEMAN_HEADER + "1;a;1;0")
    for table, columns in HISTORY_COLUMNS.items():
        assert history.scan(table).collect_schema() == build_schema(columns)


@pytest.mark.parametrize(
    ("content", "expected_location"),
    [
        (RTPTORRENT_HEADER + "1,a,0,1,1,0,0,0\n1,b,1,1,1,0,0,0\n\n1,a,0,2,1,0,0,0", "line 5, column duration"),
        ("Id;Cycle;Name;Duration;Verdict;CalcPrio\n1;1;a;1;0;0\n1;1;a;1;0;7", "line 3, column CalcPrio"),
    ],
)
def test_different_rows_with_same_key_are_rejected(workspace, content, expected_location):
    message = get_content_error(workspace, content)
    assert expected_location in message
    assert "line 2," in message


def test_rows_without_position_are_never_duplicates(workspace):
    assert read_column(import_content(workspace, COLEMAN_HEADER + "1;a;1;0\n1;a;1;0"), "Occurrence") == [1, 2]


def test_positions_may_be_negative_or_large(workspace):
    history = import_content(
        workspace, RTPTORRENT_HEADER + f"1,c,{2**62},1,1,0,0,0\n1,a,-3,1,1,0,0,0\n2,d,0,1,1,0,0,0\n1,b,0,1,1,0,0,0"
    )
    assert read_column(history, "Name") == ["a", "b", "c", "d"]


def test_unknown_job_is_rejected(workspace):
    assert "no job 3" in get_content_error(workspace, COLEMAN_HEADER + "1;a;1;0\n2;a;1;0", jobs=("2", "3"))


@pytest.mark.parametrize("content", [RTPTORRENT_HEADER, RTPTORRENT_HEADER + "1,a,0,1,1,0,0,1"])
def test_history_without_replayable_rows_is_valid(workspace, content):
    history = import_content(workspace, content)
    assert (history.manifest.counts.builds, pl.read_parquet(create_native_view(history)).height) == (0, 0)


KEYS = st.tuples(st.sampled_from([9, 10, 9_999_999, 10_000_000]), st.integers(0, 4), st.sampled_from("abc"))
RESULTS = st.tuples(st.sampled_from(["0", "0.25", "3", "", "-1"]), st.integers(0, 1), st.integers(0, 1))


@settings(max_examples=25)
@given(st.dictionaries(KEYS, RESULTS, min_size=1, max_size=25), st.randoms(use_true_random=False))
def test_normalize_executions_matches_reference_for_any_row_order(workspace, monkeypatch, rows, random):
    monkeypatch.setattr(normalization, "_SLICE_ROWS", 4)
    lines = [
        f"{job},{test},{i},{time},1,{failed},0,{skipped}\n" for (job, i, test), (time, failed, skipped) in rows.items()
    ]
    duplicates = random.sample(lines, len(lines) // 3)
    shuffled = random.sample(lines + duplicates, len(lines + duplicates))
    history = import_content(workspace, RTPTORRENT_HEADER + "".join(shuffled), name=next(HISTORY_NAMES))
    occurrence_counts, builds, expected = Counter(), {}, []
    for number, ((job, index, test), (time, failed, skipped)) in enumerate(sorted(rows.items()), 1):
        occurrence_counts[job, test] += 1
        if (failed or not skipped) and time not in ("", "-1"):
            build = builds.setdefault(job, len(builds) + 1)
            expected.append((build, test, float(time), failed, number, occurrence_counts[job, test], index))
    assert history.scan_native().drop("Group").collect().rows() == expected
    assert (history.manifest.counts.duplicates, history.manifest.counts.observed) == (len(duplicates), len(rows))
    assert (
        history.manifest.content
        == import_content(workspace, RTPTORRENT_HEADER + "".join(lines), name=next(HISTORY_NAMES)).manifest.content
    )


def test_job_digest_layout_is_stable(workspace):
    """Appends to a history that an earlier release stored compare these digests."""
    history = import_content(workspace, RTPTORRENT_HEADER + "7,a,0,0.5,2,1,0,")
    record = hashlib.sha256(b"a").digest()[:8] + struct.pack("<qdBB4i", 0, 0.5, 1, 0, 2, 1, 0, -1)
    assert read_column(history, "digest", "jobs") == [hashlib.sha256(record).hexdigest()]
