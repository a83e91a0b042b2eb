"""Compares column names, and splits them into words."""

import re


def normalize_column_name(name: str) -> str:
    """Map `Build ID`, `build_id` and `BuildId` to the same name."""
    return remove_name_punctuation(name) or name


def remove_name_punctuation(text: str) -> str:
    """Remove what the comparison of column names ignores, including the case."""
    return re.sub(r"[\s_#-]", "", text).casefold()


def split_column_name(name: str) -> list[str]:
    """Return the lowercase words of `elapsedMs`, `ELAPSED_MS` or `Elapsed (ms)`."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
