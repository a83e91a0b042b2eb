import importlib
import sys
from dataclasses import dataclass

import dagster as dg
import pytest
from dagster._core.asset_graph_view.asset_graph_view import AssetGraphView
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.definitions.partitions.context import partition_loading_context
from dagster._core.storage.asset_check_execution_record import AssetCheckExecutionResolvedStatus as CheckStatus

from coleman_assets.deployment.instance import activate_instance

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
CELL_DEPENDENT_MODULES = (
    "asset_table definitions assets.evidence assets.evidence_results assets.fault_comparison jobs partitions sensor"
)


@dataclass
class Deployment:
    """The definitions on a real instance, without a daemon. Its queries use the same code as the UI's."""

    instance: dg.DagsterInstance
    defs: dg.Definitions = None

    def reload(self):
        """Load the definitions again, as the UI does when the cells change."""
        for name in CELL_DEPENDENT_MODULES.split():
            package, _, attribute = f"coleman_assets.{name}".rpartition(".")
            sys.modules.pop(f"{package}.{attribute}", None)
            vars(importlib.import_module(package)).pop(attribute, None)
        self.defs = importlib.import_module("coleman_assets.definitions").defs

    def run_sensor(self):
        """Tick until nothing is left to do, without the pauses between ticks."""
        self.reload()
        sensor = sys.modules["coleman_assets.sensor"]
        for _ in range(10):
            sensor._next_scan_times.clear()
            context = dg.build_sensor_context(self.instance, definitions=self.defs, resources=self.defs.resources)
            if (
                self.defs.resolve_sensor_def("store_sensor")
                .evaluate_tick(context)
                .skip_message.startswith("Synchronized 0")
            ):
                return
        pytest.fail("the sensor never finished")

    def materialize(self, selection, key=None, *, last_key=None, config=None):
        asset_keys = sorted(dg.AssetSelection.from_string(selection).resolve(self.defs.resolve_asset_graph()))
        run_config = QUIET | ({"ops": {selection: {"config": config}}} if config else {})
        tags = {"dagster/asset_partition_range_start": key, "dagster/asset_partition_range_end": last_key}
        options = {"tags": tags} if last_key else {"partition_key": key}
        job = self.defs.resolve_implicit_global_asset_job_def()
        return job.execute_in_process(
            run_config, self.instance, asset_selection=asset_keys, raise_on_error=False, **options
        )

    def run_job(self, name, key=None):
        return self.defs.resolve_job_def(name).execute_in_process(QUIET, self.instance, key, raise_on_error=False)

    def list_events(self, asset):
        records = self.instance.fetch_materializations(dg.AssetKey(asset), 10_000, ascending=True).records
        return [record.asset_materialization for record in records]

    def get_metadata(self, asset):
        """The metadata of each partition's latest materialization."""
        events = self.list_events(asset)
        return {event.partition: {label: each.value for label, each in event.metadata.items()} for event in events}

    def get_checks(self, asset, name):
        """Whether each partition passes, for the partitions whose evaluation the UI counts."""
        key = dg.AssetCheckKey(dg.AssetKey(asset), name)
        partitions = self.defs.resolve_asset_graph().get(key).partitions_def
        with partition_loading_context(dynamic_partitions_store=self.instance):
            state = self.instance.event_log_storage.get_asset_check_state([(key, partitions)])[key]
            return {
                str(partition): {CheckStatus.SUCCEEDED: True, CheckStatus.FAILED: False}.get(status, status.value)
                for status, subset in state.subsets.items()
                for partition in subset.subset_value.get_partition_keys()
            }

    def list_stale_partitions(self):
        graph = self.defs.resolve_asset_graph()
        resolver = CachingStaleStatusResolver(self.instance, graph, AssetGraphView.for_test(self.defs, self.instance))
        return {
            (key.to_user_string(), partition)
            for key in graph.get_all_asset_keys()
            for partition in self.get_metadata(key.to_user_string())
            if resolver.get_status(key, partition).value == "STALE"
        }


@pytest.fixture
def deployment(workspace, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DAGSTER_HOME", "")  # So that it is restored afterwards.
    activate_instance(workspace)
    with dg.DagsterInstance.get() as instance:
        deployment = Deployment(instance)
        deployment.reload()
        yield deployment
