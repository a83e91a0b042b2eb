"""A distribution that is installed beside coleman, with its dependencies: a source that needs no network."""

from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from coleman_core.errors import ColemanError
from coleman_core.sources.archives import ArchiveMember, create_file_member

# The rest of a .dist-info directory depends on the installer.
_KEPT_METADATA = ("METADATA", "entry_points.txt", "LICEN", "COPYING", "NOTICE", "AUTHORS")


def list_installed_dependencies(name: str) -> list[metadata.Distribution]:
    """List the distribution `name` and its transitive dependencies, sorted by name."""
    distributions_by_name: dict[str, metadata.Distribution] = {}
    pending_names = [name]
    while pending_names:
        try:
            distribution = metadata.distribution(pending_names.pop())
        except metadata.PackageNotFoundError as error:
            raise ColemanError(f"{error.name} is not installed beside coleman. Install it, or pin it.") from error
        if distributions_by_name.setdefault(distribution.name, distribution) is distribution:
            requirements = map(Requirement, distribution.requires or ())
            pending_names += [
                requirement.name
                for requirement in requirements
                if not requirement.marker or requirement.marker.evaluate({"extra": ""})
            ]
    return [distributions_by_name[key] for key in sorted(distributions_by_name)]


def iter_installed_members(distributions: list[metadata.Distribution]) -> Iterator[ArchiveMember]:
    for file in (file for distribution in distributions for file in distribution.files or ()):
        is_installer_metadata = file.parts[0].endswith(".dist-info") and not file.name.startswith(_KEPT_METADATA)
        if not (is_installer_metadata or file.parts[0] == ".." or file.suffix == ".pyc"):
            yield create_file_member(file.as_posix(), Path(file.locate()))
