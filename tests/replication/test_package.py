import json
import re
import shlex
import shutil
import sys
import zipfile

import pytest
import tomlkit

from coleman_core.api import Coleman
from coleman_core.errors import ColemanError
from coleman_core.garbage_collection import Collection, collect_garbage
from coleman_core.history.synthetic import add_synthetic_history
from coleman_core.history_removal import remove_history
from coleman_core.replication.exporter import export_package
from coleman_core.sources.cache import get_cache_path, list_cached_files
from coleman_core.store.digests import digest_bytes
from coleman_core.store.documents import encode_with_checksum
from coleman_core.validation import validate_store
from tests.evidence.support import commit_files, write_c_cell, write_cell, write_files
from tests.fault_comparison.test_engine import import_trial
from tests.support import run_coleman, run_coleman_json, snapshot_files

SUITE = """
    import os, lib
    def test_other(): pass
    def test_trigger():
        print(__file__)
        assert lib.get_value(), os.getcwd()
"""
POLICY = """
    from settings.order import SIGN
    class Policy:
        def score(self, build): return [SIGN * sum(test.name.encode()) for test in build.tests]
"""
POLICY_MODULES = {
    "settings/__init__.py": "",
    "settings/order.py": "import os; SIGN = -1 if 'REVERSE' in os.environ else 1",
}


@pytest.fixture
def switch_workspace(tmp_path, monkeypatch):
    def set_home(name="reviewer"):
        monkeypatch.setenv("COLEMAN_HOME", str(tmp_path / name))
        return tmp_path / name

    return set_home


@pytest.fixture
def package(tmp_path):
    """A package of one trial of a C cell."""
    Coleman(sandbox="process").run_trial("t", write_c_cell(tmp_path / "cell"))
    run_coleman("export", "t", "--out", tmp_path / "package.zip")
    return tmp_path / "package.zip"


def read_archive(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite_archive(path, edit_files, update_manifest):
    edit_files(files := read_archive(path))
    if update_manifest:
        body = json.loads(files.pop("package.json"))
        del body["seal"]
        body["files"] = {name: {"size": len(data), "sha256": digest_bytes(data)} for name, data in files.items()}
        files["package.json"] = encode_with_checksum(body)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)


def test_a_fault_study_has_no_local_path_and_runs_again_without_its_sources(home, tmp_path, switch_workspace):
    project = tmp_path / "Zoë's project"
    sources = {}
    for role, value in (("buggy", 0), ("fixed", 1)):
        commit = commit_files(project / "git", {"lib.py": f"def get_value(): return {value}"})
        sources[role] = {"git": str(project / "git"), "commit": commit}
    write_files(project, {"z/first.py": "", "cell/b/second.py": "", "mine.py": "def order(cell): return cell.tests"})
    options = {"dependencies": [{"path": str(project / "z")}, {"path": "b"}], "run_triggers_alone": True}
    recipe = write_cell(project / "cell", {"test_it.py": SUITE}, **options)
    recipe.write_text(tomlkit.dumps(tomlkit.loads(recipe.read_text()).unwrap() | sources))
    author, columns = Coleman(sandbox="process"), ["test", "role", "outcome", "elapsed_ns"]
    author.run_trial("t", recipe, coverage=True)
    report = author.compare_faults("t", techniques=["changed-coverage", project / "mine.py"])
    observations, scores, before = author.observations(), report.scores, snapshot_files(home / "output")
    assert str(tmp_path) in "".join(observations["diagnostic"].drop_nulls())

    exported = run_coleman_json("export", report.report, "--out", tmp_path / "package.zip")
    assert (exported["redacted_trials"], snapshot_files(home / "output")) == (["t"], before)
    files, local_paths = read_archive(tmp_path / "package.zip"), (str(tmp_path).encode(), sys.prefix.encode())
    assert [name for name, data in files.items() if any(path in data for path in local_paths)] == []
    assert "replication/recipes/cell.toml" in files
    for directory in (project, home):
        shutil.rmtree(directory)

    reviewer_home = switch_workspace()
    assert run_coleman_json("import", tmp_path / "package.zip")["cells"] == ["cell"]
    reviewer = Coleman(sandbox="process")
    assert str(tmp_path) not in "".join(reviewer.observations()["diagnostic"].drop_nulls())
    assert reviewer.observations().select(columns).equals(observations.select(columns))
    [command] = list_readme_commands(tmp_path / "package.zip", "faults compare")
    assert run_coleman_json(*command, cwd=reviewer_home)["scores"] == scores.to_dicts()
    result = run_coleman_json("rerun", "--sandbox", "process")
    assert (len(result["repeated"]), result["differences"], result["skipped"]) == (2, [], [])
    assert reviewer.run_trial("mine", "cell")["triggers"].to_list() == [1]
    assert reviewer.validate().is_empty()


def test_rerun_lists_a_changed_verdict_and_import_runs_nothing(tmp_path, switch_workspace):
    statement = f'ON("a") if (symlink("x", "{tmp_path}/ran")) fputs("?", answer)'
    Coleman(sandbox="process").run_trial("t", write_c_cell(tmp_path / "cell", statement))
    run_coleman("export", "t", "--out", tmp_path / "package.zip")
    (tmp_path / "ran").unlink()
    switch_workspace()
    run_coleman("import", tmp_path / "package.zip")
    no_engine = {"DOCKER_HOST": f"unix://{tmp_path}/none"}
    assert "--sandbox process" in run_coleman("rerun", status=1, env=no_engine).stderr
    assert not (tmp_path / "ran").is_symlink()
    assert run_coleman_json("rerun", "--sandbox", "process")["differences"] == []
    assert run_coleman_json("rerun", "--sandbox", "process", "--suffix", "again")["differences"] == [
        {"entry": "trials/t", "subject": "cell/buggy a", "original": "pass", "rerun": "fail"}
    ]


def test_rerun_uses_the_authors_image(image, tmp_path, switch_workspace):
    Coleman(image=image).run_trial("t", write_c_cell(tmp_path / "cell"))
    run_coleman("export", "t", "--out", tmp_path / "package.zip")
    switch_workspace()
    run_coleman("import", tmp_path / "package.zip")
    assert run_coleman_json("rerun")["differences"] == []
    assert Coleman().observations()["context"].n_unique() == 1


def test_a_trusted_preset_runs_again_without_docker(tmp_path, switch_workspace):
    run_coleman("faults", "run", "sample", "--trial", "t")
    run_coleman("export", "t", "--out", tmp_path / "package.zip")
    switch_workspace()
    run_coleman("import", tmp_path / "package.zip")
    assert "Differences: 0." in run_coleman("rerun", env={"DOCKER_HOST": f"unix://{tmp_path}/none"}).stdout


def test_a_history_study_keeps_its_policy_and_runs_it_only_on_request(
    workspace, tmp_path, switch_workspace, monkeypatch
):
    add_synthetic_history(workspace, "ci", builds=30, tests=8)
    policy = write_files(tmp_path / "code", {"mine.py": POLICY} | POLICY_MODULES) / "mine.py"
    Coleman().replay("ci", policies=[policy, "ucb"], seeds=2)
    report = Coleman().compare("ci", policies="ucb", seeds=2)
    shutil.rmtree(policy.parent)
    exported = run_coleman_json("export", report.directory.name, "--out", tmp_path / "package.zip")
    assert exported["entries"] == ["histories/ci", "replays/ci", f"comparisons/{report.directory.name}"]
    assert not any(str(tmp_path).encode() in data for data in read_archive(tmp_path / "package.zip").values())
    switch_workspace()
    run_coleman("import", tmp_path / "package.zip")
    assert "--run-code" in run_coleman_json("rerun")["skipped"][0]
    result = run_coleman_json("rerun", "--run-code")
    assert (len(result["repeated"]), result["differences"], result["skipped"]) == (1, [], [])
    monkeypatch.setenv("REVERSE", "1")
    assert any(row["subject"].endswith(": napfd") for row in run_coleman_json("rerun", "--run-code")["differences"])
    assert run_coleman_json("gc")["skipped"] == []


@pytest.fixture
def replayed_policy(workspace, tmp_path):
    add_synthetic_history(workspace, "ci", builds=10, tests=4)
    policy = write_files(tmp_path / "code", {"mine.py": POLICY} | POLICY_MODULES) / "mine.py"
    Coleman().replay("ci", policies=policy, seeds=1)
    return policy


def export_code(workspace, archive_path, *code_paths):
    export_package(workspace, [str(workspace.output / "replays/ci")], archive_path, code_paths)
    files = read_archive(archive_path).items()
    return sorted((name.split("/", 3)[3], data) for name, data in files if name.startswith("replication/code/"))


def read_code(directory):
    return sorted((path.relative_to(directory).as_posix(), path.read_bytes()) for path in directory.rglob("*.py"))


def test_export_has_each_replayed_version_of_a_policy_after_gc(workspace, replayed_policy, tmp_path):
    directory, cached_paths = replayed_policy.parent, list_cached_files(workspace)
    expected_code = read_code(directory)
    (directory / "settings/order.py").write_text("SIGN = -1")
    Coleman().replay("ci", policies=replayed_policy, seeds=1)
    expected_code += read_code(directory)
    shutil.rmtree(directory)
    assert collect_garbage(workspace) == Collection(dry_run=False)
    assert export_code(workspace, tmp_path / "package.zip") == sorted(expected_code)
    assert len(list_cached_files(workspace)) == len(cached_paths) + 1
    remove_history(workspace, "ci")
    collect_garbage(workspace)
    assert list_cached_files(workspace) == []


def test_validate_reports_a_lost_policy_file_and_a_replay_restores_it(workspace, replayed_policy):
    get_cache_path(workspace, digest_bytes(replayed_policy.read_bytes())).unlink()
    assert [finding.id for finding in validate_store(workspace).findings] == ["source.missing"]
    Coleman().replay("ci", policies=replayed_policy, seeds=1)
    assert not validate_store(workspace).findings


def test_replay_accepts_a_hidden_policy_file(workspace, replayed_policy):
    Coleman().replay("ci", policies=replayed_policy.rename(replayed_policy.with_name(".mine.py")), seeds=1)
    assert len(list(workspace.output.glob("replays/ci/*/grids/*"))) == 2
    assert not validate_store(workspace).findings


def test_export_takes_code_paths_for_a_replay_without_policy_files(workspace, replayed_policy, tmp_path):
    [manifest_path] = workspace.output.glob("replays/ci/*/grids/*/complete.json")
    body = json.loads(manifest_path.read_bytes())
    del body["seal"], body["policy_files"]
    manifest_path.write_bytes(encode_with_checksum(body))
    assert export_code(workspace, tmp_path / "package.zip") == []
    assert export_code(workspace, tmp_path / "package.zip", replayed_policy) == read_code(replayed_policy.parent)


def list_readme_commands(archive_path, prefix):
    readme = read_archive(archive_path)["README.md"].decode()
    return [shlex.split(command) for command in re.findall(f"coleman ({prefix} .*)", readme)]


def test_rerun_keeps_top_k_and_names_each_policy_version(workspace, replayed_policy, tmp_path, switch_workspace):
    (replayed_policy.parent / "settings/order.py").write_text("SIGN = -1")
    Coleman().replay("ci", policies=replayed_policy, seeds=1, top_k=3)
    export_code(workspace, tmp_path / "package.zip")
    home = switch_workspace()
    run_coleman("import", tmp_path / "package.zip")
    result = run_coleman_json("rerun", "--run-code")
    assert result["differences"] == []
    expected = {f"replays/ci mine.py ({path.name})" for path in (home / "replication/code").iterdir()}
    assert (len(expected), {row["entry"] for row in result["repeated"]}) == (2, expected)


def test_export_accepts_an_exported_report_and_its_readme_names_the_policy_path(
    workspace, replayed_policy, tmp_path, switch_workspace
):
    (replayed_policy.parent / "settings/order.py").write_text("SIGN = -1")
    report = Coleman().compare("ci", policies=replayed_policy, seeds=1, export=tmp_path / "paper")
    names = [str(tmp_path / "paper/report.html")]
    export_package(workspace, names, tmp_path / "package.zip")
    shutil.rmtree(replayed_policy.parent)
    home = switch_workspace()
    with pytest.raises(ColemanError, match="COLEMAN_HOME"):
        export_package(Coleman().workspace, names, tmp_path / "other.zip")
    run_coleman("import", tmp_path / "package.zip")
    [command] = list_readme_commands(tmp_path / "package.zip", "compare")
    assert report.identity[:20] in run_coleman_json(*command, cwd=home)["report"]


@pytest.fixture
def technique(workspace, tmp_path):
    import_trial(workspace, "t", {"c": ("p", {"a": ("pass", 1), "b": ("fail", 1)})})
    files = {
        "mine.py": "import helper\ndef order(cell): return [helper.get_first()]",
        "helper.py": "def get_first(): return __import__('first'.lower()).TEST",
        "first.py": "TEST = 'a'",
    }
    return write_files(tmp_path / "code", files) / "mine.py"


def test_export_has_the_modules_of_each_version_of_a_technique(workspace, technique, tmp_path, switch_workspace):
    first_report = Coleman().compare_faults("t", techniques=technique)
    technique.with_name("first.py").write_text("TEST = 'b'")
    second_report = Coleman().compare_faults("t", techniques=technique, export=tmp_path / "paper")
    technique.with_name("helper.py").write_text("raise ValueError")
    collect_garbage(workspace)
    names = [first_report.directory.name, str(tmp_path / "paper")]
    export_package(workspace, names, tmp_path / "package.zip", [technique])
    expected = {report.identity[:20]: report.scores.to_dicts() for report in (first_report, second_report)}
    assert not first_report.scores.equals(second_report.scores)
    home = switch_workspace()
    run_coleman("import", tmp_path / "package.zip")
    commands = list_readme_commands(tmp_path / "package.zip", "faults compare")
    results = [run_coleman_json(*command, cwd=home) for command in commands]
    assert {result["report"].split("/")[-2]: result["scores"] for result in results} == expected


def test_import_repeats_and_resumes_but_rejects_a_workspace_in_use(package, switch_workspace):
    home = switch_workspace()
    run_coleman("import", package)
    complete = snapshot_files(home)
    run_coleman("import", package)
    shutil.rmtree(home / "replication")
    run_coleman("import", package)
    assert snapshot_files(home) == complete
    switch_workspace("in-use")
    run_coleman("faults", "add", "sample")
    assert "is not empty" in run_coleman("import", package, status=1).stderr


PACKET = "output/trials/t/cells/cell/buggy/result/packet.log"


@pytest.mark.parametrize(
    ("edit_files", "update_manifest", "message"),
    [
        (lambda files: files.update({PACKET: files[PACKET].replace(b"pass", b"fail")}), False, "store.changed-file"),
        (lambda files: files.update({PACKET: files[PACKET].replace(b"pass", b"fail")}), True, "store.changed-file"),
        (lambda files: files.pop(PACKET), False, "store.missing-file"),
        (lambda files: files.pop(min(name for name in files if name.startswith("cache/"))), True, "source.missing"),
        (lambda files: files.pop("package.json"), False, "has no package.json"),
        (lambda files: files.update({"settings.toml": b'sandbox = "process"'}), True, "cannot hold"),
        (lambda files: files.update({"recipes/cell.toml": b""}), True, "cannot hold"),
        (lambda files: files.update({"replication/../../x": b""}), True, "outside the archive"),
        (lambda files: files.update({"replication/README.md": b""}), True, "cannot hold"),
        (lambda files: files.update({f"{PACKET}/x": b""}), True, "both a file and a directory"),
    ],
)
def test_import_rejects_an_invalid_package_and_stores_nothing(
    package, switch_workspace, edit_files, update_manifest, message
):
    rewrite_archive(package, edit_files, update_manifest)
    home = switch_workspace()
    assert message in run_coleman("import", package, status=1).stderr
    assert snapshot_files(home) == {}


def test_export_is_reproducible_and_overwrites_only_a_package(package, tmp_path):
    first = package.read_bytes()
    run_coleman("export", "t", "--out", package)
    assert package.read_bytes() == first
    assert "is not a package" in run_coleman("export", "t", "--out", tmp_path / "cell/cell.toml", status=1).stderr
    assert "no trial, history or path" in run_coleman("export", "absent", "--out", package, status=1).stderr
