"""The one resource: the workspace."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
from pydantic import Field

from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.store.workspace import Workspace


class Store(dg.ConfigurableResource[None]):
    """The workspace at COLEMAN_HOME. Unset fields come from its settings, which backfills also read."""

    fetch: bool | None = Field(default=None, description="Allow downloads.")
    sandbox: str | None = Field(default=None, description="auto, docker or process.")
    image: str | None = Field(default=None, description="The image of every cell.")

    @contextmanager
    def open_workspace(self) -> Iterator[Workspace]:
        """Inside the block, progress goes to the run's log, and a `ColemanError` fails the step with its message."""
        try:
            with progress.use_reporter(_LogReporter()):
                yield Workspace.open().override_settings(fetch=self.fetch, sandbox=self.sandbox, image=self.image)
        except ColemanError as error:
            raise dg.Failure(str(error), allow_retries=False) from None


class _LogReporter:
    def report_message(self, message: str) -> None:
        dg.get_dagster_logger().info(message)

    @contextmanager
    def track_task(self, description: str, total: int | None) -> Iterator[progress.AdvanceCallback]:
        self.report_message(description)
        yield lambda count: None
