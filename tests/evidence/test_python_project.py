"""`faults new` for Python projects, against a package index on loopback."""
# ruff: noqa: F811 (the imported fixtures are also parameters)

import hashlib
import io
import sys
import zipfile

import pytest

from coleman_core.api import Coleman
from coleman_core.errors import ColemanError
from coleman_core.evidence.cells import find_cell
from coleman_core.evidence.importers.fix_commit import RecipeRequest
from coleman_core.evidence.importers.git_commit import write_recipe
from coleman_core.evidence.importers.python_resolver import MACHINE
from coleman_core.sources.installed import iter_installed_members, list_installed_dependencies
from tests.evidence.support import commit_files, need_registries, run_git
from tests.sources.conftest import delays, online, server, user_home  # noqa: F401
from tests.sources.servers import FileHandler
from tests.support import snapshot_files

MINOR_VERSION = sys.version_info.minor
BACKEND = """
import os, pathlib, zipfile

def build_wheel(directory):
    version = os.environ["SETUPTOOLS_SCM_PRETEND_VERSION"]
    with zipfile.ZipFile(f"{directory}/lib-{version}-py3-none-any.whl", "w") as wheel:
        wheel.write("src/lib/__init__.py", "lib/__init__.py")
        wheel.writestr("lib/_version.py", f"VERSION = {version!r}")
        wheel.writestr(f"lib-{version}.dist-info/METADATA", f"Name: lib\\nVersion: {version}")
        wheel.writestr(f"lib-{version}.dist-info/entry_points.txt", "[console_scripts]\\nlib-cli = lib:main")
"""
INSTALLED_SUITE = """
    import importlib.metadata, importlib.util, subprocess, sys
    import helper, lib._version

    def test_version(): assert lib._version.VERSION == importlib.metadata.version("lib") == "1.2.3"
    def test_script(): assert subprocess.check_output(["lib-cli"]) == b"42\\n"
    def test_isolation(): assert not importlib.util.find_spec("backend")
    def test_empty_environment(): subprocess.run([sys.executable, "-c", "import lib, helper"], env={}, check=True)
"""


@pytest.fixture
def publish_wheel(server, monkeypatch):
    """Point pip's configuration at an index that has pytest, and return a function that adds a wheel to it."""
    monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{server.server_port}/simple")
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    # uv then downloads a whole wheel for its metadata, and not ranges of it.
    monkeypatch.setattr(FileHandler, "do_HEAD", lambda handler: handler.send_body(405, {}), raising=False)

    def add_wheel(name, version, files=(), *, year=2020, tag="py3-none-any", metadata=""):
        buffer, filename = io.BytesIO(), f"{name}-{version}-{tag}.whl"
        with zipfile.ZipFile(buffer, "w") as wheel:
            header = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            for path, content in {f"{name}-{version}.dist-info/METADATA": header + metadata, **dict(files)}.items():
                wheel.writestr(path, content)
        digest, page = hashlib.sha256(buffer.getvalue()).hexdigest(), f"/simple/{name}/"
        upload_time = f' data-upload-time="{year}-01-01T00:00:00Z"' if year else ""
        link = f'<a href="/{filename}#sha256={digest}"{upload_time}>{filename}</a>'
        server.files |= {f"/{filename}": buffer.getvalue(), page: server.files.get(page, b"") + link.encode()}
        return digest

    members = iter_installed_members(list_installed_dependencies("pytest"))
    add_wheel("pytest", "9", {member.name: member.read_bytes() for member in members if "-info/" not in member.name})
    return add_wheel


def create_recipe(workspace, directory, files, **options):
    commit_files(directory, {"src/lib/__init__.py": "def main(): print(41)", "tests/test_it.py": ""} | files)
    run_git(directory, "tag", "v1.2.3")
    commit_files(directory, {"src/lib/__init__.py": "def main(): print(42)"})
    request = RecipeRequest(str(directory), "HEAD", **{"python": f"python3.{MINOR_VERSION}"} | options)
    return find_cell(workspace, write_recipe(workspace, request)[0])


def run_trial(workspace, cell):
    coleman = Coleman(workspace.home, sandbox=workspace.settings.sandbox, image=workspace.settings.image, fetch=True)
    coleman.run_trial("t", cell.recipe.id)
    return {test.partition("::")[2]: pair for test, pair in coleman.pairs("t").select("test", "pair").rows()}


def list_releases(sources):
    return [source.pypi for source in sources]


def test_faults_new_pins_wheels_and_the_sandbox_installs_the_subject(online, tmp_path, publish_wheel, server):
    publish_wheel("backend", "1", {"backend.py": BACKEND})
    publish_wheel("helper", "1", {"helper.py": ""}, metadata="Requires-Dist: lib\nRequires-Dist: indirect\n")
    publish_wheel("helper", "2", year=2999)
    publish_wheel("indirect", "1")
    pyproject = """
        build-system = { requires = ["backend"], build-backend = "backend" }
        project = { name = "lib", dependencies = ["helper"] }
    """
    cell = create_recipe(online, tmp_path / "lib", {"pyproject.toml": pyproject, "tests/test_it.py": INSTALLED_SUITE})
    assert list_releases(cell.recipe.dependencies) == ["helper==1", "indirect==1"]
    assert list_releases(cell.recipe.build_dependencies) == ["backend==1"]
    assert run_trial(online.override_settings(sandbox="process"), cell) == {
        "test_version": "both_pass",
        "test_script": "expected",
        "test_isolation": "both_pass",
        "test_empty_environment": "both_pass",
    }
    address = f"127.0.0.1:{server.server_port}".encode()
    assert not [path for path in online.home.rglob("*") if path.is_file() and address in path.read_bytes()]


def test_faults_new_selects_the_binary_wheel_of_the_interpreter(online, tmp_path, publish_wheel):
    tags = ["py3-none-any", *(f"cp3{minor}-cp3{minor}-manylinux2014_{MACHINE}" for minor in (10, 11))]
    digests = [publish_wheel("fast", "1", {"tag": tag}, tag=tag) for tag in tags]
    files = {"requirements.txt": "fast", ".python-version": "3.10"}
    recipe = create_recipe(online, tmp_path / "lib", files, python=None).recipe
    assert [source.sha256 for source in recipe.dependencies] == [digests[1]]
    assert (recipe.python, recipe.wheel_platform) == ("python3.10", f"Linux {MACHINE}")


def test_faults_new_pins_tomli_for_a_commit_that_predates_it(online, tmp_path, publish_wheel, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2018-01-01T00:00:00Z")
    publish_wheel("backend", "1")
    publish_wheel("tomli", "1", year=2021)
    files = {"pyproject.toml": 'build-system = { requires = ["backend"], build-backend = "backend" }'}
    recipe = create_recipe(online, tmp_path / "lib", files, python=None).recipe
    assert (recipe.python, list_releases(recipe.build_dependencies)) == ("python3.8", ["backend==1", "tomli==1"])


def test_faults_new_resolves_from_an_index_without_upload_times(online, tmp_path, publish_wheel):
    publish_wheel("helper", "1", year=None)
    recipe = create_recipe(online, tmp_path / "lib", {"requirements.txt": "helper"}).recipe
    assert list_releases(recipe.dependencies) == ["helper==1"]


def test_faults_new_lets_a_requested_release_override_the_project(online, tmp_path, publish_wheel):
    publish_wheel("helper", "2", year=2999)
    cell = create_recipe(online, tmp_path / "lib", {"requirements.txt": "helper<2"}, dependencies=["helper==2"])
    assert list_releases(cell.recipe.dependencies) == ["helper==2"]


def test_faults_new_records_a_test_requirement_without_a_release(online, tmp_path, publish_wheel):
    publish_wheel("helper", "1")
    recipe = create_recipe(online, tmp_path / "lib", {"requirements-test.txt": "absent\nhelper"}).recipe
    assert list_releases(recipe.dependencies) == ["helper==1"]
    assert recipe.limitations == ["The requirement absent could not be pinned."]


LOCK_FILES = {
    "uv.lock": """
        package = [
            { name = "lib", source = { editable = "." } },
            { name = "helper", version = "1", resolution-markers = ["python_full_version >= '3.9'"] },
            { name = "helper", version = "2", resolution-markers = ["python_full_version < '3.9'"] },
            { name = "indirect", version = "1" },
        ]
    """,
    "poetry.lock": """
        package = [
            { name = "Helper", version = "1", markers = { main = "sys_platform == 'linux'" } },
            { name = "Helper", version = "2", markers = "sys_platform == 'win32'" },
            { name = "indirect", version = "1", markers = "extra == 'all'" },
        ]
    """,
    "pylock.toml": """
        packages = [
            { name = "helper", version = "1", marker = "'test' in dependency_groups" },
            { name = "indirect", version = "1" },
            { name = "unused", version = "1" },
        ]
    """,
}


@pytest.mark.parametrize("name", LOCK_FILES)
def test_faults_new_takes_versions_from_the_lock_file(online, tmp_path, publish_wheel, name):
    for version in "123":
        publish_wheel("helper", version, metadata="Requires-Dist: indirect\n")
        publish_wheel("indirect", version)
    recipe = create_recipe(online, tmp_path / "lib", {"requirements.txt": "helper", name: LOCK_FILES[name]}).recipe
    assert (list_releases(recipe.dependencies), recipe.limitations) == (["helper==1", "indirect==1"], [])


def test_faults_new_records_a_locked_version_that_the_requirements_exclude(online, tmp_path, publish_wheel):
    for version in "12":
        publish_wheel("helper", version)
    files = {"requirements.txt": "helper>1", "uv.lock": LOCK_FILES["uv.lock"]}
    recipe = create_recipe(online, tmp_path / "lib", files).recipe
    assert recipe.limitations == ["uv.lock has helper 1, but 2 is pinned."]


def test_faults_new_rejects_an_invalid_lock_file(online, tmp_path, publish_wheel):
    with pytest.raises(ColemanError, match=r"uv\.lock is invalid"):
        create_recipe(online, tmp_path / "lib", {"uv.lock": "package = [1]"})


def publish_sdist(server, name, version, files):
    buffer, filename = io.BytesIO(), f"{name}-{version}.zip"
    with zipfile.ZipFile(buffer, "w") as sdist:
        for path, content in files.items():
            sdist.writestr(f"{name}-{version}/{path}", content)
    digest, page = hashlib.sha256(buffer.getvalue()).hexdigest(), f"/simple/{name}/"
    link = f'<a href="/{filename}#sha256={digest}" data-upload-time="2020-01-01T00:00:00Z">{filename}</a>'
    server.files |= {f"/{filename}": buffer.getvalue(), page: server.files.get(page, b"") + link.encode()}


@pytest.mark.parametrize(
    "metadata_files",
    [
        {"PKG-INFO": "Requires-Dist: indirect\nRequires-Dist: absent; extra == 'all'"},
        {"PKG-INFO": "", "helper.egg-info/requires.txt": "[:python_version > '3']\nindirect\n[all]\nabsent"},
    ],
)
def test_an_sdist_is_resolved_as_text_and_built_in_the_sandbox(online, tmp_path, publish_wheel, server, metadata_files):
    backend = f"""
import pathlib, zipfile
def build_wheel(directory):
    pathlib.Path({str(tmp_path / "built")!r}).touch()
    with zipfile.ZipFile(directory + "/helper-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("helper.py", "import indirect; ANSWER = 42")
"""
    publish_wheel("backend", "1", {"backend.py": backend})
    publish_wheel("indirect", "1", {"indirect.py": ""})
    pyproject = 'build-system = { requires = ["backend"], build-backend = "backend" }'
    for version in "12":
        publish_sdist(server, "helper", version, {"pyproject.toml": pyproject} | metadata_files)
    suite = "import helper, lib\ndef test_it(capsys): lib.main(); assert int(capsys.readouterr().out) == helper.ANSWER"
    cell = create_recipe(online, tmp_path / "lib", {"requirements.txt": "helper<2", "tests/test_it.py": suite})
    assert list_releases(cell.recipe.dependencies) == ["helper==1", "indirect==1"]
    assert not (tmp_path / "built").exists()
    assert run_trial(online.override_settings(sandbox="process"), cell) == {"test_it": "expected"}


def test_faults_new_rejects_a_requirement_without_any_release(online, tmp_path, publish_wheel):
    with pytest.raises(ColemanError, match=r"cannot be resolved.*helper"):
        create_recipe(online, tmp_path / "lib", {"requirements.txt": "helper"})
    assert snapshot_files(online.home) == {}


def test_faults_new_keeps_the_address_of_a_failing_index_out_of_its_message(online, tmp_path, publish_wheel, server):
    server.responses += [(400, {})] * 10
    with pytest.raises(ColemanError, match="could not query the package index") as error:
        create_recipe(online, tmp_path / "lib", {})
    assert "127.0.0.1" not in str(error.value)


def test_faults_new_needs_fetch_for_a_project_with_requirements(workspace, tmp_path):
    with pytest.raises(ColemanError, match=r"requirement helper.*--fetch"):
        create_recipe(workspace, tmp_path / "lib", {"requirements.txt": "helper"})


def test_faults_new_finds_a_subproject_and_all_its_test_directories(workspace, tmp_path):
    tests = ["sub/pkg/a/tests/test_a.py", "sub/pkg/test_b.py", "sub/conftest.py"]
    others = ["sub/pyproject.toml", "sub/pkg/__init__.py", "sub/pkg/testing/tools.py", "other/tests/test_c.py"]
    commit_files(tmp_path / "lib", dict.fromkeys([*tests, *others], ""))
    commit_files(tmp_path / "lib", {"sub/pkg/source/module.py": ""})
    recipe = find_cell(workspace, write_recipe(workspace, RecipeRequest(str(tmp_path / "lib"), "HEAD"))[0]).recipe
    assert (recipe.fixed.root, recipe.fixture.root) == ("sub", "sub")
    assert list(filter(recipe.fixture.includes_path, tests + others)) == tests


def test_faults_new_keeps_source_modules_with_test_names_out_of_the_fixture(workspace, tmp_path):
    sources = ["src/lib/tests.py", "src/lib/test_utils.py"]
    recipe = create_recipe(workspace, tmp_path / "lib", dict.fromkeys(sources, "")).recipe
    assert (recipe.fixture.root, recipe.fixture.include) == ("tests", ["tests"])


@pytest.mark.parametrize(
    ("python", "build_configuration"),
    [
        (
            "python3.8",
            'build-system = { requires = ["setuptools", "setuptools-scm"], build-backend = "setuptools.build_meta" }\n'
            'tool.setuptools_scm.version_file = "src/lib/_version.py"',
        ),
        (
            "python3.11",
            'build-system = { requires = ["hatchling", "hatch-vcs"], build-backend = "hatchling.build" }\n'
            'tool.hatch = { version.source = "vcs", build.hooks.vcs.version-file = "src/lib/_version.py" }',
        ),
    ],
    ids=["setuptools-scm", "hatch-vcs"],
)
def test_real_backends_build_the_subject_in_a_container(docker_workspace, tmp_path, python, build_configuration):
    need_registries()
    project = (
        '[project]\nname = "lib"\ndynamic = ["version"]\ndependencies = ["markupsafe"]\nscripts.lib-cli = "lib:main"'
    )
    suite = INSTALLED_SUITE.replace("helper", "markupsafe._speedups").replace(".VERSION", ".version")
    files = {"pyproject.toml": f"{build_configuration}\n{project}", "tests/test_it.py": suite}
    cell = create_recipe(docker_workspace.override_settings(fetch=True), tmp_path / "lib", files, python=python)
    assert sorted(run_trial(docker_workspace, cell).values()) == [*["both_pass"] * 3, "expected"]
