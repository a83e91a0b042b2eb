import functools
import http.server
import io
import os
import shutil
import tarfile
import threading
import zipfile

import pytest

from coleman_core.errors import ColemanError
from coleman_core.sources.cache import verify_cached_file
from coleman_core.sources.extraction import extract_source
from coleman_core.sources.git import GitRepository
from coleman_core.sources.resolver import open_source_resolver
from coleman_core.sources.spec import FileSelection, SourceSpec
from coleman_core.store.digests import digest_file
from tests.evidence.support import commit_files, need_registries, run_git, write_files
from tests.support import snapshot_files

FILES = {"LICENSE": b"terms", "src/a.txt": b"\xe9\r\n$Format:%H$", "src/skip/b.txt": b"b", "docs/c.txt": b"c"}
SELECTION = {"root": "src", "exclude": ["*/skip"]}
SELECTED_FILES = {name: FILES[name] for name in ("LICENSE", "src/a.txt")}


def resolve_and_extract(workspace, base_directory, **source):
    with open_source_resolver(workspace) as acquisition:
        pinned = acquisition.pin_source(SourceSpec(**source), base_directory)
        acquisition.publish_sources()
    shutil.rmtree(base_directory / "extracted", ignore_errors=True)
    extract_source(verify_cached_file(workspace, pinned.sha256), pinned, base_directory / "extracted")
    return {str(name): data for name, data in snapshot_files(base_directory / "extracted").items()}


@pytest.mark.parametrize("kind", ["directory", "zip", "gztar"])
def test_extract_source_writes_selection_and_licenses_read_only(workspace, tmp_path, kind):
    directory = write_files(tmp_path / "project", FILES)
    path = directory if kind == "directory" else shutil.make_archive(str(directory), kind, directory)
    assert resolve_and_extract(workspace, tmp_path, path=str(path), **SELECTION) == SELECTED_FILES
    assert (tmp_path / "extracted" / "src" / "a.txt").stat().st_mode & 0o777 == 0o444


def test_directory_pin_ignores_modification_times(workspace, tmp_path):
    directory = write_files(tmp_path / "project", FILES)
    resolve_and_extract(workspace, tmp_path, path="project")
    os.utime(directory / "LICENSE", (0, 0))
    resolve_and_extract(workspace, tmp_path, path="project")
    assert len(snapshot_files(workspace.cache)) == 1


def test_symlink_is_followed_only_inside_source(workspace, tmp_path):
    directory = write_files(tmp_path / "project", {"a": "a"})
    (directory / "inside").symlink_to("a")
    commit_files(directory, {})
    (directory / "outside").symlink_to(write_files(tmp_path, {"private": "private"}) / "private")
    revision = commit_files(directory, {})
    archive = shutil.make_archive(str(directory), "tar", directory)
    for source in ({"path": "project"}, {"path": archive}, {"git": "project", "commit": revision}):
        with pytest.raises(ColemanError, match="outside is not a file"):
            resolve_and_extract(workspace, tmp_path, **source)
        assert resolve_and_extract(workspace, tmp_path, **source, exclude=["outside", ".git"]) == {
            "a": b"a",
            "inside": b"a",
        }


@pytest.mark.parametrize("names", [["../escape"], ["/absolute"], ["a/../../escape"], ["a", "a/b"]])
@pytest.mark.parametrize("suffix", ["zip", "tar"])
def test_archive_with_unextractable_names_is_rejected(workspace, tmp_path, names, suffix):
    path = tmp_path / f"bad.{suffix}"
    with zipfile.ZipFile(path, "w") if suffix == "zip" else tarfile.open(path, "w") as archive:
        for name in names:
            archive.writestr(name, "") if suffix == "zip" else archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    with pytest.raises(ColemanError, match=r"outside the archive|two members"):
        resolve_and_extract(workspace, tmp_path, path=path.name)
    assert snapshot_files(workspace.home) == {}


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_truncated_archive_is_rejected(workspace, tmp_path, kind):
    path = shutil.make_archive(str(tmp_path / "cut"), kind, write_files(tmp_path / "p", {"a": os.urandom(9000)}))
    os.truncate(path, 5000)
    with pytest.raises(ColemanError, match="truncated or corrupt"):
        resolve_and_extract(workspace, tmp_path, path=path)
    assert snapshot_files(workspace.home) == {}


def test_url_is_fetched_once_and_wrong_digest_caches_nothing(workspace, tmp_path):
    served_directory = write_files(tmp_path / "served", {"lib.jar": "not extracted"})
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served_directory)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        source = {
            "url": f"http://127.0.0.1:{server.server_port}/lib.jar",
            "sha256": digest_file(served_directory / "lib.jar"),
        }
        online = workspace.override_settings(fetch=True)
        with pytest.raises(ColemanError, match="does not match its pin"):
            resolve_and_extract(online, tmp_path, **source | {"sha256": "0" * 64})
        assert snapshot_files(workspace.home) == {}
        resolve_and_extract(online, tmp_path, **source)
        server.shutdown()
    assert resolve_and_extract(workspace, tmp_path, **source) == {"lib.jar": b"not extracted"}


def test_pypi_release_requires_pinned_digest(workspace, tmp_path):
    need_registries()
    with pytest.raises(ColemanError, match="has the SHA-256 digest"):
        resolve_and_extract(workspace.override_settings(fetch=True), tmp_path, pypi="six==1.16.0", sha256="0" * 64)


def test_commit_ignores_attributes_and_is_fetched_once(workspace, tmp_path):
    remote = tmp_path / "remote"
    commit_files(remote, FILES)
    revision = commit_files(remote, {".gitattributes": "*.txt export-subst\nLICENSE export-ignore"})
    commit_files(remote, {"src/a.txt": "later"})
    source = {"git": remote.as_uri(), "commit": revision, **SELECTION}
    with pytest.raises(ColemanError, match="--fetch"):
        resolve_and_extract(workspace, tmp_path, **source)
    assert resolve_and_extract(workspace.override_settings(fetch=True), tmp_path, **source) == SELECTED_FILES
    shutil.rmtree(remote)
    assert resolve_and_extract(workspace, tmp_path, **source) == SELECTED_FILES


def test_partial_clone_fetches_only_selected_blobs(tmp_path):
    commit_files(tmp_path / "remote", {"src/a.txt": "earlier"})
    revision = commit_files(tmp_path / "remote", FILES)
    repository = GitRepository.create_partial_clone((tmp_path / "remote").as_uri(), tmp_path / "fetched", revision)
    assert {member.name for member in repository.iter_members(revision, FileSelection(**SELECTION))} == set(
        SELECTED_FILES
    )
    kinds = run_git(repository.directory, "cat-file", "--batch-all-objects", "--batch-check=%(objecttype)").split()
    assert (kinds.count("commit"), kinds.count("blob")) == (1, 2)
