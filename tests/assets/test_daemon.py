"""The real webserver and daemon, and a real browser. Each test covers a whole path, since a deployment is costly."""

import socket

import psutil
import requests

from tests.assets.ui_client import (
    find_free_port,
    is_running,
    kill_process_tree,
    start_ui,
    wait_for_blocked_role,
    wait_until,
    write_blocking_cell,
)
from tests.support import flip_byte, run_coleman, run_coleman_json

CELLS = ["c-unsigned-add", "codec-65-release", "sample"]


def get_stale_status(ui, asset):
    return ui.query_asset(asset, 'staleStatus(partition: "shop")')["staleStatus"]


def start_trial_in_browser(ui, page, trial):
    page.goto(f"{ui.url}/locations/coleman/asset-groups/fault_evidence")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_text("Add a partition").click()
    page.get_by_placeholder("name", exact=True).fill(trial)
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Launch backfill").click(trial=True)  # Waits until the new ID is selected.
    page.get_by_text("Preview", exact=True).click()
    page.get_by_role("dialog").get_by_role("link", name="controlled_dataset").wait_for()
    page.get_by_role("button", name="OK").click()
    page.get_by_role("button", name="Launch backfill").click()


def test_new_trial_backfills_in_docker_and_checks_follow_corruption(home, image, page):
    run_coleman("config", "set", "image", image)
    run_coleman("config", "set", "fetch", "true")
    page.set_default_timeout(120_000)
    server_errors = []
    page.on("response", lambda response: response.status >= 500 and server_errors.append(response.url))
    with start_ui() as ui:
        assert "already runs" in run_coleman("ui", "--port", find_free_port(), status=1, in_subprocess=True).stderr
        run_coleman("faults", "add", *CELLS)
        wait_until(lambda: ui.list_partition_keys("source_cache") == CELLS, "the new cells' partitions")
        start_trial_in_browser(ui, page, "t1")
        assert wait_until(lambda: ui.get_metadata("matrix_index"), "the index")["t1"]["complete"] is True
        matrix = run_coleman_json("faults", "run", "--trial", "t1")["cells"]
        assert [(row["cell"], row["expected"] > 0) for row in matrix] == [(cell, True) for cell in CELLS]
        assert ui.wait_for_run(ui.launch_job("validate_store")) == "SUCCESS"
        assert [len(ui.list_events(asset)) for asset in ("role_capture", "controlled_dataset")] == [6, 3]

        flip_byte(home / "output/trials/t1/cells/sample/buggy/result/packet.log")
        assert ui.wait_for_run(run_id := ui.launch_job("validate_store")) == "FAILURE"
        assert "store_changed_file" in ui.list_run_messages(run_id)[-1]
        run_coleman("faults", "run", "sample", "--trial", "t2")
        wait_until(lambda: "t2" in ui.get_metadata("matrix_index"), "the sensor")
        assert ui.list_failed_partitions("matrix_index", "index") == ["t1"]

        page.goto(f"{ui.url}/assets/controlled_dataset?view=checks")
        with page.expect_response(lambda response: "LaunchPipelineExecution" in response.url) as launch:
            page.get_by_role("button", name="Execute all").click()
        run_id = launch.value.json()["data"]["launchPipelineExecution"]["run"]["id"]
        assert ui.wait_for_run(run_id) == "SUCCESS"
        assert (
            sum("'datasets' on 'controlled_dataset' did not pass" in each for each in ui.list_run_messages(run_id)) == 1
        )
        assert server_errors == []
        page.close()
        assert ui.interrupt_server() == []


def test_report_opens_by_a_link_and_results_refresh_once_switched_on(page, tmp_path):
    def add_builds(first, last):
        rows = [
            f"{build},t{test},1,{int((build + test) % 5 == 0)}" for build in range(first, last) for test in range(4)
        ]
        (tmp_path / "runs.csv").write_text("\n".join(["BuildId,Name,Duration,Verdict", *rows]))
        run_coleman("history", "add", tmp_path / "runs.csv", "--name", "shop")

    add_builds(1, 30)
    run_coleman("compare", "shop", "--policy", "ucb", "--seeds", 2)
    page.set_default_timeout(120_000)
    with start_ui() as ui:
        wait_until(lambda: ui.get_metadata("comparison_report"), "the sensor")
        assert ui.get_metadata("native_parquet")["shop"]["plot"].startswith("![plot](data:image/png;base64,")
        page.goto(f"{ui.url}/assets/comparison_report")
        with page.context.expect_page() as opened:
            page.get_by_role("link", name="/reports/").click()
        opened.value.get_by_role("heading", name="shop").first.wait_for()
        assert requests.get(opened.value.url, headers={"Host": "other.example"}, timeout=60).status_code == 400
        opened.value.close()

        assert ui.get_metadata("ucb_results") == {}
        page.goto(f"{ui.url}/assets/ucb_results")
        page.get_by_role("button", name="Materialize").first.click()
        page.get_by_text("All", exact=True).click()
        page.get_by_role("button", name="Launch").last.click()
        assert wait_until(lambda: ui.get_metadata("ucb_results"), "the run")["shop"]["dagster/row_count"] == 29

        add_builds(30, 32)
        wait_until(lambda: ui.list_failed_partitions("ucb_results", "up_to_date"), "the staleness check")
        # The run's own check may have seen the append before the sensor reports it.
        wait_until(lambda: get_stale_status(ui, "ucb_results") == "STALE", "the stale status", 120)
        page.goto(f"{ui.url}/locations/coleman/sensors/refresh_stale_results")
        page.locator("label:has(input[type=checkbox])").first.click()
        for asset in ("ucb_results", "comparison_report"):
            wait_until(lambda asset=asset: ui.get_metadata(asset)["shop"]["history version"] == 2, asset)
        assert get_stale_status(ui, "ucb_results") == "FRESH"
        assert ui.get_metadata("random_results") == {}


def test_runs_can_be_terminated_and_dead_ones_are_failed(tmp_path):
    run_coleman("config", "set", "sandbox", "process")
    run_coleman("faults", "add", write_blocking_cell(directory := tmp_path / "blocking"))

    def launch_blocked_trial(ui, number):
        run_id = ui.launch_job("collect_trial", config={"ops": {"collect": {"config": {"trial": f"t{number}"}}}})
        return run_id, wait_for_blocked_role(directory, number)

    with start_ui() as ui:
        run_id, role = launch_blocked_trial(ui, 1)
        ui.terminate_run(run_id)
        assert ui.wait_for_run(run_id) == "CANCELED"
        assert not is_running(role)

        run_id, role = launch_blocked_trial(ui, 2)
        fork_servers = psutil.Process(ui.process.pid).children()
        next(parent for parent in role.parents() if parent.parent() in fork_servers).kill()
        assert ui.wait_for_run(run_id) == "FAILURE"
        assert "crashed or was killed" in ui.list_run_messages(run_id)[-1]

        run_id, _ = launch_blocked_trial(ui, 3)
        kill_process_tree(ui.process)
    with start_ui() as ui:
        assert ui.wait_for_run(run_id) == "FAILURE"
        _, role = launch_blocked_trial(ui, 4)
        assert ui.interrupt_server() == []
        assert not is_running(role)


def test_ui_names_a_port_that_is_in_use():
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert "--port" in run_coleman("ui", "--port", server.getsockname()[1], status=1, in_subprocess=True).stderr
