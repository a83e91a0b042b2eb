"""The recipe keys of a fix commit in a Java project, from its POMs if it has any."""

import posixpath
from pathlib import Path, PurePosixPath
from typing import Any

from coleman_core.errors import ColemanError
from coleman_core.evidence.importers.fix_commit import FixCommit
from coleman_core.evidence.importers.maven_pom import ModulePom
from coleman_core.evidence.importers.maven_reactor import (
    BuildPlan,
    format_jar_name,
    omit_empty_values,
    pin_jar,
    read_required_jdk,
)
from coleman_core.harnesses.junit import DEFAULT_JDK_VERSION, format_jdk_image
from coleman_core.sources.git import escape_pattern
from coleman_core.sources.maven_resolver import MavenResolver, open_maven_resolver
from coleman_core.sources.spec import FileSelection
from coleman_core.store.workspace import Workspace

_BUGGY_JAR_DIRECTORY = "target/dependency"
_LTS_VERSIONS = (8, 11, 17, 21, DEFAULT_JDK_VERSION)


def build_recipe_keys(workspace: Workspace, commit: FixCommit) -> dict[str, Any]:
    poms = (str(directory / "pom.xml") for directory in reversed(PurePosixPath(commit.source_path).parents))
    if not (ancestor_poms := [pom for pom in poms if pom in commit.fixed_tree]):
        return _build_keys_without_pom(commit)
    checkout_directory = _write_pom_tree(commit, commit.fixed)
    with open_maven_resolver(workspace, commit.scratch_directory / "maven") as resolver:
        jdk_version = commit.request.java or DEFAULT_JDK_VERSION
        plan = _plan_build(commit, resolver, checkout_directory, ancestor_poms, jdk_version)
        if not commit.request.java and (release_level := _get_release_level(plan)):
            # Each JDK activates other profiles, which may in turn need a newer JDK.
            for jdk_version in [version for version in _LTS_VERSIONS if version >= release_level] or [release_level]:
                plan = _plan_build(commit, resolver, checkout_directory, ancestor_poms, jdk_version)
                if _get_required_jdk(workspace, plan) <= jdk_version:
                    break
        buggy_jars = _list_buggy_jars(commit, resolver, plan, ancestor_poms, jdk_version)
    return _build_keys_from_plan(workspace, commit, plan, buggy_jars, jdk_version)


def _write_pom_tree(commit: FixCommit, revision: str) -> Path:
    """Write the XML files that may be POMs. Any other file is empty, since a profile tests only whether it exists."""
    directory = commit.scratch_directory.resolve() / f"checkout-{revision}"
    tree = commit.repository.list_tree(revision)
    paths = {path for path in tree if not {"", "..", ".mvn"} & set(path.split("/"))}
    for path in paths:
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).touch()
    for member in commit.repository.iter_members(revision, FileSelection(include=["*pom*.xml"])):
        if member.name in paths:
            (directory / member.name).write_bytes(member.read_bytes())
    return directory


def _load_modules(
    resolver: MavenResolver, checkout_directory: Path, ancestor_poms: list[str], jdk_version: int
) -> list[ModulePom]:
    """Use the outermost of `ancestor_poms` whose modules include the innermost."""
    for root_pom in ancestor_poms:
        loaded_modules = resolver.load_modules(checkout_directory / root_pom, jdk_version)
        modules = [ModulePom(module, checkout_directory) for module in loaded_modules]
        if any(pom.directory == posixpath.dirname(ancestor_poms[-1]) for pom in modules):
            break
    return modules


def _list_buggy_jars(
    commit: FixCommit, resolver: MavenResolver, plan: BuildPlan, ancestor_poms: list[str], jdk_version: int
) -> list[str]:
    """List the jars that the buggy subject depends on and the fix does not, such as a version that the fix replaces."""
    buggy_poms = [pom for pom in ancestor_poms if pom in commit.buggy_tree]
    if not buggy_poms or not _changes_pom(commit):
        return []
    modules = _load_modules(resolver, _write_pom_tree(commit, commit.buggy), buggy_poms, jdk_version)
    module_keys = {pom.module.key for pom in modules}
    compiled_directories = {pom.directory for pom in plan.compiled_modules.values()}
    jars = (
        dependency.coordinates
        for pom in modules
        if pom.directory in compiled_directories
        for dependency in resolver.collect_dependencies(pom.module)
        if dependency.scope not in ("test", "system") and dependency.extension == "jar"
        if dependency.key not in module_keys and dependency.coordinates not in plan.jars
    )
    return list(dict.fromkeys(jars))


def _changes_pom(commit: FixCommit) -> bool:
    return any(posixpath.basename(path) == "pom.xml" for path in commit.changed_paths)


def _plan_build(
    commit: FixCommit, resolver: MavenResolver, checkout_directory: Path, ancestor_poms: list[str], jdk_version: int
) -> BuildPlan:
    modules = _load_modules(resolver, checkout_directory, ancestor_poms, jdk_version)
    changed_modules = [pom for pom in modules if pom.directory == posixpath.dirname(ancestor_poms[-1])]

    def has_tests(pom: ModulePom, paths: list[str]) -> bool:
        directories = tuple(f"{directory}/" for directory in pom.list_source_directories("test"))
        return any(path.startswith(directories) and path in commit.fixed_tree for path in paths)

    all_paths = list(commit.fixed_tree)
    if requested := commit.request.tests:
        candidates = [
            pom for pom in modules if has_tests(pom, [path for path in all_paths if path.startswith(requested)])
        ]
    else:
        candidates = [pom for pom in (*changed_modules, *modules) if has_tests(pom, commit.changed_paths)]
        candidates += [pom for pom in (*changed_modules, *modules) if has_tests(pom, all_paths)]
    for candidate in candidates:
        plan = BuildPlan(commit, resolver, modules, candidate, jdk_version)
        if requested or changed_modules[0].module.key in plan.compiled_modules:
            return plan
    raise ColemanError(f"No Maven module has tests for {commit.source_path}. Name a test directory with --tests.")


def _get_release_level(plan: BuildPlan) -> int:
    flags = (flag for compilation in plan.compilations.values() for flag in compilation.get("flags", ()))
    return max(map(int, filter(str.isdecimal, flags)), default=0)


def _get_required_jdk(workspace: Workspace, plan: BuildPlan) -> int:
    """JDK 8 has no option of the module system, and no --release."""
    options = [flag for compilation in plan.compilations.values() for flag in compilation.get("flags", ())]
    options += plan.tested_module.build_surefire_keys()[0]["jvm_options"]
    minimum_version = 9 if any(option.startswith("--") for option in options) else 8
    return max(minimum_version, _get_release_level(plan), *(read_required_jdk(workspace, jar) for jar in plan.jars))


def _build_keys_from_plan(
    workspace: Workspace, commit: FixCommit, plan: BuildPlan, buggy_jars: list[str], jdk_version: int
) -> dict[str, Any]:
    surefire_keys, omitted_options = plan.tested_module.build_surefire_keys()
    limitations = [f"The JVM option {option} is omitted." for option in omitted_options]
    limitations += [
        f"The plug-in {plugin} of {key} does not run."
        for key, pom in plan.compiled_modules.items()
        for plugin in pom.list_code_generators()
    ]
    if _changes_pom(commit):
        limitations.append("The fix changes a POM. Both roles use the fix's test dependencies and configuration.")
    framework = {jar for jar in plan.jars if jar.startswith(("junit:junit:", "org.junit."))}
    dependencies = [pin_jar(workspace, jar) for jar in sorted(plan.jars - framework)]
    default_encoding = {} if _is_utf8(commit) else {"encoding": "ISO-8859-1"}
    # Only the buggy role's checkout has these files, and there they precede the fix's versions.
    buggy_entries = [f"./{_BUGGY_JAR_DIRECTORY}/{format_jar_name(jar)}" for jar in buggy_jars]
    compilations = [
        omit_empty_values(default_encoding | keys | {"class_path": buggy_entries + keys.get("class_path", [])})
        for keys in plan.compilations.values()
    ]
    return omit_empty_values(
        {
            "harness": "junit",
            "image": format_jdk_image(jdk_version),
            "limitations": limitations,
            **commit.build_checkouts(commit.find_source_root()),
            "fixture": _build_fixture(commit, plan),
            "maven_build": omit_empty_values(surefire_keys) | {"compilations": compilations},
            "dependencies": dependencies + commit.pin_requested_dependencies(),
            "overlays": [
                pin_jar(workspace, jar) | {"role": "buggy", "target": _BUGGY_JAR_DIRECTORY} for jar in buggy_jars
            ],
            "framework": [pin_jar(workspace, jar) for jar in sorted(framework)],
        }
    )


def _build_fixture(commit: FixCommit, plan: BuildPlan) -> dict[str, Any]:
    """Select each test directory of the fix, unless it contains a directory of the subject."""
    directories: dict[bool, list[str]] = {False: [], True: []}
    for compilation in plan.compilations.values():
        resources = [resource["directory"] for resource in compilation.get("resources", ())]
        directories[compilation.get("tests", False)] += compilation["sources"] + resources
    directories[False] += [
        source for pom in plan.compiled_modules.values() for source in pom.list_source_directories("main")
    ]
    test_directories = [
        directory
        for directory in (*directories[True], posixpath.join(plan.tested_module.directory, "src/test"))
        if not any(PurePosixPath(other).is_relative_to(directory) for other in directories[False] if other)
    ]
    roots = plan.tested_module.list_source_directories("test")
    root = next(root for root in roots if any(path.startswith(f"{root}/") for path in commit.fixed_tree))
    return commit.build_source(commit.fixed, root=root, include=sorted(map(escape_pattern, {root, *test_directories})))


def _build_keys_without_pom(commit: FixCommit) -> dict[str, Any]:
    source_root = commit.find_source_root()
    module_prefix = source_root.partition("src/")[0] if "src/" in source_root else ""
    if not (test_root := commit.find_test_root(module_prefix)):
        raise ColemanError(f"No test directory was detected in {commit.request.fix}. Name it with --tests.")
    dependencies = [
        commit.build_source(commit.fixed, root=directory)
        for directory in (f"{module_prefix}src/{scope}/resources" for scope in ("main", "test"))
        if any(path.startswith(f"{directory}/") for path in commit.fixed_tree)
    ] + commit.pin_requested_dependencies()
    return omit_empty_values(
        {
            "harness": "junit",
            "image": commit.request.java and format_jdk_image(commit.request.java),
            "encoding": not _is_utf8(commit) and "ISO-8859-1",
            **commit.build_checkouts(source_root),
            "fixture": commit.build_source(commit.fixed, root=test_root),
            "dependencies": dependencies,
        }
    )


def _is_utf8(commit: FixCommit) -> bool:
    members = commit.repository.iter_members(commit.fixed, FileSelection(include=["*.java"]))
    return all(data.decode(errors="ignore").encode() == data for data in (member.read_bytes() for member in members))
