"""Orders a real test run: its shard, its order and its budget."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from coleman_core import progress
from coleman_core.errors import ColemanError
from coleman_core.history.git_changes import find_git_changes
from coleman_core.history.models import ChangedPath
from coleman_core.history.repository import (
    History,
    get_history_directory,
    get_latest_version,
    list_history_names,
    open_history,
)
from coleman_core.ordering.budget import MAX_WAIT_BUILDS, is_due, select_within_budget
from coleman_core.ordering.case_statistics import CaseStatistics
from coleman_core.ordering.change_impact import ChangeImpact
from coleman_core.ordering.name_input import count_names
from coleman_core.ordering.options import OrderOptions
from coleman_core.ordering.ranked_tests import RankedTest
from coleman_core.ordering.ranking import Ranker
from coleman_core.ordering.sharding import Shard, get_shard_key, read_shard_durations, select_shard
from coleman_core.ordering.source_digests import SourceTree
from coleman_core.simulation.renames import list_renames
from coleman_core.simulation.run_config import Budget
from coleman_core.store.workspace import Workspace

_MAX_LISTED_NAMES = 100


class Ordering(NamedTuple):
    tests: list[RankedTest]  # first to last
    excluded_tests: list[RankedTest]  # by the budget
    build_count: int  # that the policy learned from
    shard_key: str | None = None  # of the history's version

    @property
    def overdue_names(self) -> list[str]:
        """The tests that the budget left out although they are due, or have never run."""
        return [test.name for test in self.excluded_tests if is_due(test) or test.idle_builds is None]


def order_tests(workspace: Workspace, history_name: str, names: Any, /, **keywords: Any) -> Ordering:
    """Return each non-blank name once. `names` is one name or an iterable; `keywords` are `OrderOptions`.

    With `missing_ok` and no such history, return all names in their input order.
    """
    return Prioritizer(workspace, history_name, OrderOptions.parse(**keywords)).order_tests(count_names(names))


class Prioritizer:
    """Everything that does not depend on the names is cached, so the plug-in computes it while pytest collects."""

    def __init__(
        self, workspace: Workspace, history_name: str, options: OrderOptions, *, is_live: bool = False
    ) -> None:
        """`is_live` is for the plug-in: names are node IDs, and changes are found by Git and the function map."""
        self._workspace, self._history_name, self._options, self._is_live = workspace, history_name, options, is_live
        # Before the history is opened, so that invalid options fail on the first build.
        self._spec = options.build_run_spec()
        self._budget = None if options.budget is None else Budget.parse(options.budget)
        self._shard = None if options.shard is None else Shard.parse(options.shard)
        if options.changes is not None and options.since is not None:
            raise ColemanError("Pass either --changes or --since, not both.")
        if options.shard_key and not self._shard:
            raise ColemanError("A shard key needs a shard. Specify one as I/N.")
        self.source_tree = SourceTree(options.directory)
        self._rankers: dict[tuple[ChangedPath, ...], Ranker] = {}

    @cached_property
    def history(self) -> History | None:
        workspace, name = self._workspace, self._history_name
        if get_latest_version(get_history_directory(workspace, name.partition(":")[0])):
            return open_history(workspace, name)
        message = f"There is no history {name!r} (stored: {', '.join(list_history_names(workspace)[:20]) or 'none'})"
        if not self._options.missing_ok:
            raise ColemanError(f"{message}. Check the name and COLEMAN_HOME or, for a first build, pass --missing-ok.")
        progress.report_message(f"{message}, so the tests keep their order.")
        return None

    @cached_property
    def change_impact(self) -> ChangeImpact:
        return ChangeImpact(self.history.list_function_maps(self._workspace) if self.history else [], self.source_tree)

    @cached_property
    def _declared_changes(self) -> Sequence[ChangedPath] | None:
        options = self._options
        if options.changes is not None:
            # It loads Arrow, which would delay the plug-in's first test.
            from coleman_core.history.changed_files import normalize_changes, read_path_list

            if isinstance(options.changes, str | Path):
                return read_path_list(Path(options.changes), str(options.changes))
            return normalize_changes((ChangedPath(str(path)) for path in options.changes), "The changes")
        if options.since is None and not self._is_live:
            return None
        known_commits = set(self.history.scan("jobs").select("commit").collect().to_series()) if self.history else set()
        return find_git_changes(options.directory, None if options.since == "auto" else options.since, known_commits)

    def find_changes(self, names: Collection[str]) -> tuple[ChangedPath, ...]:
        """The function map supplies the changes where Git cannot, and the renames that were not staged."""
        changes = {change.path: change for change in self._declared_changes or ()}
        if self._is_live:
            for change in self.change_impact.list_changed_files({name.partition("::")[0] for name in names}):
                if change.old_path or self._declared_changes is None:
                    changes[change.path] = change
        return tuple(changes.values())

    def get_ranker(self, history: History, names: Collection[str]) -> Ranker:
        if (changes := self.find_changes(names)) not in self._rankers:
            next_changes = [(history.manifest.counts.builds + 1, *change) for change in changes]
            stored_changes = history.read_changes()
            all_changes = pl.concat([stored_changes, pl.DataFrame(next_changes, stored_changes.schema, orient="row")])
            statistics = CaseStatistics(history, list_renames(all_changes))
            has_map = self._spec.config.policy == "adaptive" and (self._is_live or self.change_impact.has_entries)
            self._rankers[changes] = Ranker(
                self._workspace,
                self._spec,
                self._options.seed,
                statistics,
                all_changes,
                self.change_impact,
                sorts_by_tier=has_map,
                are_node_ids=self._is_live,
                root_prefix=f"{self._options.directory.absolute()}{os.sep}",
            )
        return self._rankers[changes]

    def order_tests(self, name_counts: Counter[str], indivisible_files: Collection[str] = ()) -> Ordering:
        history = self.history
        if self._shard:
            name_counts = self._select_shard(self._shard, name_counts, indivisible_files)
        if history is None:
            self.find_changes(name_counts)  # Invalid changes fail on the first build too.
            return Ordering([RankedTest(name, None, 0, "there is no history") for name in name_counts], [], 0)
        ranked = self.get_ranker(history, name_counts).rank_names(name_counts)
        kept_names = select_within_budget(ranked, self._budget) if self._budget and ranked else name_counts
        ordering = Ordering(
            [test for test in ranked if test.name in kept_names],
            [test for test in ranked if test.name not in kept_names],
            history.manifest.counts.builds,
            get_shard_key(history),
        )
        _report_exclusions(ordering)
        return ordering

    def _select_shard(
        self, shard: Shard, name_counts: Counter[str], indivisible_files: Collection[str]
    ) -> Counter[str]:
        key = self._options.shard_key
        durations = read_shard_durations(self.history, key, name_counts, self._is_live) if key else {}
        if self.history and not key:
            progress.report_message(
                "The shards have equal numbers of tests. To balance them by duration, give every machine one shard "
                f"key, such as this history's: {get_shard_key(self.history)}."
            )
        selected = select_shard(name_counts, durations, shard, indivisible_files)
        return Counter({name: count for name, count in name_counts.items() if name in selected})


def _report_exclusions(ordering: Ordering) -> None:
    if excluded_count := len(ordering.excluded_tests):
        progress.report_message(
            f"The budget leaves out {excluded_count:,} of {excluded_count + len(ordering.tests):,} tests."
        )
    if names := ordering.overdue_names:
        more = f", and {len(names) - _MAX_LISTED_NAMES:,} more" if len(names) > _MAX_LISTED_NAMES else ""
        progress.report_message(
            f"These have never run, or not in {MAX_WAIT_BUILDS} builds, and do not fit: "
            f"{', '.join(names[:_MAX_LISTED_NAMES])}{more}. Raise the budget, or run the remainder."
        )
