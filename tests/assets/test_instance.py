import inspect
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
from dagster._daemon import backfill, controller

from coleman_assets.deployment.fork_launcher import ForkRunLauncher
from coleman_assets.deployment.instance import activate_instance
from coleman_assets.sandbox_pool import acquire_sandbox_slot


def test_backfill_loop_still_reads_the_private_constant_when_it_starts():
    assert controller.DEFAULT_DAEMON_INTERVAL_SECONDS == 30
    source = inspect.getsource(backfill.execute_backfill_iteration_loop)
    assert "from dagster._daemon.controller import DEFAULT_DAEMON_INTERVAL_SECONDS" in source
    assert "DEFAULT_DAEMON_INTERVAL_SECONDS - loop_duration" in source


def test_activate_instance_upgrades_an_edited_config_and_keeps_the_edits(deployment, workspace):
    path = workspace.home / "dagster/dagster.yaml"
    path.write_text(text := "# mine\nconcurrency:\n  pools:\n    default_limit: 5\n")
    activate_instance(workspace)
    upgraded_text = path.read_text()
    activate_instance(workspace)
    assert upgraded_text.startswith(text) and path.read_text() == upgraded_text
    with dg.DagsterInstance.get() as instance:
        assert isinstance(instance.run_launcher, ForkRunLauncher)
        assert instance.get_concurrency_config().pool_config.default_pool_limit == 5
    path.write_text("run_launcher: {module: dagster, class: DefaultRunLauncher}\n" + upgraded_text)
    activate_instance(workspace)
    with dg.DagsterInstance.get() as instance:
        assert isinstance(instance.run_launcher, dg.DefaultRunLauncher)


def test_acquire_sandbox_slot_admits_as_many_as_the_pool_limit(deployment):
    def count_concurrent_holders(limit):
        holders, counts, barrier = set(), [], threading.Barrier(limit)

        def hold_slot(number):
            with acquire_sandbox_slot(deployment.instance):
                holders.add(number)
                barrier.wait(60)
                time.sleep(0.05)
                counts.append(len(holders))
                holders.remove(number)

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(hold_slot, range(6)))
        return max(counts)

    assert count_concurrent_holders(2) == 2
    deployment.instance.event_log_storage.set_concurrency_slots("sandbox", 3)
    assert count_concurrent_holders(3) == 3
