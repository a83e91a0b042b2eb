"""Asset checks that run the validators of `coleman validate` on one partition."""

from collections.abc import Callable, Sequence

from coleman_assets.metadata import Metadata
from coleman_assets.stored_asset import CheckOutcome, StoreCheck
from coleman_core.store.findings import Finding
from coleman_core.store.workspace import Workspace

_MAX_LISTED_FINDINGS = 20


def build_validation_check(
    name: str,
    description: str,
    validate: Callable[[Workspace, str], Sequence[Finding]],
    *,
    blocking: bool = False,
    is_implied_by_entry: bool = True,
) -> StoreCheck:
    return StoreCheck(
        name,
        description,
        lambda workspace, key, result: build_outcome(validate(workspace, key)),
        blocking=blocking,
        is_implied_by_entry=is_implied_by_entry,
    )


def build_outcome(findings: Sequence[Finding]) -> CheckOutcome:
    """Each finding is a text entry, which wraps. A table would push the advice out of the window."""
    distinct = sorted(set(findings))
    metadata: Metadata = {"findings": len(distinct)}
    if not distinct:
        return CheckOutcome(passed=True, metadata=metadata)
    metadata["what to do"] = " ".join(dict.fromkeys(finding.advice for finding in distinct))
    for number, finding in enumerate(distinct[:_MAX_LISTED_FINDINGS], 1):
        metadata[f"finding {number}"] = format_finding(finding)
    if len(distinct) > _MAX_LISTED_FINDINGS:
        metadata["truncated"] = f"Only the first {_MAX_LISTED_FINDINGS} findings are shown. Run `coleman validate`."
    path = distinct[0].path.replace("`", "'")  # A description is Markdown.
    return CheckOutcome(
        passed=False, description=f"{distinct[0].id}: `{path}`. {distinct[0].advice}", metadata=metadata
    )


def format_finding(finding: Finding) -> str:
    return f"{finding.id}: {finding.path}: {finding.message}."
