"""The rows of the tables that identify a comparison's inputs: histories, source files and policies."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from coleman_core.comparison.analysis.block_jackknife import find_block_starts
from coleman_core.comparison.analysis.policy_variants import is_learning_policy
from coleman_core.comparison.analysis.replay_data import ReplayData
from coleman_core.comparison.analysis.schemas import HistoryRow, PolicyRow, SourceRow
from coleman_core.history.repository import read_version
from coleman_core.policies import POLICIES


def build_history_rows(datasets: Sequence[ReplayData]) -> Iterator[HistoryRow]:
    for data in datasets:
        manifest, episode_ids = data.history.manifest, data.failing_builds["episode_id"]
        yield HistoryRow(
            *data.history_labels,
            version=manifest.version,
            observed=manifest.counts.observed,
            replayable=manifest.counts.replayable,
            builds=manifest.counts.builds,
            failing_builds=manifest.counts.failing_builds,
            untimed_builds=len(data.failing_builds) - len(data.get_build_values("apfdc", data.focus_budget).builds),
            breakages=episode_ids.n_unique(),
            blocks=len(find_block_starts(episode_ids.to_numpy())),
            grouped=manifest.grouped,
            order=manifest.order,
            overlaps=any(not are_independent([data, other]) for other in datasets if other is not data),
            seeds=data.config.seeds,
            feedback=data.config.feedback,
            identity=manifest.identity,
            content=manifest.content,
            replay=data.replay.identity,
            evidence=manifest.evidence,
            admission=manifest.admission,
            generalization=manifest.generalization,
        )


def build_source_rows(data: ReplayData) -> Iterator[SourceRow]:
    for version in data.history.versions:
        for source in read_version(data.history.root, version).manifest.sources:
            name, checksum = source.member or source.origin, source.reports or source.sha256
            yield SourceRow(*data.history_labels, version, name, source.size, checksum)


def build_policy_rows(datasets: Sequence[ReplayData]) -> Iterator[PolicyRow]:
    for variant in datasets[0].variants:
        setting = variant.settings[datasets[0].focus_budget]
        yield PolicyRow(
            policy=variant.label,
            role=variant.role,
            summary=POLICIES[setting.policy].summary if setting.policy in POLICIES else "a user's own policy",
            parameters=str(setting.labels["parameters"]) if is_learning_policy(setting) else "",
            reward=setting.reward if is_learning_policy(setting) else "",
            version=setting.policy_version,
        )


def are_independent(datasets: Sequence[ReplayData]) -> bool:
    """Return False if two histories share a name, a content digest or a source file: they are then one sample."""
    fingerprints = [
        {
            manifest.name,
            manifest.content,
            *(
                (s.reports or s.sha256, s.member)
                for s in manifest.sources
                if s.kind not in ("commits", "metadata", "function_map")
            ),
        }
        for manifest in (data.history.manifest for data in datasets)
    ]
    return not any(first & second for first, second in combinations(fingerprints, 2))
