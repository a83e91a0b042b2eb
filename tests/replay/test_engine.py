import polars as pl
import pytest

from coleman_core.errors import ColemanError
from coleman_core.history.importer import add_history
from coleman_core.history.request import ImportRequest
from coleman_core.policies import POLICIES
from coleman_core.replay.engine import replay_history
from coleman_core.replay.options import ReplayOptions
from coleman_core.replay.repository import (
    list_batch_directories,
    list_grid_directories,
    list_replay_directories,
    list_replayed_histories,
    read_replay,
)
from coleman_core.replay.validation import validate_replays
from coleman_core.store.findings import RuleViolationError
from coleman_core.store.workspace import Workspace
from tests.replay.support import CONTEXT_COLUMNS, generate_builds, import_builds, replace_options
from tests.support import flip_byte, snapshot_files

HISTORY = generate_builds(24)
# Mean NAPFD and APFDc of random and ucb, from an independent implementation with its own ties.
EXPECTED_MEANS = {
    "coleman/retrofit.parquet": [0.292, 0.320, 0.525, 0.526],
    "coleman/druid.parquet": [0.372, 0.385, 0.852, 0.868],
    "rtptorrent/neuland@jade4j/neuland@jade4j.csv": [0.310, 0.362, 0.435, 0.457],
    "retecs/iofrol.csv": [0.289, 0.291, 0.299, 0.301],
}


def replay_rows(workspace, name, options, threads=None):
    return replay_history(workspace, name, options, threads).scan().collect()


@pytest.mark.parametrize("source", EXPECTED_MEANS)
def test_replay_history_matches_independent_means(workspace, data, source):
    add_history(workspace, "real", ImportRequest(paths=(str(data / source),)))
    summary = replay_history(workspace, "real", ReplayOptions(seeds=30)).summary
    assert [mean for row in summary for mean in (row.napfd, row.apfdc)] == pytest.approx(
        EXPECTED_MEANS[source], abs=0.03
    )


def test_replay_history_is_idempotent(workspace):
    history = import_builds(workspace, "h", HISTORY)
    first, before = replay_history(workspace, "h"), snapshot_files(workspace.home)
    second = replay_history(
        workspace,
        "h",
        ReplayOptions(policies=["UCB", "random", "ucb"], rewards="rnfail", budgets="50%", parameters={"c": 0.3}),
    )
    assert (first.computed_count, first.row_count, second.computed_count, second.identity) == (2, 48, 0, first.identity)
    assert snapshot_files(workspace.home) == before
    assert first.manifest.history == history.manifest
    assert (list_replayed_histories(workspace), list_replay_directories(workspace, "h")) == (["h"], [first.directory])
    assert list_grid_directories(workspace, history) == [first.directory]
    assert read_replay(first.directory).summary == first.summary


def test_replay_history_shares_runs_between_grids(workspace):
    import_builds(workspace, "h", HISTORY)
    alone = replay_rows(workspace, "h", ReplayOptions(policies=["ucb"], first_seed=44))
    large = replay_history(workspace, "h", ReplayOptions(seeds=5))
    small = replay_history(workspace, "h", ReplayOptions(policies=["random"], seeds=2))
    assert (large.computed_count, small.computed_count) == (9, 0)
    assert pl.read_parquet(large.results_directory).filter(policy="ucb", seed=44).equals(alone)
    assert pl.read_parquet(small.results_directory).equals(
        large.scan().filter(pl.col("seed") < 44, policy="random").collect()
    )
    assert validate_replays(workspace, "h") == []


def test_replay_history_is_independent_of_threads_and_grid(workspace):
    options = ReplayOptions(
        policies=["epsilon-greedy", "frrmab", "thompson"], rewards=["rnfail", "timerank"], budgets=[0.5, "4s"], seeds=3
    )
    for name in ("one", "many", "alone"):
        import_builds(workspace, name, HISTORY)
    all_rows = replay_rows(workspace, "one", options, threads=1)
    assert all_rows.equals(replay_rows(workspace, "many", options, threads=7))
    alone = replay_rows(
        workspace, "alone", ReplayOptions(policies=["frrmab"], rewards=["timerank"], budgets=["4s"], first_seed=44)
    )
    assert all_rows.filter(policy="frrmab", reward="timerank", budget_mode="seconds", seed=44).equals(alone)


def test_replay_history_shares_orders_between_budgets_without_changing_rows(workspace):
    options = ReplayOptions(policies=["random", "hindsight", "recorded"], budgets=[0.2, "4s", 1], seeds=3, top_k=2)
    for name in ("shared", "alone"):
        import_builds(workspace, name, HISTORY, groups=[build // 3 for build in range(24)])
    for budget in options.budgets:
        replay_history(workspace, "alone", replace_options(options, budgets=budget))
    assert replay_rows(workspace, "shared", options).equals(replay_rows(workspace, "alone", options))


def test_replay_history_after_append_matches_fresh_replay(workspace):
    history = [*HISTORY, *generate_builds(6, tests=20, seed=1), *HISTORY[:3]]
    groups = [build // 2 for build in range(len(history))]
    options = ReplayOptions(policies=list(POLICIES), rewards=["timerank"], seeds=2, parameters={"window": 5})
    import_builds(workspace, "grown", history[:10], groups, CONTEXT_COLUMNS)
    old = replay_history(workspace, "grown", replace_options(options, seeds=1))
    import_builds(workspace, "grown", history[:20], groups, CONTEXT_COLUMNS)
    import_builds(workspace, "grown", history[:30], groups, CONTEXT_COLUMNS)
    assert replay_history(workspace, "grown", options).continued_count == len(POLICIES)
    import_builds(workspace, "grown", history, groups, CONTEXT_COLUMNS)
    import_builds(workspace, "fresh", history, groups, CONTEXT_COLUMNS)
    appended, fresh = replay_history(workspace, "grown", options), replay_history(workspace, "fresh", options)
    assert (appended.continued_count, fresh.continued_count) == (appended.run_count, 0)
    assert appended.scan().collect().equals(fresh.scan().collect())
    assert appended.summary == fresh.summary
    assert replay_history(workspace, "grown:1", replace_options(options, seeds=1)).identity == old.identity
    assert validate_replays(workspace, "grown") == []


def test_replay_history_is_independent_of_chunk_size(workspace, monkeypatch):
    options = ReplayOptions(policies=["linucb", "hindsight", "ucb"])
    for name in ("whole", "sliced"):
        import_builds(workspace, name, HISTORY, context=CONTEXT_COLUMNS)
    all_rows = replay_rows(workspace, "whole", options)
    monkeypatch.setattr("coleman_core.simulation.build_arrays._CHUNK_ROWS", 40)
    assert replay_rows(workspace, "sliced", options).equals(all_rows)


def test_replay_history_summary_matches_rows(workspace):
    import_builds(workspace, "h", [*HISTORY, [("long", 9, False)]])
    result = replay_history(workspace, "h", ReplayOptions(policies=["ucb"], seeds=4))
    (summary,), frame = result.summary, result.scan().collect()
    runs = frame.group_by("seed").agg(pl.col("napfd", "apfdc").mean())
    assert (summary.seeds, summary.builds, summary.failing_builds) == (4, 25, frame["napfd"].count() // 4)
    assert [summary.napfd, summary.apfdc_sd, summary.napfd_min, summary.napfd_green_as_one, summary.nothing_ran] == (
        pytest.approx(
            [
                runs["napfd"].mean(),
                runs["apfdc"].std(),
                runs["napfd"].min(),
                frame["napfd"].fill_null(1).mean(),
                (frame["tests_ran"] == 0).mean(),
            ]
        )
    )
    assert summary.nothing_ran >= 1 / 25


def test_replay_history_without_failures_has_null_means(workspace):
    import_builds(workspace, "green", [[("a", 0, False)]])
    summary = replay_history(workspace, "green").summary[0]
    assert (summary.napfd, summary.failing_builds, summary.napfd_green_as_one) == (None, 0, 1)
    assert validate_replays(workspace, "green") == []


def test_replay_history_supports_glob_characters_in_home(tmp_path):
    workspace = Workspace.open(tmp_path / "a[b]*=c")
    for builds in (5, 8):
        import_builds(workspace, "h", HISTORY[:builds])
        assert len(replay_rows(workspace, "h", ReplayOptions())) == 2 * builds
    assert validate_replays(workspace, "h") == []


def test_replay_history_reports_corrupt_batch(workspace):
    import_builds(workspace, "h", HISTORY)
    replay_history(workspace, "h", ReplayOptions(policies=["ucb"]))
    flip_byte(list_batch_directories(workspace, "h")[0] / "rows.parquet")
    for options in (ReplayOptions(policies=["ucb"]), ReplayOptions()):
        with pytest.raises(RuleViolationError, match=r"store\.changed-file"):
            replay_history(workspace, "h", options)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"policies": "ubc"}, "no policy 'ubc'"),
        ({"rewards": "x"}, "no reward 'x'"),
        ({"policies": []}, "at least one policy"),
        ({"policies": ["random", "linucb"]}, "requires context columns"),
        ({"policies": "missing.py"}, "no policy file"),
        *(({"budgets": budget}, "not a budget") for budget in (0, 50, -1, "nan", "1.5tests", "0s", "1e999s", "", True)),
        ({"seeds": 0}, "number of seeds"),
        ({"seeds": 60_000}, "limit of 100,000 runs"),
        ({"parameters": {"c": range(10_001)}}, "10,000 for each seed"),
        ({"feedback": "some"}, "feedback: .*'budget' or 'full'"),
        ({"parameters": {"gamma": 1}}, r"They have ucb\.c"),
        ({"parameters": {"c": float("nan")}}, r"ucb\.c must be a number"),
        ({"policies": "frrmab", "parameters": {"window": [10, 0.5]}}, "must be an integer"),
    ],
)
def test_replay_history_rejects_invalid_options_and_writes_nothing(workspace, keywords, message):
    import_builds(workspace, "h", HISTORY[:2])
    before = snapshot_files(workspace.home)
    with pytest.raises(ColemanError, match=message):
        replay_history(workspace, "h", ReplayOptions.parse(**keywords))
    assert snapshot_files(workspace.home) == before


def test_replay_history_keeps_first_requester_outside_identity(workspace):
    import_builds(workspace, "h", HISTORY[:2])
    first, second = (replay_history(workspace, "h", requested_by=requester) for requester in ("grid", "comparison"))
    assert (second.identity, second.manifest.requested_by) == (first.identity, "grid")
    assert validate_replays(workspace, "h") == []
