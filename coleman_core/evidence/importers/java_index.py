"""The packages that a repository's Java files declare and import. Each blob is read once, whatever its commit."""

import posixpath
import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from coleman_core.sources.archives import translate_archive_errors
from coleman_core.sources.git import GitRepository

_PACKAGE = re.compile(rb"^[ \t]*package\s+([\w.]+)\s*;", re.MULTILINE)
# By convention, the first capitalized segment is the class.
_IMPORT = re.compile(rb"^import\s+(?:static\s+)?((?:[a-z_]\w*\.)+)[A-Z*][\w.*]*\s*;", re.MULTILINE)
_JDK_PREFIXES = ("java.", "javax.", "jdk.", "sun.", "com.sun.", "org.w3c.dom", "org.xml.sax", "org.ietf.jgss")


@dataclass(frozen=True, slots=True)
class JavaFile:
    package: str
    imported_packages: frozenset[str]
    is_utf8: bool


def parse_java_file(data: bytes) -> JavaFile:
    package = _PACKAGE.search(data)
    imports = frozenset(name.decode().rstrip(".") for name in _IMPORT.findall(data))
    return JavaFile(package[1].decode() if package else "", imports, data.decode(errors="ignore").encode() == data)


def is_jdk_package(package: str) -> bool:
    return package.startswith(_JDK_PREFIXES)


@dataclass(frozen=True)
class JavaIndex:
    repository: GitRepository
    _files: dict[str, JavaFile] = field(default_factory=dict)
    _jar_packages: dict[Path, set[str]] = field(default_factory=dict)

    def read_files(self, commit: str, blob_ids: Iterable[str]) -> list[JavaFile]:
        distinct_ids = set(blob_ids)
        blobs = self.repository.read_blobs(commit, distinct_ids - self._files.keys())
        self._files.update((blob_id, parse_java_file(data)) for blob_id, data in blobs.items())
        return [self._files[blob_id] for blob_id in distinct_ids]

    def list_jar_packages(self, jar: Path) -> set[str]:
        if jar not in self._jar_packages:
            with translate_archive_errors(str(jar)), zipfile.ZipFile(jar) as archive:
                classes = (name for name in archive.namelist() if name.endswith(".class"))
                self._jar_packages[jar] = {posixpath.dirname(name).replace("/", ".") for name in classes}
        return self._jar_packages[jar]
