import polars as pl
import pytest

from coleman_core.comparison.options import ComparisonOptions
from tests.comparison.support import MINIMAL_OPTIONS, compute_tables, import_builds, make_alternating_builds, make_build
from tests.replay.support import replace_options


def test_build_tables_matches_manual_calculation(workspace):
    """Tests take 4, 3, 2 and 1 s as recorded. After the passing first build, `quickest-first` runs d, c, b, a."""
    import_builds(workspace, "h", [make_build(), make_build("d"), make_build("d", "b"), make_build(), make_build("c")])
    tables, _ = compute_tables(workspace, ["h"], replace_options(MINIMAL_OPTIONS, feedback="full"))

    def get_row(table, **filters):
        return tables[table].filter(**{"policy": "quickest-first"} | filters).row(0, named=True)

    # In 5 s it runs d and c. NAPFD: 1 - 1/4 + 1/8; 1/2 - 1/8 + 1/16; 1 - 2/4 + 1/8. APFDc: 9.5/10; 9.5/20; 8/10.
    scores = get_row("scores", budget="0.5")
    assert scores["failing_builds"] == 3
    assert scores["napfd"] == pytest.approx((7 / 8 + 7 / 16 + 5 / 8) / 3)
    assert scores["apfdc"] == get_row("intervals")["score"] == pytest.approx((0.95 + 0.475 + 0.8) / 3)
    # In 1 s it runs d alone, and misses the third build, whose failure would have come after 3 s.
    assert get_row("scores", budget="0.1")["builds_caught"] == pytest.approx(2 / 3)
    assert get_row("scores", budget="0.1")["first_failure_seconds"] == pytest.approx((1 + 1 + 3) / 3)

    saved = get_row("time_saved")
    assert (saved["recorded_seconds"], saved["wait_seconds"]) == pytest.approx(((10 + 7 + 9) / 3, 5 / 3))
    assert (saved["saved_seconds"], saved["saved_share"], saved["median_wait_seconds"]) == pytest.approx(
        (7, 21 / 26, 1)
    )
    assert get_row("time_saved", policy="recorded")["saved_seconds"] == 0
    point = get_row("detection", budget=0.5)
    assert (point["time_spent"], point["failures_found"]) == pytest.approx((0.3, (1 + 0.5 + 1) / 3))
    assert [get_row("budgets", target=0.9)[key] for key in ("replayed", "all_outcomes_known")] == pytest.approx(
        [0.3, 0.3]
    )
    assert get_row("budgets", target=0.9, policy="recorded")["replayed"] == 1

    first_failures = get_row("first_failures")
    assert (first_failures["first_builds"], first_failures["repeat_builds"]) == (2, 1)
    assert (first_failures["first_score"], first_failures["repeat_score"]) == pytest.approx(((0.95 + 0.8) / 2, 0.475))
    curve = tables["over_time"].filter(policy="quickest-first")
    assert curve.select("build", "score").rows() == [(2, 0.95), (3, 0.475), (5, 0.8)]
    assert tables["tests"].select("test", "failing_builds", "first_failures").rows() == [
        ("d", 2, 1),
        ("b", 1, 1),
        ("c", 1, 1),
    ]


def test_build_tables_finds_minimum_budget_per_target(workspace):
    # Of 100 failing builds, 90 are caught after 1 s of 10, 95 after 3 s, 99 after 6 s.
    import_builds(
        workspace,
        "h",
        [make_build(), *[make_build("d")] * 90, *[make_build("c")] * 5, *[make_build("b")] * 4, make_build("a")],
    )
    tables, _ = compute_tables(workspace, ["h"], replace_options(MINIMAL_OPTIONS, feedback="full"))
    actual = tables["budgets"].filter(policy="quickest-first").select("target", "replayed", "all_outcomes_known")
    assert actual.rows() == [(0.9, 0.1, 0.1), (0.95, 0.3, 0.3), (0.99, 0.6, 0.6)]


def test_build_tables_labels_hindsight_and_excludes_it_from_tests(workspace):
    import_builds(workspace, "one", make_alternating_builds())
    import_builds(workspace, "two", make_alternating_builds(21))
    tables, _ = compute_tables(
        workspace, ["one", "two"], replace_options(MINIMAL_OPTIONS, policies=("hindsight", "quickest-first"))
    )
    assert tables["ranks"].select("policy", "mean_rank").rows() == [
        ("quickest-first", 1),
        ("random", 2),
        ("recorded", None),
        ("hindsight", None),
    ]
    assert (
        tables["pairs"].select("policy", "other", "verdict").rows() == [("quickest-first", "random", "different")] * 2
    )
    for frame in tables.values():
        if "role" in frame.columns:
            assert set(frame.filter(policy="hindsight")["role"]) == {"reads the answer"}
    assert tables["time_saved"].filter(policy="hindsight")["verdict"].null_count() == 2


def test_build_tables_labels_variants_by_varying_parameters(workspace):
    import_builds(workspace, "h", make_alternating_builds(3))
    options = ComparisonOptions(
        policies=("frrmab",), rewards=("rnfail", "timerank"), seeds=1, parameters={"c": [0.1, 1]}, budgets=["2tests"]
    )
    tables, config = compute_tables(workspace, ["h"], options)
    names = {f"frrmab {reward} c={c}" for reward in ("rnfail", "timerank") for c in (0.1, 1)}
    assert set(tables["scores"]["policy"]) == names | {"random", "recorded", "hindsight"}
    assert (config.focus, len(tables["pairs"])) == ("2tests", 10)


def test_build_tables_excludes_zero_duration_builds_from_apfdc_only(workspace):
    import_builds(workspace, "h", [*make_alternating_builds(3), make_build("a", seconds=(0, 0, 0, 0))])
    tables, _ = compute_tables(workspace, ["h"])
    assert (tables["pairs"]["builds"][0], tables["secondary_pairs"]["builds"][0]) == (3, 4)
    assert not any(
        frame.select(pl.col(pl.Float64).is_nan().any()).sum_horizontal().sum()
        for frame in tables.values()
        if pl.Float64 in frame.dtypes
    )
