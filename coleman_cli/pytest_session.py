"""`coleman pytest-session`."""

import os
import sys


def serve_pytest_session() -> None:
    """Only the plug-in calls it. The two exchange JSON lines over stdin and stdout."""
    if hasattr(os, "fork") and os.fork():  # A test that waits for all of pytest's children must not wait for this one.
        os._exit(0)
    # Polars starts threads, so it is imported after the fork.
    from coleman_core.ordering.pytest_session import serve_session

    with os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=0) as responses:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A user's policy may print.
        serve_session(sys.stdin.buffer, responses)
