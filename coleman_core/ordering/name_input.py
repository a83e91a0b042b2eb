"""Reads the test names that a runner lists."""

import re
from collections import Counter
from itertools import takewhile
from typing import Any

from coleman_core.errors import ColemanError
from coleman_core.replay.options import convert_to_tuple

_COLOR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_PYTEST_SUMMARY = re.compile(
    r"[= ]*(?:no tests (?:collected|ran)|\d+(?:/\d+)? tests? collected|\d+ errors?)\b.* in \d.*"
)
_PYTEST_SECTION = re.compile(r"=+ (?!test session starts).* =+")
_PYTEST_NODE_ID = re.compile(r"[^\s:][^:]*::.+")
_PYTEST_ERROR = re.compile(r"ERROR (\S+)(?: - .*)?")
_PYTEST_FILE_COUNT = re.compile(r"(\S.*\.py): \d+")


def parse_test_names(data: bytes) -> list[str]:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        raise ColemanError(f"Line {line_number} of the test names is not UTF-8. Save the list as UTF-8.") from None
    if "\0" in text:
        raise ColemanError("The test names contain a NUL byte. Specify one name per line, in UTF-8.")
    lines = re.split(r"[\r\n]", text)
    pytest_names = _parse_pytest_listing([_COLOR_CODE.sub("", line) for line in lines if line.strip()])
    return lines if pytest_names is None else pytest_names


def _parse_pytest_listing(lines: list[str]) -> list[str] | None:
    """Return the tests in the output of `pytest --collect-only -q` or `-qq`, or None for any other text."""
    listing = list(takewhile(lambda line: not _PYTEST_SECTION.fullmatch(line), lines))
    names = [match[1] for line in listing if (match := _PYTEST_FILE_COUNT.fullmatch(line))]
    if not (lines and (_PYTEST_SUMMARY.fullmatch(lines[-1]) or _PYTEST_FILE_COUNT.fullmatch(lines[0]))):
        return None
    if any(line.lstrip().startswith("<Module ") for line in listing):
        raise ColemanError("The input is pytest's tree of tests. List their IDs with `pytest --collect-only -q`.")
    names += filter(_PYTEST_NODE_ID.fullmatch, listing)
    # A file that pytest could not collect must be run too, or the build would pass without it.
    return names + [match[1] for line in lines[len(listing) :] if (match := _PYTEST_ERROR.fullmatch(line))]


def count_names(raw_names: Any) -> Counter[str]:
    """`raw_names` is one name or an iterable. A history stores an integer test name as its digits."""
    names = convert_to_tuple(raw_names)
    for name in names:
        if not isinstance(name, str | int) or isinstance(name, bool):
            raise ColemanError(f"A test name must be a string or an integer, not {name!r:.60}.")
    return Counter(filter(None, (str(name).strip() for name in names)))
