import tempfile

import pytest

from coleman_core import progress
from coleman_core.store.workspace import Workspace
from tests.support import run_coleman


def test_run_coleman_rejects_an_unhandled_exception_after_progress_output(tmp_path, monkeypatch):
    def raise_after_progress():
        progress.report_message("Reading the history: 50%")
        raise KeyError("example")

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(Workspace, "open", raise_after_progress)
    with pytest.raises(AssertionError, match=r"50%\s+coleman: unexpected KeyError"):
        run_coleman("history", "list", status=1)
