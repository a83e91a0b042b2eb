"""pytest and unittest suites, on the Python that the recipe chooses."""

import json
import re
import shlex
from typing import Literal

from coleman_core.harnesses.base import RUNNERS_DIRECTORY, TIME_ZONE_CHECK, CommonOptions, ShellWord
from coleman_core.sources.spec import ContainedPath, NonEmptyText, SourceSpec

DEFAULT_PYTHON_VERSION = "3.15"
TEST_CONFIGURATION_FILES = ("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini")
# These configure the build as well as pytest.
PROJECT_CONFIGURATION_FILES = ("pyproject.toml", "setup.cfg")


class PytestOptions(CommonOptions):
    python: ShellWord | None = None
    site_packages: bool = False
    # The directory of the project that is built and installed, and the version that its build would read from Git.
    install: ContainedPath | None = None
    install_version: NonEmptyText | None = None
    # Whether the dependencies that are unpacked sdists are built and installed, instead of imported in place.
    build_sdists: bool = False
    collect: Literal["fixture", "project"] = "fixture"
    # The output of `uname -sm` that the pinned binary wheels need.
    wheel_platform: Literal["Linux x86_64", "Linux aarch64"] | None = None


OPTIONS_MODEL: type[CommonOptions] = PytestOptions

# The last pytest that runs on Python 3.8, and it runs on every later one.
_PORTABLE_PYTEST = {
    "pytest==8.3.5": "c69214aa47deac29fad6c2a4f590b9c4a9fdb16a403176fe154b79c0b4d4d820",
    "pluggy==1.5.0": "44e1ad92c8ca002de6377e165f3e0f1be63266ab4d554740532335b9d75ea669",
    "iniconfig==2.0.0": "b6a85871a79d2e3b22d2d1b94ac2824226a63c6b741c88f7ae975f18b6778374",
    "packaging==24.2": "09abb1bccd265c01f4a3aa3f7a7db064b36514d2cba19a2f694fe6150451a759",
    "exceptiongroup==1.2.2": "3111b9d131c238bec2f8f516e123e14ba243563fb135d3fe885990585aa7795b",
    "tomli==2.0.1": "939de3e7a6161af0c887ef91b7d41a53e7c5a1ca976325f429cb46ea9bc30ecc",
}
# The pure-Python wheel of the last release that runs on Python 3.8.
_PORTABLE_COVERAGE_SHA256 = "e9a6e0eb86070e8ccaedfbd9d38fec54864f3125ab95419970575b42af7541df"
_VERSION_SCRIPT = """
import locale, platform, sys
locale.setlocale(locale.LC_ALL, "")
if sys.version_info < {oldest}:
    sys.exit("Python " + platform.python_version() + " is too old for this pytest; set `python` in the recipe")
print(platform.python_implementation() + " " + platform.python_version())
"""


def get_default_image(options: PytestOptions) -> str:
    version = re.search(r"3\.\d+", options.python or "")
    return f"python:{version[0] if version else DEFAULT_PYTHON_VERSION}-slim"


def get_default_framework(options: PytestOptions) -> list[SourceSpec]:
    if options.python is None:
        return [SourceSpec(installed="pytest", licence="MIT")]
    return [SourceSpec(pypi=release, sha256=sha256) for release, sha256 in _PORTABLE_PYTEST.items()]


def list_coverage_tools(toolchain: str) -> list[SourceSpec]:
    if re.search(r" 3\.(8|9|10)\.", toolchain):  # The installed release needs Python 3.11.
        return [SourceSpec(pypi="coverage==7.6.1", sha256=_PORTABLE_COVERAGE_SHA256, licence="Apache-2.0")]
    return [SourceSpec(installed="coverage", licence="Apache-2.0")]


def build_probe_script(options: PytestOptions) -> str:
    # The installed pytest comes with its dependencies for coleman's Python. Before 3.11 it needs more.
    program = _VERSION_SCRIPT.format(oldest=(3, 8) if options.python or options.framework else (3, 11))
    python = options.python or "python3"
    checks = [
        TIME_ZONE_CHECK,
        _build_check(f"find_python {python}", f"{python} is not installed; `faults new --python` selects another"),
    ]
    if platform := options.wheel_platform:
        checks.append(_build_check(f'[ "$(uname -sm)" = "{platform}" ]', f"the pinned wheels need {platform}"))
    return _read_runner_file("find_python.sh") + " && ".join([*checks, f'"$python" -S -c {shlex.quote(program)}'])


def build_precompile_script(options: PytestOptions, *, is_runner: bool) -> str | None:
    if is_runner:
        return None
    program = shlex.quote(_read_runner_file("precompile.py"))
    command = f'find_python {options.python or "python3"} && "$python" -IS -c {program}'
    return _read_runner_file("find_python.sh") + command


def _read_runner_file(name: str) -> str:
    return (RUNNERS_DIRECTORY / "pytest" / name).read_text("utf-8")


def _build_check(command: str, message: str) -> str:
    return f"{{ {command} || ! echo {shlex.quote(message)} >&2; }}"


def build_job_files(options: PytestOptions) -> dict[str, str]:
    files = {"python": options.python or "python3"}
    if options.site_packages:
        files["site-packages"] = ""
    if options.collect == "project":
        files["collect-project"] = ""
    if options.install is not None or options.build_sdists:
        directory = None if options.install is None else options.install or "."
        values = {"directory": directory, "version": options.install_version, "build_sdists": options.build_sdists}
        files["install"] = json.dumps(values)
    return files
