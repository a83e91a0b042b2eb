"""Locates a release on PyPI or on the user's package indexes. No code of the release runs."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlsplit

from packaging.utils import canonicalize_name, canonicalize_version
from pypi_simple import ACCEPT_ANY, DistributionPackage, ProjectPage, UnsupportedRepoVersionError

from coleman_core.errors import ColemanError
from coleman_core.sources.endpoints import Endpoint, parse_credentials
from coleman_core.sources.http import FetchError, HttpClient
from coleman_core.sources.pip_config import load_pip_indexes


class ReleaseFile(NamedTuple):
    filename: str
    sha256: str | None
    endpoint: Endpoint
    version: str
    upload_time: datetime | None
    requires_python: str | None


def locate_pypi_file(requirement: str, sha256: str) -> Endpoint:
    for file in _iter_release_files(requirement):
        if file.sha256 == sha256:
            return file.endpoint
    raise ColemanError(
        f"No file of {requirement} in the package index has the SHA-256 digest {sha256}. "
        "Correct the pin, or use an index that lists SHA-256 digests."
    )


def fetch_wheel_digest(requirement: str) -> str:
    for file in _iter_release_files(requirement):
        if file.filename.endswith("py3-none-any.whl") and file.sha256:
            return file.sha256
    raise ColemanError(
        f"{requirement} has no pure-Python wheel with a SHA-256 digest in the package index. "
        "Add the right wheel to the recipe by its sha256."
    )


def list_sdists(name: str) -> list[ReleaseFile]:
    """List the package's sdists that are not yanked, of every version."""
    return [
        _build_release_file(page, package)
        for page, package in _iter_packages(name, name)
        if package.package_type == "sdist" and not package.is_yanked
    ]


def _iter_packages(name: str, label: str) -> Iterator[tuple[Endpoint, DistributionPackage]]:
    """An index is queried only when the files of those before it are consumed."""
    for index in load_pip_indexes():
        page = replace(index, url=f"{index.url}/{canonicalize_name(name)}/", label=f"{label} from {index.label}")
        yield from ((page, package) for package in _fetch_packages(page, name))


def _build_release_file(page: Endpoint, package: DistributionPackage) -> ReleaseFile:
    return ReleaseFile(
        package.filename,
        package.digests.get("sha256"),
        _locate_link(page, package.url),
        package.version or "",
        package.upload_time,
        package.requires_python,
    )


def _iter_release_files(requirement: str) -> Iterator[ReleaseFile]:
    """Yield the files of `name==version`."""
    name, _, version = requirement.partition("==")
    found = False
    for page, package in _iter_packages(name, requirement):
        if canonicalize_version(package.version or "") == canonicalize_version(version):
            found = True
            yield _build_release_file(page, package)
    if not found:
        labels = " or ".join(dict.fromkeys(index.label for index in load_pip_indexes()))
        raise ColemanError(f"{requirement} was not found at {labels}. Check the name and the version.")


def _fetch_packages(page: Endpoint, name: str) -> list[DistributionPackage]:
    try:
        with closing(HttpClient(page)) as client:
            return ProjectPage.from_response(client.fetch_page(ACCEPT_ANY), name).packages
    except FetchError as error:
        if error.status_code == HTTPStatus.NOT_FOUND:
            return []
        raise
    except ValueError, UnsupportedRepoVersionError:
        pass  # These errors quote the URL or the page, so they must not become the context of the one below.
    raise ColemanError(f"Could not fetch {page.label}: the response is not a package index page. Check the index URL.")


def _locate_link(page: Endpoint, url: str) -> Endpoint:
    """The credentials in the index's URL apply only to links with the same scheme, host and port."""
    origins = {(parts.scheme, parts.netloc.rpartition("@")[2].lower()) for parts in map(urlsplit, (page.url, url))}
    return replace(page, url=url, credentials=parse_credentials(page.url) if len(origins) == 1 else None)
