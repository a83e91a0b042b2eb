from tests.evidence.fixtures import docker_workspace, process_workspace, sandbox_workspace  # noqa: F401
