import dagster as dg

from coleman_core.audit.cases import Case, audit
from coleman_core.audit.stored import publish_audit


def test_sensor_shows_an_audit_and_its_check_fails_if_a_fault_survived(deployment, workspace):
    def get_check_status():
        key = dg.AssetCheckKey(dg.AssetKey("validator_audit"), "all_detected")
        return deployment.instance.get_latest_asset_check_evaluation_record(key).status.value

    cases = [Case("negative", 1, -1, "sign"), Case("larger", 1, 2)]
    publish_audit(workspace, audit(lambda value: ["sign"] * (value < 0), cases))
    deployment.run_sensor()
    assert (deployment.get_metadata("validator_audit")[None]["ok"], get_check_status()) == (True, "SUCCEEDED")
    publish_audit(workspace, audit(lambda value: [], cases))
    deployment.run_sensor()
    assert (deployment.get_metadata("validator_audit")[None]["ok"], get_check_status()) == (False, "FAILED")
