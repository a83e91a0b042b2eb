"""Lets uv resolve packages that have only sdists. Their metadata is read as text, and the sandbox builds them.

uv sees each sdist as a stub: a wheel that holds nothing but metadata. A stub gets its requirements when uv selects it.
"""

import re
import zipfile
from dataclasses import dataclass, field
from datetime import datetime
from email.parser import HeaderParser
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from coleman_core.errors import ColemanError
from coleman_core.evidence.importers.python_metadata import TextReader, read_project_metadata
from coleman_core.evidence.importers.python_requirements import COMPILED_SUFFIXES, select_requirements
from coleman_core.sources.cache import Pin
from coleman_core.sources.download import download_pinned_file
from coleman_core.sources.extraction import open_members
from coleman_core.sources.pypi import ReleaseFile, list_sdists
from coleman_core.sources.spec import PinnedSource
from coleman_core.store.workspace import Workspace


@dataclass(frozen=True)
class Sdist:
    sha256: str
    root: str
    build_requirements: list[str]
    needs_compiler: bool


@dataclass
class SdistIndex:
    """`workspace.cache` receives the downloads. `directory` holds the stubs, for uv's --find-links."""

    workspace: Workspace
    directory: Path
    _files: dict[tuple[str, Version], ReleaseFile] = field(default_factory=dict)
    _sdists: dict[tuple[str, Version], Sdist] = field(default_factory=dict)

    def add_package(self, name: str, upload_cutoff: datetime | None) -> bool:
        """Write a stub for each of the package's sdists. Return whether one is new."""
        file_count = len(self._files)
        for file in list_sdists(name):
            try:
                key = canonicalize_name(name), Version(file.version)
            except InvalidVersion:
                continue
            is_too_new = upload_cutoff and file.upload_time and file.upload_time > upload_cutoff
            if file.sha256 and not is_too_new and key not in self._files:
                self._files[key] = file
                self._write_stub(key, [])
        return len(self._files) > file_count

    def has_release(self, name: str, version: str) -> bool:
        return (name, Version(version)) in self._files

    def get_sdist(self, name: str, version: str) -> Sdist | None:
        return self._sdists.get((name, Version(version)))

    def load_sdist(self, name: str, version: str) -> None:
        """Download the sdist, and write its requirements to its stub."""
        file = self._files[key := (name, Version(version))]
        sha256 = str(file.sha256)
        path = download_pinned_file(self.workspace, file.endpoint, Pin(sha256=sha256))
        with open_members(path, PinnedSource(origin=file.filename, sha256=sha256)) as members:
            if len(roots := {member.name.partition("/")[0] for member in members}) != 1:
                raise ColemanError(f"{file.filename} has no single top-level directory. Add it to the recipe by hand.")
            by_path = {member.name.partition("/")[2]: member for member in members}

            def read_text(path: str) -> str:
                return by_path[path].read_bytes().decode("utf-8-sig", "replace") if path in by_path else ""

            requirements = select_requirements(read_project_metadata(read_text), read_text, [])
            self._write_stub(
                key, _read_declared_requirements(read_text, [*by_path]) or [*map(str, requirements.runtime)]
            )
        needs_compiler = any(path.endswith(COMPILED_SUFFIXES) for path in by_path)
        self._sdists[key] = Sdist(sha256, roots.pop(), [*map(str, requirements.build)], needs_compiler)

    def _write_stub(self, key: tuple[str, Version], requirements: list[str]) -> None:
        name, version = key
        stem = f"{name.replace('-', '_')}-{version}"
        # Resolving a requirement on a URL would run its code.
        requirements = [line for line in requirements if "@" not in line.partition(";")[0]]
        extras = sorted(set(re.findall(r"""extra\s*==\s*["']([\w.-]+)""", "\n".join(requirements))))
        headers = [("Metadata-Version", "2.1"), ("Name", name), ("Version", version)]
        headers += [("Requires-Python", specifier) for specifier in [self._files[key].requires_python] if specifier]
        headers += [
            *(("Provides-Extra", extra) for extra in extras),
            *(("Requires-Dist", line) for line in requirements),
        ]
        self.directory.mkdir(exist_ok=True)
        with zipfile.ZipFile(self.directory / f"{stem}-py3-none-any.whl", "w") as wheel:
            text = "".join(f"{header}: {' '.join(str(value).split())}\n" for header, value in headers)
            wheel.writestr(f"{stem}.dist-info/METADATA", text)


def _read_declared_requirements(read_text: TextReader, paths: list[str]) -> list[str]:
    """Read PKG-INFO, or else the requires.txt of setuptools, whose sections are `[extra:marker]`."""
    if requirements := HeaderParser().parsestr(read_text("PKG-INFO")).get_all("Requires-Dist", []):
        return requirements
    path = min((path for path in paths if path.endswith(".egg-info/requires.txt")), key=len, default="")
    marker = ""
    for line in filter(None, map(str.strip, read_text(path).splitlines())):
        if line.startswith("["):
            extra, _, condition = line.strip("[]").partition(":")
            marker = " and ".join(filter(None, [condition and f"({condition})", extra and f'extra == "{extra}"']))
        else:
            requirements.append(f"{line}; {marker}" if marker else line)
    return requirements
