from coleman_core.evidence.cells import find_cell
from coleman_core.evidence.runtimes import select_sandbox_and_image
from coleman_core.store.settings import Settings
from coleman_core.store.workspace import Workspace


def test_select_sandbox_and_image_prefers_the_most_specific_image(home):
    def select_with_settings(**settings):
        workspace = Workspace.open(home, Settings(**settings))
        return select_sandbox_and_image(workspace, find_cell(workspace, "sample"))

    assert select_with_settings() == ("process", "python:3.15-slim")
    assert select_with_settings(image="all") == ("docker", "all")
    assert select_with_settings(image="all", images={"pytest": "harness"})[1] == "harness"
    assert select_with_settings(image="all", images={"pytest": "harness", "sample": "cell"})[1] == "cell"
