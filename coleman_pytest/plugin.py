"""The entry point. Every pytest run loads it, so it imports nothing more without `--coleman`."""

from __future__ import annotations

import re

import pytest

_OPTIONS = {
    "policy": ("NAME", "Default: adaptive."),
    "since": ("REF", "Take the changed files from this Git revision. Default: detected."),
    "budget": ("SIZE", "Run only what fits: a share of the time (0.5), 90s or 200tests."),
    "shard": ("I/N", "Run only this machine's share of the tests."),
    "shard-key": ("KEY", "Balance the shards by the durations in this version of the history."),
    "build": ("LABEL", "Record the run as this build, or as a part of it."),
    "variant": ("NAME", "The leg of a build matrix. Default: detected."),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("coleman", "test-case prioritization")
    group.addoption(
        "--coleman",
        metavar="HISTORY",
        help="Run the likeliest failures first, by this history, and add the outcomes to it.",
    )
    for name, (metavar, help_text) in _OPTIONS.items():
        group.addoption(f"--coleman-{name}", metavar=metavar, help=help_text)
    group.addoption("--coleman-whole-files", action="store_true", help="Never reorder or divide a file's tests.")
    group.addoption("--coleman-no-record", action="store_true", help="Order the run, but add nothing to the history.")


def pytest_configure(config: pytest.Config) -> None:
    history = config.getoption("coleman")
    if history is None:
        for name in ("budget", "shard"):
            if config.getoption(f"coleman_{name}") is not None:
                raise pytest.UsageError(f"--coleman-{name} needs a history. Pass --coleman=NAME.")
        return
    # Without `=`, the option takes the next argument, which pytest would otherwise have run.
    is_separate_path = (
        "--coleman" in config.invocation_params.args and (config.invocation_params.dir / history).exists()
    )
    if is_separate_path or not history or re.search(r"[/\\]|::|\.py$", history):
        raise pytest.UsageError(f"--coleman takes a history's name, not the path {history!r}. Pass --coleman=NAME.")
    from coleman_pytest.session import SessionPlugin

    config.pluginmanager.register(SessionPlugin(config), "coleman-session")
