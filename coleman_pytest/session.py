"""Orders and records one pytest session. An error becomes a line in the summary, and fails only a sharded session."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pytest

from coleman_pytest.client import TIMEOUT_SECONDS, ColemanClient, ColemanCommandError
from coleman_pytest.function_tracing import FunctionTracer, can_trace
from coleman_pytest.item_ordering import Priority, find_marked_paths, reorder_items
from coleman_pytest.journal import Journal, OutcomeRecorder
from coleman_pytest.other_plugins import find_boundaries, observe_next_items
from coleman_pytest.shared_fixtures import SharedFixtureTimer
from coleman_pytest.summary import OrderedTest, describe_first_failure
from coleman_pytest.termination import TerminationHandler

_NOT_ORDERED, _NOT_RECORDED = "The order is unchanged", "The run is not recorded"
_POLL_SECONDS = 0.01


class SessionPlugin:
    """Under xdist the controller records, and the first worker to start computes the order for all of them."""

    def __init__(self, config: pytest.Config) -> None:
        self.config, self.history = config, config.getoption("coleman")
        self.notes: list[str] = []
        self.is_worker = hasattr(config, "workerinput")
        self.workers_are_local = True
        self.collected_items: list[pytest.Item] = []
        # The node IDs that run: in their new order, and in pytest's. And each one's row of the command's answer.
        self.orders: tuple[list[str], list[str]] = [], []
        self.tests: dict[str, OrderedTest] = {}
        self.empty_run_status: int | None = None  # if this plug-in deselected every test
        self.fixture_timer = SharedFixtureTimer()
        self.client: ColemanClient | None = None
        self.recorder: OutcomeRecorder | None = None
        # It holds the journals and the shared order. It is None on another machine's worker.
        self.directory: Path | None = None
        config.pluginmanager.register(self.fixture_timer)
        with self._report_errors_as_notes(_NOT_ORDERED):
            self._start_worker() if self.is_worker else self._start_controller()

    def _start_controller(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="coleman-pytest-"))
        self.config.add_cleanup(lambda: shutil.rmtree(str(self.directory), ignore_errors=True))
        self.recorder = OutcomeRecorder(Journal(self.directory / "outcomes.jsonl"))
        self.config.add_cleanup(self.recorder.journal.close)
        self.config.pluginmanager.register(self.recorder)
        self._start_client(is_recording := not self.config.getoption("coleman_no_record"))
        if is_recording:
            self.config.pluginmanager.register(handler := TerminationHandler(self._record_run))
            self.config.add_cleanup(handler.uninstall)

    def _start_worker(self) -> None:
        if directory := self.config.workerinput.get("coleman"):  # type: ignore[attr-defined]
            self.directory = Path(directory)
            with suppress(FileExistsError):
                (self.directory / "leader").mkdir()
                self._start_client(is_recording=False)

    def _start_client(self, is_recording: bool) -> None:
        def get_options(*names: str) -> dict[str, str]:
            values = {name: self.config.getoption(f"coleman_{name}") for name in names}
            return {name: value for name, value in values.items() if value is not None}

        order_options = get_options("policy", "since", "budget", "shard", "shard_key")
        settings = {
            "history": self.history,
            "order": {**order_options, "directory": str(self.config.rootpath)},
            "record": get_options("build", "variant") if is_recording else None,
            "can_trace": can_trace(),
            "journal_directory": str(self.directory),
            "owns_directory": not self.is_worker,
        }
        self.client = ColemanClient(settings, self.config.invocation_params.dir, self.notes)
        self.config.add_cleanup(self.client.close)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        self.workers_are_local = all(spec.popen and not spec.via for spec in specs)
        if not self.workers_are_local:
            with self._report_errors_as_notes(_NOT_ORDERED):
                raise ColemanCommandError("workers on other machines cannot share one.")
        # Otherwise --dist loadfile and loadscope would start with the largest file.
        self.config.option.loadscopereorder = False

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["coleman"] = str(self.directory) if self.directory and self.workers_are_local else None

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if output := getattr(node, "workeroutput", {}).get("coleman"):
            self.notes += output["notes"]
            self.empty_run_status = output["status"]
            self.orders, self.tests = output["orders"], {row[0]: OrderedTest(*row) for row in output["tests"]}

    def pytest_collection(self, session: pytest.Session) -> None:
        observe_next_items(session)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.collected_items.append(item)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None]:
        """Run after every other plug-in's selection: one that splits tests must see the same order on each machine."""
        if session.items and self.directory:
            with self._report_errors_as_notes(_NOT_ORDERED, session):
                self._order_items(session, self.directory)
        yield

    def _order_items(self, session: pytest.Session, directory: Path) -> None:
        items, whole_files = session.items, self.config.getoption("coleman_whole_files")
        marked_paths = find_marked_paths(items)
        indivisible_files = {
            item.nodeid.partition("::")[0] for item in items if whole_files or item.path in marked_paths
        }
        answer = self._get_shared_answer(directory, [item.nodeid for item in items], sorted(indivisible_files))
        tests = {row[0]: OrderedTest(*row) for row in answer["tests"]}
        # A test can depend on any other in an indivisible file, so the budget takes all of that file or none.
        started_files = indivisible_files.intersection(node_id.partition("::")[0] for node_id in tests)
        tests |= {row[0]: OrderedTest(*row) for row in answer["left_out"] if row[0].partition("::")[0] in started_files}
        ranks = {node_id: rank for rank, node_id in enumerate(tests)}
        priorities = {
            item: Priority(ranks[test.node_id], test.failure_count, test.is_promoted)
            for item in items
            if (test := tests.get(item.nodeid.strip()))
        }
        ordered_items = original_items = [item for item in items if item in priorities]
        if answer["is_ordered"]:
            boundaries = find_boundaries(session, self.collected_items)
            ordered_items = reorder_items(items, priorities, boundaries, marked_paths, whole_files)
            self.notes.append(f"Ordered by {self.history}, after build {answer['builds']}.")
            if len(boundaries) > len(items) / 4 > 1:
                self.notes.append("Another plug-in or option has fixed most of the order, so little could move.")
            self.tests = {item.nodeid: tests[item.nodeid.strip()] for item in ordered_items}
            self.orders = [item.nodeid for item in ordered_items], [item.nodeid for item in original_items]
        if deselected_items := [item for item in items if item not in priorities]:
            self.config.hook.pytest_deselected(items=deselected_items)
        items[:] = ordered_items
        if not items:  # There are more shards than tests.
            self.empty_run_status = int(pytest.ExitCode.OK)
        self._start_tracer(directory, [item for item in items if tests[item.nodeid.strip()].needs_trace])

    def _get_shared_answer(self, directory: Path, node_ids: list[str], indivisible_files: list[str]) -> Any:
        """xdist aborts unless all workers collect the same order, so the first one stores its answer, even an error."""
        path = directory / "order.json"
        if self.client:
            try:
                answer = self.client.send_request("order", tests=node_ids, indivisible_files=indivisible_files)
            except ColemanCommandError as error:
                answer = {"error": str(error)}
            if self.is_worker:
                path.with_suffix(".tmp").write_text(json.dumps(answer), encoding="ascii")
                path.with_suffix(".tmp").replace(path)
        else:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while self.is_worker and not path.exists() and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
            answer = json.loads(path.read_bytes())
        if "error" in answer:
            raise ColemanCommandError(answer["error"])
        return answer

    def _start_tracer(self, directory: Path, items: list[pytest.Item]) -> None:
        if items and not (self.config.getoption("coleman_no_record") or self.config.getoption("collectonly")):
            tracer = FunctionTracer(self.config.rootpath, items, Journal(directory / f"traces-{os.getpid()}.jsonl"))
            self.config.add_cleanup(tracer.close)
            self.config.pluginmanager.register(tracer)
            self.fixture_timer.trace_fixture = tracer.trace_fixture

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.is_worker:
            rows = list(map(list, self.tests.values()))
            output = {"notes": self.notes, "orders": self.orders, "tests": rows, "status": self.empty_run_status}
            self.config.workeroutput["coleman"] = output  # type: ignore[attr-defined]
            return
        if self.recorder and (line := describe_first_failure(self.recorder, self.tests, *self.orders)):
            self.notes.append(line)
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and self.empty_run_status is not None:
            session.exitstatus = self.empty_run_status
        self._record_run()

    def _record_run(self) -> None:
        client, self.client = self.client, None
        if client and self.recorder and not self.config.getoption("coleman_no_record"):
            with self._report_errors_as_notes(_NOT_RECORDED):
                if client.send_request("finish"):
                    error = self.recorder.journal.error
                    self.notes.append(f"Recorded in {self.history}{f', in part: {error}' if error else ''}.")

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for note in dict.fromkeys(self.notes):
            terminalreporter.write_line(f"coleman: {note}")

    @contextmanager
    def _report_errors_as_notes(self, consequence: str, session: pytest.Session | None = None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if consequence != _NOT_ORDERED or self.config.getoption("coleman_shard") is None:
                self.notes.append(f"{consequence}: {error}")
                return
            # Another machine may have got its shard, so no choice of tests is right here.
            message = f"The shard cannot be selected: {error}"
            if session is None:
                raise pytest.UsageError(f"coleman: {message}") from error
            session.items.clear()
            self.notes.append(message)
            self.empty_run_status = int(pytest.ExitCode.USAGE_ERROR)
