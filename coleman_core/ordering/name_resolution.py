"""Resolves the names that a test runner uses to the tests that a history stores."""

from collections import Counter
from dataclasses import dataclass
from unicodedata import normalize

from coleman_core.history.case_names import convert_pytest_node_id, convert_to_junit_name, get_class_name
from coleman_core.ordering.case_statistics import CaseStatistics

type StoredTest = tuple[str, int]  # a stored name, and its occurrence within a build, from 0


@dataclass(frozen=True)
class NameResolver:
    statistics: CaseStatistics
    requested_counts: Counter[str]  # how often the runner listed each name
    are_node_ids: bool  # of pytest, which are otherwise told from other names by their form
    root_prefix: str  # of the absolute paths in the project

    def resolve_tests(self, runner_name: str) -> list[StoredTest]:
        """A name that is listed twice is two tests only if CI has run it twice in one build."""
        count, by_name = self.requested_counts[runner_name], self.statistics.by_name
        return [
            (name, occurrence)
            for name in self._resolve_names(runner_name)
            for occurrence in range(min(count, by_name[name].max_occurrences) if name in by_name else 1)
        ]

    def _resolve_names(self, runner_name: str) -> list[str]:
        manifest, by_name = self.statistics.history.manifest, self.statistics.by_name
        is_by_class, is_from_reports = manifest.options.by == "class", manifest.format == "junit"
        if runner_name not in by_name:
            runner_name = runner_name.removeprefix(self.root_prefix)
        literal_name = normalize("NFC", runner_name)
        convert_name = convert_pytest_node_id if self.are_node_ids else convert_to_junit_name
        name = literal_name if literal_name in by_name else convert_name(runner_name)
        # In a report, the error of a whole class or file has the name of that container, and must not hide its tests.
        # So does a test that is named after its module, but the runner's name tells those apart.
        is_single_test = "::" in name or "::" in runner_name or not is_from_reports
        if name in by_name and not is_by_class and is_single_test:
            return [name]
        for container in (name, name.replace("::", ".")):
            # Skip members that are listed separately, and removed ones, which a policy would rank as overdue.
            members = self.statistics.names_by_container.get(container, [])
            if members := [member for member in members if member == name or member not in self.requested_counts]:
                return sorted(self.statistics.filter_current_names(members))
        if skipped_members := self.statistics.skipped_names_by_container.get(name):
            return sorted(skipped_members)
        if is_by_class:
            return [get_class_name(name)]
        # A new test's random key depends on its name, so use the name that it will be stored under.
        return [name if is_from_reports else literal_name]
