"""Builds a Git repository from two consecutive releases on Maven Central: sources, test sources and POM."""

import io
import shutil
import subprocess
import zipfile
from contextlib import closing
from pathlib import Path

from coleman_core.sources.http import HttpClient
from coleman_core.sources.maven import locate_maven_file

# The release build adds these files to each archive. They are not in the project's repository.
GENERATED_FILES = ("META-INF/MANIFEST.MF", "META-INF/maven/", "META-INF/LICENSE", "META-INF/NOTICE")


def fetch_file(coordinates: str, extension: str) -> bytes:
    with closing(HttpClient(locate_maven_file(coordinates, extension))) as client:
        return b"".join(client.iter_chunks())


def run_git(directory: Path, *arguments: str) -> None:
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    subprocess.run(["git", "-C", directory, *identity, *arguments], check=True, capture_output=True)


def commit_release(directory: Path, coordinates: str) -> None:
    shutil.rmtree(directory / "src", ignore_errors=True)
    (directory / "pom.xml").write_bytes(fetch_file(coordinates, "pom"))
    for scope, classifier in (("main", "sources"), ("test", "test-sources")):
        with zipfile.ZipFile(io.BytesIO(fetch_file(f"{coordinates}:{classifier}", "jar"))) as archive:
            for name in archive.namelist():
                if name.startswith(("META-INF/LICENSE", "META-INF/NOTICE")):
                    (directory / name.removeprefix("META-INF/")).write_bytes(archive.read(name))
                if not name.endswith("/") and not name.startswith(GENERATED_FILES):
                    archive.extract(
                        name, directory / "src" / scope / ("java" if name.endswith(".java") else "resources")
                    )
    run_git(directory, "add", "--all")
    run_git(directory, "commit", "--message", coordinates)


def build_repository(directory: Path, artifact: str, versions: tuple[str, str]) -> None:
    directory.mkdir(parents=True)
    run_git(directory, "init")
    for version in versions:
        commit_release(directory, f"{artifact}:{version}")
