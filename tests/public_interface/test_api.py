"""The Python names in the user docs. Each keyword is passed in a real call, because some methods take `**options`."""

import pytest

from coleman_core.api import Coleman, ColemanError, Results
from coleman_core.audit.cases import Case, audit
from tests.compatibility import inputs
from tests.public_interface.support import assert_pinned

USER_POLICY = """class Policy:
    def score(self, build):
        assert build.number >= 0 and build.context is not None and build.random is not None
        return [len(test.name) + test.occurrence for test in build.tests]

    def learn(self, results):
        for result in results:
            result.test.name, result.ran, result.failed, result.seconds, result.reward, result.context
        open(__file__ + ".learned", "w").close()
"""
REPLAY_KEYWORDS = {
    "policies": ["ucb"],
    "rewards": ["rnfail"],
    "budgets": [0.5],
    "seeds": 2,
    "feedback": "full",
    "parameters": {"c": [0.2]},
}


@pytest.fixture
def api(home, tmp_path, monkeypatch):
    inputs.write_files(tmp_path, inputs.FILES | {"policy.py": USER_POLICY, "schedule.csv": "build,test\n1,tt\n1,t\n"})
    monkeypatch.chdir(tmp_path)
    api = Coleman(home=home, fetch=False, sandbox="process", image=None)
    api.add_history("table", "first.csv", context=["SLOC"])
    return api


def test_add_history_keywords(api):
    columns = {"build": "Run", "test": "Case", "duration": "Millis", "outcome": "Result", "time": "Started"}
    table_options = {"outcomes": {"gut": "passed", "rot": "failed"}, "unit": "ms", "decimal": "comma"}
    pin_options = {"preset": None, "whole": False, "sha256": None, "member_sha256": None}
    archive_options = {"project": "us@toy", "jobs": ["10"], "commits": "rtp/tr_all_built_commits.csv", "groups": True}
    counts = [
        api.add_history("sheet", "sheet.csv", columns=columns, encoding="utf-8", **table_options),
        api.add_history("junit", "1.xml", by="class", build="first"),
        api.add_history("torrent", "rtp", **archive_options, **pin_options),
    ]
    assert [frame["builds"].item() for frame in counts] == [2, 1, 1]
    names = {table: api.history(name="table", table=table).collect().columns for table in ("observations", "jobs")}
    names |= {"native": api.history("table").collect().columns}
    assert_pinned("api_histories", names | {"add_history": counts[0].columns, "histories": api.histories().columns})


def test_history_management_keywords(api):
    frames = {
        "flaky_tests": api.flaky_tests(name="table", window=5),
        "merge_histories": api.merge_histories(
            api.export_history(name="table", path="t.zip", last=3, builds=()), name="copy"
        ),
        "prune_history": api.prune_history(name="table", keep=3, dry_run=False),
        "drop_builds": api.drop_builds("table", dry_run=True),
        "remove_history": api.remove_history(name="copy", dry_run=False),
        "changes": api.history("table", "changes").collect(),
    }
    assert_pinned("api_history_management", {name: frame.columns for name, frame in frames.items()})


def test_replay_score_and_order_keywords(api):
    results = api.replay(name="table", threads=1, **REPLAY_KEYWORDS)
    assert isinstance(results, Results) and results.path.is_dir() and results.identity
    order_options = {"reward": "rnfail", "parameters": {"c": 0.2}, "seed": 1, "budget": "1test", "missing_ok": True}
    frames = {
        "replay summary": results.summary,
        "replay rows": results.rows.collect(),
        "score": api.score(schedule="schedule.csv", history="table", budget=0.5),
        "order": api.order(name="table", tests=["t", "tt"], policy="ucb", **order_options),
    }
    assert_pinned("api_replay", {name: frame.columns for name, frame in frames.items()})


def test_compare_keywords(api):
    report = api.compare("table", focus=0.5, metric="napfd", level=0.1, **REPLAY_KEYWORDS)
    assert report.lead and report.saving and report.report.is_file()
    assert_pinned("api_compare", {"tables": list(report.tables), "figures": list(report.figures)})


def test_evidence_keywords(api):
    frames = {
        "run_trial": api.run_trial("t", "sample"),
        "matrix": api.matrix(trial="t"),
        "pairs": api.pairs(trial="t", cell="sample"),
        "observations": api.observations(trial="t", cell="sample"),
        "flaky": api.flaky(cell="sample"),
        "validate": api.validate("t"),
    }
    api.run_trial("t", coverage=True)
    comparison = api.compare_faults("t", techniques="total-coverage", metric="apfd", level=0.1)
    assert comparison.lead and comparison.report.is_file()
    frames |= {"coverage": api.coverage(trial="t", cell="sample"), "compare_faults scores": comparison.scores}
    assert_pinned("api_evidence", {name: frame.columns for name, frame in frames.items()})


def test_user_policy_attributes(api, tmp_path):
    assert api.replay("table", policies="policy.py").rows.collect().height == 12
    assert (tmp_path / "policy.py.learned").exists()


def test_errors_are_coleman_errors(api):
    with pytest.raises(ColemanError, match="absent"):
        api.history("absent")


def test_audit_attributes():
    cases = [Case("fault", 1, 0, expects="zero"), Case("control", 1, 2)]
    result = audit(lambda number: [] if number else ["zero"], cases=cases, obligations=["zero", "other"])
    assert [case.result for case in result.cases] == ["detected", "preserved"]
    assert (result.counts.detection, list(result.untested), result.ok) == (1, ["other"], False)


def test_package_keywords(api, tmp_path):
    path = api.export_package("table", out="study.zip", code=["policy.py"])
    reviewer = Coleman(tmp_path / "reviewer")
    entries = reviewer.import_package(path=path)
    differences = reviewer.rerun_package(suffix="again", parallel=1, run_code=False)
    assert (entries.rows(), differences.height) == ([("histories", "table")], 0)
    assert_pinned("api_replication", {"import_package": entries.columns, "rerun_package": differences.columns})
