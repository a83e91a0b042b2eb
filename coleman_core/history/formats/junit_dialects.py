"""Corrects the cases of one suite where a runner's cases are not one execution each, or do not name their file."""

import re
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import reduce
from operator import or_

# The bit flags that a case's child elements and status attribute set. SUITE marks the row that follows a suite's cases.
FAILURE, ERROR, SKIPPED, UNKNOWN, FLAKY, SUITE = 1, 2, 4, 8, 16, 32
FAILED = FAILURE | ERROR

# A case's classname, name, time and flags.
type Case = tuple[str, str, str, int]

_PYTEST_MODULE = re.compile(r"(^|\.)test_\w+|_test(\.|$)")
_GO_TEST = re.compile(r"(Test|Example|Fuzz|Benchmark)\w*(/|$)")
# An absolute path differs between machines.
_SCRIPT_FILE = re.compile(r"(?![/\\]|[A-Za-z]:)\S.*\.[cm]?[jt]sx?")


def is_pytest_suite(root_name: str, suite_name: str, first_case: Case) -> bool:
    classname, name, _, _ = first_case
    is_named = root_name == "pytest tests" or suite_name == "pytest"
    return is_named or (name.startswith("test_") and classname != suite_name and bool(_PYTEST_MODULE.search(classname)))


def is_go_suite(cases: list[Case]) -> bool:
    return bool(_GO_TEST.match(cases[0][1]) or _GO_TEST.match(cases[-1][1]))


def is_script_file(text: str | None) -> bool:
    return bool(text and _SCRIPT_FILE.fullmatch(text))


def merge_pytest_attempts(cases: list[Case]) -> list[Case]:
    """pytest-rerunfailures writes a failed attempt as an empty case, and pytest writes a teardown's error as a case."""
    attempts_by_test = _group_attempts(cases)
    if len(attempts_by_test) == len(cases):
        return cases
    return [
        _merge_attempts(attempts, reduce(or_, (flags for *_, flags in attempts)) or FLAKY * (len(attempts) > 1))
        for attempts in attempts_by_test.values()
    ]


def fold_go_subtests(cases: list[Case], suite_name: str) -> list[Case]:
    """A Go test's time and verdict include those of its subtests, except the time of parallel ones."""
    attempts_by_test = _group_attempts(cases)
    subtests: dict[tuple[str, str], list[Case]] = {}
    for classname, name in list(attempts_by_test):
        if (parent := name.partition("/")[0]) != name and (classname, parent) in attempts_by_test:
            subtests.setdefault((classname, parent), []).extend(attempts_by_test.pop((classname, name)))
    if not subtests and len(attempts_by_test) == len(cases):
        return cases
    folded_cases = []
    for key, attempts in attempts_by_test.items():
        *earlier_attempts, (classname, name, time, flags) = attempts
        is_package = "/" in classname or classname == suite_name
        if not earlier_attempts:
            for _, _, subtest_time, subtest_flags in subtests.get(key, ()):
                flags |= 0 if flags & FAILED else subtest_flags & FAILED
                with suppress(InvalidOperation):
                    time = max(time, subtest_time, key=Decimal)
            folded_cases.append((classname, name, time, flags))
        elif is_package and all(attempt[3] & FAILED for attempt in earlier_attempts):  # gotestsum's --rerun-fails
            folded_cases.append(_merge_attempts(attempts, flags or FLAKY))
        else:
            folded_cases += attempts
    return folded_cases


def name_cases_by_file(cases: list[Case], files: Iterable[str | None], suite_name: str) -> list[Case]:
    """Jest repeats a test's title as its classname, and reports a file that cannot be loaded twice."""
    named_cases: list[Case] = []
    for (classname, name, time, flags), file in zip(cases, files, strict=True):
        if not (path := next(filter(is_script_file, (classname, file, suite_name)), None)):
            named_cases.append((classname, name, time, flags))
            continue
        if name == path:
            name = ""
        elif classname not in (path, suite_name) and classname.strip() not in name:
            name = f"{classname} {name}"
        path = path.replace("\\", "/").removeprefix("./")
        if name or not named_cases or named_cases[-1][:2] != (path, ""):
            named_cases.append((path, name, time, flags))
    return named_cases


def name_cases_by_suite(cases: list[Case], suite_name: str) -> list[Case]:
    """Without the file, only the suite, which is the file's first `describe`, can tell two equal titles apart."""
    return [
        (
            classname if suite_name == "undefined" or classname != name or name.startswith(suite_name) else suite_name,
            name,
            time,
            flags,
        )
        for classname, name, time, flags in cases
    ]


def find_suite_class(cases: list[Case], suite_name: str) -> str | None:
    """Return the class whose set-up the suite's time includes, if the suite is one class with its nested classes."""
    classnames = {case[0] for case in cases}
    if len({classname.partition("$")[0] for classname in classnames}) > 1:
        return None
    return suite_name if suite_name in classnames else min(classnames)


def _group_attempts(cases: list[Case]) -> dict[tuple[str, str], list[Case]]:
    attempts_by_test: dict[tuple[str, str], list[Case]] = {}
    for case in cases:
        attempts_by_test.setdefault(case[:2], []).append(case)
    return attempts_by_test


def _merge_attempts(attempts: list[Case], flags: int) -> Case:
    classname, name, time, _ = attempts[-1]
    if len(attempts) > 1:
        with suppress(ArithmeticError):
            time = str(sum(Decimal(attempt[2]) for attempt in attempts))
    return classname, name, time, flags
