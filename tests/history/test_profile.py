import pytest

from coleman_core.history.profile import profile_history
from tests.history.support import CUSTOM_COLUMNS, RTPTORRENT_HEADER, import_content
from tests.support import run_coleman, run_coleman_json


def test_profile_history_matches_manual_calculation(workspace):
    rows = "1,a,1,fail 1,a,3,pass 1,b,2,flaky 2,a,2,fail 2,a,2,pass 2,b,4,fail 3,a,2,pass 3,b,,pass 4,c,1,skip"
    profile = profile_history(
        import_content(workspace, "run,test,took,result\n" + rows.replace(" ", "\n"), columns=CUSTOM_COLUMNS)
    )
    assert profile.builds.rows() == [(1, "1", 1, 3, 1, 6.0), (2, "2", 2, 3, 2, 8.0), (3, "3", 3, 1, 0, 2.0)]
    assert profile.tests.rows() == [("a", 5, 2, 0.4, 1, 0, 2.0), ("b", 2, 1, 0.5, 1, 1, 3.0)]
    assert profile.get_top_tests("mean_seconds", 1)["test"].to_list() == ["b"]
    assert profile.excluded.drop("meaning").drop_nulls().rows() == [
        ("not_run", 1, "c in job 4"),
        ("unavailable_duration", 1, "b in job 3"),
    ]
    assert (profile.summary["failure_rate"], profile.summary["failing_build_rate"]) == pytest.approx((3 / 7, 2 / 3))


def test_profile_history_of_empty_history(workspace):
    assert profile_history(import_content(workspace, RTPTORRENT_HEADER)).summary["failure_rate"] is None


def import_builds(workspace, builds, **keywords):
    """Each build maps a test's name to its duration and outcome."""
    rows = [
        f"{build},{test},{took},{result}"
        for build, tests in enumerate(builds, 1)
        for test, (took, result) in tests.items()
    ]
    return import_content(workspace, "\n".join(["run,test,took,result", *rows]), columns=CUSTOM_COLUMNS, **keywords)


def test_profile_history_ranks_existing_tests_over_the_window(workspace):
    builds = [
        {"old": (1, "fail" if build < 5 else "pass"), "skipped": (1, "fail" if build < 12 else "skip")}
        for build in range(20)
    ]
    for build in builds[:15]:
        build["deleted"] = (9, "fail")
    builds += [{"only": (1, "pass")}] * 2
    history = import_builds(
        workspace,
        [build | {f"t{n}": (1, "pass") for n in range(3 * (len(build) > 1))} for build in builds]
        + [{"only": (1, "pass")}] * 2,
    )
    profile = profile_history(history, 14)
    assert profile.get_top_tests("failures", 9).select("test", "failures").rows() == [("skipped", 2)]
    assert (profile.deleted_test_count, profile.tests.height, profile.summary["tests"]) == (1, 6, 7)
    assert profile_history(history, None).get_top_tests("failures", 9)["test"].to_list() == ["skipped", "old"]


def test_profile_history_counts_flips_within_a_variant(workspace):
    for variant, result in (("linux", "pass"), ("windows", "fail")):
        history = import_builds(workspace, [{"a": (1, result)}] * 4, variant=variant)
    assert profile_history(history).tests.select("test", "failures", "flips").rows() == [("a", 4, 0)]


def test_history_show_lists_tests_that_are_getting_slower(workspace):
    durations = {
        "slower": [1] * 15 + [3] * 5,
        "spike": [1] * 19 + [9],
        "tiny": [0.001] * 10 + [0.01] * 10,
        "faster": [3] * 10 + [1] * 10,
    }
    import_builds(
        workspace, [{test: (values[build], "pass") for test, values in durations.items()} for build in range(20)]
    )
    assert run_coleman_json("history", "show", "h")["slower"] == [
        {"test": "slower", "earlier_seconds": 1, "recent_seconds": 3, "ratio": 3}
    ]
    assert "getting slower" in run_coleman("history", "show", "h").stdout
