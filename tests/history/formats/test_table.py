import polars as pl
import pytest

from tests.history.support import (
    COLEMAN_HEADER,
    CUSTOM_COLUMNS,
    get_content_error,
    get_import_error,
    import_content,
    import_paths,
    read_column,
)


def test_missing_custom_column_error_lists_available_columns(workspace):
    assert "no column took (it has: run, test, time, result)" in get_content_error(
        workspace, "run,test,time,result\n", columns=CUSTOM_COLUMNS
    )


def test_context_includes_only_declared_columns(workspace):
    content = "BuildId;Name;Duration;Verdict;NumRan;^SLOC$;Other;Group\n1;a;1;0;3;12,5;;1"
    assert import_content(workspace, content).scan_native().collect_schema().names()[-1] == "Group"
    history = import_content(workspace, content, name="declared", context=("^SLOC$",))
    assert (read_column(history, "^SLOC$"), history.manifest.context) == ([12.5], ("^SLOC$",))
    for name, expected_message in [
        ("numran", "after its build"),
        ("Duration", "after"),
        ("Other", "line 2"),
        ("Group", "duplicate"),
    ]:
        assert expected_message in get_content_error(workspace, content, name="refused", context=(name,))


def test_test_names_are_read_as_written(workspace):
    names = ["1.100", "2.0", "2.00", "2", "007", "1,000", "+3"]
    history = import_content(workspace, COLEMAN_HEADER + "".join(f"1;{name};1;0\n" for name in names))
    assert read_column(history, "Name") == names


def test_integer_test_names_of_float_dtype_have_no_fraction(workspace):
    frame = pl.DataFrame({"BuildId": 1, "Name": [2.0, 30.0], "Duration": 1, "Verdict": 0, "Tags": [["a"], []]})
    assert read_column(import_paths(workspace, frame), "Name") == ["2", "30"]


@pytest.mark.parametrize("name", ["BuildId", "Name", "Verdict"])
@pytest.mark.parametrize("value", [["a", "b"], {"a": 1}])
def test_nested_column_is_rejected(workspace, name, value):
    frame = pl.DataFrame({"BuildId": [1], "Name": ["a"], "Duration": [1], "Verdict": [0]} | {name: [value]})
    assert f"column {name} has the type" in get_import_error(workspace, frame)
