from coleman_core.comparison.report.summary_text import build_summary
from tests.comparison.support import MINIMAL_OPTIONS, compute_tables, import_builds, make_alternating_builds, make_build
from tests.replay.support import replace_options

FULL_FEEDBACK_OPTIONS = replace_options(MINIMAL_OPTIONS, feedback="full", seeds=10)


def compute_summary(workspace, *names, options=FULL_FEEDBACK_OPTIONS):
    return build_summary(*compute_tables(workspace, names, options))


def test_build_summary_with_significant_winner(workspace):
    import_builds(workspace, "h", make_alternating_builds())
    summary = compute_summary(workspace, "h")
    assert summary.lead.startswith(
        "On h, quickest-first has the highest APFDc at a budget of 50% (0.95 over 20 failing"
    )
    assert summary.lead.endswith("its lead over random is significant.")
    assert (
        "cut the mean wait for the first failure from 10.0 s to 1.00 s on h; the saving's 95% interval"
        in summary.saving
    )
    assert any("one history" in caution for caution in summary.cautions)


def test_build_summary_with_one_long_episode_is_inconclusive(workspace):
    import_builds(workspace, "h", [make_build(), *[make_build("d")] * 200])
    tables, config = compute_tables(workspace, ["h"], FULL_FEEDBACK_OPTIONS)
    summary = build_summary(tables, config)
    assert tables["pairs"]["wilcoxon_p_holm"][0] < 1e-20
    assert "too little to tell" in summary.lead
    assert "too little to tell" in summary.saving
    assert any("too few separate breakages" in caution for caution in summary.cautions)


def test_build_summary_with_losing_policy_claims_no_win_or_saving(workspace):
    import_builds(workspace, "h", [make_build(*"a" * (index % 2)) for index in range(40)])
    summary = compute_summary(workspace, "h")
    assert summary.lead.startswith("On h, random has the highest")
    assert "though the recorded order has 0.80" in summary.lead
    assert "changed the mean wait for the first failure from 4.00 s to" in summary.saving


def test_build_summary_with_tied_leaders(workspace):
    import_builds(workspace, "h", [make_build(), *make_alternating_builds()])
    summary = compute_summary(
        workspace,
        "h",
        options=replace_options(FULL_FEEDBACK_OPTIONS, policies=("quickest-first", "latest-failure-over-duration")),
    )
    assert "latest-failure-over-duration and quickest-first share the highest" in summary.lead


def test_build_summary_across_histories_requires_enough_independent_ones(workspace):
    names = [
        import_builds(workspace, f"h{index}", make_alternating_builds(index + 1), generated=not index).name
        for index in range(6)
    ]
    options = replace_options(FULL_FEEDBACK_OPTIONS, seeds=3)
    six_histories, three_histories = (
        compute_summary(workspace, *names, options=options),
        compute_summary(workspace, *names[:3], options=options),
    )
    assert "on each of 6 histories, 1 of them generated" in six_histories.lead
    assert six_histories.lead.endswith("across them, its lead over random is significant.")
    assert "saved a median 90%" in six_histories.saving
    assert "The runner-up, random, saves a median" in six_histories.saving
    assert "h0 (generated)" in six_histories.by_history
    assert "too little to tell" in three_histories.lead
    assert "3 histories are too few for a verdict across them." in three_histories.cautions
    import_builds(workspace, "copy", make_alternating_builds(2))
    overlapping = compute_summary(workspace, *names[1:], "copy", options=options)
    assert "too little to tell" in overlapping.lead
    assert any(caution.startswith("h1 and copy: versions or copies") for caution in overlapping.cautions)


def test_build_summary_quotes_saving_of_policy_with_shortest_wait(workspace):
    # The slow test never fits the budget, so recently-failed scores 0 there. With no budget it runs that test first.
    seconds = (2, 2, 2, 10)
    import_builds(workspace, "h", [make_build("d", seconds=seconds)] * 30 + [make_build("a", seconds=seconds)] * 2)
    options = replace_options(FULL_FEEDBACK_OPTIONS, policies=("quickest-first", "recently-failed"))
    tables, config = compute_tables(workspace, ["h"], options)
    summary = build_summary(tables, config)
    waits = dict(tables["time_saved"].select("policy", "wait_seconds").iter_rows())
    assert waits["recently-failed"] < waits["random"] < waits["quickest-first"]
    assert summary.lead.startswith("On h, quickest-first has the highest")
    assert "for recently-failed and" in summary.lead
    assert summary.saving.startswith("With every test still running, recently-failed in place")
    margin = waits["random"] - waits["recently-failed"]
    assert summary.saving.endswith(f"The runner-up, random, waits {margin:.2f} s longer.")
