import fcntl
import http.server
import json
import os
import shutil
import subprocess
import threading
import uuid

import certifi
import pytest
from docker import APIClient

from coleman_core.errors import ColemanError
from coleman_core.evidence.planner import freeze_plan
from coleman_core.evidence.trial_runner import run_trial
from coleman_core.sandboxes import docker
from coleman_core.store.digests import digest_bytes
from coleman_core.store.locks import acquire_lock
from tests.evidence.support import assert_no_leaked_resources
from tests.sandboxes.tls_proxy import serve_tls_proxy
from tests.support import COLEMAN_EXECUTABLE

MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"


@pytest.fixture
def registry():
    """Serve one empty image on loopback. Yield its name, its ID and the requested paths."""
    layer, requested_paths = bytes(1024), []
    layers = {"type": "layers", "diff_ids": [f"sha256:{digest_bytes(layer)}"]}
    config = json.dumps({"os": "linux", "architecture": "amd64", "rootfs": layers, "author": uuid.uuid4().hex}).encode()

    def build_descriptor(kind, data):
        return {
            "mediaType": f"application/vnd.docker.{kind}",
            "size": len(data),
            "digest": f"sha256:{digest_bytes(data)}",
        }

    parts = {
        "config": build_descriptor("container.image.v1+json", config),
        "layers": [build_descriptor("image.rootfs.diff.tar", layer)],
    }
    manifest = json.dumps({"schemaVersion": 2, "mediaType": MANIFEST, **parts}).encode()
    blobs = {f"sha256:{digest_bytes(data)}": data for data in (config, layer, manifest)} | {"": b"{}", "1": manifest}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            data = blobs.get(self.path.rpartition("/")[2])
            self.send_response(200 if data else 404)
            self.send_header("Content-Type", MANIFEST)
            self.end_headers()
            self.wfile.write(data or b"")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        name = f"127.0.0.1:{server.server_port}/empty:1"
        yield name, parts["config"]["digest"], requested_paths
        server.shutdown()
    subprocess.run(["docker", "rmi", name], capture_output=True)


def test_resolve_runtime_pulls_only_with_fetch_and_pins_the_image_id(docker_workspace, registry):
    name, image_id, requested_paths = registry
    with pytest.raises(ColemanError, match="--fetch"):
        docker.resolve_runtime(docker_workspace, name)
    assert not requested_paths
    assert docker.resolve_runtime(docker_workspace.override_settings(fetch=True), name).image_id == image_id
    with pytest.raises(ColemanError, match="Could not pull"):
        docker.resolve_runtime(docker_workspace.override_settings(fetch=True), f"{name}-absent")


def assert_sample_is_collected(workspace):
    index = run_trial(workspace, "t1", ["sample"])
    assert index.complete
    assert index.document.cells[0].summary.counts.expected == 1


def test_faults_run_leaves_no_unclosed_response(docker_workspace, image):
    command = [COLEMAN_EXECUTABLE, "faults", "run", "sample", "--trial", "t1", "--sandbox", "docker", "--image", image]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONDEVMODE": "1"})
    assert result.returncode == 0, result.stderr
    assert "Exception ignored" not in result.stderr
    assert "ResourceWarning" not in result.stderr


def test_start_sandbox_works_through_tls(docker_workspace, tmp_path):
    socket_path = os.environ["DOCKER_HOST"].removeprefix("unix://")
    with serve_tls_proxy(socket_path, tmp_path) as environment, pytest.MonkeyPatch.context() as patch:
        for name, value in (environment | {"REQUESTS_CA_BUNDLE": certifi.where()}).items():
            patch.setenv(name, value)
        assert_sample_is_collected(docker_workspace)


def test_start_sandbox_follows_the_current_context(docker_workspace, tmp_path, monkeypatch):
    host = os.environ["DOCKER_HOST"]
    monkeypatch.delenv("DOCKER_HOST")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    for arguments in (["create", "test", "--docker", f"host={host}"], ["use", "test"]):
        subprocess.run(["docker", "context", *arguments], check=True, capture_output=True)
    assert_sample_is_collected(docker_workspace)


@pytest.mark.parametrize("failure", ["unreadable", "empty", "absent"])
def test_start_sandbox_rejects_a_broken_mount_before_the_start_marker(docker_workspace, tmp_path, failure):
    freeze_plan(docker_workspace, "t1", ["sample"])
    build_mount = docker._build_inputs_mount

    def build_broken_mount(inputs_directory, info):
        if failure == "unreadable":
            inputs_directory.chmod(0o700)
            return build_mount(inputs_directory, info)
        if failure == "empty":
            (inputs_directory / "other").mkdir()
        return build_mount(inputs_directory / "other", info)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(docker, "_build_inputs_mount", build_broken_mount)
        with pytest.raises(ColemanError, match=r"cannot read its inputs.*COLEMAN_TEMPORARY"):
            run_trial(docker_workspace, "t1")
    assert not list(docker_workspace.output.rglob("started.json"))
    assert_no_leaked_resources(docker_workspace)
    assert_sample_is_collected(docker_workspace)


def test_start_sandbox_labels_the_mount_under_selinux(docker_workspace, monkeypatch):
    get_info, start, binds = APIClient.info, APIClient.start, []

    def record_binds(engine, container_id):
        binds.extend(engine.inspect_container(container_id)["HostConfig"]["Binds"])
        start(engine, container_id)

    monkeypatch.setattr(APIClient, "info", lambda engine: get_info(engine) | {"SecurityOptions": ["name=selinux"]})
    monkeypatch.setattr(APIClient, "start", record_binds)
    assert_sample_is_collected(docker_workspace)
    assert {bind.partition(":")[2] for bind in binds} == {"/inputs:ro,Z"}


@pytest.mark.parametrize("same_content", [True, False])
def test_start_sandbox_finds_the_planned_image_by_content_when_its_id_differs(
    docker_workspace, monkeypatch, same_content
):
    """The plan is frozen on an engine with the other image store, which has its own ID for the image."""
    get_image = docker.get_image
    changes = {"Id": f"sha256:{'0' * 64}"} | ({} if same_content else {"RootFS": {"Layers": [f"sha256:{'1' * 64}"]}})
    monkeypatch.setattr(docker, "get_image", lambda *args, **kwargs: get_image(*args, **kwargs) | changes)
    if same_content:
        assert_sample_is_collected(docker_workspace)
    else:
        with pytest.raises(ColemanError, match="lacks the image"):
            run_trial(docker_workspace, "t1", ["sample"])


def test_is_lock_held_follows_the_owner(tmp_path):
    with acquire_lock(lock_path := tmp_path / "container.lock"):
        assert docker._is_lock_held(lock_path)
    assert not docker._is_lock_held(lock_path)


@pytest.mark.parametrize("deleted", ["before open", "before flock"])
def test_is_lock_held_tolerates_the_owner_deleting_its_directory(tmp_path, monkeypatch, deleted):
    scratch_directory, flock = tmp_path / "scratch", fcntl.flock
    lock_path = scratch_directory / "container.lock"

    def delete_then_flock(*arguments):
        shutil.rmtree(scratch_directory, ignore_errors=True)
        flock(*arguments)

    if deleted == "before open":
        monkeypatch.setattr(type(lock_path), "exists", lambda path, **options: True)  # It existed a moment ago.
    else:
        scratch_directory.mkdir()
        lock_path.touch()
        monkeypatch.setattr(fcntl, "flock", delete_then_flock)
    assert not docker._is_lock_held(lock_path)
    assert not scratch_directory.is_dir()
