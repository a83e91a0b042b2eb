import pytest

from coleman_core.tables.csv_reader import CsvFile


@pytest.mark.parametrize(
    ("content", "expected_separator", "expected_line"),
    [
        ("BuildId,Name\n1,test_verdict\n", ",", 1),
        ("BuildId,Name\nBUILD_ID;name;Ver dict\n", ";", 2),
        ('Name\n"Build"Id|"Name"\n', "|", 2),
        ("Name\n#\tName\n", "\t", 2),
        ("Name,Verdict\nBuildId;Name\n", ",", 1),
        ("BuildId Name Verdict\n\n1;Name\n", ";", 3),
        ("a,b\na;b;c\nd;e;f\n", ";", 2),
    ],
)
def test_open_selects_the_first_line_with_the_most_expected_names(tmp_path, content, expected_separator, expected_line):
    (path := tmp_path / "table.csv").write_text(content)
    file = CsvFile.open(path, "table.csv", None, {"buildid", "name", "verdict", "#"})
    assert (file.separator, file.header_line) == (expected_separator, expected_line)
