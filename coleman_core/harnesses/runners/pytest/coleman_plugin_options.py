"""Removes the options of absent plugins that change no verdict, so that a project's `addopts` does not need them."""

from __future__ import annotations

from argparse import ArgumentParser
from typing import Any

# For each plugin's name, its options that take a value, and its flags.
OPTIONAL_PLUGINS = {
    "pytest_cov": (
        "--cov --cov-config --cov-context --cov-fail-under --cov-precision --cov-report",
        "--cov-append --cov-branch --cov-reset --no-cov --no-cov-on-fail",
    ),
    "xdist": ("-n --dist --max-worker-restart --maxprocesses --numprocesses", ""),
}


def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> None:
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    for plugin, (value_options, flags) in OPTIONAL_PLUGINS.items():
        if not early_config.pluginmanager.hasplugin(plugin):
            for option in value_options.split():
                parser.add_argument(option, nargs="?")
            for flag in flags.split():
                parser.add_argument(flag, action="store_true")
    args[:] = parser.parse_known_args(args)[1]
