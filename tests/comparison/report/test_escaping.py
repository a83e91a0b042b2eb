import csv
import io

import polars as pl
import pytest

from coleman_core.comparison.report.escaping import escape_csv_formulas, escape_latex


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1"])
def test_escape_csv_formulas_prefixes_strings_but_not_numbers(name):
    content = escape_csv_formulas(pl.DataFrame({"test": [name], "difference": [-0.5]})).write_csv()
    assert list(csv.reader(io.StringIO(content, newline="")))[1] == ["'" + name, "-0.5"]


def test_escape_latex_with_special_characters():
    assert escape_latex("[*#${}~^\\\n\na---b") == (
        r"{[}{*}\#\$\{\}\textasciitilde{}\textasciicircum{}\textbackslash{}"
        r"\textbackslash{}x0a\textbackslash{}x0aa-{}-{}-b"
    )
