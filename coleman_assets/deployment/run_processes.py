"""Which process executes a run on this machine, so that a dead run is reported and frees its pool slot."""

import multiprocessing
from contextlib import suppress

import dagster as dg
import psutil

_PROCESS_TAG = ".dagster/coleman_process"  # The UI hides tags with this prefix.
_IN_PROGRESS_STATUSES = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]


def build_process_tags(pid: int) -> dict[str, str]:
    try:
        return {_PROCESS_TAG: _format_process(psutil.Process(pid))}
    except psutil.NoSuchProcess:
        return {_PROCESS_TAG: f"{pid}:exited"}


def find_run_process(run: dg.DagsterRun) -> psutil.Process | None:
    if tag := run.tags.get(_PROCESS_TAG):
        with suppress(psutil.Error):
            process = psutil.Process(int(tag.partition(":")[0]))
            if _format_process(process) == tag and process.status() != psutil.STATUS_ZOMBIE:
                return process
    return None


def list_runs_in_progress(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    return list(instance.get_runs(dg.RunsFilter(statuses=_IN_PROGRESS_STATUSES)))


def report_dead_runs(instance: dg.DagsterInstance, *, include_untagged: bool = False) -> None:
    """A run has no tag while it is being launched, so pass `include_untagged` only before the daemon starts."""
    multiprocessing.active_children()  # Releases the handles of the processes that have exited.
    for run in list_runs_in_progress(instance):
        if (include_untagged or _PROCESS_TAG in run.tags) and not find_run_process(run):
            latest = instance.get_run_by_id(run.run_id)  # It may have finished normally since the query.
            if latest and latest.status == dg.DagsterRunStatus.CANCELING:
                instance.report_run_canceled(latest)
            elif latest and not latest.is_finished:
                instance.report_run_failed(latest, "The run's process crashed or was killed. Launch the run again.")


def _format_process(process: psutil.Process) -> str:
    """The start time tells a process from a later one with the same ID. Relative to boot, it ignores clock changes."""
    return f"{process.pid}:{process.create_time() - psutil.boot_time():.2f}"
