"""history_source_cache → analytical_parquet → native_parquet."""

from collections.abc import Callable
from functools import partial

import dagster as dg
import polars as pl

from coleman_assets.assets.plots import plot_builds
from coleman_assets.checks import build_validation_check
from coleman_assets.metadata import Metadata, build_image_metadata, build_schema_metadata, build_table_metadata
from coleman_assets.partitions import HISTORIES
from coleman_assets.stored_asset import Step, StoredAsset, StoredResult
from coleman_core.history import validation
from coleman_core.history.importer import acquire_history_sources, export_history
from coleman_core.history.models import HistoryDeclaration, compute_history_identity
from coleman_core.history.native_view import create_native_view
from coleman_core.history.profile import profile_history
from coleman_core.history.repository import (
    History,
    get_declaration_path,
    get_history_directory,
    get_latest_version,
    get_version_directory,
    load_declaration,
    open_history,
    read_latest_version,
)
from coleman_core.history.schemas import HISTORY_COLUMNS
from coleman_core.store.workspace import Workspace

GROUP = "ci_history"
_MAX_LISTED_TESTS = 10


def _build_sources_result(workspace: Workspace, declaration: HistoryDeclaration) -> StoredResult:
    root = get_history_directory(workspace, declaration.name)
    version = get_latest_version(root)
    path = get_version_directory(root, version) if version else get_declaration_path(workspace, declaration.name)

    def build_metadata() -> Metadata:
        pins = pl.DataFrame([source.model_dump(exclude={"crc32", "reports"}) for source in declaration.sources])
        totals = {"bytes": pins["size"].sum(), "generated": declaration.options.generated, "path": path}
        return totals | build_table_metadata("pins", pins.select(column for column in pins if column.count()))

    return StoredResult(compute_history_identity(None, declaration.sources, declaration.options), path, build_metadata)


def _build_analytical_result(history: History) -> StoredResult:
    def build_metadata() -> Metadata:
        counts = history.manifest.counts
        return {
            "dagster/row_count": counts.observed,
            **counts.model_dump(include={"input_rows", "duplicates", "replayable", "jobs"}),
            **counts.outcomes.model_dump(),
            **history.manifest.model_dump(include={"version", "identity"}),
            "generated": history.manifest.generated,
            "path": history.directory,
            **build_table_metadata("excluded", profile_history(history).excluded),
        }

    return StoredResult(history.identity, history.directory, build_metadata)


def _build_native_result(history: History) -> StoredResult:
    def build_metadata() -> Metadata:
        history.verify_parts("native")
        counts, profile = history.manifest.counts, profile_history(history)
        metadata: Metadata = {
            "dagster/row_count": counts.replayable,
            **counts.model_dump(include={"builds", "failing_builds"}),
            "version": history.manifest.version,
            "generated": history.manifest.generated,
            "jobs grouped": history.manifest.grouped,
            "path": create_native_view(history),
        }
        if counts.builds:
            metadata["plot"] = build_image_metadata(plot_builds(profile.builds))
            metadata |= {name: value and round(value, 5) for name, value in profile.summary.items()}
            for column in ("failures", "flips"):
                metadata |= build_table_metadata(f"most {column}", profile.get_top_tests(column, _MAX_LISTED_TESTS))
        return metadata

    return StoredResult(history.identity, history.directory, build_metadata)


def _list_version_results(
    build_result: Callable[[History], StoredResult], workspace: Workspace, name: str
) -> list[StoredResult]:
    return (
        [build_result(read_latest_version(workspace, name))]
        if get_latest_version(get_history_directory(workspace, name))
        else []
    )


def _list_sources_results(workspace: Workspace, name: str) -> list[StoredResult]:
    is_stored = (
        get_latest_version(get_history_directory(workspace, name)) or get_declaration_path(workspace, name).exists()
    )
    return [_build_sources_result(workspace, load_declaration(workspace, name))] if is_stored else []


def _prepare_sources_step(step: Step) -> Callable[[str], StoredResult]:
    return lambda name: _build_sources_result(step.workspace, acquire_history_sources(step.workspace, name))


HISTORY_SOURCE_CACHE = StoredAsset(
    dg.AssetSpec(
        "history_source_cache",
        description="A history's files, checked against their pins. The partition is a history from "
        "`coleman history add`, the preset `hikaricp`, or an RTPTorrent project.",
        group_name=GROUP,
        partitions_def=HISTORIES,
    ),
    directory="histories",
    list_results=_list_sources_results,
    prepare_step=_prepare_sources_step,
    checks=[
        build_validation_check(
            "history_source_pins",
            "Every cached source still has its pinned digest.",
            validation.validate_sources,
            blocking=True,
        )
    ],
)

ANALYTICAL_PARQUET = StoredAsset(
    dg.AssetSpec(
        "analytical_parquet",
        description="Every execution and job that the source recorded, with the reason wherever one is not replayed.",
        deps=[HISTORY_SOURCE_CACHE.key],
        group_name=GROUP,
        kinds={"parquet"},
        metadata=build_schema_metadata(HISTORY_COLUMNS["observations"]),
        partitions_def=HISTORIES,
    ),
    directory="histories",
    list_results=partial(_list_version_results, _build_analytical_result),
    prepare_step=lambda step: lambda name: _build_analytical_result(export_history(step.workspace, name)),
    checks=[
        build_validation_check(
            "conservation",
            "input_rows = observed + duplicates, and observed = replayable + excluded, counted from the files.",
            validation.validate_conservation,
        )
    ],
)

NATIVE_PARQUET = StoredAsset(
    dg.AssetSpec(
        "native_parquet",
        description="The builds that a replay reads. They are published with the analytical files; this step verifies "
        "and profiles them.",
        deps=[ANALYTICAL_PARQUET.key],
        group_name=GROUP,
        kinds={"parquet"},
        metadata=build_schema_metadata(HISTORY_COLUMNS["native"]),
        partitions_def=HISTORIES,
    ),
    directory="histories",
    list_results=partial(_list_version_results, _build_native_result),
    prepare_step=lambda step: lambda name: _build_native_result(open_history(step.workspace, name)),
    checks=[
        build_validation_check(
            "rows",
            "Every version's rows equal those that its cached sources give when they are read again.",
            validation.validate_history,
        )
    ],
)
