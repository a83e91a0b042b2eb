import io
from datetime import timedelta

import polars as pl
import pytest

from tests.history.support import (
    COLEMAN_HEADER,
    RTPTORRENT_HEADER,
    get_content_error,
    import_content,
    read_column,
)

CLEAN_CSV = 'BuildId,Name,Duration,Verdict,Note\n10,"Café, ""b""",1002.934,1,x\n9,a,0.5,0,y\n'


def encode_parquet(**columns):
    buffer = io.BytesIO()
    pl.DataFrame(columns).write_parquet(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_CSV,
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.encode("utf-16"),
        "Nightly runs, by name\n\n" + CLEAN_CSV + "\n,,,,\n   \n# exported\n",
        CLEAN_CSV.replace("BuildId,Name", " build_id, NAME "),
        CLEAN_CSV.replace(',"Caf', ', "Caf'),
        CLEAN_CSV.replace(",x\n", ',"two\nlines"\n'),
        CLEAN_CSV.replace(",x\n", ",x,\n").replace(",y\n", ",y,,\n"),
        CLEAN_CSV.replace("Note\n", "Note,\n"),
        CLEAN_CSV.replace("\n9,", "\nBuildId,Name,Duration,Verdict,Note\n9,"),
        CLEAN_CSV.replace("é", "e\u0301"),
        CLEAN_CSV.encode().replace(b",y", b",\xe9"),
        'sep=;\nBuildId;Name;Duration;Verdict\n10;"Café, ""b""";1,002.934;1\n9;a;0.5;0',
        'BuildId;Name;Duration;Verdict\n10,0;"Café, ""b""";1.002,934;1\n9,0;a;0,5;0',
        'Verdict\tName\tDuration\tCycle\nTRUE\t"Café, ""b"""\t1 002,934\t10\nFALSE\ta\t5E-01\t9',
        encode_parquet(
            BuildId=[10.0, 9.0], Name=['Café, "b"', "a"], Duration=[1002.934, 0.5], Verdict=[True, False], L=[[1], []]
        ),
        encode_parquet(
            BuildId=[10, 9],
            Name=['Café, "b"', "a"],
            Duration=[timedelta(milliseconds=1002934), timedelta(seconds=0.5)],
            Verdict=[1, 0],
        ),
    ],
    ids=lambda content: "",
)
def test_reader_accepts_export_variants(workspace, content):
    history = import_content(workspace, content)
    assert history.scan_native().select(pl.nth(0, 1, 2, 3)).collect().rows() == [
        (1, "a", 0.5, 0),
        (2, 'Café, "b"', 1002.934, 1),
    ]
    assert (history.manifest.counts.input_rows, read_column(history, "job", "jobs")) == (2, ["9", "10"])


def test_reader_requires_encoding_for_non_utf8(workspace):
    message = get_content_error(workspace, CLEAN_CSV.encode("cp1252"))
    assert "line 2, column Name" in message
    assert "--encoding" in message
    assert (
        read_column(import_content(workspace, CLEAN_CSV.encode("cp1252"), encoding="cp1252"), "Name")[1] == 'Café, "b"'
    )
    assert "cannot be read as klingon" in get_content_error(workspace, CLEAN_CSV, encoding="klingon", name="other")


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "is empty"),
        (b"\x1f\x8b\x08\0\0", "not a CSV, Parquet, ZIP or XML"),
        (b"PAR1 cut off", "cannot be read as Parquet"),
        (encode_parquet(BuildId=[1], Name=["a"], Duration=[1]), "no column Verdict"),
        (encode_parquet(BuildId=[1, None], Name=["a", "b"], Duration=[1, 1], Verdict=[0, 0]), "row 2, column BuildId"),
        (RTPTORRENT_HEADER.replace(",errors", "") + "1,a,0,1,1,0,0", "no column errors"),
        ("travisBuildNumber,travisBuildId," + RTPTORRENT_HEADER, "baseline schedules"),
        ("BuildId,Name,Duration,Verdict,Verdict\n1,a,1,0,1", "2 columns called Verdict"),
        (RTPTORRENT_HEADER + "1,a,0,1,1,0,0,0\n1,b,1,1", "line 3: it has 4 cells"),
        (RTPTORRENT_HEADER + "1,a,0,1,5,1,0,0,0", "line 2: it has 9 cells"),
        (CLEAN_CSV.replace(",x\n", ',"unclosed\n'), "line 2"),
        (CLEAN_CSV.replace(",x\n", ',"two\nlines"\n\n').replace("0.5", "soon"), "line 5, column Duration: 'soon'"),
        (COLEMAN_HEADER + "1;;1;0", "line 2, column Name"),
        (COLEMAN_HEADER + "1;a;1;0\nTotal;;1;0", "line 3, column BuildId: 'Total'"),
        (COLEMAN_HEADER + "1;7.8E+04;1;0", "column Name: '7.8E+04' has been rounded"),
        (COLEMAN_HEADER + "1,35E+07;a;1;0", "rounded by a spreadsheet"),
        (RTPTORRENT_HEADER + "1,a,0,1,1,-1,0,0", "column failures: '-1' is not a count"),
        (RTPTORRENT_HEADER + "1,a,first,1,1,0,0,0", "column index: 'first'"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_invalid_table_is_rejected(workspace, content, expected_message):
    assert expected_message in get_content_error(workspace, content)
