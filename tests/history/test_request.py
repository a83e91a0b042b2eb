import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from coleman_core.errors import ColemanError
from coleman_core.history.request import build_import_request
from tests.history.support import COLEMAN_HEADER, get_import_error, import_paths, list_findings, read_column, write_file

FRAME = pl.DataFrame({"BuildId": [1, 2], "Name": ["a", "a"], "Duration": [0.5, 2.0], "Verdict": [1, 0]})


def test_build_import_request_converts_paths_integers_and_single_values():
    request = build_import_request(
        Path("a.csv"), build=7, commits=Path("c.csv"), jobs=np.int64(12), context="SLOC", outcomes={2: "failed"}
    )
    assert (request.paths, request.build, request.commits) == (("a.csv",), "7", "c.csv")
    options = request.options
    assert (options.jobs, options.context, options.outcomes) == (("12",), ("SLOC",), {"2": "failed"})
    assert options.model_fields_set == {"jobs", "context", "outcomes"}


@pytest.mark.parametrize("jobs", [[1, "2"], range(1, 3), {2, 1}, np.array([1, 2]), pl.Series(["1", "2"])])
def test_build_import_request_accepts_any_iterable(jobs):
    assert build_import_request(jobs=jobs).options.jobs == ("1", "2")


@pytest.mark.parametrize(
    "keywords",
    [
        {"build": 1.5},
        {"build": True},
        {"groups": "no"},
        {"project": ["a"]},
        {"sha256": 1},
        {"jobs": [None]},
        {"context": {"a": "b"}},
        {"columns": {"colour": "c"}},
        {"unit": "weeks"},
        {"conventions": {}},
        {"paths": ("a.csv",)},
        {"options": None},
        {"colour": "red"},
    ],
    ids=str,
)
def test_build_import_request_rejects_invalid_keyword(keywords):
    with pytest.raises(ColemanError, match=f"option: {next(iter(keywords))}"):
        build_import_request("a.csv", **keywords)


@pytest.mark.parametrize("path", [None, 7, ["a.csv"], "a\0", pl.Series([1])], ids=repr)
def test_build_import_request_rejects_invalid_path(path):
    with pytest.raises(ColemanError, match="is not a path"):
        build_import_request(path)


def test_add_history_accepts_path_that_is_not_utf8(workspace, tmp_path):
    path = write_file(tmp_path / os.fsdecode(b"\xff.csv"), COLEMAN_HEADER + "1;a;1;0")
    assert import_paths(workspace, path).manifest.sources[0].origin == "?.csv"


@pytest.mark.parametrize("frame", [FRAME, FRAME.lazy()], ids=["eager", "lazy"])
def test_add_history_from_frame_equals_import_of_csv(workspace, tmp_path, frame):
    history = import_paths(workspace, frame)
    from_csv = import_paths(workspace, write_file(tmp_path / "t.csv", FRAME.write_csv()), name="csv")
    assert history.manifest.content == from_csv.manifest.content
    assert import_paths(workspace, frame) == history
    assert read_column(import_paths(workspace, frame.with_columns(pl.col("BuildId") + 2)), "BuildId") == [1, 2, 3, 4]
    assert list_findings(workspace) == []


@pytest.mark.parametrize(
    ("frame", "expected_message"),
    [
        (FRAME.drop("Verdict"), "DataFrame has no column Verdict"),
        (FRAME.with_columns(Duration=pl.lit("slow")), "DataFrame, row 1, column Duration"),
        (FRAME.lazy().select("absent"), "The frame cannot be imported"),
        (FRAME.with_columns(pl.Series("x", [object(), object()])), "The frame cannot be imported"),
        (pl.DataFrame(), "DataFrame"),
    ],
)
def test_add_history_rejects_invalid_frame(workspace, frame, expected_message):
    assert expected_message in get_import_error(workspace, frame)
