"""The code location that workspace.yaml names."""

import dagster as dg

from coleman_assets.asset_factory import build_asset_definition
from coleman_assets.asset_table import STORED_ASSETS
from coleman_assets.jobs import JOBS
from coleman_assets.resources import Store
from coleman_assets.sensor import synchronize_store

defs = dg.Definitions(
    assets=[build_asset_definition(asset) for asset in STORED_ASSETS],
    jobs=JOBS,
    sensors=[
        synchronize_store,
        dg.AutomationConditionSensorDefinition(
            "refresh_stale_results",
            target=dg.AssetSelection.assets(*(asset.key for asset in STORED_ASSETS if asset.spec.automation_condition)),
            minimum_interval_seconds=5,
            default_status=dg.DefaultSensorStatus.STOPPED,
            description="After an append, computes again the results and reports that have become stale.",
        ),
    ],
    resources={"store": Store(), "memory": dg.mem_io_manager},
    # A process for each step would cost fifty times as much as most steps.
    executor=dg.in_process_executor,
)
