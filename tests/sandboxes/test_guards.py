"""The guarantees of both sandboxes, tested with shell scripts. Every fork and allocation here is bounded."""

import os
import socket

from coleman_core.sandboxes import load_sandbox
from coleman_core.sandboxes.base import (
    OUTPUT_STREAM,
    PACKET_STREAM,
    Guards,
    LaunchConfig,
    create_scratch_directory,
    run_script,
)
from tests.evidence.support import assert_no_leaked_resources


def run_in_sandbox(workspace, script, **guards):
    sandbox = load_sandbox(workspace.settings.sandbox)
    with create_scratch_directory(workspace) as scratch_directory:
        (scratch_directory / "inputs" / "given").write_text("as given")
        (scratch_directory / "inputs" / "given").chmod(0o666)
        launch = LaunchConfig(
            sandbox.resolve_runtime(workspace, workspace.settings.image),
            script,
            scratch_directory,
            {},
            Guards(**guards),
        )
        with sandbox.start_sandbox(workspace, launch) as sandbox_process:
            process, streams = run_script(sandbox_process, launch, "token")
    assert_no_leaked_resources(workspace)
    return process, bytes(streams.retained[PACKET_STREAM]), bytes(streams.retained[OUTPUT_STREAM])


def test_run_script_separates_streams_and_passes_the_token_only_on_stdin(sandbox_workspace):
    process, packet, output = run_in_sandbox(
        sandbox_workspace, "read t; echo $t; cat ../inputs/given >&2; env >&2; exit 7"
    )
    assert (process.exit_status, process.limit_reached, packet) == (7, None, b"token\n")
    assert output.startswith(b"as given")
    assert b"token" not in output
    assert b"COLEMAN" not in output


def test_timeout_kills_unbounded_output_and_a_daemon(sandbox_workspace):
    process, _, output = run_in_sandbox(
        sandbox_workspace, "(setsid sleep 100 &); yes >&2", seconds=0.5, output_bytes=2000
    )
    assert process.limit_reached == "deadline"
    assert process.elapsed_ns >= 5e8
    assert len(output) == 2000


def test_run_script_kills_a_daemon_when_the_script_exits(sandbox_workspace):
    assert run_in_sandbox(sandbox_workspace, "(setsid sleep 100 &); sleep 100 & exit 0")[0].limit_reached is None


def test_pids_guard_stops_forks_only_above_the_limit(sandbox_workspace):
    script = "for i in $(seq 40); do sleep 1 & done; wait; echo done"
    process, packet, _ = run_in_sandbox(sandbox_workspace, script, pids=64)
    assert (process.exit_status, packet) == (0, b"done\n")
    process, packet, _ = run_in_sandbox(sandbox_workspace, script, pids=16)
    assert (packet, process.enforced["pids"]) == (b"", 16)
    assert process.limit_reached == "pids"


def test_memory_guard_stops_allocation_only_above_the_limit(sandbox_workspace):
    script = "python3 -c \"print(len(b'x' * 300_000_000))\""
    process, packet, _ = run_in_sandbox(sandbox_workspace, script, memory_mib=500)
    assert (process.exit_status, packet) == (0, b"300000000\n")
    process, packet, output = run_in_sandbox(sandbox_workspace, script, memory_mib=100)
    assert packet == b""
    assert process.limit_reached == "memory" or b"MemoryError" in output


def test_memory_guard_counts_shared_pages_once(process_workspace):
    code = "import os, time; shared = b'x' * 60_000_000; os.fork(); os.fork(); time.sleep(0.5)"
    assert run_in_sandbox(process_workspace, f'python3 -c "{code}"', memory_mib=150)[0].exit_status == 0


def test_tmpfs_guard_truncates_a_file_only_above_the_limit(sandbox_workspace):
    script = "head -c 3000000 /dev/zero >large; wc -c <large"
    assert int(run_in_sandbox(sandbox_workspace, script, tmpfs_mib=4)[1]) == 3_000_000
    assert int(run_in_sandbox(sandbox_workspace, script, tmpfs_mib=2)[1]) == 2 * 2**20


def test_full_tmpfs_is_named_without_a_diagnostic(docker_workspace):
    process, packet, _ = run_in_sandbox(docker_workspace, "head -c 3000000 /dev/zero >large; exit 5", tmpfs_mib=2)
    assert (process.exit_status, process.limit_reached, packet) == (5, "tmpfs", b"")


def test_container_cannot_reach_the_host_loopback(process_workspace, docker_workspace):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"python3 -c \"import socket; socket.create_connection({server.getsockname()}, 5); print('reached')\""
        reached, _, _ = run_in_sandbox(process_workspace, script)
        refused, _, output = run_in_sandbox(docker_workspace, script)
    assert (reached.exit_status, refused.exit_status) == (0, 1)
    assert b"ConnectionRefusedError" in output
    assert "no_network" in refused.enforced
    assert "no_network" not in reached.enforced


def test_container_writes_only_to_its_tmpfs_under_any_umask(docker_workspace):
    files = "../inputs/given ../inputs/new /var/tmp/new new"
    script = f'id -u; cat ../inputs/given; for file in {files}; do (: >$file) && echo " $file"; done'
    previous_umask = os.umask(0o077)
    try:
        assert run_in_sandbox(docker_workspace, script)[1] == b"65534\nas given new\n"
    finally:
        os.umask(previous_umask)


def test_process_sandbox_uses_the_jdk_of_java_home(process_workspace, tmp_path, monkeypatch):
    script = 'echo "$JAVA_HOME"; command -v javac'
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert run_in_sandbox(process_workspace, script)[1].startswith(b"\n")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "javac").touch(0o755)
    assert run_in_sandbox(process_workspace, script)[1].decode() == f"{tmp_path}\n{tmp_path}/bin/javac\n"
