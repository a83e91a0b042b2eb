"""A real `coleman ui`, driven through the GraphQL API that its pages use."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil
import requests

from tests.support import COLEMAN_EXECUTABLE

REPOSITORY = {"repositoryLocationName": "coleman", "repositoryName": "__repository__"}
FINAL_STATUSES = {"SUCCESS", "FAILURE", "CANCELED", "COMPLETED_SUCCESS", "COMPLETED_FAILED", "FAILED"}
BLOCKING_RECIPE = """schema_version = 1
id = "blocking"
project = "blocking"
fault = "BLOCKING-1"
harness = "pytest"
buggy.path = "buggy"
fixed.path = "fixed"
fixture.path = "tests"
guards = { seconds = 500, test_timeout_seconds = 500 }
"""


def write_blocking_cell(directory):
    """Return the recipe of a cell whose buggy role appends its process ID to `directory/pids`, and then sleeps."""
    block = f"import os, time\nopen({str(directory / 'pids')!r}, 'a').write(f'{{os.getpid()}}\\n')\ntime.sleep(500)\n"
    files = {"buggy/subject.py": block, "fixed/subject.py": "", "blocking.toml": BLOCKING_RECIPE}
    files["tests/test_it.py"] = "def test_imports():\n    import subject\n    assert subject\n"
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory / "blocking.toml"


def wait_for_blocked_role(directory, count=1):
    """Return the process of the `count`th buggy role of the blocking cell."""
    path = directory / "pids"
    wait_until(lambda: path.exists() and path.read_text().count("\n") >= count, "the blocked role")
    return psutil.Process(int(path.read_text().split()[count - 1]))


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, description, timeout_seconds=420, interval_seconds=0.5):
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {description}"
        time.sleep(interval_seconds)
    return value


def kill_process_tree(process):
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(process.pid)
        for member in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextmanager
def start_process(*command, **options):
    process = subprocess.Popen([*map(str, command)], stdin=subprocess.DEVNULL, start_new_session=True, **options)
    try:
        yield process
    finally:
        if process.returncode is None:
            kill_process_tree(process)


@contextmanager
def start_ui(*flags, executable=COLEMAN_EXECUTABLE, **options):
    port = find_free_port()
    with start_process(executable, "ui", "--port", port, *flags, **options) as process:
        client = UiClient(f"http://127.0.0.1:{port}", process)
        wait_until(client.is_loaded, "the UI", 180)
        yield client


class UiClient:
    def __init__(self, url, process):
        self.url, self.process = url, process

    def execute_query(self, query, **variables):
        with requests.Session() as session:
            session.trust_env = False
            body = session.post(
                f"{self.url}/graphql", json={"query": query, "variables": variables}, timeout=180
            ).json()
        assert "errors" not in body, body
        (value,) = body["data"].values()
        return value

    def query_asset(self, asset, fields):
        query = (
            f"query($key: AssetKeyInput!) {{ assetNodeOrError(assetKey: $key) {{ ... on AssetNode {{ {fields} }} }} }}"
        )
        return self.execute_query(query, key={"path": [asset]})

    def is_loaded(self):
        assert self.process.poll() is None, "coleman ui exited"
        with suppress(requests.ConnectionError):
            return self.execute_query("{ assetNodes { id } }")

    def interrupt_server(self):
        """Stop it as Ctrl-C does, and return the processes that outlived it."""
        children = psutil.Process(self.process.pid).children(recursive=True)
        os.kill(self.process.pid, signal.SIGINT)
        assert self.process.wait(120) == 0
        deadline = time.monotonic() + 60
        while (alive := list(filter(is_running, children))) and time.monotonic() < deadline:
            time.sleep(0.2)
        return alive

    def add_partition(self, definition, key):
        query = """mutation($repository: RepositorySelector!, $name: String!, $key: String!) {
            addDynamicPartition(repositorySelector: $repository, partitionsDefName: $name, partitionKey: $key)
            { __typename } }"""
        result = self.execute_query(query, repository=REPOSITORY, name=definition, key=key)
        assert result["__typename"] == "AddDynamicPartitionSuccess"

    def list_partition_keys(self, asset):
        return self.query_asset(asset, "partitionKeys").get("partitionKeys", [])

    def launch_backfill(self, **parameters):
        query = """mutation($parameters: LaunchBackfillParams!) { launchPartitionBackfill(backfillParams: $parameters)
            { ... on LaunchBackfillSuccess { backfillId } ... on Error { message } } }"""
        result = self.execute_query(query, parameters=parameters)
        assert "backfillId" in result, result
        return result["backfillId"]

    def launch_trial_backfill(self, trial):
        """Send what "Materialize all" sends for the group fault_evidence."""
        self.add_partition("trial", trial)
        assets = ["trial_plan", "role_capture", "controlled_dataset", "matrix_index"]
        return self.launch_backfill(assetSelection=[{"path": [asset]} for asset in assets], partitionNames=[trial])

    def wait_for_backfill(self, backfill_id):
        query = """query($id: String!) { partitionBackfillOrError(backfillId: $id)
            { ... on PartitionBackfill { status } } }"""
        return self._wait_for_final_status(query, backfill_id)

    def launch_job(self, job, partition=None, config=None):
        query = """mutation($parameters: ExecutionParams!) { launchRun(executionParams: $parameters)
            { __typename ... on LaunchRunSuccess { run { runId } } ... on Error { message } } }"""
        tags = [{"key": "dagster/partition", "value": partition}] if partition else []
        parameters = {"selector": REPOSITORY | {"jobName": job}, "executionMetadata": {"tags": tags}}
        result = self.execute_query(query, parameters=parameters | {"runConfigData": config or {}})
        assert "run" in result, result
        return result["run"]["runId"]

    def wait_for_run(self, run_id):
        return self._wait_for_final_status(
            "query($id: ID!) { runOrError(runId: $id) { ... on Run { status } } }", run_id
        )

    def list_run_messages(self, run_id):
        query = """query($id: ID!) { logsForRun(runId: $id) {
            ... on EventConnection { events { ... on MessageEvent { message } } } } }"""
        return [event["message"] for event in self.execute_query(query, id=run_id)["events"]]

    def terminate_run(self, run_id):
        query = "mutation($id: String!) { terminateRun(runId: $id) { __typename } }"
        assert self.execute_query(query, id=run_id)["__typename"] == "TerminateRunSuccess"

    def list_failed_partitions(self, asset, check):
        """Of a check on an asset with one partition dimension."""
        fields = """assetChecksOrError { ... on AssetChecks { checks { name
            partitionStatuses { ... on AssetCheckDefaultPartitionStatuses { failedPartitions } } } } }"""
        checks = self.query_asset(asset, fields)["assetChecksOrError"]["checks"]
        return next(each["partitionStatuses"]["failedPartitions"] for each in checks if each["name"] == check)

    def list_events(self, asset):
        """Each materialization's partition and metadata, oldest first."""
        fields = """assetMaterializations(limit: 1000) { partition metadataEntries { label
            ... on IntMetadataEntry { intValue } ... on BoolMetadataEntry { boolValue }
            ... on TextMetadataEntry { text } ... on MarkdownMetadataEntry { mdStr } } }"""
        return [
            (event["partition"], {entry["label"]: [*entry.values()][-1] for entry in event["metadataEntries"]})
            for event in reversed(self.query_asset(asset, fields).get("assetMaterializations", []))
        ]

    def get_metadata(self, asset):
        return dict(self.list_events(asset))

    def _wait_for_final_status(self, query, identifier):
        wait_until(lambda: self.execute_query(query, id=identifier)["status"] in FINAL_STATUSES, identifier)
        return self.execute_query(query, id=identifier)["status"]


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
