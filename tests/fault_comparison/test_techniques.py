import pytest
from hypothesis import given
from hypothesis import strategies as st

from coleman_core.evidence.changed_lines import list_changed_lines
from coleman_core.fault_comparison.techniques import TECHNIQUES
from coleman_core.fault_comparison.techniques.interface import TechniqueInput


def encode_lines(lines_by_path):
    return {path: sum(1 << line for line in lines) for path, lines in lines_by_path.items()}


SUITE = TechniqueInput(
    tests=["OtherTest::testA", "io.CSVParserTest::testB", "PrinterTest::testParser", "OtherTest::testD"],
    durations=[None, 3.0, 1.0, 1.0],
    coverage=[
        *map(encode_lines, [{}, {"a": [1, 2, 3], "CSVParser": [1]}, {"a": [1, 2, 3]}, {"b": [1], "CSVParser": [7]}])
    ],
    changes={"CSVParser": [7]},
)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("original", [0, 1, 2, 3]),
        ("quickest-first", [2, 3, 1, 0]),
        ("total-coverage", [1, 2, 3, 0]),
        ("additional-coverage", [1, 3, 2, 0]),
        ("changed-coverage", [3, 1, 0, 2]),
        ("path-similarity", [1, 2, 0, 3]),
    ],
)
def test_technique_orders_the_worked_case(name, expected):
    assert TECHNIQUES[name].order_tests(SUITE) == expected


@given(st.lists(st.dictionaries(st.sampled_from("ab"), st.sets(st.sampled_from([1, 7, 8, 9, 300]))), max_size=12))
def test_additional_coverage_equals_the_plain_greedy_algorithm(coverage):
    lines = [{(path, line) for path, numbers in test.items() for line in numbers} for test in coverage]
    expected, covered, remaining = [], set(), list(range(len(lines)))
    while remaining:
        if not any(lines[index] - covered for index in remaining):
            covered = set()
        expected.append(max(remaining, key=lambda index: len(lines[index] - covered)))
        remaining.remove(expected[-1])
        covered |= lines[expected[-1]]
    suite = SUITE._replace(coverage=list(map(encode_lines, coverage)))
    assert TECHNIQUES["additional-coverage"].order_tests(suite) == expected


@pytest.mark.parametrize(
    ("fixed", "expected"), [("a X c", [2]), ("a c", [2]), ("a b X c", [2, 3]), ("X a b c", [1]), ("a b c X", [3])]
)
def test_list_changed_lines_numbers_the_buggy_revision(fixed, expected):
    assert list_changed_lines(b"a\r\nb\r\nc", fixed.replace(" ", "\n").encode()) == expected
