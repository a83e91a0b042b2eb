import struct
import zipfile

import polars as pl
import pytest

from coleman_core.tables import limits
from tests.history.support import (
    COLEMAN_HEADER,
    get_content_error,
    get_import_error,
    get_member_name,
    import_content,
    write_zip64,
)


def test_line_length_limit(workspace):
    def format_table(length):
        return COLEMAN_HEADER + "1;a;1;0\r\n1;" + "x" * (length - 6) + ";1;0\r\n"

    assert "line 3 exceeds the limit of 1 MiB" in get_content_error(workspace, format_table(2**20 + 1))
    assert import_content(workspace, format_table(2**20)).manifest.counts.observed == 2


def test_row_limit_of_one_file(workspace, tmp_path):
    with zipfile.ZipFile(tmp_path / "rows.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("rows.csv", COLEMAN_HEADER.encode() + b"1\n" * (limits.MAX_ROWS + 1))
    assert "limit of 100,000,000 rows" in get_import_error(workspace, tmp_path / "rows.zip")
    pl.LazyFrame().select(Verdict=pl.repeat(False, limits.MAX_ROWS + 1)).sink_parquet(tmp_path / "rows.parquet")
    assert "limit of 100,000,000 rows" in get_import_error(workspace, tmp_path / "rows.parquet")


def test_row_limit_of_complete_history(workspace, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    import_content(workspace, COLEMAN_HEADER + "1;a;1;0\n2;a;1;0\n")
    assert "the history exceeds the limit" in get_content_error(workspace, COLEMAN_HEADER + "3;a;1;0\n")


@pytest.mark.parametrize(("declared_size", "expected_message"), [(8 * 2**30 + 1, "limit of 8 GiB"), (10, "Bad CRC-32")])
def test_member_is_limited_to_declared_size(workspace, tmp_path, declared_size, expected_message):
    content = COLEMAN_HEADER + "1;a;1;0\n" * 1000
    archive = write_zip64(tmp_path / "a.zip", {get_member_name("o@r"): content})
    archive.write_bytes(archive.read_bytes().replace(struct.pack("<Q", len(content)), struct.pack("<Q", declared_size)))
    assert expected_message in get_import_error(workspace, archive)


def test_report_size_limit(workspace, tmp_path):
    with (tmp_path / "huge.xml").open("wb") as file:
        file.truncate(2**30 + 1)
    assert "limit of 1 GiB" in get_import_error(workspace, tmp_path / "huge.xml")
