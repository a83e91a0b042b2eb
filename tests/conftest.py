import importlib.util
import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from coleman_core.store.workspace import Workspace
from tests.support import SHARED_DIRECTORY, require_or_skip

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# `history add` would record the variant, commit, branch and changes of the CI job that runs these tests.
CI_SERVICE_VARIABLES = (
    "GITHUB_ACTIONS",
    "GITHUB_SHA",
    "GITLAB_CI",
    "CI_COMMIT_SHA",
    "JENKINS_URL",
    "JENKINS_HOME",
    "GIT_COMMIT",
    "GITHUB_BASE_REF",
    "CI_MERGE_REQUEST_DIFF_BASE_SHA",
    "CHANGE_TARGET",
)
SYSTEM_FIXTURES = {"image", "page", "data", "oracle"}
SYSTEM_PATHS = ("tests/test_install.py", "tests/assets/test_daemon.py", "tests/assets/test_cluster.py", "tests/crash/")
# The longest files start first, so that no xdist worker runs one of them alone at the end.
LONGEST_PATHS = (*SYSTEM_PATHS, "tests/audit/", "tests/public_interface/", "tests/comparison/", "tests/plugin/")


def is_system_test(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    # `fixturenames` also lists directly parametrized arguments, such as a `data` that holds bytes.
    fixtures = set(item.fixturenames) - parameters.keys()
    # `sandbox_workspace[docker_workspace]` requests `image` at run time, so `fixturenames` omits it.
    in_container = any(isinstance(value, str) and value == "docker_workspace" for value in parameters.values())
    return bool(fixtures & SYSTEM_FIXTURES) or in_container or item.nodeid.startswith(SYSTEM_PATHS)


def get_start_rank(item):
    ranks = (rank for rank, path in enumerate(LONGEST_PATHS) if item.nodeid.startswith(path))
    return next(ranks, len(LONGEST_PATHS))


@pytest.hookimpl(tryfirst=True)  # Before `-m` deselects.
def pytest_collection_modifyitems(items):
    for item in filter(is_system_test, items):
        item.add_marker(pytest.mark.system)
    items.sort(key=get_start_rank)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Isolate every test from the user's workspace."""
    for name in ("COLEMAN_CACHE", "COLEMAN_OUTPUT", "COLEMAN_TEMPORARY", "DAGSTER_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in CI_SERVICE_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("COLEMAN_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def workspace(home):
    return Workspace.open(home)


@pytest.fixture(scope="session")
def data():
    """The directory of real histories and reports."""
    require_or_skip((SHARED_DIRECTORY / "data").is_dir(), "the shared data")
    return SHARED_DIRECTORY / "data"


@pytest.fixture(scope="session")
def oracle():
    path = SHARED_DIRECTORY / "tools" / "oracle.py"
    require_or_skip(path.is_file(), "the shared oracle")
    spec = importlib.util.spec_from_file_location("oracle", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def image():
    """An image with Python, a JDK and gcc, on a running engine."""
    require_or_skip(os.environ.get("COLEMAN_TEST_IMAGE"), "a Docker engine and COLEMAN_TEST_IMAGE (see .ci/engine)")
    return os.environ["COLEMAN_TEST_IMAGE"]


@pytest.fixture
def page():
    """A page in headless Chromium."""
    from playwright.sync_api import sync_playwright

    require_or_skip(shutil.which("chromium"), "chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])
        yield browser.new_page(viewport={"width": 1500, "height": 950})
        browser.close()
