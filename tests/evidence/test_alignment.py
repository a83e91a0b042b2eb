import pytest

from coleman_core.evidence.alignment import align_packets
from coleman_core.evidence.harness_protocol import CaseVerdict, Packet


def build_packet(outcomes, load_errors=None):
    verdicts = {test: CaseVerdict(outcome) for test, outcome in outcomes.items()}
    return Packet("complete", frozenset(verdicts), verdicts, load_errors=load_errors or {})


def get_outcomes(packet):
    return {test: verdict.outcome for test, verdict in packet.verdicts.items()}


def test_align_packets_pairs_addresses_in_execution_order():
    buggy = build_packet({"t[<A at 0x7f3a10>]": "fail", "t[<A at 0x7f3a00>]": "pass", "u[a.B@1b6d3586]": "error"})
    fixed = build_packet({"t[<A at 0x7e0000>]": "pass", "t[<A at 0x7e0010>]": "pass", "u[a.B@4554617c]": "pass"})
    buggy, fixed = align_packets(buggy, fixed, is_order_stable=True)
    assert get_outcomes(buggy) == {"t[<A at 0x...>]#1": "fail", "t[<A at 0x...>]#2": "pass", "u[a.B@...]": "error"}
    assert buggy.discovered == fixed.discovered == fixed.verdicts.keys()


@pytest.mark.parametrize(
    ("buggy_tests", "fixed_tests", "is_order_stable"),
    [
        (["t[0xffffffffff]", "t[0xaaaaaaaaaa]"], ["t[0xaaaaaaaaaa]", "t[0xffffffffff]"], True),
        (["t[0xdeadbeef]"], ["t[0xcafebabe]"], True),
        (["t[at 0x1]"], ["t[at 0x2]", "t[at 0x3]"], True),
        (["t[at 0x1]", "t[at 0x2]"], ["t[at 0x3]", "t[at 0x4]"], False),
        (["t[at 0x1]", "t[at 0x...]"], ["t[at 0x2]", "t[at 0x...]"], True),
    ],
)
def test_align_packets_does_not_merge_distinct_tests(buggy_tests, fixed_tests, is_order_stable):
    packets = [build_packet(dict.fromkeys(tests, "pass")) for tests in (buggy_tests, fixed_tests)]
    assert align_packets(*packets, is_order_stable=is_order_stable) == packets


def test_align_packets_turns_a_buggy_load_error_into_test_errors():
    buggy = build_packet({"b.py::t": "pass"}, {"a.py::": "ImportError"})
    buggy, fixed = align_packets(buggy, build_packet({"a.py::t": "pass", "b.py::t": "pass"}), is_order_stable=True)
    assert (buggy.status, fixed.status) == ("complete", "complete")
    assert buggy.verdicts == {"a.py::t": CaseVerdict("error", None, "ImportError"), "b.py::t": CaseVerdict("pass")}


def test_align_packets_reports_a_load_error_in_both_roles_as_compile_failed():
    packet = build_packet({"b.py::t": "pass"}, {"a.py::": "ImportError"})
    for aligned in align_packets(packet, packet, is_order_stable=True):
        assert (aligned.status, get_outcomes(aligned)) == ("compile_failed", {"b.py::t": "pass"})
