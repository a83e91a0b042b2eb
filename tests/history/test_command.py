import polars as pl

from tests.history.support import RTPTORRENT_HEADER, add_report, get_member_name, write_file, write_zip64
from tests.support import run_coleman, run_coleman_json, snapshot_files


def test_history_add_append_show_and_list(tmp_path, home):
    table = write_file(
        tmp_path / "runs.csv", "run;case;took;result;size\n1;a\x1b[2J;500;kaputt;3\n2;b;250;ok;4\n3;b;1;ok;5\n"
    )
    columns = [
        "--build-column",
        "run",
        "--test-column",
        "case",
        "--duration-column",
        "took",
        "--outcome-column",
        "result",
    ]
    assert (
        "line 2, column result: 'kaputt'"
        in run_coleman("history", "add", table, "--name", "h", *columns, status=1).stderr
    )
    assert snapshot_files(home) == {}
    options = ["--unit", "ms", "--failed", "kaputt", "--jobs", "2,1", "--context", "size"]
    added = run_coleman_json("history", "add", table, "--name", "h", *columns, *options)
    assert {key: added[key] for key in ("input_rows", "replayable", "jobs", "builds", "failing_builds")} == {
        **{"input_rows": 3, "replayable": 2, "jobs": 3, "builds": 2, "failing_builds": 1}
    }
    assert added["excluded"] == {"outside_jobs": 1, "not_run": 0, "unknown_outcome": 0, "unavailable_duration": 0}
    assert pl.read_parquet(added["native"]).select("Duration", "size").rows() == [(0.5, 3), (0.25, 4)]
    write_file(table, "run;case;took;result;size\n4;b;1;kaputt;5\n")
    assert "Added 1 job with 1 row" in run_coleman("history", "add", table, "--name", "h").stdout
    output = run_coleman("history", "show", "h").stdout
    assert all(text in output for text in ("version 2", "66.7% of builds", "1 deleted test", "b in job 3"))
    assert "a\\x1b[2J" in run_coleman("history", "show", "h:1").stdout
    assert run_coleman_json("history", "show", "h:1")["most_failing"][0]["failures"] == 1
    run_coleman("history", "generate", "--name", "synthetic", "--builds", "5")
    assert run_coleman("history", "list").stdout.splitlines()[2].endswith("generated")


def test_history_add_all_imports_every_project(server, tmp_path):
    projects = ["dynjs@dynjs", "square@okhttp"]
    server.body = write_zip64(
        tmp_path / "a.zip", {get_member_name(name): RTPTORRENT_HEADER + "1,a,0,1,1,0,0,0" for name in projects}
    ).read_bytes()
    declared = run_coleman_json("history", "add", "--name", projects[0], "--declare", "--fetch")
    assert declared["sources"][0]["checked"] == "crc"
    added = run_coleman_json("history", "add", "--all", "--fetch")["histories"]
    assert [(history["name"], history["builds"]) for history in added] == [(name, 1) for name in projects]


def test_history_show_prints_utf8_whatever_the_encoding_of_stdout(workspace):
    add_report(workspace, "größe→")
    assert "C::größe→" in run_coleman("history", "show", "h", env={"PYTHONIOENCODING": "cp1252"}).stdout


def test_history_add_prefers_a_new_headers_unit_to_the_stored_option(workspace, tmp_path):
    for build, header, value, option in (
        (1, "Duration", 500, "--unit=ms"),
        (2, "Took (s)", 0.5, "--duration-column=Took (s)"),
    ):
        path = write_file(tmp_path / "runs.csv", f"BuildId,Name,{header},Verdict\n{build},a,{value},passed\n")
        result = run_coleman_json("history", "add", path, "--name=h", option)
    assert pl.read_parquet(result["native"])["Duration"].to_list() == [0.5, 0.5]
