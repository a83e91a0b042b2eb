"""Imported by the fork server, so that no run imports these modules again. Nothing here may start a thread."""

import gc
from importlib import import_module

from coleman_core.artifact_kinds import ARTIFACT_KINDS, load_artifact_kind

_MODULES = (
    "coleman_assets.deployment.event_log",
    "coleman_assets.sync.store_sync",
    "coleman_core.evidence.trial_runner",
    "coleman_core.replay.engine",
    "coleman_core.sandboxes.docker",
    "coleman_core.sandboxes.process",
    "dagster._core.run_coordinator",
    "dagster._core.storage.local_compute_log_manager",
    "dagster._core.storage.runs.sqlite",
    "dagster._core.storage.schedules.sqlite",
)

for _module in _MODULES:
    import_module(_module)
for _directory in ARTIFACT_KINDS:
    load_artifact_kind(_directory)
gc.freeze()  # Otherwise each run's garbage collector would scan, and so copy, all of those objects.
