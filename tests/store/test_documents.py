import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coleman_core.errors import ColemanError
from coleman_core.store import documents
from coleman_core.store.documents import Document, encode_document, encode_with_checksum, read_document
from coleman_core.store.findings import RuleViolationError


class Note(Document):
    text: str
    counts: dict[str, int]


NOTE = Note(text="é", counts={"a": 1})


def read_finding_id(path, data):
    path.write_bytes(data)
    with pytest.raises(RuleViolationError) as exception_info:
        read_document(path, Note)
    assert exception_info.value.finding.path == str(path)
    return exception_info.value.finding.id


@given(text=st.text(), counts=st.dictionaries(st.text(), st.integers()))
def test_encode_document_round_trips_and_ignores_key_order(tmp_path, text, counts):
    note = Note(text=text, counts=counts)
    (tmp_path / "note").write_bytes(encode_document(note))
    assert read_document(tmp_path / "note", Note) == note
    assert encode_document(Note(text=text, counts=dict(reversed(counts.items())))) == encode_document(note)


def test_read_document_rejects_every_bit_flip_and_truncation(tmp_path):
    data = encode_document(NOTE)
    for offset in range(len(data)):
        assert read_finding_id(tmp_path / "note", data[:offset])
        for bit in range(8):
            assert read_finding_id(
                tmp_path / "note", data[:offset] + bytes([data[offset] ^ 1 << bit]) + data[offset + 1 :]
            )


@pytest.mark.parametrize("version", [{}, {"schema_version": 2}, {"schema_version": True}, {"schema_version": "1"}])
def test_read_document_rejects_a_missing_or_unknown_schema_version(tmp_path, version):
    assert (
        read_finding_id(tmp_path / "note", encode_with_checksum({"text": "", "counts": {}} | version))
        == "store.unknown-schema"
    )


@pytest.mark.parametrize("fields", [{"extra": 1}, {"counts": {"a": 1.5}}, {"counts": {"a": True}}, {"text": None}])
def test_read_document_validates_fields_despite_a_valid_checksum(tmp_path, fields):
    assert (
        read_finding_id(tmp_path / "note", encode_with_checksum(NOTE.model_dump() | fields)) == "store.invalid-document"
    )


@pytest.mark.parametrize("data", [b"[]", b"null", b'{"a":NaN}', b"[" * 100_000, b"\xff\xfe\x00"], ids=range(5))
def test_read_document_rejects_data_that_is_not_a_json_object(tmp_path, data):
    assert read_finding_id(tmp_path / "note", data) == "store.unreadable-document"


def test_read_document_detects_an_edited_value_by_checksum(tmp_path):
    edited = json.loads(encode_document(NOTE)) | {"text": "other"}
    assert read_finding_id(tmp_path / "note", json.dumps(edited).encode()) == "store.broken-seal"


def test_encode_document_and_read_document_enforce_the_size_limit(tmp_path, monkeypatch):
    data = encode_document(NOTE)
    monkeypatch.setattr(documents, "MAX_DOCUMENT_BYTES", len(data) - 1)
    with pytest.raises(ColemanError, match="limit"):
        encode_document(NOTE)
    assert read_finding_id(tmp_path / "note", data) == "store.unreadable-document"
