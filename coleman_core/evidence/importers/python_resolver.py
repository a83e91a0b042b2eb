"""Resolves requirements to pinned wheels with uv. uv builds no sdist, so no package's code runs."""

import os
import platform
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import tomlkit
import uv
from packaging import tags
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from coleman_core.errors import ColemanError
from coleman_core.evidence.importers.python_sdists import Sdist, SdistIndex
from coleman_core.sources.pip_config import load_pip_indexes

MACHINE = "aarch64" if platform.machine() in ("arm64", "aarch64") else "x86_64"
# Debian 12, on which the oldest supported images are based, has a newer glibc.
_GLIBC_MINOR_VERSION = 34
# Before Python 3.11, the sandbox reads pyproject.toml with tomli, which is younger than many commits.
_MIN_TOMLI_CUTOFF = datetime(2022, 1, 1, tzinfo=UTC)
_OUTPUT_FILE = "pylock.toml"
_WITHOUT_WHEELS = re.compile(r"Wheels are required for `([\w.-]+)`")


class UnsatisfiableError(ColemanError):
    """The index answered, but no set of its wheels satisfies the requirements."""

    def __init__(self, message: str, packages_without_wheels: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.packages_without_wheels = sorted(set(packages_without_wheels))


@dataclass(frozen=True)
class Wheel:
    name: str
    version: str
    sha256: str
    is_binary: bool
    # Set if the release has no wheel. `sha256` is then the sdist's.
    sdist: Sdist | None = None


@dataclass(frozen=True)
class WheelResolver:
    scratch_directory: Path
    minor_version: int
    upload_cutoff: datetime
    # Without it, only wheels are considered.
    sdists: SdistIndex | None = None

    def resolve_wheels(
        self,
        requirements: Iterable[Requirement],
        *,
        excluded_name: str = "",
        overrides: Iterable[str] = (),
        preferred_versions: Mapping[str, str] | None = None,
    ) -> list[Wheel]:
        """`excluded_name` is never pinned. `overrides` replace every requirement on their packages, at any date.

        A package gets its version in `preferred_versions` unless the requirements exclude that.
        """
        overrides = list(overrides)
        files = {"requirements": [*map(str, requirements), *overrides], "overrides": overrides}
        for name, lines in (files | {"excludes": [excluded_name]}).items():
            (self.scratch_directory / f"{name}.txt").write_text("\n".join(lines), "utf-8")
        preferences = [{"name": name, "version": version} for name, version in (preferred_versions or {}).items()]
        lock_text = tomlkit.dumps({"lock-version": "1.0", "created-by": "coleman", "packages": preferences})
        while True:
            # uv prefers the versions that its output file already has.
            (self.scratch_directory / _OUTPUT_FILE).write_text(lock_text, "utf-8")
            try:
                packages = self._compile_requirements(overrides)
            except UnsatisfiableError as error:
                if not self._add_sdists(error.packages_without_wheels, overrides):
                    raise
                continue
            if not self._load_selected_sdists(packages):
                return [self._select_wheel(package) for package in packages]

    def _add_sdists(self, names: Iterable[str], overrides: list[str]) -> bool:
        overridden_names = {canonicalize_name(Requirement(override).name) for override in overrides}
        cutoffs = {name: None if name in overridden_names else self.upload_cutoff for name in names}
        return sum(self.sdists.add_package(name, cutoff) for name, cutoff in cutoffs.items() if self.sdists) > 0

    def _load_selected_sdists(self, packages: list[dict[str, Any]]) -> bool:
        """Return whether a stub has changed, so that the resolution must be repeated."""
        releases = [(package["name"], package["version"]) for package in packages if self._is_stub(package)]
        pending_releases = [release for release in releases if self.sdists and not self.sdists.get_sdist(*release)]
        for release in pending_releases:
            assert self.sdists
            self.sdists.load_sdist(*release)
        return bool(pending_releases)

    def _is_stub(self, package: dict[str, Any]) -> bool:
        is_local = all("path" in wheel or wheel["url"].startswith("file:") for wheel in package.get("wheels", []))
        return is_local and self.sdists is not None and self.sdists.has_release(package["name"], package["version"])

    def _compile_requirements(self, overrides: list[str]) -> list[dict[str, Any]]:
        process = self._run_uv(
            f"--exclude-newer={self.upload_cutoff.isoformat()}",
            f"--exclude-newer-package=tomli={max(self.upload_cutoff, _MIN_TOMLI_CUTOFF).isoformat()}",
            *(f"--exclude-newer-package={Requirement(override).name}=false" for override in overrides),
        )
        if process.returncode and re.search(r"missing\s+an\s+upload\s+date|no\s+publish\s+time", process.stderr):
            process = self._run_uv()
        if process.returncode:
            reason = _redact_addresses(" ".join(re.sub(r"(?m)^warning: .*|[×│╰─▶├]", " ", process.stderr).split()))
            if "No solution found" in reason:
                message = reason[reason.index("No solution found") :].partition(" hint:")[0][:600]
                raise UnsatisfiableError(message, _WITHOUT_WHEELS.findall(reason))
            raise ColemanError(f"uv could not query the package index ({reason:.400}). Check pip's configuration.")
        return list(tomllib.loads(process.stdout).get("packages", []))

    def _run_uv(self, *options: str) -> subprocess.CompletedProcess[str]:
        command = [uv.find_uv_bin(), "pip", "compile", "requirements.txt", "--format=pylock.toml", "--no-build"]
        command += ["--overrides=overrides.txt", "--excludes=excludes.txt", "--index-strategy=unsafe-best-match"]
        command += ["--no-config", "--no-header", "--no-python-downloads", "--system-certs", "--color=never"]
        # The cache holds the index's address, so it is deleted with the scratch directory.
        command += ["--cache-dir=uv-cache", f"--python={sys.executable}", f"--python-version=3.{self.minor_version}.99"]
        command += [f"--python-platform={MACHINE}-manylinux_2_{_GLIBC_MINOR_VERSION}", *options]
        command += [f"--output-file={_OUTPUT_FILE}"]
        if self.sdists and self.sdists.directory.exists():
            command += [f"--find-links={self.sdists.directory}"]
        return subprocess.run(
            command, cwd=self.scratch_directory, env=_build_environment(), capture_output=True, encoding="utf-8"
        )

    def _select_wheel(self, package: dict[str, Any]) -> Wheel:
        """Choose the wheel that pip would install."""
        if (
            self.sdists
            and self._is_stub(package)
            and (sdist := self.sdists.get_sdist(package["name"], package["version"]))
        ):
            return Wheel(package["name"], package["version"], sdist.sha256, is_binary=False, sdist=sdist)
        platforms = [f"manylinux_2_{minor}_{MACHINE}" for minor in range(_GLIBC_MINOR_VERSION, 4, -1)]
        platforms += [f"manylinux{suffix}_{MACHINE}" for suffix in ("2014", "2010", "1")]
        version, interpreter = (3, self.minor_version), f"cp3{self.minor_version}"
        supported_tags = [
            *tags.cpython_tags(version, [interpreter], platforms),
            *tags.compatible_tags(version, interpreter, platforms),
        ]
        digests = {
            tag: digest
            for wheel in package.get("wheels", [])
            if (digest := wheel.get("hashes", {}).get("sha256"))
            for tag in parse_wheel_filename(wheel.get("name") or unquote(Path(urlsplit(wheel["url"]).path).name))[3]
        }
        if tag := next((tag for tag in supported_tags if tag in digests), None):
            return Wheel(package["name"], package["version"], digests[tag], tag.platform != "any")
        raise UnsatisfiableError(f"The index lists no wheel of {package['name']} with a SHA-256 digest.")


def _build_environment() -> dict[str, str]:
    """Use pip's indexes, as downloads do. Unlike arguments, variables are hidden from other users."""
    index, *extra_indexes = load_pip_indexes()
    settings = {
        "UV_DEFAULT_INDEX": index.url,
        "UV_INDEX": " ".join(extra_index.url for extra_index in extra_indexes),
        "SSL_CERT_FILE": index.ca_bundle,
        "SSL_CLIENT_CERT": index.client_certificate,
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), index.proxy_url),
    }
    environment = {name: value for name, value in os.environ.items() if not re.match("UV_(?!HTTP_)", name)}
    return environment | {name: value for name, value in settings.items() if value} | {"UV_NO_WRAP": "1"}


def _redact_addresses(message: str) -> str:
    message = re.sub(r"\w+://\S+", "<the index>", message)
    for index in load_pip_indexes():
        for url in filter(None, (index.url, index.proxy_url)):
            if hostname := urlsplit(url).hostname:
                message = re.sub(rf"{re.escape(hostname)}(:\d+)?", "<the index>", message, flags=re.IGNORECASE)
    return message
