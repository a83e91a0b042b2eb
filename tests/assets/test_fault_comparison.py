from coleman_assets.launchpad import save_start_directory
from tests.support import flip_byte, run_coleman


def test_coverage_and_report_materialize_and_are_checked(deployment, workspace, tmp_path):
    run_coleman("faults", "run", "sample", "--trial", "t1")
    deployment.run_sensor()
    assert deployment.materialize("test_coverage", "t1").success
    save_start_directory(deployment.instance, tmp_path)
    (tmp_path / "mine.py").write_text("def order(cell): return cell.tests[::-1]")
    assert deployment.materialize("fault_report", "t1", config={"techniques": ["total-coverage", "mine.py"]}).success
    metadata = deployment.get_metadata("fault_report")["t1"]
    assert metadata["answer"].startswith("On 1 cell") and metadata["report"].startswith("/fault-reports/")
    assert deployment.get_checks("test_coverage", "coverage_runs") == {"t1": True}
    assert deployment.get_checks("fault_report", "fault_reports") == {"t1": True}
    flip_byte(workspace.output / "coverage/t1/sample/packet.log")
    deployment.run_sensor()
    assert deployment.get_checks("test_coverage", "coverage_runs") == {"t1": False}
    assert deployment.get_checks("fault_report", "fault_reports") == {"t1": False}


def test_sensor_shows_a_report_from_the_command_line_on_each_of_its_trials(deployment):
    for trial in ("t1", "t2"):
        run_coleman("faults", "run", "sample", "--trial", trial)
    run_coleman("faults", "compare", "t1", "t2")
    deployment.run_sensor()
    assert deployment.get_checks("fault_report", "fault_reports") == {"t1": True, "t2": True}
    assert deployment.list_stale_partitions() == set()
