"""The arguments of an import, and their validation."""

import os
import re
from collections.abc import Iterable, Mapping, Set
from dataclasses import field, fields, replace
from numbers import Integral
from typing import Annotated, Any, cast

import polars as pl
from pydantic import BeforeValidator, ConfigDict, PlainValidator, ValidationError
from pydantic.dataclasses import dataclass

from coleman_core.errors import ColemanError, format_validation_error
from coleman_core.history.models import ChangedPath, ImportOptions
from coleman_core.sources.cache import Pin
from coleman_core.tables.duration_units import infer_header_unit

type ImportInput = str | pl.DataFrame | pl.LazyFrame


def _convert_to_text(value: object) -> object:
    """Convert a path or an integer to its text on the command line. Other types are left for pydantic to reject."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return str(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


def _validate_input(value: object) -> ImportInput:
    if isinstance(value, pl.DataFrame | pl.LazyFrame):
        return value
    if isinstance(value, str | os.PathLike) and "\0" not in os.fsdecode(value):
        return os.fsdecode(value)
    raise ValueError(f"{value!r:.60} is not a path, a URL, or a Polars DataFrame or LazyFrame")


def _validate_changes(value: object) -> ImportInput | tuple[ChangedPath, ...] | None:
    """Accept a file, a frame, or one build's changes: each a path, or an object with `path` and `old_path`."""
    if value is None:
        return None
    if isinstance(value, str | bytes | Mapping | pl.DataFrame) or not isinstance(value, Iterable):
        return _validate_input(value)
    changes = []
    for item in value:
        path, old_path = _convert_to_text(getattr(item, "path", item)), getattr(item, "old_path", None)
        if not isinstance(path, str) or not isinstance(old_path, str | None):
            raise ValueError(f"{item!r:.60} is not a changed file's path")
        changes.append(ChangedPath(path, old_path))
    return tuple(changes)


type _Text = Annotated[str, BeforeValidator(_convert_to_text)]


@dataclass(frozen=True, config=ConfigDict(strict=True, extra="forbid", defer_build=True))
class ImportRequest:
    """Its fields and those of `ImportOptions` are the API's keywords. Build one with `build_import_request`."""

    # Files, directories, URLs or frames. If empty, `project` or `preset` is read from RTPTorrent's published archive.
    paths: tuple[Annotated[ImportInput, PlainValidator(_validate_input)], ...] = ()
    # Unset options are inherited from the previous version, except `jobs`.
    options: ImportOptions = field(default_factory=ImportOptions)
    project: str | None = None
    preset: str | None = None
    # The path of RTPTorrent's commit file, if it is not in its default location.
    commits: _Text | None = None
    groups: bool = True
    # If set, all JUnit reports form one build with this label.
    build: _Text | None = None
    # These three are recorded for each new job.
    variant: _Text | None = None
    commit: _Text | None = None
    branch: _Text | None = None
    # If set, a single build of reports takes those of the three that are None from CI variables and from Git.
    detect: bool = False
    # A table with the columns BuildId and Path, a file that lists one build's changed paths, or those paths.
    changes: Annotated[ImportInput | tuple[ChangedPath, ...] | None, PlainValidator(_validate_changes)] = None
    # The path of a file that is kept with the one new build.
    function_map: _Text | None = None
    # The pin of the one file or archive in `paths`, and the pin of the table in an archive or directory.
    sha256: str | None = None
    member_sha256: str | None = None
    # Download the complete archive instead of one member.
    whole: bool = False

    @property
    def is_empty(self) -> bool:
        # A frame cannot be compared with `==`.
        return self.changes is None and replace(self, detect=False) == ImportRequest()

    @property
    def has_metadata(self) -> bool:
        return any(
            value is not None for value in (self.variant, self.commit, self.branch, self.changes, self.function_map)
        )

    @property
    def has_only_changes(self) -> bool:
        """Whether the request adds changed files to builds that are stored."""
        return self.changes is not None and not (self.paths or self.project or self.preset)


def build_import_request(*paths: object, **keywords: Any) -> ImportRequest:
    """Validate the API's arguments. `keywords` are the other fields of `ImportRequest` and of `ImportOptions`."""
    option_names = [name for name in ImportOptions.model_fields if name != "conventions"]
    option_values = {name: keywords.pop(name) for name in option_names if name in keywords}
    request_names = [field.name for field in fields(ImportRequest) if field.name not in ("paths", "options")]
    if unknown_names := sorted(keywords.keys() - request_names):
        valid_names = ", ".join(sorted([*request_names, *option_names]))
        raise ColemanError(f"Unknown option: {', '.join(unknown_names)}. The options are: {valid_names}.")
    try:
        options = ImportOptions(**{name: _convert_option(name, value) for name, value in option_values.items()})
        return ImportRequest(paths=cast(tuple[ImportInput, ...], paths), options=options, **keywords)
    except ValidationError as error:
        raise ColemanError(f"Invalid option: {format_validation_error(error)}.") from error


def _convert_option(name: str, value: object) -> Any:
    """Accept one value or any iterable for a tuple, and integers for texts."""
    if isinstance(value, Mapping):
        return {_convert_to_text(key): _convert_to_text(item) for key, item in value.items()}
    if name not in ("jobs", "context") or value is None:
        return value
    items = value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
    texts = tuple(map(_convert_to_text, items))
    # A set's iteration order varies between processes, and the options are part of the identity.
    return tuple(sorted(texts, key=str)) if isinstance(value, Set) else texts


def inherit_options(options: ImportOptions, previous: ImportOptions) -> ImportOptions:
    """Return the options of an append. Those that define a test or the table's columns cannot change."""
    overrides = {name: getattr(options, name) for name in options.model_fields_set}
    overrides |= {"jobs": options.jobs, "columns": previous.columns | options.columns}
    # The stored unit was given for another column, and this one's header states its own.
    duration_column = options.columns.get("duration")
    if duration_column and duration_column != previous.columns.get("duration") and infer_header_unit(duration_column):
        overrides["unit"] = options.unit
    merged = previous.model_copy(update=overrides)
    for name in ("by", "context"):
        if getattr(merged, name) != (stored_value := getattr(previous, name)):
            text = stored_value if isinstance(stored_value, str) else ",".join(stored_value) or "empty"
            raise ColemanError(f"This history's --{name} is {text}. Omit --{name}, or use another --name.")
    if previous.generated != options.generated:
        raise ColemanError("Generated and real builds cannot share a history. Use another --name.")
    return merged


def parse_pin(sha256: str | None) -> Pin | None:
    if sha256 is not None and not re.fullmatch("[0-9a-fA-F]{64}", sha256):
        raise ColemanError(f"{sha256!r} is not a SHA-256 digest. Pass 64 hexadecimal digits.")
    return None if sha256 is None else Pin(sha256=sha256.lower())
