"""Jobs and their rows as one ZIP archive: what `history export` writes, and what a merge or a prune caches."""

import shutil
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import polars as pl
from pydantic import ValidationError

from coleman_core.errors import ColemanError, format_validation_error
from coleman_core.history.formats.executions import Executions
from coleman_core.history.models import FormatName, ImportOptions, JobOrder
from coleman_core.history.normalization import encode_observations
from coleman_core.history.schemas import HISTORY_COLUMNS, JOB_RECORD_SCHEMA
from coleman_core.sources.archives import ZipArchive, translate_archive_errors
from coleman_core.store.documents import Document, Identifier
from coleman_core.tables.limits import check_row_count
from coleman_core.tables.parquet import build_schema, translate_polars_errors

HEADER_NAME = "coleman-history.json"
_FUNCTION_MAP_PREFIX = "function_maps/"
_REQUIRED_JOB_COLUMNS = ("job", "group", "selected", "duplicates", "observed")
_REQUIRED_ROW_COLUMNS = ("test", "position", "outcome", "flaky", "duration_status")


class ExportHeader(Document):
    name: Identifier
    format: FormatName
    order: JobOrder
    options: ImportOptions


class ExportedJobs(NamedTuple):
    header: ExportHeader
    # The columns of `JOB_RECORD_SCHEMA`, and the observations of those jobs in the same order.
    jobs: pl.DataFrame
    observations: pl.LazyFrame

    def select_jobs(self, mask: pl.Series) -> ExportedJobs:
        is_selected = pl.col("job").is_in(self.jobs["job"].filter(mask).implode())
        return ExportedJobs(self.header, self.jobs.filter(mask), self.observations.filter(is_selected))

    def relabel_jobs(self, labels: list[str]) -> ExportedJobs:
        new_labels = pl.Series("job", labels, pl.String)
        observations = self.observations.with_columns(pl.col("job").replace(self.jobs["job"], new_labels))
        return ExportedJobs(self.header, self.jobs.with_columns(new_labels), observations)

    def list_function_maps(self) -> list[str]:
        return (
            self.jobs["function_maps"].explode(empty_as_null=False).drop_nulls().unique(maintain_order=True).to_list()
        )


def write_export(path: Path, exported: ExportedJobs, function_maps: Iterable[Path] = ()) -> None:
    """A function map's file name is its digest. The members have no times, so equal jobs give equal bytes."""
    with zipfile.ZipFile(path, "w") as archive:

        def create_member(name: str) -> IO[bytes]:
            return archive.open(zipfile.ZipInfo(name), "w", force_zip64=True)

        archive.writestr(zipfile.ZipInfo(HEADER_NAME), exported.header.model_dump_json(exclude_defaults=True))
        for name, table in (("jobs", exported.jobs.lazy()), ("observations", exported.observations)):
            with create_member(f"{name}.parquet") as member:
                table.sink_parquet(member)
        for map_path in function_maps:
            with map_path.open("rb") as file, create_member(_FUNCTION_MAP_PREFIX + map_path.name) as member:
                shutil.copyfileobj(file, member)


def read_export(path: Path, origin: str) -> ExportedJobs:
    with _open_export(path, origin) as archive:
        header = ExportHeader.model_validate_json(archive.get_member(HEADER_NAME).read_bytes())
        jobs = pl.read_parquet(archive.get_member("jobs.parquet").read_bytes())
        observations = pl.scan_parquet(archive.get_member("observations.parquet").read_bytes())
        schema = build_schema(HISTORY_COLUMNS["observations"]) | dict.fromkeys(header.options.context, pl.Float64)
        if jobs.schema != JOB_RECORD_SCHEMA or observations.collect_schema() != schema:
            raise _create_error(origin, "its tables do not have the expected columns")
        check_row_count(int(jobs["observed"].sum()), origin)
        _check_consistency(jobs, observations, origin)
    return ExportedJobs(header, jobs, observations)


def read_exported_executions(path: Path, origin: str) -> Executions:
    header, jobs, observations = read_export(path, origin)
    return encode_observations(header.format, header.order, jobs, observations.collect())


def extract_function_map(path: Path, origin: str, digest: str, staged_path: Path) -> Path:
    with (
        _open_export(path, origin) as archive,
        archive.get_member(_FUNCTION_MAP_PREFIX + digest).open() as member,
        staged_path.open("wb") as file,
    ):
        shutil.copyfileobj(member, file)
    return staged_path


def _check_consistency(jobs: pl.DataFrame, observations: pl.LazyFrame, origin: str) -> None:
    seconds = pl.col("duration").cast(pl.Float64)
    runs, row_checks = pl.collect_all(
        [
            observations.select(pl.col("job").rle()).unnest("job"),
            observations.select(
                ~pl.any_horizontal(pl.col(_REQUIRED_ROW_COLUMNS).is_null()).any(),
                seconds.is_between(0, 1e12).all(),
            ),
        ]
    )
    has_valid_jobs = jobs.select(
        pl.all_horizontal(
            pl.col(_REQUIRED_JOB_COLUMNS).is_not_null(),
            pl.col("job").is_unique(),
            pl.col("duplicates") >= 0,
            pl.col("changes").list.eval(pl.element().struct.field("Path").is_not_null()).list.all().fill_null(True),
            pl.col("function_maps")
            .list.eval(pl.element().str.contains("^[0-9a-f]{64}$").fill_null(False))
            .list.all()
            .fill_null(True),
            pl.col("report_hashes").list.len().eq_missing(pl.col("report_rows").list.len()),
            pl.col("report_rows").is_null() | (pl.col("report_rows").list.sum() == pl.col("observed")),
        ).all()
    ).item()
    if not (
        has_valid_jobs
        and all(row_checks.row(0))
        and runs.select("value", "len").rows() == jobs.select("job", "observed").rows()
    ):
        raise _create_error(origin, "its jobs do not match its rows")


@contextmanager
def _open_export(path: Path, origin: str) -> Iterator[ZipArchive]:
    try:
        with (
            translate_archive_errors(origin),
            translate_polars_errors(lambda reason: _create_error(origin, reason)),
            zipfile.ZipFile(path) as file,
        ):
            yield ZipArchive(file, origin)
    except KeyError as error:
        raise _create_error(origin, error.args[0]) from error
    except ValidationError as error:
        raise _create_error(origin, format_validation_error(error)) from error


def _create_error(origin: str, reason: str) -> ColemanError:
    return ColemanError(f"{origin} is not an exported history: {reason}. Write it with `coleman history export`.")
