"""A container with no network, no root and nothing writable but a tmpfs."""

import fcntl
import socket
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.types import LogConfig, Mount, Ulimit

from coleman_core.sandboxes.base import (
    PACKET_STREAM,
    Guards,
    LaunchConfig,
    LimitName,
    Runtime,
    SandboxFailureError,
    SandboxProcess,
    format_platform,
)
from coleman_core.sandboxes.docker_engine import (
    compute_image_fingerprint,
    connect_engine,
    get_image,
    get_planned_image_id,
)
from coleman_core.store.locks import acquire_lock
from coleman_core.store.workspace import Workspace

_WORKSPACE_LABEL, _OWNER_LABEL = "coleman.temporary", "coleman.owner"
_STARTUP_TIMEOUT_SECONDS = 120
_FRAME_HEADER = struct.Struct(">BxxxL")  # The stream's number and the payload's size.
_SENTINEL_NAME = ".sentinel"
_LIMIT_PREFIX = "coleman-limit-reached:"
_REPORTED_LIMITS: tuple[LimitName, ...] = ("pids", "tmpfs")
# The first line reports on stdout that the mounts work. It comes before the start marker, so a broken environment is
# never stored as a role's outcome. The engine closes stdin when the collector dies, and the container then ends.
# The last lines name a limit that the engine does not report. They use only builtins, because a fork may fail.
_ENTRYPOINT = f"""
read -r _ </inputs/{_SENTINEL_NAME} && [ -w /tmp ] && echo || exit
read -r token || exit; exec 4<&0; (read -r _ <&4; kill -9 0) & echo "$token" | sh -c "$1" 4<&-
status=$?
for events in /sys/fs/cgroup/pids.events /sys/fs/cgroup/pids/pids.events; do
    [ -r $events ] && read -r _ count <$events && [ "$count" != 0 ] && printf {_LIMIT_PREFIX}pids && exit $status
done
{{ echo >/tmp/.coleman-probe; }} 2>/dev/null || printf {_LIMIT_PREFIX}tmpfs
exit $status
"""


def resolve_runtime(workspace: Workspace, image: str) -> Runtime:
    with connect_engine() as engine:
        attributes = get_image(engine, image, fetch=workspace.settings.fetch)
    return Runtime(
        sandbox="docker",
        platform=format_platform(attributes["Os"], attributes["Architecture"]),
        image=image,
        image_id=attributes["Id"],
        image_fingerprint=compute_image_fingerprint(attributes),
    )


@contextmanager
def start_sandbox(workspace: Workspace, launch: LaunchConfig) -> Iterator[SandboxProcess]:
    owner_lock, inputs_directory = launch.scratch_directory / "container.lock", launch.scratch_directory / "inputs"
    _prepare_inputs(inputs_directory)
    with connect_engine() as engine, acquire_lock(owner_lock):
        _remove_orphaned_containers(workspace, engine)
        image_id = get_planned_image_id(engine, launch.runtime, fetch=workspace.settings.fetch)
        info = engine.info()
        limits = _select_supported_limits(launch.guards, info)
        try:
            container_id = engine.create_container(
                image_id,
                entrypoint=["sh", "-c", _ENTRYPOINT, "sh", launch.script],
                user="65534:65534",
                hostname="sandbox",
                working_dir="/tmp",
                environment=launch.environment | {"HOME": "/tmp", "TMPDIR": "/tmp"},
                stdin_open=True,
                labels={_WORKSPACE_LABEL: str(workspace.temporary), _OWNER_LABEL: str(owner_lock)},
                healthcheck={"test": ["NONE"]},
                use_config_proxy=False,
                host_config=_build_host_config(engine, _build_inputs_mount(inputs_directory, info), limits),
            )["Id"]
        except APIError as error:
            if str(inputs_directory) in str(error.explanation):
                raise _create_mount_error(workspace, str(error.explanation)) from error
            raise
        try:
            with _attach_container(engine, container_id) as connection, connection.makefile("rb") as reader:
                engine.start(container_id)
                container = _Container(engine, container_id, connection, reader, limits)
                _wait_until_ready(workspace, launch, container)
                yield container
        finally:
            _remove_container(engine, container_id)


def remove_orphans(workspace: Workspace) -> None:
    """An unreachable engine is not an error here: the next `start_sandbox` removes orphans too."""
    with suppress(SandboxFailureError), connect_engine() as engine:
        _remove_orphaned_containers(workspace, engine)


@dataclass(frozen=True)
class _Container:
    engine: docker.APIClient
    id: str
    connection: socket.socket
    reader: IO[bytes]
    limits: dict[str, int | float]
    reached_limits: list[LimitName] = field(default_factory=list)

    def write_stdin(self, line: bytes) -> None:
        self.connection.sendall(line)

    def read_chunks(self) -> Iterator[tuple[int, bytes]]:
        # The SDK's `frames_iter` polls the descriptor, and so blocks on bytes that TLS has already decrypted.
        while len(header := self.reader.read(_FRAME_HEADER.size)) == _FRAME_HEADER.size:
            stream, size = _FRAME_HEADER.unpack(header)
            data = self.reader.read(size)
            for limit in _REPORTED_LIMITS:
                if stream == PACKET_STREAM and data.endswith(report := f"{_LIMIT_PREFIX}{limit}".encode()):
                    data = data.removesuffix(report)
                    self.reached_limits.append(limit)
            yield stream, data

    def kill(self) -> None:
        with suppress(DockerException, OSError):
            self.engine.kill(self.id)

    def get_exit_status(self) -> tuple[int, LimitName | None]:
        self.engine.wait(self.id, timeout=30)
        state = self.engine.inspect_container(self.id)["State"]
        return state["ExitCode"], "memory" if state["OOMKilled"] else next(iter(self.reached_limits), None)

    def get_enforced_guards(self) -> dict[str, bool | int | float]:
        return {"no_network": True, "non_root": True, "read_only": True, **self.limits}


def _prepare_inputs(inputs_directory: Path) -> None:
    """Let the container's user, `nobody`, read the inputs whatever the collector's umask is."""
    (inputs_directory / _SENTINEL_NAME).write_bytes(b"\n")
    (inputs_directory / _SENTINEL_NAME).chmod(0o444)
    for directory, _, _ in inputs_directory.walk():
        directory.chmod(0o755)


@contextmanager
def _attach_container(engine: docker.APIClient, container_id: str) -> Iterator[socket.socket]:
    # The SDK returns a TLS socket or a `SocketIO` around a plain one, and the HTTP response owns either.
    attached: Any = engine.attach_socket(container_id, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
    with closing(attached._response):
        yield attached if isinstance(attached, socket.socket) else attached._sock


def _wait_until_ready(workspace: Workspace, launch: LaunchConfig, container: _Container) -> None:
    stderr = b""
    container.connection.settimeout(_STARTUP_TIMEOUT_SECONDS)
    try:
        for stream, data in container.read_chunks():
            if stream == PACKET_STREAM:
                container.connection.settimeout(None)
                return
            stderr = (stderr + data)[:1000]
    except TimeoutError:
        raise SandboxFailureError(
            f"The container did not start within {_STARTUP_TIMEOUT_SECONDS} s. Check the engine."
        ) from None
    reason = " ".join(stderr.decode(errors="replace").split()) or f"exit status {container.get_exit_status()[0]}"
    if _SENTINEL_NAME in reason:
        raise _create_mount_error(workspace, reason)
    raise SandboxFailureError(
        f"The image {launch.runtime.image} cannot start `sh` ({reason:.200}). Name another with --image."
    )


def _create_mount_error(workspace: Workspace, reason: str) -> SandboxFailureError:
    return SandboxFailureError(
        f"A container cannot read its inputs in {workspace.temporary} ({reason:.300}). Set COLEMAN_TEMPORARY to a "
        "directory that the engine sees under the same path and may mount, then run again."
    )


def _select_supported_limits(guards: Guards, info: dict[str, Any]) -> dict[str, int | float]:
    """An engine without a cgroup controller drops that limit with no more than a warning."""
    limits = [
        ("tmpfs_mib", guards.tmpfs_mib, True),
        ("cpus", min(guards.cpus, float(info["NCPU"])), info["CpuCfsQuota"]),
        ("pids", guards.pids, info["PidsLimit"]),
        ("memory_mib", guards.memory_mib, info["MemoryLimit"]),
    ]
    return {name: value for name, value, supported in limits if supported}


def _build_inputs_mount(inputs_directory: Path, info: dict[str, Any]) -> dict[str, Any]:
    if "name=selinux" in (info.get("SecurityOptions") or ()):
        # Only the older `Binds` syntax can label a mount. `Z` makes the label private to this container.
        return {"binds": [f"{inputs_directory}:/inputs:ro,Z"]}
    return {"mounts": [Mount("/inputs", str(inputs_directory), type="bind", read_only=True)]}


def _build_host_config(engine: docker.APIClient, mount: dict[str, Any], limits: dict[str, int | float]) -> Any:
    memory = int(limits.get("memory_mib", 0)) * 2**20
    return engine.create_host_config(
        network_mode="none",
        read_only=True,
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        init=True,
        tmpfs={"/tmp": f"exec,mode=1777,size={limits['tmpfs_mib']}m"},
        nano_cpus=int(limits.get("cpus", 0) * 1e9),
        pids_limit=int(limits.get("pids", 0)),
        mem_limit=memory,
        memswap_limit=memory,
        ulimits=[Ulimit(name="core", soft=0, hard=0)],
        # The engine's own log would store unlimited output on the host's disk.
        log_config=LogConfig(type="none"),
        **mount,
    )


def _remove_orphaned_containers(workspace: Workspace, engine: docker.APIClient) -> None:
    for container in engine.containers(all=True, filters={"label": f"{_WORKSPACE_LABEL}={workspace.temporary}"}):
        if not _is_lock_held(Path(container["Labels"][_OWNER_LABEL])):
            _remove_container(engine, container["Id"])


def _is_lock_held(lock_path: Path) -> bool:
    """The owner may delete the lock's directory at any time, and `acquire_lock` would create it again."""
    try:
        with lock_path.open("rb") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return False
    return False


def _remove_container(engine: docker.APIClient, container: str) -> None:
    try:
        engine.remove_container(container, force=True, v=True)
    except NotFound:
        pass
    except APIError as error:
        if error.status_code != 409:  # Another collector is removing it already.
            raise
