"""An accepted import must pass validation, and a rejected one must leave no file."""

import csv
import io
import json
import tempfile
import zipfile
from pathlib import Path
from xml.sax.saxutils import quoteattr

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coleman_core.errors import ColemanError
from coleman_core.evidence.importers.observations import import_report
from coleman_core.history.importer import add_history
from coleman_core.history.models import ImportOptions
from coleman_core.history.request import ImportRequest
from coleman_core.store.workspace import Workspace
from coleman_core.validation import validate_store
from tests.fuzz.support import corrupt_bytes, limit_examples, mutate_tree, replace_one_byte, texts
from tests.support import snapshot_files

_TIMESTAMPS = {"capture_started": "2024-05-01T12:00:00Z", "capture_finished": "2024-05-01T12:00:01Z"}
_LABELS = {"trial": "t", "cell": "c", "project": "p", "fault": "f", "test": "a"}
OBSERVATIONS = [
    _LABELS | {"role": "buggy", "outcome": "fail", "elapsed_ns": 5, "diagnostic": "no"} | _TIMESTAMPS,
    _LABELS | {"role": "fixed", "outcome": "pass", "elapsed_ns": 0, "diagnostic": ""} | _TIMESTAMPS,
]
TABLES = [
    ("BuildId,Name,Duration,Verdict 1,a,0.5,1 1,b,2,0 2,a,0.25,0", ImportOptions()),
    (
        "travisJobId,testName,index,duration,count,failures,errors,skipped 7,A,0,1.5,3,1,0,0 8,A,0,2,1,0,0,0",
        ImportOptions(),
    ),
    (
        "BuildId,Name,Duration,Verdict,at,g,n,SLOC x,a,5,failed,2024-01-01,1,1,10 y,a,7,passed,2024-01-02,1,2,11",
        ImportOptions(columns={"time": "at", "group": "g", "position": "n"}, context=("SLOC",), unit="ms"),
    ),
]
REPORT = (
    "<testsuites><testsuite name={} timestamp={} time={}><error/><testcase classname={} name={} time={}><failure/>"
    "</testcase><testcase name={} status={}><skipped/></testcase></testsuite></testsuites>"
)
ATTRIBUTES = ["s", "2024-01-01T00:00:00", "2", "A", "a", "1,200.058", "b", "run"]


def try_import(name, data, import_file):
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, name)).write_bytes(data)
        workspace = Workspace.open(Path(directory, "home"))
        try:
            import_file(workspace, path)
        except ColemanError:
            assert snapshot_files(workspace.home) == {}
            return False
        assert validate_store(workspace).findings == []
        return True


def create_history_importer(options):
    return lambda workspace, path: add_history(workspace, "h", ImportRequest(paths=(str(path),), options=options))


def encode_csv(rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    return text.getvalue().encode()


def encode_parquet(rows):
    pl.DataFrame(rows[1:], [f"{name}{' ' * i}" for i, name in enumerate(rows[0])], orient="row").write_parquet(
        file := io.BytesIO()
    )
    return file.getvalue()


def encode_zip(name, data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def encode_junit(attributes):
    return REPORT.format(*map(quoteattr, attributes)).encode()


def split_cells(table):
    return [line.split(",") for line in table.split()]


@st.composite
def mutate_cells(draw, rows):
    rows = [list(row) for row in rows]
    for _ in range(draw(st.integers(1, 2))):
        row = rows[-draw(st.integers(1, len(rows)))]
        row[draw(st.integers(0, len(row) - 1))] = draw(texts)
    return rows


def generate_tables(rows):
    changed = mutate_cells(rows)
    return (
        st.builds(encode_csv, changed, st.sampled_from(",;\t"))
        | changed.map(encode_parquet)
        | corrupt_bytes(encode_csv(rows))
    )


OBSERVATION_ROWS = [list(OBSERVATIONS[0]), *([str(value) for value in row.values()] for row in OBSERVATIONS)]

_ROWS = split_cells(TABLES[0][0])
CONTAINERS = [
    encode_parquet(_ROWS),
    encode_zip("r.csv", encode_csv(_ROWS)),
    encode_zip("r.xml", encode_junit(ATTRIBUTES)),
]


def test_seed_inputs_are_accepted():
    assert all(try_import("r", data, create_history_importer(ImportOptions())) for data in CONTAINERS)
    assert try_import("r.json", json.dumps(OBSERVATIONS).encode(), import_report)
    assert try_import("r.csv", encode_csv(OBSERVATION_ROWS), import_report)
    assert try_import("r.xml", encode_junit(ATTRIBUTES), create_history_importer(ImportOptions()))
    for table, options in TABLES:
        assert try_import("r.csv", encode_csv(split_cells(table)), create_history_importer(options))
        assert try_import("r.parquet", encode_parquet(split_cells(table)), create_history_importer(options))


@limit_examples(60)
@given(mutate_tree(OBSERVATIONS).map(json.dumps).map(str.encode) | corrupt_bytes(json.dumps(OBSERVATIONS).encode()))
def test_import_observations_from_mutated_json(data):
    try_import("r.json", data, import_report)


@limit_examples(30)
@given(generate_tables(OBSERVATION_ROWS))
def test_import_observations_from_mutated_table(data):
    try_import("r.csv", data, import_report)


@pytest.mark.parametrize(("table", "options"), TABLES, ids=["coleman", "rtptorrent", "custom-columns"])
@limit_examples(20)
@given(data=st.data())
def test_add_history_from_mutated_table(table, options, data):
    try_import("r.csv", data.draw(generate_tables(split_cells(table))), create_history_importer(options))


@limit_examples(25)
@given(mutate_cells([ATTRIBUTES]).map(lambda rows: encode_junit(*rows)) | corrupt_bytes(encode_junit(ATTRIBUTES)))
def test_add_history_from_mutated_junit_report(data):
    try_import("r.xml", data, create_history_importer(ImportOptions()))


@limit_examples(30)
@given(st.one_of(map(replace_one_byte, CONTAINERS)))
def test_add_history_from_corrupt_archive_or_parquet(data):
    try_import("r", data, create_history_importer(ImportOptions()))
