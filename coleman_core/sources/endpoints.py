"""How a URL is requested, and how a URL or a path is displayed and recorded."""

from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit


@dataclass(frozen=True)
class Endpoint:
    """A URL and its connection settings. Only `label` may appear in a message or in the store."""

    url: str = field(repr=False)
    label: str
    credentials: tuple[str, str] | None = field(default=None, repr=False)
    proxy_url: str | None = field(default=None, repr=False)
    ca_bundle: str | None = field(default=None, repr=False)
    client_certificate: str | None = field(default=None, repr=False)


def is_http_url(text: str) -> bool:
    return text.startswith(("http://", "https://"))


def parse_credentials(url: str) -> tuple[str, str] | None:
    """Return the username and password in `url`. A token without a password is a username, as in pip."""
    parts = urlsplit(url)
    return None if parts.username is None else (unquote(parts.username), unquote(parts.password or ""))


def redact_url(url: str) -> str:
    """Return `url` without its credentials, query and fragment, since manifests and logs are shared."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def format_origin(location: str) -> str:
    """Return a URL unchanged, and only the last component of a path, since the others are specific to a machine."""
    return location if is_http_url(location) else replace_surrogates(Path(location).absolute().name)


def replace_surrogates(file_name: str) -> str:
    """A file name need not be valid Unicode, but a stored text must be."""
    return file_name.encode(errors="replace").decode()
