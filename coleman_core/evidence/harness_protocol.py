"""Parses a harness's packet into test outcomes. Each line is the capture's token and one JSON record:

    broken*  discovered  (registered | start+ (result | aborted))*  end

`unloadable` and `aborted` may come anywhere before `end`.
A line without the token was not written by the harness, and is ignored.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from coleman_core.errors import format_validation_error
from coleman_core.harnesses.base import MAX_TESTS
from coleman_core.store.documents import Model

CaseOutcome = Literal["pass", "fail", "error", "timeout", "skipped"]
Nanoseconds = Annotated[int, Field(ge=0, le=2**63 - 1)]
CaptureStatus = Literal[
    "complete", "compile_failed", "no_tests", "too_many_tests", "timeout", "crashed", "malformed", "interrupted"
]
# Stored diagnostics of crashes start with this text, so it must not change.
CRASH_PREFIX = "The process ended during this test"


class _BrokenRecord(Model):
    event: Literal["broken"]
    diagnostic: str | None = None


class _DiscoveredRecord(Model):
    event: Literal["discovered"]
    tests: list[str]


class _RegisteredRecord(Model):
    event: Literal["registered"]
    tests: list[str]


class _UnloadableRecord(Model):
    event: Literal["unloadable"]
    prefix: str
    diagnostic: str | None = None


class _AbortedRecord(Model):
    event: Literal["aborted"]
    status: int


class _StartRecord(Model):
    event: Literal["start"]
    test: str


class _ResultRecord(Model):
    event: Literal["result"]
    test: str
    outcome: Literal[CaseOutcome, "crash"]
    elapsed_ns: Nanoseconds | None = None
    diagnostic: str | None = None


class _EndRecord(Model):
    event: Literal["end"]
    results: int | None = None


_Record = (
    _BrokenRecord
    | _DiscoveredRecord
    | _RegisteredRecord
    | _UnloadableRecord
    | _AbortedRecord
    | _StartRecord
    | _ResultRecord
    | _EndRecord
)


@dataclass(frozen=True, slots=True)
class CaseVerdict:
    outcome: CaseOutcome
    elapsed_ns: int | None = None
    diagnostic: str | None = None


@dataclass(frozen=True)
class Packet:
    status: CaptureStatus
    discovered: frozenset[str] = frozenset()
    verdicts: dict[str, CaseVerdict] = field(default_factory=dict)
    # The harness's diagnostics for code that did not compile or import, or the reason why the packet is malformed.
    problem: str = ""
    # The diagnostic of each test module or class that did not import or compile, by the prefix of its tests' IDs.
    load_errors: dict[str, str] = field(default_factory=dict)


class _MalformedPacketError(Exception):
    pass


def parse_packet(data: bytes, token: str, *, timed_out: bool, exit_diagnostic: str) -> Packet:
    """`exit_diagnostic` becomes the diagnostic of the test that was running when the process ended."""
    parser = _PacketParser()
    try:
        for record in _parse_records(data, token):
            parser.consume_record(record)
    except _MalformedPacketError as error:  # No verdict of an inconsistent packet is trusted.
        return Packet("malformed", problem=str(error))
    discovered = frozenset(parser.discovered or ())
    if len(discovered) > MAX_TESTS:
        return Packet("too_many_tests")
    if parser.running_test is not None:
        parser.verdicts[parser.running_test] = CaseVerdict(
            "timeout" if timed_out else "error", diagnostic=exit_diagnostic
        )
    status: CaptureStatus = "timeout" if timed_out else "crashed"
    if parser.problems:
        status = "compile_failed"
    elif parser.ended:
        status = "complete" if discovered or parser.load_errors else "no_tests"
    return Packet(status, discovered, parser.verdicts, "\n".join(parser.problems).strip(), parser.load_errors)


@cache
def _get_record_adapter() -> TypeAdapter[_Record]:
    return TypeAdapter(Annotated[_Record, Field(discriminator="event")])


def _parse_records(data: bytes, token: str) -> Iterator[_Record]:
    prefix, adapter = f"{token} ".encode(), _get_record_adapter()
    # Anything after the last newline is a truncated record.
    for line in data.split(b"\n")[:-1]:
        if line.startswith(prefix):
            try:
                yield adapter.validate_json(line[len(prefix) :])
            except ValidationError as error:
                raise _MalformedPacketError(f"a record is invalid: {format_validation_error(error)}") from error


@dataclass
class _PacketParser:
    discovered: set[str] | None = None
    running_test: str | None = None
    ended: bool = False
    verdicts: dict[str, CaseVerdict] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    load_errors: dict[str, str] = field(default_factory=dict)

    def consume_record(self, record: _Record) -> None:
        _require(not self.ended, "a record follows the trailer")
        match record:
            case _ResultRecord(test=test):
                _require(test == self.running_test, f"{test} has a second verdict, or one without a start")
                self.verdicts[test] = _build_verdict(record)
                self.running_test = None
            case _AbortedRecord(status=status):
                if self.running_test is not None:
                    diagnostic = f"{CRASH_PREFIX}, with status {status}."
                    self.verdicts[self.running_test] = CaseVerdict("error", diagnostic=diagnostic)
                self.running_test = None
            case _RegisteredRecord(tests=tests):
                if self.discovered is None:
                    raise _MalformedPacketError("tests were registered before discovery")
                self.discovered.update(tests)
            case _UnloadableRecord(prefix=prefix):
                self.load_errors.setdefault(prefix, record.diagnostic or "")
            case _StartRecord(test=test):
                _require(test in (self.discovered or ()), f"{test} was not discovered")
                _require(test not in self.verdicts, f"{test} has a second verdict")
                self.running_test = test
            case _DiscoveredRecord(tests=tests):
                _require(self.discovered is None, "tests were discovered twice")
                self.discovered = set(tests)
                _require(len(self.discovered) == len(tests), "two tests share an ID")
            case _BrokenRecord():
                _require(self.discovered is None, "a compile error follows discovery")
                self.problems.append(record.diagnostic or "")
            case _EndRecord(results=results):
                is_complete = self.discovered is not None and len(self.verdicts) == len(self.discovered)
                _require(
                    is_complete and results in (None, len(self.verdicts)), "the trailer does not match the verdicts"
                )
                self.ended = True


def _build_verdict(record: _ResultRecord) -> CaseVerdict:
    if record.outcome == "crash":
        return CaseVerdict("error", record.elapsed_ns, f"{CRASH_PREFIX}.\n{record.diagnostic or ''}".rstrip())
    return CaseVerdict(record.outcome, record.elapsed_ns, record.diagnostic)


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise _MalformedPacketError(message)
