"""Validation rules and findings. Every rejection of stored data goes through a `Rule`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from coleman_core.errors import ColemanError

RESTORE_ADVICE = "Restore the file from a backup, or move its directory out of the store and create it again."


@dataclass(frozen=True, order=True)
class Finding:
    id: str
    path: str
    message: str
    advice: str = field(default=RESTORE_ADVICE, compare=False)


class RuleViolationError(ColemanError):
    """Stored data violates a rule."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding

    def __str__(self) -> str:
        return f"{self.finding.path}: {self.finding.message} [{self.finding.id}]. {self.finding.advice}"


@dataclass(frozen=True)
class Rule:
    """Declare a rule beside its check, and list it in an `ArtifactKind`. The ID is public and never changes."""

    id: str
    description: str
    advice: str = RESTORE_ADVICE

    def create_violation(self, path: Path, message: str) -> RuleViolationError:
        return RuleViolationError(Finding(self.id, str(path), message, self.advice))

    def require(self, condition: bool, path: Path, message: str) -> None:
        if not condition:
            raise self.create_violation(path, message)


def collect_findings(*checks: Callable[[], object]) -> list[Finding]:
    """Run every check, so that one corrupt file does not hide another. Each finding is listed once."""
    findings = []
    for check in checks:
        try:
            check()
        except RuleViolationError as violation:
            findings.append(violation.finding)
    return list(dict.fromkeys(findings))
