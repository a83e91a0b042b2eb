"""The mirror, credentials and proxy that Maven's settings.xml selects for Maven Central."""

import os
import re
import shutil
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from coleman_core.errors import ColemanError
from coleman_core.sources.endpoints import Endpoint

_CENTRAL_ID = "central"


def load_maven_repository(central_url: str) -> Endpoint:
    documents = [_parse_settings(path) for path in _list_settings_paths() if path.is_file()]
    url, label, credentials = central_url, "Maven Central", None
    if (mirror := _select_mirror(_merge_entries(documents, "mirrors"))) is not None:
        if _get_text(mirror, "blocked") == "true":
            raise ColemanError("A <mirror> in Maven's settings.xml blocks Maven Central. Use a `path` or `url` source.")
        url, label = _get_text(mirror, "url").rstrip("/"), "the mirror in Maven's settings.xml"
        if (server := _merge_entries(documents, "servers").get(_get_id(mirror))) is not None:
            credentials = _get_credentials(server)
    return Endpoint(url, label, credentials, _select_proxy_url(_merge_entries(documents, "proxies"), url))


def matches_central(mirror_of: str) -> bool:
    """Evaluate a <mirrorOf> list. The first item that names Central decides, and overrides any wildcard."""
    patterns = [pattern.strip() for pattern in mirror_of.split(",")]
    for pattern in patterns:
        if pattern.removeprefix("!") == _CENTRAL_ID:
            return pattern == _CENTRAL_ID
    return "*" in patterns or "external:*" in patterns


def find_maven_home() -> Path | None:
    if maven_home := os.environ.get("MAVEN_HOME"):
        return Path(maven_home)
    return Path(executable).resolve().parent.parent if (executable := shutil.which("mvn")) else None


def _list_settings_paths() -> Iterator[Path]:
    """Yield the user's settings, then the installation's."""
    yield Path.home() / ".m2" / "settings.xml"
    if maven_home := find_maven_home():
        yield maven_home / "conf" / "settings.xml"


def _parse_settings(path: Path) -> Element:
    try:
        return ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ColemanError(f"{path} is not valid XML ({error}). Correct it.") from error


def _merge_entries(documents: list[Element], section: str) -> dict[str, Element]:
    """Return the children of `section` by ID, in document order. The first entry with an ID takes precedence."""
    entries: dict[str, Element] = {}
    for document in documents:
        for entry in document.iterfind(f"{{*}}{section}/*"):
            entries.setdefault(_get_id(entry), entry)
    return entries


def _select_mirror(mirrors: dict[str, Element]) -> Element | None:
    """As in Maven, a mirror of exactly `central` precedes the first mirror whose pattern matches."""
    matching = [mirror for mirror in mirrors.values() if matches_central(_get_text(mirror, "mirrorOf"))]
    return min(matching, key=lambda mirror: _get_text(mirror, "mirrorOf") != _CENTRAL_ID, default=None)


def _select_proxy_url(proxies: dict[str, Element], url: str) -> str | None:
    """As in Maven, an https repository uses an http proxy if no https proxy applies."""
    # Not `urlsplit`, whose errors quote the URL.
    parts = re.match(r"(https?)://(?:[^/]*@)?([^/:]*)", url.lower())
    if not parts:
        return None
    scheme, host = parts.groups()
    for protocol in (scheme, "http"):
        for proxy in proxies.values():
            if _get_text(proxy, "active") == "false" or (_get_text(proxy, "protocol").lower() or "http") != protocol:
                continue
            excluded_hosts = _get_text(proxy, "nonProxyHosts").lower().split("|")
            if not any(fnmatchcase(host, pattern.strip()) for pattern in excluded_hosts):
                credentials = _get_credentials(proxy)
                userinfo = ":".join(quote(value, safe="") for value in credentials) + "@" if credentials else ""
                return f"http://{userinfo}{_get_text(proxy, 'host')}:{_get_text(proxy, 'port') or 8080}"
    return None


def _get_credentials(entry: Element) -> tuple[str, str] | None:
    username, password = _get_text(entry, "username"), _get_text(entry, "password")
    if re.search(r"(?<![\\$])\{(\[.*\])?[A-Za-z0-9+/=]{24,}\}", password):
        raise ColemanError(
            "A <password> in Maven's settings.xml is encrypted, which coleman does not support. "
            "Replace it with ${env.NAME}, and set that environment variable."
        )
    return (username, password) if username else None


def _get_id(entry: Element) -> str:
    return _get_text(entry, "id") or "default"


def _get_text(entry: Element, name: str) -> str:
    def expand_variable(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ColemanError(f"<{name}> in Maven's settings.xml uses {match[0]}, which is not set. Set {match[1]}.")
        return os.environ[match[1]]

    return re.sub(r"\$\{env\.([^}]+)\}", expand_variable, entry.findtext(f"{{*}}{name}", "").strip())
