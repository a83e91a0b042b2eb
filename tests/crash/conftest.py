import shutil
import sys

import pytest

from tests.crash.fork_client import start_fork_server
from tests.support import require_or_skip

pytest.register_assert_rewrite("tests.crash.scenario_runner")


@pytest.fixture(scope="session")
def fork_client(tmp_path_factory):
    require_or_skip(sys.platform == "linux" and shutil.which("cc"), "Linux and a C compiler")
    with start_fork_server(tmp_path_factory.mktemp("fork_server")) as client:
        yield client
