"""Serves one pytest session of the plug-in: orders its tests, and records them when it ends or dies.

The plug-in sends JSON lines: its settings, then optionally `order`, then `finish`. One process does both jobs, so that
its imports and the history's reading overlap with pytest's collection.
"""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.history.case_names import convert_pytest_node_id
from coleman_core.ordering.function_map import write_function_map
from coleman_core.ordering.name_input import count_names
from coleman_core.ordering.options import OrderOptions
from coleman_core.ordering.prioritizer import Prioritizer
from coleman_core.ordering.ranked_tests import RankedTest, Tier
from coleman_core.ordering.session_recording import read_outcomes, read_traces, write_report
from coleman_core.store.workspace import Workspace

PROTOCOL_VERSION = 1
# The function map forgets a test that this many builds have lacked.
_MAX_ABSENT_BUILDS = 100


class _NoteCollector:
    def __init__(self) -> None:
        self.notes: list[str] = []

    def report_message(self, message: str) -> None:
        self.notes.append(message)

    def track_task(self, description: str, total: int | None) -> AbstractContextManager[progress.AdvanceCallback]:
        return nullcontext(lambda count: None)


def serve_session(requests: IO[bytes], responses: IO[bytes]) -> None:
    settings = json.loads(requests.readline())
    if settings["protocol"] != PROTOCOL_VERSION:
        raise ColemanError("pytest-coleman and coleman are of different releases. Install both from one checkout.")
    session, collector = _Session(settings), _NoteCollector()

    def send_response(compute_result: Callable[[], Any]) -> None:
        try:
            response = {"result": compute_result()}
        except Exception as error:
            response = {"error": str(error) if isinstance(error, ColemanError | OSError) else repr(error)}
        with suppress(BrokenPipeError):
            responses.write(json.dumps({**response, "notes": collector.notes}).encode() + b"\n")
            responses.flush()
        collector.notes.clear()

    with progress.use_reporter(collector), session.remove_journals_afterwards():
        with suppress(Exception):  # It recurs in the response that needs the result.
            session.prepare()
        while (line := requests.readline()).endswith(b"\n") and (request := json.loads(line))["command"] == "order":
            send_response(lambda: session.order_tests(request["tests"], request["indivisible_files"]))
            session.preload_importer()
        send_response(session.record_build)


class _Session:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings, self._directory = settings, Path(settings["journal_directory"])
        self._start_time = datetime.now(UTC).isoformat()

    @cached_property
    def _prioritizer(self) -> Prioritizer:
        options = OrderOptions.parse(**self._settings["order"], missing_ok=True)
        return Prioritizer(Workspace.open(), self._settings["history"], options, is_live=True)

    @contextmanager
    def remove_journals_afterwards(self) -> Iterator[None]:
        try:
            yield
        finally:
            if self._settings["owns_directory"]:  # A killed pytest cannot remove it.
                shutil.rmtree(self._directory, ignore_errors=True)

    def prepare(self) -> None:
        """Find the changes before any test can write to the working tree."""
        self._prioritizer.find_changes(())
        if history := self._prioritizer.history:
            self._prioritizer.get_ranker(history, ()).prepare()

    def order_tests(self, node_ids: list[str], indivisible_files: list[str]) -> dict[str, Any]:
        """The tests of other shards are in neither list."""
        ordering = self._prioritizer.order_tests(count_names(node_ids), set(indivisible_files))
        impact, can_trace = self._prioritizer.change_impact, self._settings["can_trace"]

        def describe_test(test: RankedTest) -> list[Any]:
            is_promoted = test.tier < Tier.ENTERED_CHANGED_FILE
            needs_trace = impact.needs_trace(convert_pytest_node_id(test.name), can_trace)
            return [test.name, test.seconds, test.failures, test.reason, is_promoted, needs_trace]

        return {
            "tests": list(map(describe_test, ordering.tests)),
            "left_out": list(map(describe_test, ordering.excluded_tests)),
            "builds": ordering.build_count,
            "is_ordered": any(test.seconds is not None for test in ordering.tests + ordering.excluded_tests),
        }

    def preload_importer(self) -> None:
        """The order does not need it, so it is imported afterwards, while the tests run."""
        if self._settings["record"] is not None:
            import_module("coleman_core.history.importer")

    def record_build(self) -> bool:
        """Return False if there is nothing to record."""
        from coleman_core.history.importer import add_history  # See `preload_importer`.
        from coleman_core.history.request import build_import_request

        if self._settings["record"] is None or not (outcomes := read_outcomes(self._directory)):
            return False
        write_report(report_path := self._directory / "pytest.xml", outcomes, self._start_time)
        workspace, attachments = Workspace.open(), dict[str, Any]()
        try:
            attachments["changes"] = self._prioritizer.find_changes(outcomes)
            attachments["function_map"] = self._write_function_map()
        except ColemanError as error:  # An invalid option of the order must not lose the outcomes.
            progress.report_message(f"The changes are not recorded: {error}")
        request = build_import_request(report_path, **self._settings["record"], **attachments, detect=True)
        add_history(workspace, self._settings["history"].partition(":")[0], request)
        return True

    def _write_function_map(self) -> Path | None:
        prioritizer = self._prioritizer
        if not (traced_entries := read_traces(self._directory, prioritizer.source_tree)):
            return None
        entries = prioritizer.change_impact.get_entries()
        if history := prioritizer.history:
            statistics = prioritizer.get_ranker(history, ()).statistics
            oldest_build = history.manifest.counts.builds - _MAX_ABSENT_BUILDS
            current = {name for name, each in statistics.by_name.items() if each.last_build > oldest_build}
            entries = {name: entries[name] for name in entries.keys() & (current | statistics.skipped_names.keys())}
        write_function_map(path := self._directory / "functions.json.zst", entries | traced_entries)
        return path
