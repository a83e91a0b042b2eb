import textwrap
from datetime import UTC, datetime

import pytest

from coleman_core.errors import ColemanError
from coleman_core.evidence.importers.python_metadata import ProjectMetadata, read_project_metadata
from coleman_core.evidence.importers.python_poetry import convert_constraint
from coleman_core.evidence.importers.python_requirements import select_requirements
from coleman_core.evidence.importers.python_versions import list_minor_versions

PEP_621 = """
    [project]
    name = "My_Lib"
    dependencies = ["a>=1"]
    optional-dependencies = { tests = ["my-lib[fast]", "b"], fast = ["c", "my-lib[tests]"], docs = ["d"] }
    [dependency-groups]
    test = ["e", { include-group = "Base" }]
    base = ["f"]
    dev = ["g"]
"""
POETRY = """
    [tool.poetry]
    name = "lib"
    extras = { test = ["b"] }
    [tool.poetry.dependencies]
    python = "^3.9"
    a = { version = "^1.2", python = "<3.11", extras = ["x"] }
    b = { version = "*", optional = true }
    [tool.poetry.group.test.dependencies]
    c = "~2.1.3"
"""
SETUP_CFG = """
    [metadata]
    name = lib
    [options]
    install_requires =
        a  # a comment
    [options.extras_require]
    testing = file: extra.txt
"""
SETUP_PY = """
    raise SystemExit
    BASE = ["a"]
    setuptools.setup(name="lib", version=read(), install_requires=BASE, extras_require={"test": BASE + ["b"]})
"""
TOX_INI = """
    [testenv]
    extras = fast
    deps =
        -r{toxinidir}/ci.txt
        py38: old
"""


def select_from_files(files):
    def read_text(name):
        return textwrap.dedent(files.get(name, ""))

    return select_requirements(read_project_metadata(read_text), read_text, list(files))


@pytest.mark.parametrize(
    ("files", "runtime", "test"),
    [
        ({"pyproject.toml": PEP_621}, ["a>=1"], ["b", "c", "e", "f"]),
        ({"pyproject.toml": POETRY}, ['a[x]<2,>=1.2; python_version < "3.11"'], ["b", "c<2.2,>=2.1.3"]),
        ({"setup.cfg": SETUP_CFG, "extra.txt": "b"}, ["a"], ["b"]),
        ({"setup.py": SETUP_PY}, ["a"], ["a", "b"]),
        ({"setup.py": "setup(extras_require={'fast': 'a'})", "tox.ini": TOX_INI, "ci.txt": "b"}, [], ["a", "b"]),
        ({"requirements.txt": "a==1 \\\n --hash=sha256:0", "requirements-dev.txt": "b\nruff"}, ["a==1"], ["b"]),
        ({"requirements/tests.txt": "-i ignored\n-r base.txt", "requirements/base.txt": "a\n-r tests.txt"}, [], ["a"]),
    ],
    ids=["PEP 621", "Poetry", "setup.cfg", "setup.py", "tox", "development files", "includes"],
)
def test_select_requirements_reads_each_format(files, runtime, test):
    selected = select_from_files(files)
    assert (list(map(str, selected.runtime)), sorted(set(map(str, selected.test)))) == (runtime, test)
    assert selected.unsupported == []


def test_select_requirements_drops_urls_and_paths():
    lines = "a @ https://user:secret@example.invalid/a.zip\n-e git+https://user:secret@example.invalid/b\n./c\nd.zip"
    selected = select_from_files({"requirements-test.txt": lines + "\ne"})
    assert (list(map(str, selected.test)), selected.unsupported) == (["e"], ["a", "a URL", "./c", "d-zip"])


@pytest.mark.parametrize("text", ["[project", "project = 1", "[dependency-groups]\na = [{include-group = 'a'}]"])
def test_read_project_metadata_rejects_an_invalid_file(text):
    with pytest.raises(ColemanError, match=r"pyproject\.toml is invalid"):
        select_from_files({"pyproject.toml": text})


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [
        ("^0.2.3", ">=0.2.3,<0.3"),
        ("^0.0", ">=0.0,<0.1"),
        ("~1", ">=1,<2"),
        ("1.2.*", "==1.2.*"),
        (">= 1.2 < 2", ">=1.2,<2"),
        ("~2.7 || ^3.5", ">=3.5,<4"),
        ("*", ""),
    ],
)
def test_convert_constraint_follows_poetry(constraint, expected):
    assert convert_constraint(constraint) == expected


@pytest.mark.parametrize(
    ("metadata", "version_file", "year", "expected"),
    [
        (ProjectMetadata(), "", 2024, 12),
        (ProjectMetadata(), "", 2015, 8),
        (ProjectMetadata(), "", 2040, 15),
        (ProjectMetadata(), "3.10.4\n", 2024, 10),
        (ProjectMetadata(requires_python=">=3.13.1"), "3.10", 2024, 13),
        (ProjectMetadata(requires_python="<3.11"), "", 2024, 10),
        (ProjectMetadata(classifiers=["Programming Language :: Python :: 3.9"]), "", 2024, 9),
    ],
)
def test_list_minor_versions_prefers_the_newest_version_of_the_time(metadata, version_file, year, expected):
    assert list_minor_versions(metadata, version_file, datetime(year, 6, 1, tzinfo=UTC))[0] == expected


def test_list_minor_versions_rejects_a_python_2_project():
    with pytest.raises(ColemanError, match="requires Python <3"):
        list_minor_versions(ProjectMetadata(requires_python="<3"), "", datetime.now(UTC))
