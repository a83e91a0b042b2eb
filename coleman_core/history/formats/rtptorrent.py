"""RTPTorrent (Mattis, Rein, Dürsch and Hirschfeld, MSR 2020; CC BY 4.0): its archive, projects and columns."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from coleman_core.errors import ColemanError
from coleman_core.history.formats.executions import COUNTER_COLUMNS, Executions
from coleman_core.history.formats.job_ordering import parse_job_labels
from coleman_core.history.formats.table import has_custom_columns, map_columns, open_table, parse_table
from coleman_core.history.models import HistorySource, ImportOptions, SourceFile
from coleman_core.history.request import ImportRequest
from coleman_core.sources.archives import Directory, FileTree, SingleFile, ZipArchive
from coleman_core.sources.cache import Pin, get_cache_path
from coleman_core.sources.endpoints import Endpoint, is_http_url, redact_url
from coleman_core.store.workspace import Workspace
from coleman_core.tables.reader import TableReader

ARCHIVE_URL = "https://zenodo.org/records/4046180/files/rtp-torrent-v11.zip"
ARCHIVE_PIN = Pin(sha256="bff52563d75aee2f4bab9693188cdefbfd887dc4bcf63395d49eaff1ecf7b6c1", size=5_016_963_482)
COMMITS_FILE = "tr_all_built_commits.csv"
PROJECTS = (
    "adamfisk@LittleProxy",
    "apache@sling",
    "brettwooldridge@HikariCP",
    "CloudifySource@cloudify",
    "deeplearning4j@deeplearning4j",
    "doanduyhai@Achilles",
    "DSpace@DSpace",
    "dynjs@dynjs",
    "eclipse@jetty.project",
    "facebook@buck",
    "Graylog2@graylog2-server",
    "jcabi@jcabi-github",
    "jOOQ@jOOQ",
    "jsprit@jsprit",
    "julianhyde@optiq",
    "l0rdn1kk0n@wicket-bootstrap",
    "neuland@jade4j",
    "SonarSource@sonarqube",
    "square@okhttp",
    "thinkaurelius@titan",
)
MEMBER_PINS = {
    "brettwooldridge@HikariCP": Pin(
        sha256="0ebc3dd28d09227f6aa56698b76c7a217d034aa83318ffc5a75ff8d2d0632687", size=2_825_388
    ),
}

_COLUMNS_BY_ROLE = {"build": "travisJobId", "test": "testName", "position": "index", "duration": "duration"}
_COLUMNS_BY_ROLE |= {name: name for name in COUNTER_COLUMNS}
_SCHEDULE_COLUMNS = ("travisBuildNumber", "travisBuildId")
_COMMIT_COLUMNS = ("tr_job_id", "git_commit_id")
_PATCHES_SUFFIX = "-patches.csv"
_PROJECT_TABLE = re.compile(r"(?:^|/)([^/]+@[^/]+)/\1\.csv$")


class Preset(NamedTuple):
    """A subset of the jobs of a pinned project, without groups."""

    project: str
    jobs: tuple[str, ...]


PRESETS = {
    "hikaricp": Preset(
        "brettwooldridge@HikariCP",
        ("13471129", "13474093", "13476365", "13476403", "13476405", "13476407", "13505429", "13505431"),
    ),
}


def detect(tree: FileTree, history_name: str, request: ImportRequest) -> list[str]:
    if isinstance(tree, SingleFile):
        return []
    tables = find_project_tables(tree)
    if not request.project and len(tables) <= 1:
        return list(tables.values())
    if project := find_project(request.project or history_name, tables):
        return [tables[project]]
    problem = f"has no project {request.project}" if request.project else f"contains {len(tables)} projects"
    raise ColemanError(f"{tree.origin} {problem}. Pass --project with one of: {', '.join(tables) or '(it has none)'}.")


def read_executions(files: Sequence[SourceFile], options: ImportOptions) -> Executions | None:
    """Parse a table with RTPTorrent's columns, or any other table that is grouped by RTPTorrent's commit file."""
    # Only the first file is opened until the format is known, since finding a header takes milliseconds.
    table = open_table(files[:1], options, _COLUMNS_BY_ROLE.values())
    commit_file = next((file for file in files if file.source.kind == "commits"), None)
    read_group_keys = partial(_read_commit_keys, commit_file) if commit_file else None
    has_header = table.has_column("travisJobId") or sum(map(table.has_column, _COLUMNS_BY_ROLE.values())) > 5
    is_other_table = has_custom_columns(options) or not has_header
    if is_other_table and not commit_file:
        return None
    table = open_table(files, options, _COLUMNS_BY_ROLE.values())
    if is_other_table:
        return parse_table("table", table, map_columns(table, options), options, read_group_keys)
    if all(map(table.has_column, _SCHEDULE_COLUMNS)):
        raise ColemanError(
            f"{table.origin} is one of RTPTorrent's baseline schedules, which contain only failing jobs, reordered. "
            "Add the project's CSV as the history, and pass this file to `coleman score`."
        )
    names_by_role = _COLUMNS_BY_ROLE | {str(role): name for role, name in options.columns.items()}
    is_complete = len(table.files[0].names) == len(_COLUMNS_BY_ROLE)
    return parse_table("rtptorrent", table, names_by_role, options, read_group_keys, imports_every_column=is_complete)


def resolve_request(history_name: str, request: ImportRequest) -> ImportRequest:
    """Expand a preset or a project of the published archive. Without paths, `history_name` may name either."""
    preset = request.preset
    if not (preset or request.paths or request.project) and history_name in PRESETS:
        preset = history_name
    if preset:
        if preset not in PRESETS:
            raise ColemanError(f"There is no preset {preset!r}. The presets are: {', '.join(PRESETS)}.")
        options = request.options.model_copy(update={"jobs": request.options.jobs or PRESETS[preset].jobs})
        request = replace(request, preset=preset, project=PRESETS[preset].project, groups=False, options=options)
    if not request.paths:
        query = request.project or history_name
        if not (project := find_project(query, PROJECTS)):
            raise ColemanError(
                f"Pass a PATH to add, or one of RTPTorrent's projects: {query} is none of {', '.join(PROJECTS)}."
            )
        request = replace(request, project=project)
    if (preset or not request.paths) and (pin := MEMBER_PINS.get(request.project or "")):
        request = replace(request, member_sha256=request.member_sha256 or pin.sha256)
    return request


def is_archive_cached(workspace: Workspace) -> bool:
    return get_cache_path(workspace, ARCHIVE_PIN.sha256).exists()


def get_download_pin(workspace: Workspace, request: ImportRequest) -> Pin | None:
    """Return the published archive's pin if it is to be used complete, and None if it is to be read by ranges."""
    return ARCHIVE_PIN if request.whole or (not request.paths and is_archive_cached(workspace)) else None


def get_local_pin(path: str, size: int, request: ImportRequest) -> Pin | None:
    """Return the published archive's pin if the file at `path` has its size, or is the archive of a preset."""
    return ARCHIVE_PIN if size == ARCHIVE_PIN.size or (request.preset and path.lower().endswith(".zip")) else None


def was_downloaded(request: ImportRequest, stored_sources: Sequence[HistorySource]) -> bool:
    """Return whether `stored_sources` are what `request` would download, so that it can be served offline."""
    # Earlier releases stored the URL of the mirror as the origin.
    urls = request.paths or (ARCHIVE_URL, locate_archive().url)
    origins: set[str] = set()
    with suppress(ValueError):  # The error for a malformed URL quotes its host.
        origins.update(redact_url(url) for url in urls if isinstance(url, str) and is_http_url(url))
    if not stored_sources or len(request.paths) > 1 or stored_sources[0].origin not in origins:
        return False
    if request.sha256 or request.commits or request.member_sha256 not in (None, stored_sources[0].sha256):
        return False
    return not request.project or bool(find_project(request.project, [Path(stored_sources[0].member or "").stem]))


def locate_archive() -> Endpoint:
    if mirror_url := os.environ.get("COLEMAN_RTPTORRENT_URL"):
        return Endpoint(mirror_url, "RTPTorrent's archive from COLEMAN_RTPTORRENT_URL")
    return Endpoint(ARCHIVE_URL, ARCHIVE_URL)


def find_project(query: str, projects: Iterable[str]) -> str | None:
    """Match `owner@repo`, `owner/repo` or `repo`, ignoring case."""
    query = query.replace("/", "@").casefold()
    matches = [project for project in projects if query in (project.casefold(), project.casefold().partition("@")[2])]
    return matches[0] if len(matches) == 1 else None


def find_project_tables(tree: FileTree) -> dict[str, str]:
    """Return the member name of each project's CSV, by project."""
    root_name = Path(tree.path).resolve().name if isinstance(tree, Directory) else ""
    csv_names = (name for name in tree.visible_names if name.endswith(".csv"))
    return {match[1]: name for name in csv_names if (match := _PROJECT_TABLE.search(f"{root_name}/{name}"))}


def exclude_commit_files(member_names: list[str]) -> list[str]:
    return [name for name in member_names if not name.endswith((COMMITS_FILE, _PATCHES_SUFFIX))] or member_names


def find_commit_file(tree: FileTree, table_name: str, request: ImportRequest) -> tuple[FileTree, str] | None:
    """By default, the commit file is in the table's directory or in the parent of that directory."""
    if not request.groups:
        return None
    if request.commits:
        if not Path(request.commits).exists():
            raise ColemanError(f"{request.commits} does not exist. Check --commits.")
        return SingleFile(request.commits, request.commits), ""
    if isinstance(tree, ZipArchive):
        names = (str(directory / COMMITS_FILE) for directory in Path(table_name).parents[:2])
        return next(((tree, name) for name in names if name in tree.visible_names), None)
    paths = (directory / COMMITS_FILE for directory in Path(tree.path, table_name).absolute().parents[:2])
    return next(((SingleFile(str(path), str(path)), "") for path in paths if path.is_file()), None)


def find_patch_file(tree: FileTree, table_name: str) -> tuple[FileTree, str] | None:
    """The files that each commit changed are listed beside the project's table."""
    if isinstance(tree, ZipArchive):
        name = table_name.removesuffix(".csv") + _PATCHES_SUFFIX
        return (tree, name) if name in tree.visible_names else None
    path = str(Path(tree.path, table_name)).removesuffix(".csv") + _PATCHES_SUFFIX
    return (SingleFile(path, path), "") if Path(path).is_file() else None


def read_job_commits(file: SourceFile) -> pl.DataFrame:
    """Return the columns job and commit."""
    job, commit = TableReader.open([(file.path, file.label)], _COMMIT_COLUMNS).read_columns(_COMMIT_COLUMNS).values()
    commit_ids = commit.values.set(commit.missing_mask, None).gather(commit.codes)
    return pl.DataFrame({"job": parse_job_labels(job).gather(job.codes), "commit": commit_ids}).drop_nulls()


def _read_commit_keys(file: SourceFile, jobs: pl.DataFrame) -> pl.Series:
    """Return each job's sorted commits as one text, or null if it has none."""
    pairs = read_job_commits(file).join(jobs, on="job", how="semi")
    keys = pairs.group_by("job").agg(key=pl.col("commit").unique().sort().str.join(" "))
    return jobs.join(keys, on="job", how="left", maintain_order="left")["key"]
