"""Ranks the names that a runner lists, by the policy and by what each test entered."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from coleman_core import progress
from coleman_core.ordering.case_statistics import CaseStatistics
from coleman_core.ordering.change_impact import ChangeImpact, Impact
from coleman_core.ordering.name_resolution import NameResolver, StoredTest
from coleman_core.ordering.next_build import NextBuildOrder, order_next_build
from coleman_core.ordering.ranked_tests import Evidence, RankedTest, Tier, sort_by_tier
from coleman_core.simulation.run_config import RunSpec
from coleman_core.store.workspace import Workspace

_MIN_REPORTED_SIMILARITY = 0.1


@dataclass(frozen=True)
class Ranker:
    workspace: Workspace
    spec: RunSpec
    seed: int
    statistics: CaseStatistics
    changes: pl.DataFrame  # the history's, and the next build's
    change_impact: ChangeImpact
    sorts_by_tier: bool
    are_node_ids: bool
    root_prefix: str

    @cached_property
    def _impacts(self) -> dict[str, Impact]:
        return self.change_impact.compute_impacts()

    @cached_property
    def _unchanged_paths(self) -> set[str]:
        return self.change_impact.list_unchanged_paths()

    def prepare(self) -> None:
        """Do the work that needs no names: read the statistics, and bring the policy's checkpoint up to date."""
        _ = self._impacts, self._unchanged_paths, self.statistics.skipped_names
        if self.statistics.by_name and self.spec.is_builtin:
            self._order_stored_names([next(iter(self.statistics.by_name))])

    def rank_names(self, name_counts: Counter[str]) -> list[RankedTest]:
        resolver, by_name = (
            NameResolver(self.statistics, name_counts, self.are_node_ids, self.root_prefix),
            self.statistics.by_name,
        )
        tests_by_name = {name: resolver.resolve_tests(name) for name in name_counts}
        # Several names can resolve to one stored class. They share its rank, and divide its duration.
        name_counts_by_test = Counter(test for tests in tests_by_name.values() for test in tests)
        indices = {test: index for index, test in enumerate(name_counts_by_test)}
        next_build = self._order_stored_names([name for name, _ in indices])
        shares = [1 / count for count in name_counts_by_test.values()]
        ranked = [
            self._describe_name(name, tests, [indices[test] for test in tests], next_build, shares)
            for name, tests in tests_by_name.items()
        ]
        if ranked and not any(name in by_name for name, _ in indices):
            example = f" Its names look like {min(by_name)!r}, and these like {ranked[0].name!r}." if by_name else ""
            progress.report_message(
                f"{self.statistics.history.name} contains none of these tests, so they keep their order.{example}"
            )
            return [test._replace(tier=Tier.OTHER) for test in ranked]
        ranks = {index: rank for rank, index in enumerate(next_build.order)}
        ranked.sort(key=lambda test: min(ranks[indices[stored]] for stored in tests_by_name[test.name]))
        return sort_by_tier(ranked, list(name_counts))

    def _order_stored_names(self, names: Sequence[str]) -> NextBuildOrder:
        return order_next_build(self.workspace, self.statistics.history, names, self.spec, self.seed, self.changes)

    def _describe_name(
        self, name: str, tests: list[StoredTest], indices: list[int], next_build: NextBuildOrder, shares: list[float]
    ) -> RankedTest:
        stored_names, by_name = {stored for stored, _ in tests}, self.statistics.by_name
        known = [by_name[stored] for stored in stored_names if stored in by_name]
        skipped_names = self.statistics.skipped_names
        is_skipped = all(stored in skipped_names for stored in stored_names)
        last_build = max((each.last_build for each in known), default=0)
        # An error of a whole file is over once the file's tests have run again.
        current = [
            by_name[each]
            for each in stored_names
            if each in by_name and ("::" in each or by_name[each].last_build == last_build)
        ]
        impacts = [self._impacts[stored] for stored in stored_names if stored in self._impacts]
        evidence = Evidence(
            failure_count=sum(each.failure_count for each in known),
            failed_last_run=any(each.last_failed_build == each.last_build for each in current),
            # In a file that is unchanged since it last ran, an unknown test was only filtered out or never reached.
            is_new=not (known or is_skipped or name.partition("::")[0] in self._unchanged_paths),
            has_run=bool(known),
            is_skipped=is_skipped,
            has_changed_file=any(next_build.has_changed_file[index] for index in indices),
            has_similar_path=any(next_build.similarities[index] >= _MIN_REPORTED_SIMILARITY for index in indices),
            impact=min(
                impacts,
                key=lambda impact: (Evidence(impact=impact).explain()[0], -impact.weight, impact.target),
                default=None,
            ),
        )
        durations = [seconds * shares[index] for index in indices if (seconds := next_build.seconds[index]) is not None]
        idle_builds = self.statistics.history.manifest.counts.builds - last_build if known else None
        tier, reason = evidence.explain()
        return RankedTest(
            name,
            sum(durations) if durations else None,
            evidence.failure_count,
            reason,
            min(map(skipped_names.__getitem__, stored_names)) if is_skipped else idle_builds,
            tier if self.sorts_by_tier else max(tier, Tier.OTHER),
            evidence.impact.weight if evidence.impact else 0.0,
        )
