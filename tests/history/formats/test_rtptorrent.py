"""RTPTorrent's archive: local, by range requests, downloaded completely, and imported by name only."""

import hashlib
import random
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from coleman_core.errors import ColemanError
from coleman_core.history import source_staging
from coleman_core.history.formats import rtptorrent
from coleman_core.history.importer import (
    acquire_history_sources,
    add_history,
    declare_history,
    export_history,
    iter_project_imports,
)
from coleman_core.history.repository import list_declared_names, list_history_names
from coleman_core.history.request import build_import_request
from coleman_core.history.validation import validate_history
from coleman_core.sources.cache import Pin
from tests.history.support import (
    RTPTORRENT_HEADER,
    get_import_error,
    get_member_name,
    import_paths,
    read_column,
    write_file,
    write_zip64,
)
from tests.sources.servers import format_exception_chain, start_server
from tests.support import flip_byte, run_coleman_json, snapshot_files

HIKARI, JADE = "brettwooldridge@HikariCP", "neuland@jade4j"
JOBS = [*rtptorrent.PRESETS["hikaricp"].jobs, "20000000"]
TABLE = RTPTORRENT_HEADER + "".join(
    f"{job},Test{i},{i},0.{job[-4:]},1,{i % 2},0,0\r\n" for job in JOBS for i in range(40)
)


def compute_pin(data):
    return Pin(sha256=hashlib.sha256(data).hexdigest(), size=len(data))


@pytest.fixture
def archive(tmp_path):
    members = {
        get_member_name(JADE): TABLE,
        f"rtp-torrent/{JADE}/baseline/jade4j@random.csv": random.Random(1).randbytes(400_000),
        get_member_name(HIKARI): TABLE,
        "rtp-torrent/tr_all_built_commits.csv": f"tr_job_id,git_commit_id\n{JOBS[0]},a\n{JOBS[1]},a",
    }
    return write_zip64(tmp_path / "rtp.zip", members, zipfile.ZIP_STORED)


@pytest.fixture
def online(workspace, server, archive):
    server.body = archive.read_bytes()
    return workspace.override_settings(fetch=True)


def test_add_history_gives_same_identity_from_zip64_archive(workspace, data, tmp_path):
    table = data / "rtptorrent" / JADE / f"{JADE}.csv"
    archive = write_zip64(tmp_path / "rtp.zip", {get_member_name(JADE): table.read_bytes()})
    assert b"PK\x06\x06" in archive.read_bytes()
    from_archive = import_paths(workspace, archive)
    assert (from_archive.identity, from_archive.manifest.sources[0].checked) == (
        import_paths(workspace, table, name="plain").identity,
        "crc",
    )


def test_detect_selects_project(workspace, archive):
    assert f"--project with one of: {HIKARI}, {JADE}" in get_import_error(workspace, archive)
    assert "has no project okhttp" in get_import_error(workspace, archive, project="okhttp")
    assert import_paths(workspace, archive, project="Neuland/jade4j").manifest.sources[0].member == get_member_name(
        JADE
    )
    assert import_paths(workspace, archive, name="jade4j").manifest.grouped
    assert [name for name, *_ in iter_project_imports(workspace, build_import_request(archive))] == [HIKARI, JADE]


def test_add_history_rejects_corrupt_archive_despite_cached_member(workspace, archive, tmp_path):
    archive_bytes = archive.read_bytes()
    assert (
        import_paths(workspace, archive, project=JADE, sha256=compute_pin(archive_bytes).sha256)
        .manifest.sources[0]
        .checked
        == "archive-pin"
    )
    assert "truncated" in get_import_error(
        workspace, write_file(tmp_path / "cut.zip", archive_bytes[:-30]), project=JADE
    )
    assert "does not match its pin" in get_import_error(workspace, archive, preset="hikaricp")
    flip_byte(archive)
    assert "does not match its pin" in get_import_error(
        workspace, archive, project=JADE, sha256=compute_pin(archive_bytes).sha256
    )
    flip_byte(archive, 1000)
    assert "Bad CRC-32" in get_import_error(workspace, archive, project=JADE)


def test_add_history_reads_one_member_by_ranges(workspace, online, server, archive):
    assert "--fetch" in get_import_error(workspace, name=JADE)
    assert server.sent_bytes == 0
    history = import_paths(online, server.url.replace("//", "//user:secret@") + "?token=secret", project=JADE)
    assert server.sent_bytes < len(server.body) / 4
    assert [source.checked for source in history.manifest.sources] == ["crc", "crc"]
    assert b"secret" not in (history.directory / "complete.json").read_bytes()
    assert history.identity == import_paths(workspace, archive, name="local", project=JADE).identity
    server.sent_bytes = 0
    assert (import_paths(workspace, server.url, project=JADE).identity, server.sent_bytes) == (history.identity, 0)
    assert import_paths(online, server.url, project=JADE).identity == history.identity
    assert server.sent_bytes < 2**16 + 100


def test_all_projects_need_one_request_each(workspace, tmp_path, monkeypatch):
    members = {
        get_member_name(project): TABLE for project in rtptorrent.PROJECTS if project not in rtptorrent.MEMBER_PINS
    }
    members["rtp-torrent/tr_all_built_commits.csv"] = f"tr_job_id,git_commit_id\n{JOBS[0]},a\n{JOBS[1]},a"
    members["rtp-torrent/padding"] = random.Random(1).randbytes(100_000)
    with start_server() as mirror:
        mirror.files["/rtp.zip"] = write_zip64(tmp_path / "all.zip", members, zipfile.ZIP_STORED).read_bytes()
        mirror.responses = [(429, {"Retry-After": "0"})]
        monkeypatch.setenv("COLEMAN_RTPTORRENT_URL", f"{mirror.url}/rtp.zip")
        histories = run_coleman_json("history", "add", "--all", "--fetch")["histories"]
    # The 429, the size, the central directory and the commit file.
    assert (len(histories), len(mirror.requests)) == (19, 19 + 4)
    assert not list((workspace.cache / ".staging").iterdir())
    assert validate_history(workspace, JADE) == []


def test_iter_project_imports_extracts_commit_file_once(workspace, archive, monkeypatch):
    labels, copy_table = [], source_staging.copy_table
    monkeypatch.setattr(
        source_staging, "copy_table", lambda *arguments: labels.append(arguments[3]) or copy_table(*arguments)
    )
    added = [
        add_history(workspace, *arguments)
        for arguments in iter_project_imports(workspace, build_import_request(archive))
    ]
    assert [result.history.manifest.grouped for result in added] == [True, True]
    assert [label.endswith(rtptorrent.COMMITS_FILE) for label in labels] == [False, True, False]


def test_mirror_is_absent_from_store_and_errors(workspace, online, server, monkeypatch):
    history = import_paths(online, name=JADE)
    assert {source.origin for source in history.manifest.sources} == {rtptorrent.ARCHIVE_URL}
    assert not any(b"127.0.0.1" in content for content in snapshot_files(workspace.home).values())
    monkeypatch.setenv("COLEMAN_RTPTORRENT_URL", server.url.replace("rtp.zip", "other.zip"))
    assert import_paths(workspace, name=JADE).identity == history.identity
    with pytest.raises(ColemanError, match="COLEMAN_RTPTORRENT_URL: the server answered 404") as caught:
        import_paths(online, name=HIKARI)
    assert "127.0.0.1" not in format_exception_chain(caught.value)


def test_was_downloaded_accepts_mirror_as_stored_origin(workspace, online, server):
    identity = import_paths(online, server.url, name=JADE).identity
    assert import_paths(workspace, name=JADE).identity == identity


def test_concurrent_commands_share_one_pinned_download(archive):
    content = archive.read_bytes()
    with start_server() as server, ThreadPoolExecutor(3) as pool:
        server.files["/rtp.zip"] = content
        # The first command holds the lock during this delay, so that the others have to wait for it.
        server.responses = [(429, {"Retry-After": "1"})]
        command = (
            "history",
            "add",
            f"{server.url}/rtp.zip",
            "--sha256",
            compute_pin(content).sha256,
            "--project",
            JADE,
        )
        results = list(
            pool.map(lambda name: run_coleman_json(*command, "--fetch", "--name", name, in_subprocess=True), "abc")
        )
    assert ([result["added_jobs"] for result in results], len(server.requests)) == ([9, 9, 9], 2)


def test_range_request_resumes_after_disconnection(online, server):
    server.byte_limit = 0
    assert "Could not fetch" in get_import_error(online, name=JADE)
    server.byte_limit = 9000
    assert import_paths(online, name=JADE).manifest.counts.observed == 360


def test_whole_option_downloads_from_server_without_ranges(workspace, online, server, monkeypatch):
    server.supports_ranges = False
    assert "--whole" in get_import_error(online, name=JADE)
    assert "does not match its pin" in get_import_error(online, name=JADE, whole=True)
    monkeypatch.setattr(rtptorrent, "ARCHIVE_PIN", compute_pin(server.body))
    assert import_paths(online, name=JADE, whole=True).manifest.sources[0].checked == "archive-pin"
    assert import_paths(workspace, name="offline", project=JADE).manifest.counts.builds == 9


def test_complete_download_resumes_after_disconnection(online, server):
    server.byte_limit = 150_000
    assert (
        import_paths(online, server.url, project=JADE, sha256=compute_pin(server.body).sha256).manifest.counts.builds
        == 9
    )
    assert server.sent_bytes == len(server.body)


def test_add_history_rejects_wrong_url_or_content(online, server):
    assert "answered 404" in get_import_error(online, server.url.replace("rtp.zip", "other.zip"))
    assert "none of adamfisk@LittleProxy" in get_import_error(online, name="nothing")
    server.body = server.body.replace(b"Test7,", b"Test8,", 1)
    assert "Bad CRC-32" in get_import_error(online, name=JADE)
    server.body = b"<html>Sign in</html>"
    assert "corrupt archive" in get_import_error(online, name=JADE)


def test_preset_is_pinned_and_ungrouped(workspace, online, monkeypatch):
    assert "not 0ebc3dd2" in get_import_error(online, name="hikaricp")
    monkeypatch.setitem(rtptorrent.MEMBER_PINS, HIKARI, compute_pin(TABLE.encode()))
    assert [source.checked for source in acquire_history_sources(online, "hikaricp").sources] == ["pin"]
    assert (list_declared_names(workspace), list_history_names(workspace)) == (["hikaricp"], [])
    history = export_history(workspace, "hikaricp")
    assert (read_column(history, "Group")[::40], history.manifest.counts.excluded.outside_jobs) == ([*range(1, 9)], 40)
    assert (list_declared_names(workspace), list_history_names(workspace)) == ([], ["hikaricp"])
    assert import_paths(online, name="again", preset="hikaricp").identity == history.identity


def test_export_history_accepts_project_or_declared_name(workspace, online, tmp_path):
    assert export_history(online, JADE).manifest.grouped
    with pytest.raises(ColemanError, match="no column"):
        declare_history(workspace, "custom", build_import_request(write_file(tmp_path / "t.csv", "a,b")))
    declared = declare_history(
        workspace, "custom", build_import_request(write_file(tmp_path / "t.csv", TABLE), jobs=(JOBS[0],))
    )
    with pytest.raises(ColemanError, match="declared with other"):
        declare_history(workspace, "custom", build_import_request(tmp_path / "t.csv"))
    (tmp_path / "t.csv").unlink()
    assert (acquire_history_sources(workspace, "custom"), validate_history(workspace, "custom")) == (declared, [])
    history = export_history(workspace, "custom")
    before = snapshot_files(workspace.home)
    assert (export_history(workspace, "custom"), acquire_history_sources(workspace, "custom")) == (history, declared)
    assert (history.manifest.counts.builds, snapshot_files(workspace.home)) == (1, before)
