from datetime import time, timedelta
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.history.support import CUSTOM_COLUMNS, get_content_error, import_content, import_paths, read_column
from tests.tables.test_number_parsing import parse_duration_texts


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        *((header, 0.5) for header in ("took_ms", "Took (ms)", "tookMs", "DurationMS", "ms_elapsed", "durationms")),
        *((header, 5e-7) for header in ("elapsed_ns", "elapsedNanos", "time [nanoseconds]")),
        *((header, 5e-4) for header in ("elapsed_us", "Time (µs)", "micros")),
        *((header, 30_000) for header in ("Duration (min)", "minutes", "duration_mins")),
        ("hours", 1_800_000),
        *((header, 500) for header in ("items", "min_duration", "time_s", "runs", "status", "test's time")),
    ],
)
def test_infer_header_unit_converts_column(workspace, header, seconds):
    content = f"run,test,{header},result\n1,a,500,ok"
    history = import_content(workspace, content, columns=CUSTOM_COLUMNS | {"duration": header})
    assert read_column(history, "Duration") == [seconds]


def test_infer_header_unit_rejects_unknown_unit(workspace):
    content, columns = "run,test,ticks,result\n1,a,500,ok", CUSTOM_COLUMNS | {"duration": "ticks"}
    assert "Pass --unit" in get_content_error(workspace, content, columns=columns)
    assert read_column(import_content(workspace, content, columns=columns, unit="us"), "Duration") == [0.0005]


@pytest.mark.parametrize(
    ("texts", "unit", "seconds"),
    [
        (["00:01:23", "0:01:23", "1:23.0", "1m23s", "1 min 23 sec", "PT1M23S", "83 Seconds"], None, 83),
        (["00:01:23,5", "1m 23.5s", "83500ms", "8.35e7 µs", "83,500,000,000 ns"], "ms", 83.5),
        (["1.01:00:00", "1 day, 1:00:00", "1 days 01:00:00", "25:00:00", "P1DT1H", "25h", "1d 1h"], None, 90_000),
        (["1:23", "83"], "s", 83),
        (["1:30", "90", "1.5 h"], "min", 5400),
    ],
)
def test_parse_durations_accepts_units_in_values(texts, unit, seconds):
    assert parse_duration_texts(texts, unit)["seconds"].to_list() == [seconds] * len(texts)


@pytest.mark.parametrize("text", ["1:23", "0:01:75", "3 weeks", "1m 2x", "ms", "PT", "-0:01:23"])
def test_parse_durations_rejects_unknown_notation(workspace, text):
    content = f"run,test,took,result\n1,a,{text},ok"
    assert f"line 2, column took: '{text}'" in get_content_error(workspace, content, columns=CUSTOM_COLUMNS)


@pytest.mark.parametrize("duration", [time(0, 1, 23, 500_000), timedelta(seconds=83.5)])
def test_parse_durations_accepts_temporal_dtypes(workspace, duration):
    frame = pl.DataFrame({"BuildId": [1], "Name": ["a"], "Duration": [duration], "Verdict": [0]})
    assert read_column(import_paths(workspace, frame), "Duration") == [83.5]


@given(st.integers(0, 10**13))
def test_parse_durations_agrees_across_notations(microseconds):
    texts = [str(timedelta(microseconds=microseconds)), f"{microseconds}us", f"{microseconds}000 ns", str(microseconds)]
    assert set(map(Decimal, parse_duration_texts(texts, "us")["duration"])) == {Decimal(microseconds) / 10**6}
