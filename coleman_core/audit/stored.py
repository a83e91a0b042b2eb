"""Audits in the store, as `audits/AUDIT/complete.json`. The name is a digest, so equal audits are stored once."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from coleman_core import __version__
from coleman_core.audit.models import Audit, AuditCounts, CaseResult
from coleman_core.store.artifacts import ManifestFile, publish_artifact
from coleman_core.store.digests import digest_json
from coleman_core.store.documents import Document, encode_document
from coleman_core.store.findings import Finding, Rule, collect_findings
from coleman_core.store.identifiers import list_visible_names
from coleman_core.store.workspace import Workspace

_RERUN_ADVICE = "Move the audit's directory out of the store, and run `coleman audit` again."
WRONG_IDENTITY = Rule("audit.identity", "An audit's directory name is not the digest of its verdicts.", _RERUN_ADVICE)
WRONG_CLASSIFICATION = Rule(
    "audit.classification",
    "An audit's results or counts differ from those recomputed from its verdicts.",
    _RERUN_ADVICE,
)


class AuditManifest(Document):
    audit: Audit
    results: tuple[CaseResult, ...]
    counts: AuditCounts
    untested: tuple[str, ...]
    ok: bool
    package_version: str


AUDIT_MANIFEST = ManifestFile("complete.json", AuditManifest)


@dataclass(frozen=True)
class StoredAudit:
    directory: Path
    audit: Audit


def build_audit_manifest(audit: Audit, package_version: str) -> AuditManifest:
    return AuditManifest(
        audit=audit,
        results=tuple(case.result for case in audit.cases),
        counts=audit.counts,
        untested=tuple(audit.untested),
        ok=audit.ok,
        package_version=package_version,
    )


def compute_audit_identity(audit: Audit) -> str:
    return digest_json(audit.model_dump(mode="json", exclude_defaults=True))[:20]


def publish_audit(workspace: Workspace, audit: Audit) -> StoredAudit:
    directory = _get_audits_directory(workspace) / compute_audit_identity(audit)
    publish_artifact(workspace, directory, AUDIT_MANIFEST, lambda _: build_audit_manifest(audit, __version__))
    return read_audit(directory)


def list_audit_directories(workspace: Workspace) -> list[Path]:
    """No file is read."""
    root = _get_audits_directory(workspace)
    return [root / name for name in list_visible_names(root) if (root / name).is_dir()]


def read_audit(directory: Path) -> StoredAudit:
    """Recompute the results from the stored verdicts, and require the stored bytes."""
    path = directory / AUDIT_MANIFEST.name
    manifest = AUDIT_MANIFEST.read(directory)
    WRONG_IDENTITY.require(
        directory.name == compute_audit_identity(manifest.audit),
        path,
        "the directory name is not the digest of the verdicts",
    )
    matches = encode_document(build_audit_manifest(manifest.audit, manifest.package_version)) == path.read_bytes()
    WRONG_CLASSIFICATION.require(matches, path, "the results do not match the verdicts")
    return StoredAudit(directory, manifest.audit)


def validate_audit(workspace: Workspace, name: str) -> list[Finding]:
    return collect_findings(partial(read_audit, _get_audits_directory(workspace) / name))


def _get_audits_directory(workspace: Workspace) -> Path:
    return workspace.output / "audits"
