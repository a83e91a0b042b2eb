"""Serves comparison reports on the UI's own port, so that their links also work through an SSH tunnel."""

from pathlib import Path

from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from coleman_core.store.workspace import Workspace

# By directory of the output.
_URL_PREFIXES = {"comparisons": "/reports", "fault-comparisons": "/fault-reports"}


def get_report_url(report_path: Path) -> str:
    """The URL is relative to the UI's origin, whichever port a tunnel gives that."""
    return f"{_URL_PREFIXES[report_path.parents[1].name]}/{report_path.parent.name}/{report_path.name}"


def create_report_routes(workspace: Workspace) -> list[Mount]:
    # Checking the Host header keeps another site from reading reports through DNS rebinding.
    host_check = Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    routes = []
    for name, prefix in _URL_PREFIXES.items():
        (directory := workspace.output / name).mkdir(parents=True, exist_ok=True)
        routes.append(Mount(prefix, StaticFiles(directory=directory), middleware=[host_check]))
    return routes
