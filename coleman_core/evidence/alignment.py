"""Aligns the two roles' packets, so that one test has one ID and a verdict in both."""

import re
from collections import defaultdict
from dataclasses import replace

from coleman_core.evidence.harness_protocol import CaseVerdict, Packet

# Python's default `repr`, a 64-bit pointer, and Java's default `toString`. A 32-bit constant is not an address.
_ADDRESS = re.compile(r"(?:(?<=at 0x)[0-9a-fA-F]+|(?<=0x)[0-9a-fA-F]{9,}|(?<=[\w;]@)[0-9a-f]{5,8}(?![\w.]))")


def align_packets(buggy: Packet, fixed: Packet, *, is_order_stable: bool) -> list[Packet]:
    """`is_order_stable` says that the execution order does not depend on the IDs."""
    buggy, fixed = _mask_addresses(buggy, fixed, is_order_stable)
    return [_expand_load_errors(buggy, fixed, is_fixed=False), _expand_load_errors(fixed, buggy, is_fixed=True)]


def _mask_addresses(buggy: Packet, fixed: Packet, is_order_stable: bool) -> tuple[Packet, Packet]:
    """Tests whose IDs differ only in addresses pair up in execution order, if both roles have equally many."""
    buggy_groups, fixed_groups = _group_by_masked_id(buggy), _group_by_masked_id(fixed)
    used_ids = {*buggy.discovered, *fixed.discovered}
    buggy_ids: dict[str, str] = {}
    fixed_ids: dict[str, str] = {}
    for masked_id, buggy_tests in buggy_groups.items():
        fixed_tests = fixed_groups.get(masked_id, [])
        # An ID that both roles have contains a constant, or pairs up already.
        buggy_only = [test for test in buggy_tests if test not in fixed.discovered]
        fixed_only = [test for test in fixed_tests if test not in buggy.discovered]
        if len(buggy_only) == len(fixed_only) and (is_order_stable or len(buggy_only) == 1):
            for number, (buggy_test, fixed_test) in enumerate(zip(buggy_only, fixed_only, strict=True), 1):
                shared_id = masked_id if len(buggy_only) == 1 else f"{masked_id}#{number}"
                if shared_id not in used_ids:
                    used_ids.add(shared_id)
                    buggy_ids[buggy_test] = fixed_ids[fixed_test] = shared_id
    return _rename_tests(buggy, buggy_ids), _rename_tests(fixed, fixed_ids)


def match_test_ids(packet: Packet, other: Packet) -> dict[str, str]:
    """Return `other`'s ID of each test in `packet`. Both are runs of one role, whose IDs may differ in addresses."""
    matches = {test: test for test in packet.verdicts if test in other.verdicts}
    other_groups = _group_by_masked_id(other)
    for masked_id, tests in _group_by_masked_id(packet).items():
        other_tests = other_groups.get(masked_id, [])
        if len(tests) == len(other_tests) and set(tests) != set(other_tests):
            matches |= zip(tests, other_tests, strict=True)
    return matches


def _group_by_masked_id(packet: Packet) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for test in packet.verdicts:
        if ("0x" in test or "@" in test) and (masked_id := _ADDRESS.sub("...", test)) != test:
            groups[masked_id].append(test)
    return groups


def _rename_tests(packet: Packet, new_ids: dict[str, str]) -> Packet:
    if not new_ids:
        return packet
    return replace(
        packet,
        discovered=frozenset(new_ids.get(test, test) for test in packet.discovered),
        verdicts={new_ids.get(test, test): verdict for test, verdict in packet.verdicts.items()},
    )


def _expand_load_errors(packet: Packet, other: Packet, *, is_fixed: bool) -> Packet:
    """Give an `error` to each test of the other role whose module or class did not load in this one.

    The role is `compile_failed` unless the fix explains the load error: otherwise tests would vanish unnoticed.
    """
    if not packet.load_errors:
        return packet
    verdicts, status = dict(packet.verdicts), packet.status
    missing_tests = sorted(other.discovered - packet.discovered)
    for prefix, diagnostic in packet.load_errors.items():
        tests = [test for test in missing_tests if test.startswith(prefix)]
        verdicts |= dict.fromkeys(tests, CaseVerdict("error", diagnostic=diagnostic or None))
        if status == "complete" and (is_fixed or prefix in other.load_errors):
            status = "compile_failed"
    return replace(packet, verdicts=verdicts, status=status)
