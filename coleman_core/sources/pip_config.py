"""The package indexes in pip's configuration. pip has no public API for it, and need not be installed."""

import configparser
import os
import sys
from pathlib import Path

import platformdirs

from coleman_core.errors import ColemanError
from coleman_core.sources.endpoints import Endpoint

PYPI_INDEX_URL = "https://pypi.org/simple"
_OPTIONS = ("index-url", "extra-index-url", "cert", "client-cert", "proxy")
# In ascending order of precedence.
_SECTIONS = ("global", "install")


def load_pip_indexes() -> list[Endpoint]:
    """Return the endpoint of `index-url`, then those of `extra-index-url`."""
    options = _load_options()
    index_url = options.get("index-url", PYPI_INDEX_URL)
    labeled_urls = [(index_url, "PyPI" if index_url.rstrip("/") == PYPI_INDEX_URL else "pip's index-url")]
    labeled_urls += [(url, "pip's extra-index-url") for url in options.get("extra-index-url", "").split()]
    paths = {name: os.path.expanduser(options.get(name, "")) or None for name in ("cert", "client-cert")}  # noqa: PTH111
    return [
        Endpoint(
            url.rstrip("/"),
            label,
            proxy_url=options.get("proxy"),
            ca_bundle=paths["cert"],
            client_certificate=paths["client-cert"],
        )
        for url, label in labeled_urls
    ]


def _load_options() -> dict[str, str]:
    parser = _ConfigParser()
    for path in _list_config_paths():
        _read_config_file(parser, path)
    layers = [dict(parser[section]) for section in _SECTIONS if section in parser]
    layers.append({name: os.environ.get(f"PIP_{name.upper().replace('-', '_')}", "") for name in _OPTIONS})
    return {name: value for layer in layers for name, value in layer.items() if value}


class _ConfigParser(configparser.RawConfigParser):
    def optionxform(self, optionstr: str) -> str:
        return optionstr.lower().replace("_", "-").removeprefix("--")


def _read_config_file(parser: _ConfigParser, path: Path) -> None:
    try:
        parser.read(path, encoding="locale")
        return
    except (configparser.Error, UnicodeDecodeError) as error:
        # The parser's message quotes the line, which may contain credentials.
        error_name = type(error).__name__
    raise ColemanError(f"{path} is not a valid pip configuration file ({error_name}). Correct it.")


def _list_config_paths() -> list[Path]:
    """Return the global, user, site and PIP_CONFIG_FILE paths, in ascending order of precedence."""
    explicit_path = os.environ.get("PIP_CONFIG_FILE")
    if explicit_path == os.devnull:
        return []
    directories = [*platformdirs.site_config_dir("pip", multipath=True).split(os.pathsep), "/etc"]
    if not (explicit_path and Path(explicit_path).exists()):
        user_directory = platformdirs.user_config_path("pip")
        if sys.platform == "darwin" and not user_directory.is_dir():
            user_directory = Path.home() / ".config" / "pip"
        directories += [str(Path.home() / ".pip"), str(user_directory)]
    directories.append(os.environ.get("VIRTUAL_ENV") or sys.prefix)
    return [Path(directory, "pip.conf") for directory in directories] + ([Path(explicit_path)] if explicit_path else [])
