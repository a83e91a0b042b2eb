"""Locates a jar or a POM on Maven Central or on the user's mirror."""

from dataclasses import replace

from coleman_core.sources.endpoints import Endpoint
from coleman_core.sources.maven_settings import load_maven_repository

MAVEN_CENTRAL = "https://repo.maven.apache.org/maven2"


def build_maven_url(coordinates: str, repository_url: str = MAVEN_CENTRAL, extension: str = "jar") -> str:
    """`coordinates` is `group:artifact:version`, with or without a `:classifier`."""
    group, artifact, version, *classifier = coordinates.split(":")
    name = "-".join([artifact, version, *classifier])
    return f"{repository_url}/{group.replace('.', '/')}/{artifact}/{version}/{name}.{extension}"


def locate_maven_file(coordinates: str, extension: str = "jar") -> Endpoint:
    repository = load_maven_repository(MAVEN_CENTRAL)
    url = build_maven_url(coordinates, repository.url, extension)
    return replace(repository, url=url, label=f"{coordinates} from {repository.label}")


def locate_maven_metadata(coordinates: str) -> Endpoint:
    """Locate the list of an artifact's versions."""
    group, artifact, *_ = coordinates.split(":")
    repository = load_maven_repository(MAVEN_CENTRAL)
    url = f"{repository.url}/{group.replace('.', '/')}/{artifact}/maven-metadata.xml"
    return replace(repository, url=url, label=f"the versions of {group}:{artifact} from {repository.label}")
