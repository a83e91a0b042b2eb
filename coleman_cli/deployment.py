"""`coleman ui` and `coleman worker`."""

from typing import Annotated

import typer

from coleman_assets.deployment.ui import serve_ui
from coleman_assets.deployment.worker import run_worker
from coleman_core.store.workspace import Workspace


def start_ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="On 127.0.0.1, because the UI has no login.")] = 3000,
    cluster: Annotated[bool, typer.Option("--cluster", help="Send the runs to `coleman worker`s.")] = False,
) -> None:
    serve_ui(Workspace.open(), port, cluster=cluster)


def start_worker(
    slot_count: Annotated[int, typer.Option("--slots", min=1, help="How many runs this machine executes at once.")] = 1,
) -> None:
    run_worker(Workspace.open(), slot_count)
