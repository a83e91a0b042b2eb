"""Numbers, times, budgets, settings and stored documents."""

import json
import math
import tomllib

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from coleman_core.replay.grid import expand_grid
from coleman_core.replay.models import BatchManifest, RunSummary, SeedRange
from coleman_core.replay.options import ReplayOptions
from coleman_core.simulation.run_config import Budget
from coleman_core.store.documents import encode_document, encode_with_checksum, read_document
from coleman_core.store.file_records import FileRecord
from coleman_core.store.workspace import Workspace
from coleman_core.tables.encoded_column import EncodedColumn
from coleman_core.tables.number_parsing import parse_context_values, parse_counts, parse_durations, parse_positions
from coleman_core.tables.timestamp_parsing import parse_timestamps
from tests.fuzz.support import allow_coleman_error, corrupt_bytes, limit_examples, mutate_tree, texts

numbers = st.from_regex(r"[-+]?[0-9]{0,4}([.,' ][0-9]{0,3}){0,2}([eE]-?[0-9]{1,3})? ?(m?s|%|tests)?", fullmatch=True)
dates = st.from_regex(r"[0-9]{1,4}[./-][0-9]{1,2}[./-][0-9]{1,4}( [0-9]{1,2}:[0-9]{2})?|[0-9]{5,13}", fullmatch=True)

SETTINGS = b'cache = "c"\noutput = "o"\nfetch = false\nsandbox = "auto"\nimage = "i"\n[images]\npytest = "p"\n'
_MEANS = dict.fromkeys(RunSummary.model_fields, 0.5) | {"builds": 2, "failing_builds": 1, "seed": 42, "idle_builds": 0}
DOCUMENT = encode_document(
    BatchManifest(
        history="a" * 64,
        history_version=1,
        setting=expand_grid(ReplayOptions())[0].config,
        seeds=SeedRange(first=42, count=1),
        tallies=(RunSummary(**_MEANS),),
        rows=FileRecord(size=1, sha256="b" * 64),
        checkpoint=None,
        package_version="1",
    )
)
BODY = {key: value for key, value in json.loads(DOCUMENT).items() if key != "seal"}


def encode_column(values):
    return EncodedColumn.encode_texts("c", pl.Series(values), str)


def assert_preserved(raw, parsed):
    """Assert that parsing dropped and coerced nothing in `raw`. It may add defaults, and read an integer as a float."""
    if isinstance(raw, dict):
        assert raw.keys() <= parsed.keys()
        for key, value in raw.items():
            assert_preserved(value, parsed[key])
    elif isinstance(raw, list):
        for value, parsed_value in zip(raw, parsed, strict=True):
            assert_preserved(value, parsed_value)
    else:
        expected = float(raw) if type(raw) is int and type(parsed) is float else raw
        assert (type(parsed), parsed) == (type(expected), expected)


@limit_examples(80)
@given(st.lists(numbers | texts, min_size=1, max_size=2), st.sampled_from([None, "point", "comma"]), st.booleans())
def test_number_parsers_return_valid_values(values, decimal, in_ms):
    for parse in (parse_counts, parse_positions, lambda column: parse_context_values(column, decimal, {})):
        with allow_coleman_error():
            assert len(parse(encode_column(values))) == len(values)
    with allow_coleman_error():
        for text, seconds, status, _ in parse_durations(encode_column(values), "ms" if in_ms else "s", decimal).rows():
            assert (seconds is not None) == (status == "available")
            assert seconds is None or 0 <= seconds == float(text) < math.inf


@limit_examples(20)
@given(st.lists(dates | texts, min_size=1, max_size=2))
def test_parse_timestamps_returns_no_null(values):
    with allow_coleman_error():
        assert not parse_timestamps(encode_column(values), None, {}).has_nulls()


@limit_examples(200)
@given(numbers | texts | st.floats() | st.integers())
def test_budget_parses_to_positive_value(budget):
    with allow_coleman_error():
        (plan,) = expand_grid(ReplayOptions(policies=["random"], budgets=[budget]))
        assert 0 < plan.config.budget < math.inf
        assert Budget.parse(str(Budget.parse(budget))).mode == plan.config.budget_mode


@limit_examples(150)
@given(data=corrupt_bytes(SETTINGS) | texts.map(lambda text: f"cache = {json.dumps(text)}".encode()))
def test_settings_are_preserved(home, data):
    home.mkdir(exist_ok=True)
    (home / "settings.toml").write_bytes(data)
    with allow_coleman_error():
        workspace = Workspace.open(home)
        assert_preserved(
            tomllib.loads((home / "settings.toml").read_text("utf-8-sig")), workspace.settings.model_dump()
        )
        if workspace.cache.is_relative_to(home):
            workspace.cache.mkdir(parents=True, exist_ok=True)  # Raises OSError if an impossible path was accepted.


@limit_examples(150)
@given(data=corrupt_bytes(DOCUMENT))
def test_read_document_rejects_corrupt_bytes(tmp_path, data):
    (path := tmp_path / "batch.json").write_bytes(data)
    with allow_coleman_error():
        read_document(path, BatchManifest)
        assert data == DOCUMENT


@limit_examples(150)
@given(body=mutate_tree(BODY).filter(lambda body: not any(word in json.dumps(body) for word in ("NaN", "Infinity"))))
def test_read_document_preserves_mutated_fields(tmp_path, body):
    (path := tmp_path / "batch.json").write_bytes(encode_with_checksum(body))
    with allow_coleman_error():
        assert_preserved(body, json.loads(encode_document(read_document(path, BatchManifest))))
