"""Reads the files that each build changed: from a table, from a list of paths, or from RTPTorrent's patches."""

import codecs
import posixpath
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl

from coleman_core.errors import ColemanError
from coleman_core.history.formats.job_ordering import parse_job_labels
from coleman_core.history.formats.rtptorrent import read_job_commits
from coleman_core.history.models import ChangedPath, SourceFile
from coleman_core.tables.parquet import PARQUET_MAGIC
from coleman_core.tables.reader import TableReader

type Changes = tuple[ChangedPath, ...]

_COLUMNS, _PATCH_COLUMNS = ("BuildId", "Path"), ("sha", "name")
_TABLE_HEADER = re.compile(rb"""(?im)(^|[,;|\t])\W*(build[ _-]?id|sha)["' ]*([,;|\t]|\r?$)""")
_HEADER_BYTES = 4096
# A line of `git diff --name-status`.
_STATUS_LINE = re.compile(r"(?:(?:R\d*\t(?P<old_path>[^\t]+)|C\d*\t[^\t]+|[ADMTU])\t)?(?P<path>.+)")


def read_changes_file(
    path: Path, origin: str, commit_file: SourceFile | None = None, encoding: str | None = None
) -> Mapping[str, Changes] | Changes:
    """Return a table's changes by build label, or those of a list, which has no labels."""
    if not path.is_file():
        raise ColemanError(f"{origin} is not a regular file. Check --changes.")
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if not (header.startswith(PARQUET_MAGIC) or _TABLE_HEADER.search(header.replace(b"\0", b""))):
        return read_path_list(path, origin)
    table = TableReader.open([(path, origin)], [*_COLUMNS, *_PATCH_COLUMNS], encoding)
    if table.has_column("BuildId") or not all(map(table.has_column, _PATCH_COLUMNS)):
        return _read_table(table)
    if not commit_file:
        raise ColemanError(f"{origin} lists changes by commit, and needs RTPTorrent's commit file. Pass --commits.")
    commit, name = table.read_columns(_PATCH_COLUMNS).values()
    patches = pl.DataFrame({"commit": commit.expand_to_rows(commit.values), "path": name.expand_to_rows(name.values)})
    rows = read_job_commits(commit_file).join(patches, on="commit").select("job", "path", old_path=pl.lit(""))
    return _group_by_label(rows, origin)


def read_path_list(path: Path, origin: str) -> Changes:
    """Read one path per line, as `git diff --name-only` or `--name-status` prints them."""
    try:
        lines = [line for line in map(str.strip, re.split(r"[\n\0]", path.read_text("utf-8-sig"))) if line]
    except UnicodeDecodeError as error:
        raise ColemanError(f"{origin} is not UTF-8. Save the list of changed paths as UTF-8.") from error
    if len(lines) > 1 and all(re.search("[,;|]", line) for line in lines):
        raise ColemanError(
            f"{origin} looks like a table, but has no column BuildId. Name its columns BuildId and Path."
        )
    matches = filter(None, map(_STATUS_LINE.fullmatch, lines))
    return normalize_changes(
        (ChangedPath(_unquote_path(match["path"]), _unquote_path(match["old_path"] or "")) for match in matches), origin
    )


def normalize_changes(changes: Iterable[ChangedPath], origin: str) -> Changes:
    """Return each path once, sorted, relative to the repository and with forward slashes."""
    old_paths: dict[str, str | None] = {}
    for path, old_path in changes:
        path = _normalize_path(path, origin)
        old_paths[path] = old_paths.get(path) or (_normalize_path(old_path, origin) if old_path else None)
    return tuple(ChangedPath(path, old_paths[path]) for path in sorted(old_paths))


def _read_table(table: TableReader) -> dict[str, Changes]:
    has_old_paths = table.has_column("OldPath")
    build, *paths = table.read_columns([*_COLUMNS, *(["OldPath"] if has_old_paths else [])]).values()
    rows = pl.DataFrame({"job": build.expand_to_rows(parse_job_labels(build))}).with_columns(
        path=paths[0].expand_to_rows(paths[0].values),
        old_path=paths[1].expand_to_rows(paths[1].values.set(paths[1].missing_mask, ""))
        if has_old_paths
        else pl.lit(""),
    )
    return _group_by_label(rows, table.origin)


def _group_by_label(rows: pl.DataFrame, origin: str) -> dict[str, Changes]:
    """A row with an empty path states that its build changed nothing."""
    return {
        label: normalize_changes((ChangedPath(*pair) for pair in zip(paths, old_paths, strict=True) if pair[0]), origin)
        for label, paths, old_paths in rows.group_by("job", maintain_order=True).all().iter_rows()
    }


def _unquote_path(text: str) -> str:
    """Git writes a path with special characters as a C string literal."""
    if not re.fullmatch(r'"([^"\\]|\\[abfnrtv"\\]|\\[0-3][0-7]{2})*"', text):
        return text
    return codecs.decode(text[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="replace")


def _normalize_path(text: str, origin: str) -> str:
    path = posixpath.normpath(text.encode(errors="replace").decode().replace("\\", "/"))
    if "\0" in path or re.match(r"/|[A-Za-z]:/|\.\.?(/|$)", path):
        raise ColemanError(f"{origin}: {text[:200]!r} is not a file's path relative to the repository. Correct it.")
    return path
