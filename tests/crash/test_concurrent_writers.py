"""Eight processes that start the same command simultaneously."""

import json

import pytest

from tests.crash.scenario_runner import ScenarioRunner, read_visible_files
from tests.crash.scenarios import EXHAUSTIVE, MAIN_SCENARIOS, SCENARIOS


@pytest.mark.parametrize("name", MAIN_SCENARIOS)
def test_eight_identical_writers_produce_the_store_of_one(fork_client, tmp_path, name):
    runner = ScenarioRunner(fork_client, SCENARIOS[name], tmp_path)
    for _ in range(5 if EXHAUSTIVE and name != "report" else 1):
        runner.reset_store()
        results = runner.run_command(process_count=8)
        refused = [
            result for result in results if runner.is_collection and "Another collector is running" in result.stderr
        ]
        for result in results:
            assert result.status == int(result in refused), result.stderr
        outputs = [json.loads(result.stdout) for result in results if result not in refused]
        identities = {(output.get("identity"), output.get("index"), output.get("report")) for output in outputs}
        assert len(identities - {(None, None, None)}) == 1
        runner.assert_finished()
        assert len(read_visible_files(runner.home)) == len(runner.reference_files)
        assert [*runner.home.rglob(".staging/*"), *runner.home.rglob("*.staged")] == []
