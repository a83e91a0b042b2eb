"""Helpers that tests import. Fixtures are in conftest.py."""

import gc
import io
import json
import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from unittest import mock

import pytest

from coleman_cli.main import main

ROOT = Path(__file__).parent.parent
SHARED_DIRECTORY = ROOT.parent / "shared"
COLEMAN_EXECUTABLE = str(Path(sys.executable).with_name("coleman"))


def require_or_skip(is_available, requirement):
    """Skip the test unless `is_available`. In CI, where every test must run, fail it instead."""
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {requirement}")


def run_in_process(arguments, stdin=None, cwd=None):
    """Call `main()` with its own arguments and standard streams, then restore the environment and `gc`'s threshold."""
    streams = {
        name: io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", write_through=True)
        for name, text in {"stdin": stdin or "", "stdout": "", "stderr": ""}.items()
    }
    gc_threshold = gc.get_threshold()
    with (
        mock.patch.multiple(sys, argv=[COLEMAN_EXECUTABLE, *arguments], **streams),
        mock.patch.dict(os.environ),
        chdir(cwd or "."),
        pytest.raises(SystemExit) as exit_info,
    ):
        try:
            main()
        finally:
            gc.set_threshold(*gc_threshold)
    stdout, stderr = (streams[name].buffer.getvalue().decode() for name in ("stdout", "stderr"))
    return subprocess.CompletedProcess(arguments, exit_info.value.code or 0, stdout, stderr)


def run_in_subprocess(arguments, stdin=None, cwd=None, env=None):
    options = {"input": stdin or "", "cwd": cwd, "env": os.environ | (env or {})}
    return subprocess.run([COLEMAN_EXECUTABLE, *arguments], capture_output=True, text=True, **options)


def run_coleman(*args, status=0, stdin=None, env=None, cwd=None, in_subprocess=False):
    """Run the command, and assert that it exits with `status` and reports no unhandled exception.

    `env` implies `in_subprocess`, because libraries read some variables only on import.
    """
    arguments = list(map(str, args))
    if in_subprocess or env:
        result = run_in_subprocess(arguments, stdin, cwd, env)
    else:
        result = run_in_process(arguments, stdin, cwd)
    assert result.returncode == status, f"exit {result.returncode}\n{result.stdout}\n{result.stderr}"
    assert "coleman: unexpected" not in result.stderr, result.stderr
    return result


def run_coleman_json(*args, **options):
    return json.loads(run_coleman(*args, "--json", **options).stdout)


def snapshot_files(directory):
    """Return the bytes of every file under `directory`, including hidden files, by relative path."""
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def flip_byte(path, offset=None):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if offset is None else offset] ^= 1
    path.write_bytes(data)
