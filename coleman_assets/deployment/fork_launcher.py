"""Starts each run as a fork of a server that has already imported the libraries, which saves 3 s per run."""

import multiprocessing
import multiprocessing.forkserver
import os
import signal
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import dagster as dg
from dagster._core.definitions.reconstruct import ReconstructableJob
from dagster._core.instance import InstanceRef
from dagster._core.launcher import LaunchRunContext, RunLauncher
from dagster._grpc.impl import core_execute_run
from dagster._serdes import ConfigurableClass, ConfigurableClassData
from dagster._utils.hosted_user_process import recon_job_from_origin
from dagster._utils.interrupts import capture_interrupts

from coleman_assets.deployment.run_processes import build_process_tags, find_run_process

# Not the definitions: they list the workspace's cells when they load, so each run loads them itself.
_PRELOADED_MODULES = [__name__, "coleman_assets.deployment.preload"]


class ForkRunLauncher(RunLauncher[dg.DagsterInstance], ConfigurableClass):
    def __init__(self, inst_data: ConfigurableClassData | None = None) -> None:
        self._inst_data = inst_data
        super().__init__()  # type: ignore[no-untyped-call]

    @property
    def inst_data(self) -> ConfigurableClassData | None:
        return self._inst_data

    @classmethod
    def config_type(cls) -> dict[str, Any]:
        return {}

    @classmethod
    def from_config_value(cls, inst_data: ConfigurableClassData, config_value: Mapping[str, Any]) -> Self:
        return cls(inst_data)

    def launch_run(self, context: LaunchRunContext) -> None:
        assert context.job_code_origin
        start_fork_server()
        run_id, job = context.dagster_run.run_id, recon_job_from_origin(context.job_code_origin)
        arguments = (dg.serialize_value(self._instance.get_ref()), run_id, job)
        process = multiprocessing.get_context("forkserver").Process(target=_execute_run, args=arguments)
        process.start()
        assert process.pid
        self._instance.add_run_tags(run_id, build_process_tags(process.pid))

    def terminate(self, run_id: str) -> bool:
        run = self._instance.get_run_by_id(run_id)
        if not run or run.is_finished:
            return False
        self._instance.report_run_canceling(run)
        if process := find_run_process(run):
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGINT)
        return True


def start_fork_server() -> None:
    """Start the server unless it is running. It imports in the background."""
    multiprocessing.set_forkserver_preload(_PRELOADED_MODULES)
    multiprocessing.forkserver.ensure_running()


def _execute_run(serialized_instance_ref: str, run_id: str, job: ReconstructableJob) -> None:
    instance_ref = dg.deserialize_value(serialized_instance_ref, InstanceRef)
    with capture_interrupts(), dg.DagsterInstance.from_ref(instance_ref) as instance:
        run = instance.get_run_by_id(run_id)
        assert run
        with suppress(KeyboardInterrupt, dg.DagsterExecutionInterruptedError):  # Already in the run's log.
            for _ in core_execute_run(job, run, instance, inject_env_vars=False):
                pass
