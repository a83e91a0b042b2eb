"""Keeps a test's history when its file is renamed."""

from collections import defaultdict
from collections.abc import Iterable

import polars as pl

from coleman_core.history.source_locations import locate_path, locate_test, rename_test

type Rename = tuple[int, str, str]  # the build, the old path and the new path


def list_renames(changes: pl.DataFrame) -> list[Rename]:
    """Return them oldest first."""
    return changes.drop_nulls("OldPath").select("BuildId", "OldPath", "Path").sort(pl.all()).rows()


def add_original_names(native: pl.LazyFrame, renames: list[Rename]) -> pl.LazyFrame:
    """Add `OriginalName`: the name before every rename up to the row's build, so no later rename changes it."""
    names = native.select(pl.col("Name").unique()).collect(engine="streaming")["Name"] if renames else ()
    if not (aliases := _list_aliases(names, renames)):
        return native.with_columns(OriginalName="Name")
    schema = {"Name": pl.String, "BuildId": pl.Int64, "OriginalName": pl.String}
    alias_frame = pl.LazyFrame(aliases, schema, orient="row").sort("BuildId")
    original_name = pl.coalesce("OriginalName", "Name")
    # If a build has the old file as well as the new one, the history stays with the old name.
    is_copy = (pl.len().over("BuildId", "Occurrence", "OriginalName") > 1) & (pl.col("OriginalName") != pl.col("Name"))
    return (
        native.join_asof(alias_frame, on="BuildId", by="Name", check_sortedness=False)
        .with_columns(OriginalName=original_name)
        .with_columns(OriginalName=pl.when(is_copy).then(pl.col("Name") + "\0").otherwise("OriginalName"))
    )


def _list_aliases(names: Iterable[str], renames: list[Rename]) -> list[tuple[str, int, str]]:
    """Return a name, the first build from which it stands for an earlier name, and that name."""
    renames_by_stem = defaultdict[str, list[Rename]](list)
    for rename in reversed(renames):
        renames_by_stem[locate_path(rename[2]).stem].append(rename)

    def find_original_name(name: str, last_build: int) -> str:
        for build, old_path, new_path in renames_by_stem.get(locate_test(name).stem, ()):
            if build <= last_build and (old_name := rename_test(name, new_path, old_path)) not in (None, name):
                return find_original_name(str(old_name), build - 1)
        return name

    aliases = []
    for name in names:
        previous_name = name
        for build in sorted({build for build, _, _ in renames_by_stem.get(locate_test(name).stem, ())}):
            if (original_name := find_original_name(name, build)) != previous_name:
                aliases.append((name, build, previous_name := original_name))
    return aliases
