"""`coleman audit`: runs the store's validators on one mutated copy of the fixture store for each case."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from coleman_core import progress
from coleman_core.artifact_kinds import list_rules
from coleman_core.audit.cases import Case, audit
from coleman_core.audit.controls import CONTROLS, Control
from coleman_core.audit.faults import FAULTS
from coleman_core.audit.fixture_store import build_fixture_store, create_isolated_workspace
from coleman_core.audit.models import Audit
from coleman_core.audit.mutators import Fault, find_first_path, get_entry_directory, remove_path
from coleman_core.audit.stored import StoredAudit, publish_audit
from coleman_core.progress import AdvanceCallback
from coleman_core.store.findings import Finding
from coleman_core.store.publish import create_staging_directory
from coleman_core.store.workspace import Workspace
from coleman_core.validation import validate_store


class ValidationTarget(NamedTuple):
    workspace: Workspace
    mutated_path: Path | None = None


def audit_validators(workspace: Workspace) -> StoredAudit:
    """Read none of the workspace's data. A failed audit is also stored and returned."""
    with create_staging_directory(workspace.temporary) as scratch_directory:
        fixture = create_isolated_workspace(scratch_directory / "fixture")
        with progress.track_task("Building a store to audit"), progress.use_reporter(None):
            build_fixture_store(fixture)
        return publish_audit(workspace, audit_fixture_store(fixture, scratch_directory / "case", FAULTS, CONTROLS))


def audit_fixture_store(
    fixture: Workspace, case_directory: Path, faults: Sequence[Fault], controls: Mapping[str, Control]
) -> Audit:
    with progress.track_task("Auditing", len(faults) + len(controls)) as advance, progress.use_reporter(None):
        return audit(
            _validate_target,
            _generate_cases(fixture, create_isolated_workspace(case_directory / "home"), faults, controls, advance),
            list_rules(),
        )


def _generate_cases(
    fixture: Workspace,
    copy: Workspace,
    faults: Sequence[Fault],
    controls: Mapping[str, Control],
    advance: AdvanceCallback,
) -> Iterator[Case[ValidationTarget]]:
    """Yield the controls last, so that they fail if a fault has modified `fixture` itself."""
    baseline = ValidationTarget(fixture)
    copy.home.mkdir(parents=True)
    for fault in faults:
        _sync_hard_links(str(fixture.home), str(copy.home))
        fault.mutate(path := find_first_path(copy.output, fault.path_pattern))
        yield Case(fault.name, baseline, ValidationTarget(copy, get_entry_directory(path)), fault.expects)
        advance(1)
    for name, control in controls.items():
        shutil.rmtree(copy.home.parent)
        shutil.copytree(fixture.home, copy.home, symlinks=True)
        result = control(copy)
        yield Case(name, baseline, ValidationTarget(result if isinstance(result, Workspace) else copy))
        advance(1)


def _sync_hard_links(original: str, copy: str) -> None:
    """Make `copy` a tree of hard links to `original`. This reverts a fault much faster than a new copy."""
    expected, existing = ({entry.name: entry for entry in os.scandir(directory)} for directory in (original, copy))
    for name, entry in list(existing.items()):
        if name not in expected or not _is_reusable(entry, expected[name]):
            remove_path(Path(existing.pop(name)))
    for name, entry in expected.items():
        if entry.is_dir():
            if name not in existing:
                Path(copy, name).mkdir()
            _sync_hard_links(entry.path, f"{copy}/{name}")
        elif name not in existing:
            os.link(entry, f"{copy}/{name}", follow_symlinks=False)


def _is_reusable(entry: os.DirEntry[str], expected: os.DirEntry[str]) -> bool:
    if entry.is_dir() and expected.is_dir():
        return True
    return os.path.samestat(entry.stat(follow_symlinks=False), expected.stat(follow_symlinks=False))


def _validate_target(target: ValidationTarget) -> list[Finding]:
    """Validate the mutated entry first, which is faster. Only validation of the entire store can accept."""
    workspace, mutated_path = target
    findings = validate_store(workspace, [str(mutated_path)]).findings if mutated_path and mutated_path.exists() else []
    return findings or validate_store(workspace).findings
