import pytest


@pytest.fixture
def process_workspace(workspace):
    return workspace.override_settings(sandbox="process")


@pytest.fixture
def docker_workspace(workspace, image):
    return workspace.override_settings(sandbox="docker", image=image)


@pytest.fixture(params=["process_workspace", "docker_workspace"])
def sandbox_workspace(request):
    return request.getfixturevalue(request.param)
