import json

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from coleman_core.errors import ColemanError
from coleman_core.evidence import queries
from coleman_core.evidence.imported_rows import ImportedRow, ImportedRows, encode_imported_rows
from coleman_core.evidence.importers.observations import import_report
from coleman_core.evidence.schemas import ROW_SCHEMA
from coleman_core.evidence.validation import validate_trial
from coleman_core.store.documents import encode_document
from coleman_core.store.workspace import Workspace
from tests.support import run_coleman_json, snapshot_files

HEADER = "test,role,outcome,elapsed_ns\n"
REPORT = (
    HEADER + "a,buggy,fail,0\na,fixed,pass,9223372036854775807\nb,buggy,skipped,\nb,fixed,timeout,\na,buggy,fail,0\n"
)


def import_text(workspace, path, text, **labels):
    path.write_bytes(text.encode())
    return import_report(workspace, path, **{"trial": "t", "cell": "c"} | labels)


def test_import_report_conserves_rows_and_elapsed_times(workspace, tmp_path):
    (tmp_path / "report.csv").write_text(REPORT)
    result = run_coleman_json("faults", "import", tmp_path / "report.csv", "--trial", "t", "--cell", "c")
    assert [result[key] for key in ("complete", "input_rows", "observations", "duplicates_excluded")] == [True, 5, 4, 1]
    assert (result["cells"][0]["expected"], result["cells"][0]["inconclusive"]) == (1, 1)
    times = queries.query_observations(workspace).select("elapsed_ns", "elapsed_status").rows()
    assert times == [(0, "observed"), (2**63 - 1, "observed"), (None, "not_applicable"), (None, "unavailable")]
    assert validate_trial(workspace, "t") == []


def test_import_report_identity_ignores_order_and_format(workspace, tmp_path):
    index = import_text(workspace, tmp_path / "plain.csv", REPORT).path
    rows = [line.split(",") for line in REPORT.splitlines()[1:]]
    spreadsheet_text = "\ufeffResults\r\nTest;Role;Outcome;Elapsed NS\r\n" + "".join(
        f"{test};{role.title()};{outcome.upper()};{time}\r\n" for test, role, outcome, time in reversed(rows)
    )
    objects = [{"test": t, "role": r, "outcome": o, "elapsed_ns": int(e) if e else None} for t, r, o, e in rows]
    assert import_text(workspace, tmp_path / "saved.csv", spreadsheet_text).path == index
    assert import_text(workspace, tmp_path / "list.json", json.dumps(objects)).path == index
    assert import_text(workspace, tmp_path / "lines.jsonl", "\n".join(map(json.dumps, objects))).path == index


def test_import_report_accepts_integer_times_saved_as_floats(workspace, tmp_path):
    import_text(workspace, tmp_path / "report.csv", HEADER + "a,buggy,fail,5000.0\na,fixed,pass,\n")
    assert queries.query_observations(workspace)["elapsed_ns"].to_list() == [5000, None]


def test_import_report_accepts_a_stored_observations_table(workspace, tmp_path):
    text = "test,role,outcome,diagnostic,capture_started\na,buggy,fail,why,2024-05-01T12:00:00+02:00\na,fixed,pass,,\n"
    import_text(workspace, tmp_path / "report.csv", text)
    other_workspace = Workspace.open(tmp_path / "elsewhere")
    import_report(other_workspace, next(workspace.output.rglob("observations.parquet")))
    assert queries.query_observations(other_workspace).equals(queries.query_observations(workspace))


def test_query_flaky_tests_covers_imported_trials(workspace, tmp_path):
    for trial, outcome in {"t1": "pass", "t2": "fail"}.items():
        import_text(workspace, tmp_path / "report.csv", f"{HEADER}a,buggy,pass,1\na,fixed,{outcome},1\n", trial=trial)
    assert queries.query_flaky_tests(workspace).rows() == [("c", "a", "fixed", ["pass", "fail"], ["t1", "t2"])]


def test_import_report_with_one_role_is_incomplete(workspace, tmp_path):
    assert not import_text(workspace, tmp_path / "report.csv", HEADER + "a,buggy,fail,1\n").complete


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *(
            (f"{HEADER}a,buggy,pass,{invalid}\n", "line 2: elapsed_ns")
            for invalid in ("-1", "1.5", "5.000", f"{2**53 + 1}.0", "true", "NaN", "inf", "5ms", 2**63)
        ),
        ("test,role,outcome,elapsed_ms\na,buggy,pass,1\n", "elapsed_ms"),
        ("test,role,outcome,elapsed_ns,elapsed_unit\na,buggy,pass,1,s\n", "nanoseconds"),
        ("test,role,outcome,elapsed_ns,elapsed_status\na,buggy,pass,0,unavailable\n", "elapsed_status"),
        (HEADER + "a,buggy,pass,1\na,buggy,fail,1\n", "different results for a"),
        ("test,role,outcome,capture_started\na,buggy,pass,2024-05-01T12:00:00\n", "capture_started.*time zone"),
        ("test,role,outcome,capture_started\na,buggy,pass,1960-05-01T12:00:00Z\n", "capture_started.*1970"),
        (
            "test,role,outcome,capture_started,capture_finished\na,buggy,pass,2024-05-02T00:00Z,2024-05-01T00:00Z\n",
            "before capture_started",
        ),
        (HEADER + "a,buggy,pass,1\n,buggy,pass,1\n", "line 3: test"),
        (HEADER + "a,old,pass,1\n", "role"),
        (HEADER + "a,buggy,green,1\n", "outcome"),
        ("test,outcome\na,pass\n", "no column role"),
        ("cell,test,role,outcome\n../x,a,buggy,pass\n", "several cells"),
        ("project,test,role,outcome\na\0b,a,buggy,pass\n", "bad project"),
        (HEADER, "no observations"),
        (HEADER + "z,buggy,pass,1\n", "new trial"),
    ],
)
def test_import_report_rejects_invalid_input_and_stores_nothing(workspace, tmp_path, text, message):
    import_text(workspace, tmp_path / "good.csv", REPORT)
    before = snapshot_files(workspace.home)
    with pytest.raises(ColemanError, match=message):
        import_text(workspace, tmp_path / "bad.csv", text)
    assert snapshot_files(workspace.home) == before


@pytest.mark.parametrize(
    ("values", "message"),
    [({"test": 1}, "not a string"), ({"test": "\ud800"}, "surrogate"), ({"elapsed_ns": False}, "elapsed_ns")],
)
def test_import_report_rejects_invalid_json_values(workspace, tmp_path, values, message):
    with pytest.raises(ColemanError, match=message):
        import_text(
            workspace, tmp_path / "a.json", json.dumps([{"test": "a", "role": "buggy", "outcome": "pass"} | values])
        )


@given(st.text(st.characters(exclude_categories=["Cs"])), st.integers(0, 2**63 - 1))
@example("".join(map(chr, range(0x300))) + "\u2028\U0001f600", 0)
def test_encode_imported_rows_equals_the_canonical_document(diagnostic, elapsed_ns):
    values = ("a/b", "buggy", "pass", elapsed_ns, "observed", None, elapsed_ns, diagnostic)
    expected = encode_document(ImportedRows(rows=[ImportedRow(**dict(zip(ROW_SCHEMA, values, strict=True)))] * 2))
    assert encode_imported_rows(pl.DataFrame([values] * 2, ROW_SCHEMA, orient="row")) == expected
