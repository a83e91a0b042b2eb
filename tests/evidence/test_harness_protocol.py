import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coleman_core.evidence.harness_protocol import parse_packet

TOKEN = "f" * 32
DISCOVERED = {"event": "discovered", "tests": ["a", "b"]}
END = {"event": "end", "results": 2}


def build_test_records(test, outcome="pass", **fields):
    return [{"event": "start", "test": test}, {"event": "result", "test": test, "outcome": outcome, **fields}]


def encode_packet(*records):
    return b"".join(f"\n{TOKEN} {json.dumps(record)}\n".encode() for record in records)


def parse_bytes(data):
    return parse_packet(data, TOKEN, timed_out=False, exit_diagnostic="ended")


COMPLETE_PACKET = encode_packet(
    DISCOVERED, *build_test_records("a", elapsed_ns=0), *build_test_records("b", "fail"), END
)


def test_parse_packet_keeps_an_elapsed_time_of_zero():
    assert parse_bytes(COMPLETE_PACKET).status == "complete"
    assert [verdict.elapsed_ns for verdict in parse_bytes(COMPLETE_PACKET).verdicts.values()] == [0, None]


def test_parse_packet_reports_every_truncation_as_crashed():
    for size in range(len(COMPLETE_PACKET)):
        truncated = parse_bytes(COMPLETE_PACKET[:size])
        assert truncated.status == "crashed"
        assert {test for test, verdict in truncated.verdicts.items() if verdict.outcome == "pass"} <= {"a"}


@given(st.lists(st.tuples(st.integers(0, 20), st.binary() | st.just(COMPLETE_PACKET.replace(b"fff", b"000")))))
def test_parse_packet_ignores_lines_without_the_token(insertions):
    lines = COMPLETE_PACKET.split(b"\n")
    for index, foreign_line in insertions:
        lines.insert(min(index, len(lines) - 1), foreign_line)
    assert parse_bytes(b"\n".join(lines)) == parse_bytes(COMPLETE_PACKET)


@pytest.mark.parametrize(
    "records",
    [
        [DISCOVERED, *build_test_records("a"), *build_test_records("a")],
        [DISCOVERED, *build_test_records("c")],
        [*build_test_records("a")],
        [DISCOVERED, build_test_records("a")[1]],
        [DISCOVERED, *build_test_records("a"), END],
        [DISCOVERED, DISCOVERED],
        [DISCOVERED, {"event": "broken"}],
        [{"event": "discovered", "tests": ["a", "a"]}],
        [DISCOVERED, *build_test_records("a"), *build_test_records("b"), END, END],
        [DISCOVERED, *build_test_records("a", "unknown")],
        *(
            [DISCOVERED, *build_test_records("a", elapsed_ns=invalid)]
            for invalid in (-1, 1.5, True, 2**63, "1", float("inf"))
        ),
    ],
)
def test_parse_packet_drops_all_verdicts_if_inconsistent(records):
    parsed = parse_bytes(encode_packet(*records))
    assert (parsed.status, parsed.verdicts) == ("malformed", {})


def test_parse_packet_rejects_too_many_tests():
    assert (
        parse_bytes(encode_packet({"event": "discovered", "tests": list(map(str, range(100_001)))})).status
        == "too_many_tests"
    )


def test_parse_packet_is_complete_after_a_timeout_a_crash_and_a_restart():
    packet = parse_bytes(
        encode_packet(
            DISCOVERED,
            *build_test_records("a", "timeout"),
            {"event": "start", "test": "b"},
            {"event": "aborted", "status": 139},
            {"event": "registered", "tests": ["b", "c"]},
            {"event": "unloadable", "prefix": "d::", "diagnostic": "ImportError"},
            *build_test_records("c", "crash"),
            {"event": "end"},
        )
    )
    assert (packet.status, packet.load_errors) == ("complete", {"d::": "ImportError"})
    assert [(verdict.outcome, verdict.diagnostic) for verdict in packet.verdicts.values()] == [
        ("timeout", None),
        ("error", "The process ended during this test, with status 139."),
        ("error", "The process ended during this test."),
    ]
