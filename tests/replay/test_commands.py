import polars as pl
import pytest
import typer

from coleman_cli.replay import parse_parameters
from coleman_core.policies import POLICIES
from coleman_core.policies.rewards import REWARDS
from coleman_core.replay.result_schema import RESULT_COLUMNS
from tests.replay.support import generate_builds, import_builds
from tests.support import ROOT, run_coleman, run_coleman_json


def test_replay_command_gives_one_row_per_run_and_build_and_is_idempotent(data):
    source = data / "rtptorrent/HikariCP-20-jobs.csv"
    jobs = pl.read_csv(source)["travisJobId"].unique().sort().head(8)
    run_coleman("history", "add", source, "--name", "h", "--jobs", ",".join(map(str, jobs)))
    first, second = (run_coleman_json("replay", "h") for _ in range(2))
    assert (first["rows"], len(pl.read_parquet(first["results"])), first["computed"]) == (16, 16, 2)
    assert second == first | {"computed": 0}
    assert {"policy", "reward", "budget", "napfd", "apfdc", "failing_builds"} <= first["summary"][0].keys()


def test_replay_command_labels_reference_and_sweep(workspace):
    import_builds(workspace, "h", generate_builds(5))
    output = run_coleman(
        "replay", "h", "--policy", "ucb,hindsight", "--param", "c=0.1,2", "--budget", "3s", "--seeds", 2
    )
    for text in ("hindsight (reads the answer)", "c=0.1", "c=2", " 3s ", "2 seeds", "6 of 6 runs computed"):
        assert text in output.stdout


def test_replay_command_rejects_empty_history(tmp_path):
    (tmp_path / "skipped.csv").write_text("BuildId,Name,Duration,Verdict\n1,a,1,skipped\n")
    run_coleman("history", "add", tmp_path / "skipped.csv", "--name", "h")
    assert "nothing to replay" in run_coleman("replay", "h", status=1).stderr


def test_score_command_accepts_custom_outcome(tmp_path):
    (tmp_path / "order.csv").write_text("build,test,duration,outcome\n1,a,1,bad\n1,b,1,passed\n")
    assert run_coleman_json("score", tmp_path / "order.csv", "--failed", "bad")["summary"][0]["napfd"] == 0.75
    assert "0.750" in run_coleman("score", tmp_path / "order.csv", "--failed", "bad").stdout


def test_parse_parameters_accepts_joined_and_repeated_values():
    assert parse_parameters(["c=1,2,ucb.c = 3", "k=4"]) == {"c": [1, 2], "ucb.c": [3], "k": [4]}
    for invalid in ("0.3", "c=", "c=x", "=1"):
        with pytest.raises(typer.BadParameter):
            parse_parameters([invalid])


def test_policies_command_and_docs_list_everything():
    output, catalog = run_coleman("policies").stdout, run_coleman_json("policies")
    assert [policy["name"] for policy in catalog["policies"] if policy["source"]] == list(POLICIES)
    docs = "".join((ROOT / "docs" / page).read_text() for page in ("policies.md", "replay.md"))
    for name in [*POLICIES, *REWARDS]:
        assert f"  {name}: " in output
    for name in [*POLICIES, *REWARDS, *RESULT_COLUMNS]:
        assert f"`{name}`" in docs
