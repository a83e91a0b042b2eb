from types import SimpleNamespace

import polars as pl
import pytest

from coleman_core.history.importer import declare_history, export_history
from coleman_core.history.request import build_import_request
from coleman_core.history.validation import validate_history
from coleman_core.sources.cache import get_cache_path
from tests.history.support import (
    RTPTORRENT_HEADER,
    add_report,
    format_table,
    get_content_error,
    import_content,
    import_paths,
    list_findings,
    mutate_table,
    write_file,
    write_zip64,
)


@pytest.fixture
def write_changes(tmp_path):
    return lambda content: write_file(tmp_path / "changes.txt", content)


def test_read_changes_is_empty_without_changes(workspace):
    changes = import_content(workspace, format_table(1)).read_changes()
    assert (changes.height, changes.schema) == (0, {"BuildId": pl.Int64, "Path": pl.String, "OldPath": pl.String})


def test_changes_table_is_joined_by_label(workspace, write_changes):
    path = write_changes("Build ID;Path;OldPath\n20;src\\b.py;\n10;./a.py;old.py\n20;a.py;\n20;a.py;\n99;x.py;\n30;;")
    history = import_content(workspace, format_table(10, 20, 30), changes=path)
    assert history.read_changes().rows() == [(1, "a.py", "old.py"), (2, "a.py", None), (2, "src/b.py", None)]
    assert import_content(workspace, format_table(10, 20, 30), changes=path) == history
    assert import_content(workspace, format_table(10, 20, 30), name="plain").identity != history.identity
    assert validate_history(workspace, "h") == []


def test_changes_are_added_to_stored_builds(workspace):
    import_content(workspace, format_table(1))
    import_content(workspace, format_table(2))
    history = import_paths(workspace, changes=pl.DataFrame({"BuildId": [2], "Path": ["a.py"]}))
    assert (history.read_changes().rows(), [each.builds for each in history.ancestors]) == ([(2, "a.py", None)], [1])
    assert import_paths(workspace, build=1, changes=["b.py"]).read_changes()["Path"].to_list() == ["b.py", "a.py"]
    assert validate_history(workspace, "h") == []


def test_path_list_accepts_the_output_of_git(workspace, write_changes):
    path = write_changes('\ufeffa b.py\r\n\n"caf\\303\\251.py"\nR090\told.py\tnew.py\nD\tgone.py\n')
    assert add_report(workspace, "a", changes=path).read_changes().drop("BuildId").rows() == [
        ("a b.py", None),
        ("café.py", None),
        ("gone.py", None),
        ("new.py", "old.py"),
    ]


def test_shards_unite_their_changes(workspace):
    add_report(workspace, "a", build=1, changes=["x.py", "y.py"])
    history = add_report(workspace, "b", build=1, changes=[SimpleNamespace(path="y.py", old_path="z.py")])
    assert history.read_changes().rows() == [(1, "x.py", None), (1, "y.py", "z.py")]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("a.py\n", "describes one build, but the input has 2"),
        ("BuildId,Path\n7,a.py", "No BuildId of the changes"),
        ("BuildId,File\n1,a.py", "has no column Path"),
        ("build,file\n1,a.py", "has no column BuildId"),
        ("BuildId,Path\n1,/home/a.py", "relative to the repository"),
        ("BuildId,Path\n1,a/../../b.py", "relative to the repository"),
        ("sha,name\nabc,a.py", "Pass --commits"),
        (b"caf\xe9.py", "not UTF-8"),
    ],
)
def test_invalid_changes_are_rejected(workspace, write_changes, content, expected_message):
    assert expected_message in get_content_error(workspace, format_table(1, 2), changes=write_changes(content))


@pytest.mark.parametrize("is_archive", [False, True])
def test_rtptorrent_patches_are_joined_through_the_commit_file(workspace, tmp_path, is_archive):
    files = {
        "rtp/a@b/a@b.csv": RTPTORRENT_HEADER + "5,T,0,1,1,0,0,0\n6,T,0,1,1,1,0,0\n7,T,0,1,1,0,0,0\n",
        "rtp/a@b/a@b-patches.csv": "sha,name\nc1,A.java\nc2,B.java\nc2,A.java\nc9,Z.java\n",
        "rtp/tr_all_built_commits.csv": "tr_job_id,git_commit_id\n5,c1\n6,c1\n6,c2\n8,c9\n",
    }
    for name, content in files.items():
        write_file(tmp_path / name, content)
    history = import_paths(workspace, write_zip64(tmp_path / "rtp.zip", files) if is_archive else tmp_path / "rtp")
    assert history.read_changes().drop("OldPath").rows() == [(1, "A.java"), (2, "A.java"), (2, "B.java")]
    assert validate_history(workspace, "h") == []


def test_declared_history_keeps_its_changes(workspace, tmp_path):
    path = write_file(tmp_path / "t.csv", format_table(1))
    declare_history(workspace, "h", build_import_request(path, changes=["a.py"]))
    assert export_history(workspace, "h").read_changes().rows() == [(1, "a.py", None)]


def test_validate_history_detects_other_changes(workspace):
    history = add_report(workspace, "a", changes=["a.py"])
    path = mutate_table(history, "jobs", lambda jobs: jobs.with_columns(pl.col("changes").list.head(0)))
    assert list_findings(workspace) == [("history.rows", str(path))]


def test_list_function_maps_returns_the_newest_build_first(workspace, tmp_path):
    for build, test in ((1, "a"), (3, "a"), (2, "a"), (3, "b")):
        path = write_file(tmp_path / "map", f"{build}{test}")
        history = add_report(workspace, test, build=build, function_map=path)
    paths = history.list_function_maps(workspace)
    assert [path.read_text() for path in paths] == ["3b", "3a", "2a", "1a"]
    get_cache_path(workspace, paths[-1].name).unlink()
    assert list_findings(workspace) == [("source.missing", str(paths[-1]))]
