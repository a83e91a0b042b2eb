import numpy as np
import polars as pl
import pytest

from coleman_core.api import Coleman, ColemanError

RUNS = pl.DataFrame(
    {
        "BuildId": [build for build in range(1, 21) for _ in range(3)],
        "Name": ["1", "2", "3"] * 20,
        "Duration": [3.0, 2.0, 1.0] * 20,
        "Verdict": [0, 0, 1, 0, 0, 0] * 10,
    }
)
REPORT = '<testsuite><testcase classname="a" name="b" time="1"/></testsuite>'


class LastFirst:
    def score(self, build):
        return [int(test.name) for test in build.tests]


@pytest.fixture
def api():
    api = Coleman()
    api.add_history("h", RUNS)
    return api


def test_add_history_takes_a_frame_and_an_integer_build(api, tmp_path):
    assert api.history("h").select(pl.len(), pl.sum("Verdict")).collect().row(0) == (60, 10)
    (tmp_path / "report.xml").write_text(REPORT)
    assert api.add_history(2027, tmp_path / "report.xml", build=7).select("name", "builds").row(0) == ("2027", 1)


def test_replay_takes_numpy_values_and_a_class(api):
    options = {"policies": "ucb", "budgets": np.float64(0.5), "seeds": np.int64(2), "threads": np.int64(1)}
    swept = api.replay("h", parameters={"c": np.array([0.1, 0.3])}, **options)
    assert swept.identity == api.replay("h", policies=["ucb"], seeds=2, parameters={"c": [0.3, 0.1]}).identity
    assert api.replay("h", policies=LastFirst, budgets=1).summary["napfd"].item() == pytest.approx(5 / 6)


def test_order_takes_integer_names(api):
    assert api.order("h", [1, 2, 3])["test"][0] == "3"
    assert api.order("h", "abc")["test"].to_list() == ["abc"]


def test_score_takes_a_frame(api):
    schedule = RUNS.sort("BuildId", "Duration")
    assert api.score(schedule)["napfd"].drop_nulls().mean() == pytest.approx(5 / 6)


def test_compare_exports_the_report(api, tmp_path):
    report = api.compare("h", policies="ucb", seeds=2, export=tmp_path / "paper")
    assert report.report == tmp_path / "paper/report.html"
    assert report.report.is_file() and "ucb" in report.tables["scores"]["policy"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda api: api.replay("h", policy="ucb"), "policies"),
        (lambda api: api.replay("h", threads="many"), "threads"),
        (lambda api: api.replay(None), "a name or a path"),
        (lambda api: api.replay(), "name"),
        (lambda api: api.order("h", 3.5), "test name"),
        (lambda api: api.history("h", "rows"), "observations"),
        (lambda api: api.add_history("h", {"a": 1}), r"argument 2: expected a path or a Polars frame, not a dict\.$"),
        (lambda api: api.add_history("h", RUNS, colums={}), "colums"),
        (lambda api: api.score(3.5), "a path or a Polars frame"),
        (lambda api: api.compare("h", export=1.5), "export"),
        (lambda api: api.matrix(trials="t1"), "trials"),
        (lambda api: api.run_trial("t1", ["sample"]), "separate arguments"),
        (lambda api: api.pairs("t1", "sample"), "no trial t1"),
        (lambda api: api.observations(cell="smaple"), "no cell 'smaple'"),
        (lambda api: api.flaky("smaple"), "no cell 'smaple'"),
        (lambda api: api.validate("a\0b"), "a name or a path"),
        (lambda api: Coleman(fetch="perhaps"), "fetch"),
    ],
)
def test_invalid_argument_raises_coleman_error(api, call, cause):
    with pytest.raises(ColemanError, match=cause):
        call(api)
