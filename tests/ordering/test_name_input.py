import subprocess
import sys

import pytest

from coleman_core.errors import ColemanError
from coleman_core.ordering.name_input import parse_test_names

NODE_IDS = ["test_a.py::test_a[a: b]", "test_a.py::test_b"]


def list_tests(directory, *options):
    source = "import pytest, warnings\nwarnings.warn('a::b')\n@pytest.mark.parametrize('x', ['a: b'])\n"
    (directory / "test_a.py").write_text(source + "def test_a(x): pass\ndef test_b(): pass\n")
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "--co", *options]
    return parse_test_names(subprocess.run(command, cwd=directory, capture_output=True).stdout)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["-q"], NODE_IDS),
        (["-q", "--color=yes", "-k", "test_b"], NODE_IDS[1:]),
        (["-q", "-k", "nothing"], []),
        (["-qq"], ["test_a.py"]),
    ],
)
def test_parse_test_names_keeps_only_the_ids_in_pytests_output(tmp_path, options, expected):
    assert list_tests(tmp_path, *options) == expected


def test_parse_test_names_keeps_a_file_that_pytest_cannot_collect(tmp_path):
    (tmp_path / "test_b.py").write_text("import missing_module")
    assert list_tests(tmp_path, "-q") == [*NODE_IDS, "test_b.py"]


def test_parse_test_names_rejects_pytests_tree(tmp_path):
    with pytest.raises(ColemanError, match="--collect-only -q"):
        list_tests(tmp_path)


@pytest.mark.parametrize(("data", "cause"), [(b"a\nb\xfc\n", "Line 2 .* not UTF-8"), (b"a\0b\0", "NUL")])
def test_parse_test_names_rejects_invalid_bytes(data, cause):
    with pytest.raises(ColemanError, match=cause):
        parse_test_names(data)
