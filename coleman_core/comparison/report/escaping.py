"""Escapes user-supplied names, so that HTML, LaTeX and spreadsheets treat them as literal text."""

import re

import polars as pl
import polars.selectors as cs

_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "`": r"\`{}"}
    # After `\\` or a rule, LaTeX parses `[` or `*` as the start of an argument.
    | {"[": "{[}", "*": "{*}"}
    | {"Σ": r"$\Sigma$", "·": r"$\cdot$", "−": "$-$", "\N{EN DASH}": r"\textendash{}"}
)


def escape_control_characters(text: str) -> str:
    return _CONTROL_CHARACTER_PATTERN.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def escape_latex(text: str, allow_breaks: bool = False) -> str:
    """`allow_breaks` permits a line break after every 4 characters, for long names and checksums."""
    text = escape_control_characters(text)
    chunks = re.findall(".{1,4}", text) if allow_breaks else [text]
    return r"\allowbreak{}".join(re.sub("-(?=-)", "-{}", chunk.translate(_LATEX_ESCAPES)) for chunk in chunks)


def escape_csv_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Prefix an apostrophe to each string that a spreadsheet would evaluate as a formula."""
    return frame.with_columns(cs.string().str.replace(r"^(\s*[=+\-@]|[\t\r])", "'${1}"))
