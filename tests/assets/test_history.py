import dagster as dg
import pytest

from coleman_assets.launchpad import save_start_directory
from coleman_core.api import Coleman
from tests.history.support import format_report, import_paths, write_file
from tests.support import flip_byte, run_coleman, run_coleman_json

SMALL_GRID = {"policies": ["random", "ucb"], "rewards": "rnfail", "budgets": 0.3, "seeds": 2}
SMALL_REPORT = {"policies": ["ucb", "greedy"], "seeds": 2}


@pytest.fixture
def add_builds(tmp_path):
    def add_builds(first, last, *flags, name="shop"):
        rows = [
            f"{build},test{test},{test + 1},{int((build + test) % 5 == 0)}"
            for build in range(first, last + 1)
            for test in range(4)
        ]
        (path := tmp_path / f"{name}-{first}.csv").write_text("\n".join(["BuildId,Name,Duration,Verdict", *rows]))
        run_coleman("history", "add", path, "--name", name, *flags)

    return add_builds


def list_stale_assets(deployment):
    return {asset for asset, _ in deployment.list_stale_partitions()}


def test_import_history_imports_and_checks_a_declared_history(deployment, add_builds):
    add_builds(1, 4, "--declare")
    deployment.run_sensor()
    result = deployment.run_job("import_history", "shop")
    assets = [event.asset_key.path[0] for event in result.get_asset_materialization_events()]
    assert assets == ["history_source_cache", "analytical_parquet", "native_parquet"]
    checks = {check.check_name: check.passed for check in result.get_asset_check_evaluations()}
    assert checks == {"history_source_pins": True, "conservation": True, "rows": True}
    assert Coleman().histories().select("name", "builds", "replayable").rows() == [("shop", 4, 16)]
    deployment.run_sensor()
    assert len(deployment.list_events("native_parquet")) == 1
    assert list_stale_assets(deployment) == set()


def test_import_history_names_an_unknown_history(deployment):
    deployment.instance.add_dynamic_partitions("history", ["undeclared"])
    (failure,) = deployment.run_job("import_history", "undeclared").get_step_failure_events()
    assert failure.step_key == "history_source_cache"
    assert "undeclared" in failure.step_failure_data.error.message


def test_corrupt_source_blocks_the_steps_downstream(deployment, add_builds, workspace):
    add_builds(1, 4)
    flip_byte(next(workspace.cache.glob("sha256/*/*")))
    deployment.instance.add_dynamic_partitions("history", ["shop"])
    result = deployment.run_job("replay_history", "shop")
    assert (result.success, result.get_asset_materialization_events()) == (False, [])
    assert deployment.get_checks("history_source_cache", "history_source_pins") == {"shop": False}


def test_list_rtptorrent_adds_each_project_once_and_stores_nothing(deployment, workspace):
    deployment.instance.add_dynamic_partitions("history", ["shop"])
    assert deployment.run_job("list_rtptorrent").success and deployment.run_job("list_rtptorrent").success
    keys = deployment.instance.get_dynamic_partitions("history")
    assert len(keys) == 21 and {"shop", "neuland@jade4j", "brettwooldridge@HikariCP"} <= set(keys)
    assert not workspace.output.exists()


def test_append_makes_results_and_reports_stale_and_nothing_else_does(deployment, add_builds):
    add_builds(1, 20)
    deployment.instance.add_dynamic_partitions("history", ["shop"])
    assert deployment.materialize("ucb_results", "shop").success  # Before the sensor has seen the history.
    assert deployment.materialize("comparison_report", "shop", config=SMALL_REPORT).success
    add_builds(1, 20)
    assert deployment.run_job("import_history", "shop").success
    deployment.run_sensor()
    assert list_stale_assets(deployment) == set()
    assert deployment.get_checks("comparison_report", "up_to_date") == {"shop": True}

    add_builds(21, 22)
    deployment.run_sensor()
    assert list_stale_assets(deployment) == {"ucb_results", "comparison_report"}
    assert deployment.get_checks("ucb_results", "up_to_date") == {"shop": False}
    assert deployment.get_checks("comparison_report", "up_to_date") == {"shop": False}
    requested = dg.evaluate_automation_conditions(deployment.defs, deployment.instance)
    assert requested.total_requested == 2
    assert requested.get_requested_partitions(dg.AssetKey("ucb_results")) == {"shop"}
    for _ in range(2):  # Nothing refreshes them here, as if the runs had failed.
        requested = dg.evaluate_automation_conditions(deployment.defs, deployment.instance, cursor=requested.cursor)
        assert requested.total_requested == 0
    add_builds(23, 24)
    deployment.run_sensor()
    requested = dg.evaluate_automation_conditions(deployment.defs, deployment.instance, cursor=requested.cursor)
    assert requested.total_requested == 2

    run_coleman("replay", "shop", "--policy", "ucb")
    deployment.run_sensor()
    assert list_stale_assets(deployment) == {"comparison_report"}
    assert deployment.get_checks("ucb_results", "up_to_date") == {"shop": True}
    assert deployment.get_metadata("ucb_results")["shop"]["history version"] == 3


def test_result_of_an_old_version_is_stale_in_a_new_instance(deployment, add_builds):
    add_builds(1, 20)
    run_coleman("replay", "shop", "--policy", "ucb")
    add_builds(21, 22)
    run_coleman("replay", "shop", "--policy", "random")
    deployment.run_sensor()
    assert list_stale_assets(deployment) == {"ucb_results"}
    assert deployment.get_checks("ucb_results", "up_to_date") == {"shop": False}


def test_each_asset_shows_only_its_own_result(deployment, add_builds):
    add_builds(1, 20)
    deployment.run_sensor()
    for seeds in (3, 4, 3):  # The last run returns a result that is older than another in the store.
        assert deployment.materialize("random_results", "shop", config={"seeds": seeds}).success
    for policies in (["random"], ["random", "ucb"]):
        assert deployment.materialize("grid_results", "shop", config=SMALL_GRID | {"policies": policies}).success
    run_coleman("compare", "shop", "--policy", "ucb,greedy", "--seeds", 2)
    deployment.run_sensor()
    assert [event.metadata["seeds"].value for event in deployment.list_events("random_results")] == [3, 4, 3]
    assert [event.metadata["dagster/row_count"].value for event in deployment.list_events("grid_results")] == [40, 80]
    assert deployment.list_events("ucb_results") == []
    assert deployment.get_metadata("comparison_report")["shop"]["report"].endswith("/report.html")
    assert deployment.get_checks("comparison_report", "reports") == {"shop": True}


def test_sensor_forgets_a_removed_history_and_keeps_the_other_fresh(deployment, add_builds):
    for name in ("shop", "other"):
        add_builds(1, 20, name=name)
        run_coleman("replay", name, "--policy", "ucb")
    deployment.run_sensor()
    run_coleman("history", "remove", "shop")
    deployment.run_sensor()
    assert (
        deployment.get_metadata("native_parquet").keys() == deployment.get_metadata("ucb_results").keys() == {"other"}
    )
    assert deployment.get_checks("ucb_results", "results") == {"other": True}
    assert list_stale_assets(deployment) == set()


def test_sensor_follows_a_prune(deployment, add_builds):
    add_builds(1, 20)
    run_coleman("replay", "shop", "--policy", "ucb")
    deployment.run_sensor()
    run_coleman("history", "prune", "shop", "--keep", "10")
    deployment.run_sensor()
    deployment.run_sensor()
    assert deployment.get_metadata("native_parquet")["shop"]["builds"] == 10
    assert deployment.get_checks("native_parquet", "rows") == {"shop": True}
    assert deployment.get_metadata("ucb_results") == {}


def test_launchpad_takes_mixed_budgets_a_relative_policy_and_the_report_options(deployment, add_builds, tmp_path):
    add_builds(1, 20)
    deployment.run_sensor()
    policy = "class Policy:\n    def score(self, build):\n        return [0] * len(build.tests)\n"
    (tmp_path / "mine.py").write_text(policy)
    save_start_directory(deployment.instance, tmp_path)
    config = SMALL_GRID | {"policies": ["mine.py"], "budgets": [0.25, "2tests"]}
    assert deployment.materialize("grid_results", "shop", config=config).success
    summary = deployment.list_events("grid_results")[-1].metadata["summary"].records
    assert sorted(record.data["budget"] for record in summary) == [0.25, 2]
    config = SMALL_REPORT | {"metric": "napfd", "focus": 0.1, "level": 0.1}
    assert deployment.materialize("comparison_report", "shop", config=config).success
    flags = ["--policy", "ucb,greedy", "--seeds", 2, "--metric", "napfd", "--focus", 0.1, "--level", 0.1]
    report_path = run_coleman_json("compare", "shop", *flags)["report"]
    assert str(deployment.get_metadata("comparison_report")["shop"]["path"]) == report_path
    (failure,) = deployment.materialize("ucb_results", "shop", config={"seeds": "many"}).get_step_failure_events()
    assert "seeds" in failure.step_failure_data.error.message


def test_results_show_top_k_metrics_and_variants(deployment, workspace, tmp_path):
    for variant, child in (("linux", "<failure/>"), ("windows", "")):
        import_paths(
            workspace, write_file(tmp_path / "r.xml", format_report(("C", "a", 1, child))), build=1, variant=variant
        )
    deployment.run_sensor()
    assert deployment.materialize("ucb_results", "h", config={"top_k": 1}).success
    metadata = deployment.list_events("ucb_results")[-1].metadata
    assert metadata["summary"].records[0].data["recall_at_k"] == 1
    assert [(row.data["variant"], row.data["failing_builds"]) for row in metadata["variants"].records] == [
        ("linux", 1),
        ("windows", 0),
    ]
