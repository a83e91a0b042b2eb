import pytest

from tests.public_interface import support


@pytest.fixture(autouse=True)
def pin_file(tmp_path, monkeypatch):
    monkeypatch.delenv("COLEMAN_PIN", raising=False)
    monkeypatch.setattr(support, "PIN_DIRECTORY", tmp_path)
    support.add_pins(tmp_path / "example.txt", {"show": support.list_key_paths({"rows": [{"name": 1}]})})


def test_assert_pinned_accepts_additions():
    support.assert_pinned("example", {"show": ["rows", "rows.name", "rows.size"], "list": ["rows"]})


@pytest.mark.parametrize("names", [{"show": ["rows"]}, {"show": ["rows", "rows.id"]}, {"view": ["rows", "rows.name"]}])
def test_assert_pinned_rejects_removals_and_renames(names):
    with pytest.raises(AssertionError, match=r"removed or renamed: .*rows\.name"):
        support.assert_pinned("example", names)
