"""Chooses the Python version that a project was tested with at the time of a commit."""

import re
from datetime import UTC, datetime, timedelta

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from coleman_core.errors import ColemanError
from coleman_core.evidence.importers.python_metadata import ProjectMetadata
from coleman_core.harnesses.pytest import DEFAULT_PYTHON_VERSION

_MINOR_VERSIONS = range(8, int(DEFAULT_PYTHON_VERSION.partition(".")[2]) + 1)
# How long after a release of Python most libraries have wheels for it.
_ADOPTION_DELAY = timedelta(days=90)


def get_adoption_time(minor_version: int) -> datetime:
    """Python 3.8 was released in October 2019, and each later version a year after its predecessor."""
    return datetime(2011 + minor_version, 10, 15, tzinfo=UTC) + _ADOPTION_DELAY


def list_minor_versions(metadata: ProjectMetadata, version_file: str, commit_time: datetime) -> list[int]:
    """List the minor versions of Python 3 that the project allows, best first. `version_file` is .python-version."""
    try:
        specifiers = SpecifierSet(metadata.requires_python)
    except InvalidSpecifier:  # pip ignores it too.
        specifiers = SpecifierSet()
    allowed = [minor for minor in _MINOR_VERSIONS if any(f"3.{minor}.{patch}" in specifiers for patch in (0, 99))]
    if not allowed:
        raise ColemanError(
            f"The project requires Python {specifiers}, but the runner needs 3.8 to {DEFAULT_PYTHON_VERSION}. "
            "Name an interpreter with --python."
        )
    pinned = [int(minor) for minor in re.findall(r"\A\D*3\.(\d+)", version_file)]
    classified = [int(minor) for minor in re.findall(r"Python :: 3\.(\d+)", "\n".join(metadata.classifiers))]

    def compute_rank(minor: int) -> tuple[bool, bool, int]:
        is_too_new = get_adoption_time(minor) > commit_time or minor > max(classified, default=minor)
        return minor not in pinned, is_too_new, minor if is_too_new else -minor

    return sorted(allowed, key=compute_rank)
