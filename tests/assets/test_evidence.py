import shutil

import dagster as dg
import pytest

from coleman_core.sources.cache import cache_bytes, get_cache_path
from tests.evidence.support import write_c_cell
from tests.support import flip_byte, run_coleman

ROLE_KEYS = ["sample/buggy|t1", "sample/fixed|t1"]


def run_trial(trial, *cells):
    run_coleman("faults", "run", *(cells or ["sample"]), "--trial", trial, "--sandbox", "process")


def get_failure_message(result):
    (failure,) = result.get_step_failure_events()
    return failure.step_failure_data.error.message


def test_sensor_shows_and_checks_a_trial_from_the_command_line(deployment):
    run_trial("t1")
    deployment.run_sensor()
    assert deployment.get_metadata("controlled_dataset")["sample|t1"]["triggers"] == 1
    assert deployment.get_metadata("matrix_index")["t1"]["triggers"] == 1
    assert deployment.get_checks("source_cache", "source_pins") == {"sample": True}
    assert deployment.get_checks("role_capture", "packets") == dict.fromkeys(ROLE_KEYS, True)
    assert deployment.get_checks("matrix_index", "every_role_collected") == {"t1": True}
    assert deployment.list_stale_partitions() == set()


def test_sensor_warns_of_an_incomplete_trial(deployment, tmp_path):
    recipe = write_c_cell(tmp_path / "broken", buggy="does not compile")
    run_coleman("faults", "run", recipe, "--trial", "t1", "--sandbox", "process", status=2)
    deployment.run_sensor()
    assert deployment.get_checks("matrix_index", "every_role_collected") == {"t1": False}
    assert deployment.get_checks("matrix_index", "index") == {"t1": True}


def test_corrupt_partition_stays_red_until_it_is_repaired(deployment, workspace):
    run_trial("t1")
    deployment.run_sensor()
    flip_byte(packet := workspace.output / "trials/t1/cells/sample/buggy/result/packet.log")
    result = deployment.run_job("validate_store")
    assert "finding[store_changed_file]" in result.all_events[-1].message
    assert str(packet) in get_failure_message(result)
    deployment.instance.add_dynamic_partitions("trial", ["t3"])
    assert deployment.run_job("collect_trial", "t3").success
    expected = {"sample/buggy|t1": False, "sample/fixed|t1": True, "sample/buggy|t3": True, "sample/fixed|t3": True}
    assert deployment.get_checks("role_capture", "packets") == expected
    deployment.run_sensor()
    assert deployment.get_checks("matrix_index", "index") == {"t1": False, "t3": True}
    flip_byte(packet)
    deployment.run_sensor()
    assert deployment.get_checks("role_capture", "packets") == dict.fromkeys(expected, True)
    assert deployment.run_job("validate_store").success


def test_collect_garbage_job_keeps_only_referenced_sources(deployment, workspace):
    run_trial("t1")
    path = get_cache_path(workspace, cache_bytes(workspace, b"unreferenced").sha256)
    assert deployment.run_job("collect_garbage").success
    assert not path.exists()
    assert deployment.run_job("validate_store").success


def test_missing_cell_directory_fails_packets_and_datasets(deployment, workspace):
    run_trial("t1")
    deployment.run_sensor()
    shutil.rmtree(workspace.output / "trials/t1/cells/sample")
    deployment.run_sensor()
    assert deployment.get_checks("role_capture", "packets") == dict.fromkeys(ROLE_KEYS, False)
    assert deployment.get_checks("controlled_dataset", "datasets") == {"sample|t1": False}


def test_corrupt_packet_blocks_its_dataset_until_it_is_repaired(deployment, workspace):
    run_coleman("faults", "add", "sample")
    deployment.reload()
    deployment.instance.add_dynamic_partitions("trial", ["t1"])
    assert deployment.materialize("role_capture", ROLE_KEYS[0], last_key=ROLE_KEYS[1]).success
    flip_byte(packet := workspace.output / "trials/t1/cells/sample/buggy/result/packet.log")
    assert not deployment.materialize("role_capture", ROLE_KEYS[0], last_key=ROLE_KEYS[1]).success
    assert deployment.get_checks("role_capture", "packets") == {ROLE_KEYS[0]: False, ROLE_KEYS[1]: True}
    assert "packet.log" in get_failure_message(deployment.materialize("controlled_dataset", "sample|t1"))
    assert deployment.get_metadata("controlled_dataset") == {}
    flip_byte(packet)
    deployment.run_sensor()
    partitions = deployment.defs.resolve_asset_graph().get(key := deployment.list_events("role_capture")[0].asset_key)
    statuses = deployment.instance.get_status_by_partition(key, ROLE_KEYS, partitions.partitions_def)
    assert {status.value for status in statuses.values()} == {"MATERIALIZED"}


def test_corrupt_source_fails_its_pin_check_and_blocks_captures(deployment, workspace):
    run_coleman("faults", "add", "sample")
    run_coleman("faults", "sources", "sample")
    deployment.run_sensor()
    flip_byte(next(workspace.cache.glob("sha256/*/*")))
    deployment.run_sensor()
    assert deployment.get_checks("source_cache", "source_pins") == {"sample": False}
    deployment.instance.add_dynamic_partitions("trial", ["t1"])
    assert "source.changed" in get_failure_message(deployment.materialize("role_capture", ROLE_KEYS[0]))


def test_range_gives_each_partition_its_own_version_and_the_sensor_repeats_nothing(deployment):
    run_coleman("faults", "add", "sample")
    deployment.reload()
    deployment.instance.add_dynamic_partitions("trial", ["t1"])
    assert deployment.materialize("role_capture", ROLE_KEYS[0], last_key=ROLE_KEYS[1]).success
    assert deployment.materialize("controlled_dataset", "sample|t1").success
    assert deployment.materialize("matrix_index", "t1").success
    deployment.run_sensor()
    assert len({event.tags["dagster/data_version"] for event in deployment.list_events("role_capture")}) == 2
    counts = [len(deployment.list_events(name)) for name in ("role_capture", "controlled_dataset", "matrix_index")]
    assert counts == [2, 1, 1]
    assert deployment.get_checks("role_capture", "packets") == dict.fromkeys(ROLE_KEYS, True)
    assert deployment.list_stale_partitions() == set()


def test_sensor_retries_a_partition_that_it_could_not_read(deployment, workspace):
    run_trial("t1")
    flip_byte(manifest := workspace.output / "trials/t1/cells/sample/dataset/dataset.json")
    deployment.run_sensor()
    assert deployment.get_metadata("controlled_dataset") == {}
    assert deployment.get_checks("controlled_dataset", "datasets") == {"sample|t1": False}
    flip_byte(manifest)
    deployment.run_sensor()
    assert deployment.get_metadata("controlled_dataset")["sample|t1"]["expected"] == 1
    assert deployment.get_checks("controlled_dataset", "datasets") == {"sample|t1": True}


@pytest.mark.parametrize("sees_removal", [True, False])
def test_sensor_forgets_a_trial_that_was_removed_or_made_again(deployment, workspace, sees_removal):
    run_trial("t1")
    run_trial("t2")
    deployment.run_sensor()
    shutil.rmtree(workspace.output / "trials/t1")
    if sees_removal:
        deployment.run_sensor()
        assert deployment.instance.get_dynamic_partitions("trial") == ["t2"]
        assert deployment.get_metadata("matrix_index").keys() == {"t2"}
    run_trial("t1", "c-unsigned-add")
    deployment.run_sensor()
    datasets = deployment.get_metadata("controlled_dataset")
    assert {key: each.get("both_pass") for key, each in datasets.items()} == {
        "c-unsigned-add|t1": 5,
        "sample|t1": None,
        "c-unsigned-add|t2": None,
        "sample|t2": 3,
    }
    assert deployment.get_checks("controlled_dataset", "datasets") == dict.fromkeys(datasets, True)


def test_sensor_fills_unplanned_partitions_and_shows_imported_datasets(deployment, tmp_path):
    run_trial("t1")
    deployment.run_sensor()
    rows = "cell,test,role,outcome\nelsewhere,a,buggy,fail\nelsewhere,a,fixed,pass\n"
    (tmp_path / "rows.csv").write_text(rows)
    run_coleman("faults", "import", tmp_path / "rows.csv", "--trial", "imported")
    deployment.run_sensor()
    assert deployment.get_metadata("controlled_dataset")["elsewhere|imported"]["expected"] == 1
    captures = deployment.get_metadata("role_capture")
    assert len(captures) == 8
    assert captures["elsewhere/buggy|t1"]["status"].startswith("unplanned")
    assert captures["elsewhere/buggy|imported"]["status"].startswith("imported")
    assert deployment.list_stale_partitions() == set()


def test_check_run_without_a_partition_checks_every_partition(deployment, workspace):
    run_trial("t1")
    run_trial("t2")
    deployment.run_sensor()
    flip_byte(workspace.output / "trials/t1/cells/sample/dataset/pairs.parquet")
    check = dg.AssetCheckKey(dg.AssetKey("controlled_dataset"), "datasets")
    job = deployment.defs.resolve_implicit_global_asset_job_def().get_subset(
        asset_check_selection={check}, asset_selection=set()
    )
    assert job.execute_in_process(instance=deployment.instance).success
    assert deployment.get_checks("controlled_dataset", "datasets") == {"sample|t1": False, "sample|t2": True}


def test_collect_trial_reports_in_its_run_and_refuses_an_invalid_id(deployment):
    run_coleman("faults", "add", "sample")
    deployment.reload()
    deployment.instance.add_dynamic_partitions("trial", ["t1", "../x"])
    result = deployment.run_job("collect_trial", "t1")
    assert len(result.get_asset_materialization_events()) == 7
    assert [evaluation.passed for evaluation in result.get_asset_check_evaluations()] == [True] * 6
    assert deployment.get_metadata("matrix_index")["t1"]["complete"] is True
    assert "not a valid trial ID" in get_failure_message(deployment.run_job("collect_trial", "../x"))
