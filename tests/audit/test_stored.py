import json

import pytest

from coleman_core import __version__
from coleman_core.audit.cases import audit
from coleman_core.audit.models import Audit
from coleman_core.audit.stored import (
    build_audit_manifest,
    list_audit_directories,
    publish_audit,
    read_audit,
    validate_audit,
)
from coleman_core.store.documents import encode_document
from coleman_core.store.findings import RuleViolationError
from tests.audit.calibration import OBLIGATIONS, VALIDATORS, generate_cases
from tests.support import flip_byte


def test_build_audit_manifest_reproduces_the_stored_bytes_from_verdicts(workspace):
    audits = [audit(validator, generate_cases(), OBLIGATIONS) for validator in VALIDATORS.values()]
    directories = [publish_audit(workspace, result).directory for result in audits]
    assert list_audit_directories(workspace) == sorted(directories)
    for result, directory in zip(audits, directories, strict=True):
        data = (directory / "complete.json").read_bytes()
        verdicts = Audit.model_validate_json(json.dumps(json.loads(data)["audit"]))
        assert encode_document(build_audit_manifest(verdicts, __version__)) == data
        assert read_audit(directory).audit == result and validate_audit(workspace, directory.name) == []


def test_publish_audit_is_idempotent_and_never_overwrites_a_corrupt_manifest(workspace):
    result = audit(VALIDATORS["correct"], generate_cases())
    stored = publish_audit(workspace, result)
    assert publish_audit(workspace, result) == stored and list_audit_directories(workspace) == [stored.directory]
    flip_byte(stored.directory / "complete.json", 2)
    with pytest.raises(RuleViolationError, match="broken-seal"):
        publish_audit(workspace, result)
