"""Audits, as a kind of stored artifact."""

from coleman_core.audit.stored import WRONG_CLASSIFICATION, WRONG_IDENTITY, validate_audit
from coleman_core.store.artifacts import ArtifactKind

AUDITS = ArtifactKind(
    validate=validate_audit, rules=(WRONG_CLASSIFICATION, WRONG_IDENTITY), list_references=lambda workspace, name: ()
)
