import json

from hypothesis import given
from hypothesis import strategies as st

from coleman_core.evidence.harness_protocol import parse_packet
from coleman_core.evidence.observations import Observation, pair_observations
from coleman_core.evidence.schemas import build_observation_columns, build_pair_columns, build_table
from tests.fuzz.support import corrupt_bytes, limit_examples, mutate_tree

TOKEN = "5" * 32
RECORDS = [
    {"event": "discovered", "tests": ["a", "b"]},
    {"event": "start", "test": "a"},
    {"event": "result", "test": "a", "outcome": "fail", "elapsed_ns": 7, "diagnostic": "1 != 2"},
    {"event": "start", "test": "b"},
    {"event": "result", "test": "b", "outcome": "pass", "elapsed_ns": 0},
    {"event": "end", "results": 2},
]


def encode_records(records):
    return "".join(f"{TOKEN} {json.dumps(record)}\n" for record in records).encode()


def parse_records_independently(data):
    """An oracle that shares no code with the parser."""
    prefix = f"{TOKEN} ".encode()
    return [json.loads(line.removeprefix(prefix)) for line in data.split(b"\n")[:-1] if line.startswith(prefix)]


shuffled = st.lists(st.sampled_from([*RECORDS, {"event": "broken"}]), max_size=9)
packets = (
    mutate_tree(RECORDS).map(encode_records) | shuffled.map(encode_records) | corrupt_bytes(encode_records(RECORDS))
)


@limit_examples(400)
@given(packets, st.booleans())
def test_parse_packet_returns_only_verdicts_that_the_harness_wrote(data, timed_out):
    packet = parse_packet(data, TOKEN, timed_out=timed_out, exit_diagnostic="ended")
    if packet.status == "malformed":
        assert not packet.verdicts
        return
    records = parse_records_independently(data)
    written = [(record["test"], record["outcome"]) for record in records if record["event"] == "result"]
    assert [
        (test, verdict.outcome) for test, verdict in packet.verdicts.items() if verdict.diagnostic != "ended"
    ] == written
    assert set(packet.verdicts) <= packet.discovered
    if packet.status == "complete":
        assert records[-1]["event"] == "end" and sorted(dict(written)) == sorted(packet.discovered)
    observations = [
        Observation(test, "buggy", verdict.outcome, verdict.elapsed_ns, "observed", 0, 0, verdict.diagnostic)
        for test, verdict in packet.verdicts.items()
    ]
    assert len(build_table("observations", build_observation_columns("t", "c", "x", observations))) == len(observations)
    assert len(
        build_table("pairs", build_pair_columns("t", "c", pair_observations(observations, packet.discovered, {})))
    ) == len(packet.discovered)


def test_parse_packet_reports_no_truncated_packet_as_complete():
    complete_packet = encode_records(RECORDS)
    statuses = [
        parse_packet(complete_packet[:end], TOKEN, timed_out=False, exit_diagnostic="").status
        for end in range(len(complete_packet) + 1)
    ]
    assert statuses == ["crashed"] * len(complete_packet) + ["complete"]
