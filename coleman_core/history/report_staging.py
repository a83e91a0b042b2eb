"""Stage 2 of an import, for JUnit reports: labels each build, and bundles the new ones into one staged file."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain, count
from pathlib import Path

import polars as pl

from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.history.formats.job_ordering import compute_natural_sort_key, is_integer_label
from coleman_core.history.formats.junit_bundle import BuildReports, compute_report_hash, write_bundle
from coleman_core.history.formats.junit_cases import list_case_names
from coleman_core.history.formats.junit_reduction import ReducedReport, reduce_report
from coleman_core.history.input_discovery import DiscoveredInput
from coleman_core.history.models import HistorySource, SourceFile
from coleman_core.history.removed_jobs import get_reports_key
from coleman_core.history.request import ImportRequest
from coleman_core.sources.archives import SingleFile
from coleman_core.sources.endpoints import format_origin, replace_surrogates
from coleman_core.store.file_records import compute_file_record

MAX_REPORT_BYTES = 2**30


def stage_reports(
    bundle_path: Path,
    inputs: Sequence[DiscoveredInput],
    request: ImportRequest,
    stored_jobs: pl.DataFrame,
    removed_keys: Set[str],
) -> list[SourceFile]:
    """Bundle the builds that `stored_jobs` lacks, if any. With a label, all inputs are one build."""
    build_label = request.build
    inputs_by_path = _index_by_path(inputs)
    if build_label is None:
        inputs_by_build = _group_inputs_by_build(inputs_by_path)
        inputs_by_label = dict(zip(_derive_build_labels(list(inputs_by_build)), inputs_by_build.values(), strict=True))
    elif build_label.strip():
        inputs_by_label = {build_label.strip(): list(inputs_by_path.values())}
    else:
        raise ColemanError("--build is empty. Pass the build's number or name.")
    builds = _read_builds(inputs_by_label)
    if build_label is None:
        builds = _iter_new_builds(builds, stored_jobs, request.variant, removed_keys)
    if not (digest := write_bundle(bundle_path, builds)):
        return []
    record, first_tree, other_count = compute_file_record(bundle_path), inputs[0].tree, len(inputs_by_path) - 1
    source = HistorySource(
        kind="reports",
        sha256=record.sha256,
        size=record.size,
        origin=format_origin(first_tree.origin) + (f" and {other_count} more" if other_count else ""),
        checked="pin" if first_tree.pinned else "unpinned",
        reports=digest,
    )
    return [SourceFile(source, bundle_path, source.origin)]


def _read_builds(inputs_by_label: dict[str, list[DiscoveredInput]]) -> Iterator[BuildReports]:
    with progress.track_task("Collecting reports", len(inputs_by_label)) as advance:
        for label in sorted(inputs_by_label, key=compute_natural_sort_key):
            yield BuildReports(label, [report for item in inputs_by_label[label] for report in _read_reports(item)])
            advance(1)


def _read_reports(item: DiscoveredInput) -> Iterator[tuple[str, ReducedReport]]:
    # The last two components of a path identify its reports in messages, without recording the machine's layout.
    origin = replace_surrogates("/".join(item.tree.origin.rstrip("/").rsplit("/", 2)[-2:]))
    for name in item.member_names:
        member = item.tree.get_member(name)
        if member.size > MAX_REPORT_BYTES:
            path = Path(item.tree.origin, name)
            raise ColemanError(f"{path} exceeds the limit of 1 GiB per report. Capture less test output.")
        with member.open() as stream:
            report = reduce_report(stream)
        yield f"{origin}/{replace_surrogates(name)}" if name else origin, report


def _group_inputs_by_build(inputs_by_path: dict[str, DiscoveredInput]) -> dict[str, list[DiscoveredInput]]:
    """A path is a build, except that the files of one run, as `reports/*.xml` lists them, stand for their directory."""
    paths_by_directory: dict[str, list[str]] = {}
    for path, item in inputs_by_path.items():
        is_candidate = isinstance(item.tree, SingleFile) and not is_integer_label(Path(path).stem)
        paths_by_directory.setdefault(str(Path(path).parent) if is_candidate else path, []).append(path)
    # Each module of a Maven or Gradle build has its own directory of reports.
    are_modules = all(Path(path).match("TEST-*.xml") for path in inputs_by_path) and not any(
        map(is_integer_label, _derive_build_labels(list(paths_by_directory)))
    )
    if are_modules and _are_one_run(list(inputs_by_path.values())):
        return {os.path.commonpath(list(inputs_by_path)): list(inputs_by_path.values())}
    builds: dict[str, list[DiscoveredInput]] = {}
    for directory, paths in paths_by_directory.items():
        items = [inputs_by_path[path] for path in paths]
        builds |= {directory: items} if _are_one_run(items) else {path: [inputs_by_path[path]] for path in paths}
    return builds


def _are_one_run(inputs: Sequence[DiscoveredInput]) -> bool:
    """Separate runs have a test in common."""
    if len(inputs) < 2:
        return False
    seen_names: set[tuple[str, str]] = set()
    for item in inputs:
        names = list_case_names([report.content for _, report in _read_reports(item)])
        if not seen_names.isdisjoint(names):
            return False
        seen_names |= names
    return True


def count_builds(inputs: Sequence[DiscoveredInput]) -> int:
    return len(_group_inputs_by_build(_index_by_path(inputs)))


def _index_by_path(inputs: Sequence[DiscoveredInput]) -> dict[str, DiscoveredInput]:
    return {Path(os.path.abspath(item.tree.origin)).as_posix(): item for item in inputs}  # noqa: PTH100


def _derive_build_labels(paths: list[str]) -> list[str]:
    """Keep the components that differ: `runs/7/report.xml` and `runs/12/report.xml` become 7 and 12."""
    split_paths = [replace_surrogates(path).split("/") for path in paths]
    for end in (0, -1):
        while all(len(components) > 1 and components[end] == split_paths[0][end] for components in split_paths):
            for components in split_paths:
                del components[end]
    labels = ["/".join(components) for components in split_paths]
    stems = [label[:-4] if label.lower().endswith((".xml", ".zip")) else label for label in labels]
    return stems if len(set(stems)) == len(stems) else labels


def _iter_new_builds(
    builds: Iterable[BuildReports], stored_jobs: pl.DataFrame, variant: str | None, removed_keys: Set[str]
) -> Iterator[BuildReports]:
    """A build without --build is identified by the digest of its reports."""
    labels = set(stored_jobs["job"])
    comparable_jobs = stored_jobs.filter((pl.col("variant") == variant).fill_null(True)) if variant else stored_jobs
    stored_digests = dict(comparable_jobs.select("job", "reports").iter_rows())
    labeled_jobs = comparable_jobs.drop_nulls("build_label")
    shard_hashes = labeled_jobs["report_hashes"].explode(empty_as_null=False)
    unmatched_digests = Counter(stored_digests.values())
    seen_digests = set(unmatched_digests)
    for build in builds:
        if unmatched_digests[build.digest] or stored_digests.get(build.label) == build.digest:
            unmatched_digests[build.digest] -= bool(unmatched_digests[build.digest])
            continue
        if get_reports_key(build.digest) in removed_keys:
            progress.report_message(f"The build {build.label} was removed: skipped. Pass --build to add it again.")
            continue
        # Two runs can produce identical reports only if the reports have no timestamp.
        if build.has_timestamp and (build.digest in seen_digests or _contains_reports(shard_hashes, build)):
            continue
        if build.label in labels and is_integer_label(build.label):
            raise ColemanError(
                f"Build {build.label} is stored with other reports. Pass --build {build.label} to add these to it, "
                "or --build with another label."
            )
        build.label = choose_unused_label(build.label, labels)
        labels.add(build.label)
        seen_digests.add(build.digest)
        yield build


def _contains_reports(stored_hashes: pl.Series, build: BuildReports) -> bool:
    hashes = pl.Series(list(map(compute_report_hash, build.digests)), dtype=pl.UInt64)
    return len(stored_hashes) > 0 and hashes.is_in(stored_hashes.implode()).all()


def choose_unused_label(label: str, labels: Set[str]) -> str:
    """Number a label that is in use by the build's position, as in `report#3`."""
    stem = re.sub(r"#[0-9]+$", "", label)
    candidates = chain([label], (f"{stem}#{number}" for number in count(len(labels) + 1)))
    return next(candidate for candidate in candidates if candidate not in labels)
