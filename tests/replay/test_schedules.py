import polars as pl
import pytest

from coleman_core.api import Coleman
from coleman_core.errors import ColemanError
from coleman_core.replay.schedules import score_schedule
from tests.replay.support import import_builds

BUILD = [("d", 2, True), ("c", 3, False), ("b", 4, True), ("a", 1, False)]


@pytest.fixture
def write_schedule(tmp_path):
    def write_text(text):
        (tmp_path / "schedule.csv").write_text(text.replace(" ", "\n") + "\n")
        return tmp_path / "schedule.csv"

    return write_text


@pytest.mark.parametrize(
    ("name", "apfd"),
    [("untreated", 0.515785), ("random", 0.515046), ("recently-failed", 0.752485), ("optimal-failure", 0.822035)],
)
def test_score_schedule_matches_published_jade4j_scores(data, name, apfd):
    (summary,) = score_schedule(data / f"rtptorrent/neuland@jade4j/baseline/jade4j@{name}.csv").summary
    assert (round(summary.napfd, 6), summary.failing_builds) == (apfd, 96)


@pytest.mark.parametrize(
    "text",
    [
        "BuildId,Name,Duration,Verdict 7,a,1,0 7,b,4,1 7,c,3,0 7,d,2,1",
        "Job;Test;Rank;Duration;Outcome 7;d;10;2,0;failed 7;c;3;3,0;skipped 7;b;2;4,0;FAILED 7;a;1;1,0;passed",
    ],
)
def test_score_schedule_reads_outcomes_from_file(write_schedule, text):
    scored = score_schedule(write_schedule(text), [0.5, 1])
    assert [score for row in scored.summary for score in (row.napfd, row.apfdc)] == pytest.approx(
        [0.3125, 0.35, 0.375, 0.4]
    )
    assert scored.rows["job"].to_list() == ["7", "7"]


def test_api_score_applies_history_and_budget(workspace, write_schedule):
    import_builds(workspace, "h", [BUILD])
    path = write_schedule("build,test 1,a 1,b 1,c 1,d")
    assert Coleman().score(path, history="h").select("napfd", "apfdc").rows() == [pytest.approx((0.375, 0.4))]
    halved = Coleman().score(str(path), history="h", budget="50%")
    assert halved.select("napfd", "apfdc").rows() == [pytest.approx((0.3125, 0.35))]
    with pytest.raises(ColemanError, match="is not a budget"):
        Coleman().score(path, history="h", budget=2)


def test_score_schedule_with_history_ranks_unlisted_tests_last(workspace, write_schedule):
    history = import_builds(workspace, "h", [[("a", 1, True)], BUILD, [("a", 1, True), ("a", 1, False)]])
    scored = score_schedule(write_schedule("build,test 3,a 3,a 2,a 2,b 2,c"), history=history)
    assert scored.rows["job", "napfd"].rows() == [("2", 0.375), ("3", 0.75)]
    assert scored.unlisted_count == 1


def test_score_schedule_without_duration_has_no_apfdc_or_time_budget(write_schedule):
    path = write_schedule("build,test,duration,verdict 1,a,-1,1 1,b,2,0")
    scored = score_schedule(path)
    assert (scored.rows["napfd", "apfdc"].rows(), scored.untimed_count) == ([(0.75, None)], 1)
    with pytest.raises(ColemanError, match="line 2, column duration"):
        score_schedule(path, [0.5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("build,test 9,a", "line 2.*not a job"),
        ("build,test 1,a 1,x", "line 3.*'x'"),
        ("build,test 1,a 1,a", "line 3.*more often"),
        ("build,test,rank 1,a,first", "not an integer"),
        ("build,thing 1,a", "no column testName or Name or test"),
        ("build,test", "no rows"),
    ],
)
def test_score_schedule_rejects_mismatch_with_history(workspace, write_schedule, text, message):
    with pytest.raises(ColemanError, match=message):
        score_schedule(write_schedule(text), history=import_builds(workspace, "h", [BUILD]))


def test_score_schedule_rejects_unknown_outcome(write_schedule):
    with pytest.raises(ColemanError, match=r"line 3.*no known outcome"):
        score_schedule(write_schedule("build,test,duration,verdict 1,a,1,1 1,b,2,"))


def test_score_schedule_accepts_polars_frame():
    frame = pl.DataFrame(BUILD[::-1], ["test", "duration", "verdict"], orient="row").with_columns(build=7)
    for source in (frame, frame.lazy()):
        assert score_schedule(source).rows["napfd", "apfdc"].rows() == [pytest.approx((0.375, 0.4))]
    with pytest.raises(ColemanError, match=r"the frame.*no column"):
        score_schedule(frame.drop("test"))
