"""Parses the test cases of JUnit XML reports, in any dialect. Workers run it too, so its one library is lxml."""

import pickle
import re
import sys
from itertools import batched
from typing import NamedTuple
from unicodedata import normalize

from lxml import etree

from coleman_core.history.formats import junit_dialects
from coleman_core.history.formats.junit_dialects import ERROR, FAILURE, FLAKY, SKIPPED, SUITE, UNKNOWN, Case

FIELDS = ("classname", "name", "time", "flags")
# XML cannot contain a NUL, so it is a safe field separator.
SEPARATOR = "\0"

_FLAGS_BY_CHILD_TAG = {
    "failure": FAILURE,
    "error": ERROR,
    "skipped": SKIPPED,
    "flakyFailure": FLAKY,
    "flakyError": FLAKY,
}
_FLAGS_BY_STATUS = {
    **dict.fromkeys(("run", "pass", "passed", "ok", "success", "successful", "completed"), 0),
    **dict.fromkeys(("fail", "failed", "failure"), FAILURE),
    **dict.fromkeys(("error", "errored"), ERROR),
    **dict.fromkeys(("notrun", "skip", "skipped", "ignored"), SKIPPED),
}
_SUITE_TAGS = ("testsuite", "testsuites")
_SUITE_TIME = re.compile(r"[0-9][0-9.,]*")
# What Jest and .NET write when a suite has no start time.
_EPOCH_PREFIXES = ("1970-01-01", "0001-01-01")
# What a parameter without a text of its own prints as: Java's identity hash and lambda, Python's and Go's address.
_OBJECT_IDENTITY = re.compile(
    r"(?P<lambda>\$\$Lambda)(?:\$\d+)?/(?:0x)?[0-9a-f]+(?:@[0-9a-f]{1,8})?"
    r"|(?P<java>(?<![\w$])[A-Z][\w$]*;?)@[0-9a-f]{5,8}(?![\w-]|\.\w)"
    r"|(?P<python> at )0x[0-9a-fA-F]{6,16}(?=[>,;])"
    r"|0xc[0-9a-f]{9}\b"
)


class CaseBatch(NamedTuple):
    # One item per report.
    case_counts: list[int]
    timestamps: list[str]
    errors: list[str | None]
    # True if the only error is that the file is another kind of XML.
    is_other_xml: list[bool]
    # True for a report of Jest that does not name the test files.
    lacks_files: list[bool]
    # The FIELDS of all cases, joined by SEPARATOR. One string is much faster to transfer than a million.
    cases: str


def format_case_name(classname: str, name: str) -> str:
    classname, name = (" ".join(normalize("NFC", text).strip().splitlines()) for text in (classname, name))
    text = f"{classname}::{name}" if classname and name and classname != name else name or classname or "(unnamed)"
    if "@" in text or "0x" in text or "$$" in text:
        return _OBJECT_IDENTITY.sub(
            lambda match: match["lambda"] or match["java"] or f"{match['python'] or ''}0x", text
        )
    return text


def parse_reports(reports: list[bytes]) -> CaseBatch:
    # `huge_tree` allows a test output of over 10 MB. libxml2 still bounds what entities expand to.
    # Leave `collect_ids` on: without it, libxml2 opens the file that a DOCTYPE names.
    parser = etree.XMLParser(resolve_entities=False, no_network=True, huge_tree=True)
    batch = CaseBatch([], [], [], [], [], "")
    fields: list[str] = []
    for data in reports:
        reader, error_message, is_other_xml = _ReportReader(), None, False
        try:
            root = _parse_xml(data, parser)
            if is_other_xml := root.tag not in _SUITE_TAGS and root.find("testsuite") is None:
                error_message = (
                    f"is not a JUnit report: its root is <{root.tag}>, not <testsuite>. Remove it from the paths."
                )
            else:
                reader.root_name = root.get("name", "")
                reader.read_suite(root, "")
        except (etree.XMLSyntaxError, RecursionError, ValueError) as error:
            # A position in the reduced report is not one in the user's file.
            reason = re.sub(r",? line \d+(, column \d+)?", "", str(getattr(error, "msg", error)))
            error_message = f"is not valid XML: {reason}. Generate the report again."
        for classname, name, time, flags in reader.cases:
            fields += (classname, name, time, str(flags) if flags else "0")
        batch.case_counts.append(len(reader.cases))
        batch.timestamps.append(min(reader.timestamps, default=""))
        batch.errors.append(error_message)
        batch.is_other_xml.append(is_other_xml)
        batch.lacks_files.append(reader.lacks_files)
    return batch._replace(cases=SEPARATOR.join(fields))


def list_case_names(reports: list[bytes]) -> set[tuple[str, str]]:
    """Return the classname and the name of each case."""
    fields = parse_reports(reports).cases.split(SEPARATOR)
    return {
        (classname, name) for classname, name, *_ in batched(fields[: len(fields) // 4 * 4], 4, strict=True) if name
    }


def _parse_xml(data: bytes, parser: etree.XMLParser) -> etree._Element:
    if b"<!ENTITY" in data:
        raise ValueError("it declares entities, which are never expanded")
    root = etree.fromstring(data.lstrip(), parser)
    if root.tag not in _SUITE_TAGS:
        for element in root.iter(etree.Element):
            element.tag = element.tag.rpartition("}")[2]
    return root


class _ReportReader:
    def __init__(self) -> None:
        self.root_name = ""
        self.cases: list[Case] = []
        self.timestamps: list[str] = []
        self.lacks_files = False

    def read_suite(self, suite: etree._Element, parent_name: str) -> None:
        name = (suite.get("name") if suite.tag == "testsuite" else "") or parent_name
        if (timestamp := suite.get("timestamp")) and not timestamp.startswith(_EPOCH_PREFIXES):
            self.timestamps.append(timestamp)
        cases: list[Case] = []
        elements: list[etree._Element] = []
        suite_time = suite.get("time", "") if suite.tag == "testsuite" else ""
        for child in suite:
            tag, has_nested_cases = child.tag, False
            if tag == "testcase":
                # Given bytes, lxml need not encode the key.
                get_attribute = child.get
                classname, case_name, flags = get_attribute(b"classname"), get_attribute(b"name", ""), 0
                if status := get_attribute(b"status"):
                    # GoogleTest gives a skipped case the status "run".
                    is_skipped = get_attribute(b"result") == "skipped"
                    flags = SKIPPED if is_skipped else _FLAGS_BY_STATUS.get(status.lower(), UNKNOWN)
                if len(child):
                    for element in child:
                        flags |= _FLAGS_BY_CHILD_TAG.get(element.tag, 0)
                        has_nested_cases |= element.tag in ("testcase", "testsuite")
                    # For a file or a class that it cannot collect, pytest writes the last component as the name.
                    if flags and child[0].get(b"message") in ("collection failure", "collection skipped"):
                        classname, case_name = f"{classname}.{case_name}" if classname else case_name, ""
                    elif flags & ERROR and classname == "" and name == "pytest":
                        classname, case_name = case_name, ""
                cases.append((classname or name, case_name, get_attribute(b"time", ""), flags))
                elements.append(child)
            elif tag == "error" and suite.tag != "testcase":
                # The suite's time is attributed to the error only if the suite has no cases.
                cases.append((name, "", suite.get("time", "") if suite.find(".//testcase") is None else "", ERROR))
                elements.append(child)
            else:
                has_nested_cases = tag != "properties" and len(child) > 0 and tag not in _FLAGS_BY_CHILD_TAG
            if has_nested_cases:
                self._add_cases(suite, name, cases, elements, suite_time := "")
                cases, elements = [], []
                self.read_suite(child, name)
        self._add_cases(suite, name, cases, elements, suite_time)

    def _add_cases(
        self, suite: etree._Element, name: str, cases: list[Case], elements: list[etree._Element], suite_time: str
    ) -> None:
        """Add the corrected `cases`, then a row with the suite's time if that is the time of one class."""
        if not cases:
            return
        suite_file = suite.get("file")
        if junit_dialects.is_pytest_suite(self.root_name, name, cases[0]):
            cases, suite_time = junit_dialects.merge_pytest_attempts(cases), ""
        elif any(map(junit_dialects.is_script_file, (cases[0][0], elements[0].get("file"), suite_file, name))):
            cases = junit_dialects.name_cases_by_file(cases, (each.get("file", suite_file) for each in elements), name)
        elif self.root_name == "jest tests":
            cases, suite_time, self.lacks_files = junit_dialects.name_cases_by_suite(cases, name), "", True
        elif junit_dialects.is_go_suite(cases):
            cases = junit_dialects.fold_go_subtests(cases, name)
        classname = junit_dialects.find_suite_class(cases, name) if _SUITE_TIME.fullmatch(suite_time) else None
        self.cases += [*cases, (classname or "", "", suite_time if classname else "", SUITE)]


if __name__ == "__main__":
    while reports := pickle.load(sys.stdin.buffer):
        pickle.dump(tuple(parse_reports(reports)), sys.stdout.buffer)
        sys.stdout.buffer.flush()
