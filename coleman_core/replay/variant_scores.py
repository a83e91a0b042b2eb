"""A replay's scores for each variant: a leg of a build matrix, or a product of a configurable system."""

import polars as pl

from coleman_core.history.repository import get_history_directory, read_version
from coleman_core.replay.repository import Replay
from coleman_core.replay.result_schema import CONFIG_COLUMNS, SCORE_COLUMNS, TOP_K_SCORE_COLUMNS, build_result_schema
from coleman_core.store.workspace import Workspace


def summarize_variants(workspace: Workspace, replay: Replay) -> pl.DataFrame:
    """Return means over seeds and failing builds, by configuration and variant. It is empty if no job has a variant."""
    manifest, top_k = replay.manifest.history, replay.manifest.settings[0].top_k
    history = read_version(get_history_directory(workspace, manifest.name), manifest.version)
    jobs = history.scan("jobs").select(pl.col("build").cast(pl.Int32), "variant").drop_nulls("build").collect()
    rows = replay.scan() if jobs["variant"].count() else build_result_schema(top_k).to_frame(eager=False)
    score_columns = (*SCORE_COLUMNS, *(TOP_K_SCORE_COLUMNS if top_k else ()))
    return (
        rows.join(jobs.lazy(), on="build")
        .group_by(*CONFIG_COLUMNS, "variant")
        .agg(
            pl.len().alias("builds") // replay.manifest.seeds.count,
            (pl.col("failures") > 0).sum().alias("failing_builds") // replay.manifest.seeds.count,
            pl.col(score_columns).mean(),
        )
        .sort(*CONFIG_COLUMNS, "variant", nulls_last=True)
        .collect()
    )
