"""Reads the versions that a project's pylock.toml, uv.lock or poetry.lock selects for one Python on Linux."""

import tomllib
from contextlib import suppress
from typing import Any, NamedTuple

from packaging.markers import InvalidMarker, Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.utils import canonicalize_name
from packaging.version import Version

from coleman_core.errors import ColemanError
from coleman_core.evidence.importers.python_metadata import TextReader
from coleman_core.evidence.importers.python_resolver import MACHINE

# The name of each file's array of packages, in descending order of preference.
LOCK_FILES = {"pylock.toml": "packages", "uv.lock": "package", "poetry.lock": "package"}


class LockFile(NamedTuple):
    name: str
    versions: dict[str, str]


def read_lock_file(read_text: TextReader, minor_version: int) -> LockFile:
    """Without a lock file, `versions` is empty. Of several versions that apply, the highest is taken."""
    name = next(filter(read_text, LOCK_FILES), "")
    try:
        packages = tomllib.loads(read_text(name)).get(LOCK_FILES[name], []) if name else []
        releases = [
            (Version(package["version"]), canonicalize_name(package["name"], validate=True))
            for package in packages
            if "version" in package and _applies_to_python(package, minor_version)
        ]
    except (ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
        raise ColemanError(
            f"The project's {name} is invalid ({error!s:.200}). Name another commit, or write the recipe by hand."
        ) from error
    return LockFile(name, {package: str(version) for version, package in sorted(releases)})


def _applies_to_python(package: dict[str, Any], minor_version: int) -> bool:
    """A package applies if one of its markers does. Poetry has a marker for each group."""
    markers = package.get("marker") or package.get("resolution-markers") or package.get("markers") or []
    markers = [markers] if isinstance(markers, str) else [*markers.values()] if isinstance(markers, dict) else markers
    environment = {
        "python_version": f"3.{minor_version}",
        "python_full_version": f"3.{minor_version}.99",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": MACHINE,
    }
    # The requirements, and not the lock file, decide which extras and groups are installed.
    with suppress(InvalidMarker, UndefinedComparison, UndefinedEnvironmentName, KeyError):
        return not markers or any("extra" in marker or Marker(marker).evaluate(environment) for marker in markers)
    return True
