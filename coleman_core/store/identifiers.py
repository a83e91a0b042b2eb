"""IDs that users choose. Each becomes a directory name and a Dagster partition key, so it is validated here."""

import re
from pathlib import Path

from coleman_core.errors import ColemanError

IDENTIFIER_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._@+-]{0,99}$"


def validate_identifier(description: str, identifier: str) -> str:
    if not re.fullmatch(IDENTIFIER_PATTERN, identifier):
        raise ColemanError(
            f"{identifier!r} is not a valid {description}: use up to 100 letters, digits and . _ @ + -, "
            "starting with a letter or a digit."
        )
    return identifier


def list_visible_names(directory: Path) -> list[str]:
    """List a directory without its hidden entries: staged files, locks and a file manager's metadata."""
    if not directory.is_dir():
        return []
    return sorted(entry.name for entry in directory.iterdir() if not entry.name.startswith("."))


def list_identifiers(directory: Path, suffix: str = "") -> list[str]:
    """List the entries that are an ID followed by `suffix`. A file manager's "t1 copy" is not one."""
    names = (name.removesuffix(suffix) for name in list_visible_names(directory) if name.endswith(suffix))
    return sorted(name for name in names if re.fullmatch(IDENTIFIER_PATTERN, name))
