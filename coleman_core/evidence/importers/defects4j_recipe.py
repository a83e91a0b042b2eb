"""Builds one Defects4J bug's recipe. Both roles are the fixed commit, and a patch turns one into the buggy version."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from coleman_core.errors import ColemanError
from coleman_core.evidence.checkout import select_patched_paths
from coleman_core.evidence.importers.defects4j_classpath import select_framework, select_jars
from coleman_core.evidence.importers.defects4j_project import Bug, Project, read_text
from coleman_core.evidence.importers.java_index import JavaFile, parse_java_file
from coleman_core.sources.git import apply_patch, escape_pattern
from coleman_core.store.publish import create_staging_directory, publish_bytes
from coleman_core.store.workspace import Workspace

# The conditions under which Defects4J records its triggers.
_CONDITIONS = {"harness": "junit", "image": "eclipse-temurin:11-jdk", "timezone": "America/Los_Angeles"}
_BUILD_FILE_NAMES = ("maven-build.xml", "build.xml", "pom.xml")
_JAVAC_ENCODING = re.compile(r'<javac\b[^>]*?\bencoding="([\w-]+)"')
_STRIP_COUNTS = (1, 0, 2)


@dataclass(frozen=True)
class _Revision:
    project: Project
    commit: str
    source_root: str
    test_root: str

    @cached_property
    def blob_ids(self) -> dict[str, str]:
        """The object ID of each regular file, by its path."""
        return {path: blob_id for path, (mode, blob_id) in self.tree.items() if mode.startswith("100")}

    @cached_property
    def tree(self) -> dict[str, tuple[str, str]]:
        return self.project.repository.list_tree(self.commit)

    @cached_property
    def module_root(self) -> str:
        """The directory that has the source root's `src`, which is the top in a single-module project."""
        return self.source_root.partition("/src/")[0] if "/src/" in self.source_root else ""

    def read_files(self, paths: list[str]) -> dict[str, bytes]:
        blob_ids = {path: self.blob_ids[path] for path in paths if path in self.blob_ids}
        blobs = self.project.repository.read_blobs(self.commit, set(blob_ids.values()))
        return {path: blobs[blob_id] for path, blob_id in blob_ids.items()}

    def list_paths(self, directory: str, suffix: str = "") -> list[str]:
        prefix = f"{directory}/"
        return [path for path in self.blob_ids if path.startswith(prefix) and path.endswith(suffix)]

    def read_java_files(self, directory: str) -> list[JavaFile]:
        if not (paths := self.list_paths(directory, ".java")):
            raise ColemanError(f"The commit {self.commit} has no Java file in {directory}. Check dir-layout.csv.")
        return self.project.java_index.read_files(self.commit, (self.blob_ids[path] for path in paths))

    def build_source(self, root: str, include: Sequence[str] = (), exclude: Sequence[str] = ()) -> dict[str, object]:
        """Symlinks are excluded, since one to a directory would keep the whole trial from being planned."""
        prefixes = tuple(f"{directory}/" for directory in include or [root])
        links = [path for path in self.tree.keys() - self.blob_ids.keys() if path.startswith(prefixes)]
        patterns = {"include": include, "exclude": [*exclude, *links]}
        source = {"git": self.project.repository.origin, "commit": self.commit, "root": root}
        return {**source, **{key: sorted(map(escape_pattern, paths)) for key, paths in patterns.items() if paths}}


def build_recipe_values(workspace: Workspace, project: Project, bug: Bug, recipe_directory: Path) -> dict[str, Any]:
    """Raise `ColemanError` with the reason if the bug cannot be set up."""
    if not re.fullmatch(r"[0-9a-f]{40}", bug.fixed_revision):
        raise ColemanError(f"The revision {bug.fixed_revision} is not a Git commit. Write this recipe by hand.")
    revision = _Revision(project, bug.fixed_revision, *project.get_layout(bug))
    sources, tests = revision.read_java_files(revision.source_root), revision.read_java_files(revision.test_root)
    triggers = project.list_triggers(bug)
    patches, patched_paths = _verify_patches(workspace, revision, bug)
    build_files = _read_build_files(revision, bug)
    generated_files = _list_generated_files(revision, build_files.get("pom.xml", ""))

    framework = select_framework(project.shared_jars)
    own_packages = {file.package for file in (*sources, *tests, *generated_files.values())}
    imports = set[str]().union(*(file.imported_packages for file in (*sources, *tests))) - own_packages
    jars, missing_packages = select_jars(
        project.java_index,
        [*_extract_committed_jars(revision, recipe_directory), *project.jars, *project.shared_jars],
        build_files.values(),
        imports.difference(*map(project.java_index.list_jar_packages, framework)),
    )
    missing_packages = {package for package in missing_packages if not package.startswith(("junit.", "org.junit"))}
    if missing := sorted(set[str]().union(*(file.imported_packages & missing_packages for file in sources))):
        raise ColemanError(
            f"The sources import {', '.join(missing):.200}, which no jar of the checkout has. "
            f"Add the jar to {project.directory / 'lib'}, or write this recipe by hand."
        )

    relevant_classes = project.list_relevant_classes(bug)
    subject = revision.build_source(
        revision.source_root, _list_subject_paths(revision, patched_paths), [revision.test_root]
    )
    resource_roots = (re.sub(r"/java$", "/resources", root) for root in (revision.source_root, revision.test_root))
    values = {
        "schema_version": 1,
        "id": bug.id,
        "project": project.name,
        "fault": bug.id,
        "fault_origin": "Defects4J",
        **_CONDITIONS,
        "encoding": _select_encoding([*sources, *tests], build_files),
        "limitations": missing_packages and [f"No jar has {', '.join(sorted(missing_packages))}, which tests import."],
        "known_triggers": triggers,
        "select_tests": relevant_classes
        and sorted({*relevant_classes, *(test.partition("::")[0] for test in triggers)}),
        "exclude_tests": project.list_excluded_tests(bug),
        "buggy": subject,
        "fixed": subject,
        "fixture": revision.build_source(root=revision.test_root),
        "overlays": [
            {"path": str(path), "target": posixpath.join(revision.source_root, *file.package.split("."))}
            for path, file in generated_files.items()
        ],
        "patches": patches,
        "dependencies": [
            *(
                revision.build_source(root=root)
                for root in resource_roots
                if root.endswith("/resources") and revision.list_paths(root)
            ),
            *({"path": str(jar)} for jar in jars),
        ],
        "framework": [{"path": str(jar)} for jar in framework],
    }
    return {key: value for key, value in values.items() if value}


def _list_subject_paths(revision: _Revision, patched_paths: list[str]) -> list[str]:
    """Select the directories that contain the two roots. Whole checkouts would take tens of gigabytes of cache."""
    prefix = f"{revision.module_root}/".lstrip("/")
    roots = (revision.source_root, revision.test_root)
    directories = {
        prefix + root.removeprefix(prefix).partition("/")[0] if root.startswith(prefix) else root for root in roots
    }
    prefixes = tuple(f"{directory}/" for directory in directories)
    return [*directories, *(path for path in patched_paths if not path.startswith(prefixes))]


def _verify_patches(workspace: Workspace, revision: _Revision, bug: Bug) -> tuple[list[dict[str, Any]], list[str]]:
    """Apply the patches to a copy of their files. Return those that apply, and the paths that they change."""
    source_patch = revision.project.directory / "patches" / f"{bug.number}.src.patch"
    candidates = [*revision.project.list_compile_patches(bug), (source_patch, False)]
    paths = select_patched_paths(revision.blob_ids, "\n".join(read_text(path) for path, _ in candidates))
    originals, patches = revision.read_files([path for path in paths if ".." not in path.split("/")]), []
    with create_staging_directory(workspace.temporary) as directory:
        for name, data in originals.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(data)
        for patch_path, is_optional in candidates:
            problems = []
            for strip in _STRIP_COUNTS:
                if not (problem := apply_patch(directory, patch_path, strip)):
                    role = {"role": "buggy"} if patch_path == source_patch else {}
                    patches.append({"path": str(patch_path), "strip": strip, **role})
                    break
                problems.append(problem)
            else:
                if not is_optional:
                    raise ColemanError(f"{patch_path} does not apply ({problems[0]:.200}). Correct that patch.")
        return patches, [
            name
            for name, data in originals.items()
            if not (directory / name).is_file() or (directory / name).read_bytes() != data
        ]


def _read_build_files(revision: _Revision, bug: Bug) -> dict[str, str]:
    """Return each build file's text by its name, in order of precedence."""
    directory = revision.project.directory
    paths = [posixpath.join(revision.module_root, name) for name in _BUILD_FILE_NAMES]
    committed = {
        posixpath.basename(path): data.decode(errors="replace") for path, data in revision.read_files(paths).items()
    }
    generated = {
        str(path): read_text(path) for path in sorted(directory.glob(f"build_files/{bug.fixed_revision}/*.xml"))
    }
    project_file = directory / f"{revision.project.name}.build.xml"
    return generated | committed | {str(project_file): read_text(project_file, is_optional=True)}


def _list_generated_files(revision: _Revision, pom: str) -> dict[Path, JavaFile]:
    """They are stored by the POM's version, without their package directories."""
    match = re.search(r"<version>([\w.-]+?)(?:-SNAPSHOT)?</version>", re.sub(r"(?s)<parent>.*?</parent>", "", pom))
    paths = revision.project.directory.glob(f"generated_sources/{match[1]}/**/*.java") if match else ()
    return {path: parse_java_file(path.read_bytes()) for path in sorted(paths)}


def _extract_committed_jars(revision: _Revision, recipe_directory: Path) -> list[Path]:
    """A recipe can put a local jar on the class path, but not one inside a commit."""
    jars = {
        path: recipe_directory / "jars" / revision.blob_ids[path] / posixpath.basename(path)
        for path in revision.list_paths(posixpath.join(revision.module_root, "lib"), ".jar")
    }
    for path, data in revision.read_files([path for path, jar in jars.items() if not jar.exists()]).items():
        publish_bytes(jars[path], data)
    return list(jars.values())


def _select_encoding(files: list[JavaFile], build_files: dict[str, str]) -> str:
    declared = next((match[1] for text in build_files.values() if (match := _JAVAC_ENCODING.search(text))), "UTF-8")
    is_decodable = declared.upper().replace("-", "") != "UTF8" or all(file.is_utf8 for file in files)
    return declared if is_decodable else "ISO-8859-1"
