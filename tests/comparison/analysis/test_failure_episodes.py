from coleman_core.comparison.analysis.failure_episodes import assign_episodes, classify_failures
from tests.comparison.support import import_builds, make_build


def list_episodes(history):
    return assign_episodes(classify_failures(history.scan_native())).select("is_first", "episode_id").rows()


def test_assign_episodes_uses_last_run_of_skipped_test(workspace):
    without_d = make_build()[:3]
    history = import_builds(
        workspace,
        "h",
        [make_build("d"), without_d, make_build("d"), make_build("d", "a"), make_build(), make_build("d")],
    )
    assert list_episodes(history) == [(True, 1), (False, 1), (False, 2), (True, 3)]


def test_assign_episodes_treats_job_group_as_concurrent(workspace):
    builds = [make_build("d"), make_build("d"), make_build("d"), make_build("a"), make_build("d")]
    assert list_episodes(import_builds(workspace, "h", builds, groups=[1, 1, 2, 2, 3])) == [
        (True, 1),
        (True, 1),
        (False, 2),
        (True, 2),
        (False, 2),
    ]
