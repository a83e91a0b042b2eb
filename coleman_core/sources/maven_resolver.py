"""Resolves POMs with the libraries of the installed Maven, which load no extension, plug-in or .mvn/ file."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast
from xml.etree import ElementTree

from coleman_core.errors import ColemanError
from coleman_core.sources.cache import require_fetch_permission
from coleman_core.sources.endpoints import Endpoint
from coleman_core.sources.maven import locate_maven_file, locate_maven_metadata
from coleman_core.sources.maven_settings import find_maven_home
from coleman_core.store.digests import digest_json
from coleman_core.store.publish import publish_bytes
from coleman_core.store.workspace import Workspace

_SERVER_SOURCE = Path(__file__).with_name("MavenModelServer.java")
_COORDINATES = re.compile(r"\w[\w.+-]*(:\w[\w.+-]*){2,3}")


@dataclass(frozen=True)
class MavenModule:
    key: str  # group:artifact:version
    directory: Path
    effective_pom: ElementTree.Element


@dataclass(frozen=True)
class MavenDependency:
    key: str
    classifier: str
    extension: str
    scope: str
    system_path: str

    @property
    def coordinates(self) -> str:
        return f"{self.key}:{self.classifier}" if self.classifier else self.key


class MavenResolver:
    def __init__(self, workspace: Workspace, process: subprocess.Popen[str], log_path: Path) -> None:
        self._workspace, self._process, self._log_path = workspace, process, log_path

    def load_modules(self, root_pom: Path, jdk_version: int) -> list[MavenModule]:
        """Return `root_pom` and its modules, with the profiles that are active on Linux under `jdk_version`."""
        rows = self._send_request("load", str(root_pom), "1.8.0" if jdk_version == 8 else f"{jdk_version}.0.1")
        return [MavenModule(key, Path(directory), _parse_xml(Path(pom).read_bytes())) for key, directory, pom in rows]

    def collect_dependencies(self, module: MavenModule) -> list[MavenDependency]:
        """Return the dependencies of every scope, in class path order."""
        return [MavenDependency(*row) for row in self._send_request("collect", module.key)]

    def collect_artifacts(self, keys: list[str]) -> list[MavenDependency]:
        """Return the artifacts `keys` and their transitive dependencies."""
        return [MavenDependency(*row) for row in self._send_request("artifacts", *keys)] if keys else []

    def _send_request(self, *fields: str) -> list[list[str]]:
        self._write_line(*fields)
        rows: list[list[str]] = []
        for line in cast(IO[str], self._process.stdout):
            match line.removesuffix("\n").split("\t"):
                case ["row", *row]:
                    rows.append(row)
                case ["pom", key]:
                    self._write_line(str(fetch_maven_file(self._workspace, key, "pom")))
                case ["versions", key]:
                    metadata = _parse_xml(_download(self._workspace, locate_maven_metadata(key)))
                    self._write_line(*(version.text or "" for version in metadata.iterfind("*/versions/version")))
                case ["error", message]:
                    message = message.replace(f"{self._log_path.parent.parent}{os.sep}", "")
                    raise ColemanError(f"Maven rejects the project: {message:.600}. Check it with `mvn validate`.")
                case ["done"]:
                    return rows
        lines = self._log_path.read_text(errors="replace").splitlines()
        reason = next((line for line in lines if re.search("[Ee]rror|Exception", line)), "no output")
        raise ColemanError(f"Maven's libraries did not start ({reason:.300}). Install Maven 3.10 and JDK 25.")

    def _write_line(self, *fields: str) -> None:
        # If the process has exited, `_send_request` reports its log.
        with suppress(BrokenPipeError):
            os.write(cast(IO[str], self._process.stdin).fileno(), ("\t".join(fields) + "\n").encode())


@contextmanager
def open_maven_resolver(workspace: Workspace, directory: Path) -> Iterator[MavenResolver]:
    """`directory` is created for temporary files."""
    maven_home, java = find_maven_home(), shutil.which("java")
    if not maven_home or not java:
        raise ColemanError("Resolving pom.xml needs `mvn` and `java` on PATH. Install Maven 3.10 and JDK 25.")
    directory.mkdir()
    class_path = os.pathsep.join(str(maven_home / name / "*") for name in ("lib", "boot"))
    command = [java, "-XX:TieredStopAtLevel=1", "-cp", class_path, str(_SERVER_SOURCE), str(directory)]
    with (
        (directory / "log").open("wb") as log,
        subprocess.Popen(
            command, cwd=directory, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, encoding="utf-8"
        ) as process,
    ):
        try:
            yield MavenResolver(workspace, process, directory / "log")
        finally:
            process.kill()


def fetch_maven_file(workspace: Workspace, coordinates: str, extension: str) -> Path:
    """Return a cached copy of a release's file. A release is immutable, so it is downloaded once."""
    if not _COORDINATES.fullmatch(coordinates) or "-SNAPSHOT" in coordinates:
        raise ColemanError(
            f"The project needs {coordinates}, which is neither a release nor one of its modules. "
            "Choose a commit that depends on releases, or write the recipe by hand."
        )
    path = workspace.cache / "maven" / f"{digest_json(coordinates)}.{extension}"
    if not path.exists():
        publish_bytes(path, _download(workspace, locate_maven_file(coordinates, extension)))
    return path


def _download(workspace: Workspace, endpoint: Endpoint) -> bytes:
    from coleman_core.sources.http import HttpClient  # It loads requests.

    require_fetch_permission(workspace, endpoint.label)
    with closing(HttpClient(endpoint)) as client:
        return b"".join(client.iter_chunks())


def _parse_xml(data: bytes) -> ElementTree.Element:
    """Return the document without namespaces."""
    try:
        root = ElementTree.fromstring(data)
    except ElementTree.ParseError as error:
        raise ColemanError(f"A Maven document is not valid XML ({error}). Check the mirror in settings.xml.") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root
