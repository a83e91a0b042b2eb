"""An append is read in the notation that the history's earlier tables showed."""

from datetime import datetime

import pytest

from coleman_core.api import Coleman
from coleman_core.history.validation import validate_history
from tests.history.support import COLEMAN_HEADER, CUSTOM_COLUMNS, get_content_error, import_content, read_column


def format_durations(build, *durations):
    return COLEMAN_HEADER + "".join(f"{build};t{index};{text};0\n" for index, text in enumerate(durations))


def format_labels(*labels):
    return COLEMAN_HEADER + "".join(f"{label};t;1;0\n" for label in labels)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (["1.200", "7,5"], ["1.200", "8"], [1200, 7.5, 1200, 8]),
        (["7,5"], ["1,200"], [7.5, 1.2]),
        (["7.5"], ["1,200"], [7.5, 1200]),
        (["7.5"], ["950", "1.050"], [7.5, 950, 1.05]),
        (["7,5"], ["0.5"], [7.5, 0.5]),
    ],
)
def test_append_keeps_decimal_separator(workspace, first, second, expected):
    import_content(workspace, format_durations(1, *first))
    history = import_content(workspace, format_durations(2, *second))
    assert read_column(history, "Duration") == expected
    assert import_content(workspace, format_durations(2, *second)) == history
    assert validate_history(workspace, "h") == []


def test_append_with_conflicting_decimal_separator_requires_option(workspace):
    import_content(workspace, format_durations(1, "1.200", "8"))
    assert "Pass --decimal" in get_content_error(workspace, format_durations(2, "1.200", "7,5"))
    import_content(workspace, format_durations(2, "1.200", "7,5"), decimal="comma")
    assert read_column(import_content(workspace, format_durations(3, "1.200")), "Duration")[2:] == [1200, 7.5, 1200]


@pytest.mark.parametrize(
    "labels",
    [
        ["01/12/2026", "01/13/2026", "02/01/2026", "02/03/2026"],
        ["12/01/2026", "13/01/2026", "01/02/2026", "03/02/2026"],
        ["01/12/2026", "02/12/2026", "13/12/2026", "01/01/2027"],
        ["5-Jan-2026", "1-Feb-2026"],
        ["999", "1.000", "1.001"],
        ["1.99", "1.100", "2.00"],
    ],
)
def test_appends_keep_build_order(workspace, labels):
    for label in labels:
        history = import_content(workspace, format_labels(label))
    expected = ["999", "1000", "1001"] if labels[0] == "999" else labels
    assert read_column(history, "job", "jobs") == expected
    assert validate_history(workspace, "h") == []


@pytest.mark.parametrize("first_label", ["01/12/2026", "01/01/2026"])
def test_append_with_order_that_depends_on_date_order_requires_option(workspace, first_label):
    import_content(workspace, format_labels(first_label, "05/05/2025"))
    content = format_labels("02/01/2026", "01/03/2026") if first_label == "01/01/2026" else format_labels("02/01/2026")
    assert "Pass --date-order" in get_content_error(workspace, content)
    import_content(workspace, content, date_order="month-first")
    history = import_content(workspace, format_labels("04/03/2026"))
    assert read_column(history, "started", "jobs")[-1] == datetime(2026, 4, 3)
    assert "is not a month-first date" in get_content_error(workspace, format_labels("13/04/2026"))


@pytest.mark.parametrize(
    ("labels", "expected_indices"),
    [
        (["01/12/2026", "20/11/2026", "05/12/2026"], [1, 0, 2]),
        (["12/01/2026", "11/20/2026"], [1, 0]),
        (["01/12/2026", "11/20/2026"], [0, 1]),
    ],
)
def test_late_build_is_placed_by_date_order_that_it_reveals(workspace, labels, expected_indices):
    for label in labels:
        history = import_content(workspace, format_labels(label))
    assert read_column(history, "job", "jobs") == [labels[index] for index in expected_indices]
    assert validate_history(workspace, "h") == []


def test_prune_keeps_build_whose_later_reading_is_recent(workspace):
    import_content(workspace, format_labels("01/12/2020", "02/12/2020"))
    age = datetime.now() - datetime(2020, 6, 1)
    (coleman := Coleman(workspace.home)).prune_history("h", keep=f"{age.days}d")
    assert coleman.history("h", "jobs").collect().height == 2


def test_append_keeps_meaning_of_1(workspace):
    def format_results(build, results):
        return "run,test,took,result\n" + "".join(f"{build},t{i},1,{result}\n" for i, result in enumerate(results))

    assert "--passed 1 --failed 0" in get_content_error(workspace, format_results(1, "1110"), columns=CUSTOM_COLUMNS)
    import_content(workspace, format_results(1, "0001"), columns=CUSTOM_COLUMNS)
    assert read_column(import_content(workspace, format_results(2, "1110")), "Verdict") == [0, 0, 0, 1, 1, 1, 1, 0]
