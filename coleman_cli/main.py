"""The entry point, and the one error boundary."""

import atexit
import gc
import io
import os
import sys
import tempfile
import traceback
from typing import NoReturn

import typer

from coleman_cli.commands import build_app
from coleman_cli.output import escape_control_characters
from coleman_cli.progress_reporter import StderrReporter
from coleman_core import progress

_INTERRUPTED_EXIT_STATUS = 130


def main() -> NoReturn:
    # Otherwise much of a short command's time goes to collecting the imports' objects, and to idle BLAS threads.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The default encoding of a pipe on Windows cannot hold every test's name.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        with progress.use_reporter(StderrReporter()):
            sys.exit(build_app(sys.argv[1:])(prog_name="coleman", standalone_mode=False))
    except KeyboardInterrupt:  # While the command's module is being imported.
        sys.exit(_INTERRUPTED_EXIT_STATUS)
    except Exception as error:
        print(escape_control_characters(_format_error(error)), file=sys.stderr)
        sys.exit(1)


def _format_error(error: Exception) -> str:
    from coleman_core.errors import ColemanError  # It imports pydantic, which --help does not need.

    if isinstance(error, typer.TyperException):
        message = error.format_message()
        return message if message.startswith("Usage:") else f"coleman: {message} Try --help."
    if isinstance(error, ColemanError):
        return f"coleman: {error}"
    if isinstance(error, OSError) and error.strerror:
        location = f" on {error.filename}" if error.filename else ""
        return (
            f"coleman: I/O error{location}: {error.strerror} (errno {error.errno}). Fix it, then run the command again."
        )
    with tempfile.NamedTemporaryFile("w", prefix="coleman-", suffix=".log", delete=False) as log_file:
        traceback.print_exception(error, file=log_file)
    return f"coleman: unexpected {type(error).__name__}: {error!s:.300}\nPlease report it, with {log_file.name}."
