"""Builds the subject and any sdists with their own backends, and installs them in ../build/venv."""

from __future__ import annotations

import configparser
import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

# The checkout has no Git metadata, from which these build plugins would compute the version.
VERSION_VARIABLES = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
    "PBR_VERSION",
)
# Calls the PEP 517 hook. Before Python 3.11, `tomli` is one of the build dependencies.
BUILD_PROGRAM = """
import importlib, os, sys
table = {}
if os.path.exists("pyproject.toml"):
    with open("pyproject.toml", "rb") as file:
        table = importlib.import_module("tomllib" if sys.version_info >= (3, 11) else "tomli").load(file)
table = table.get("build-system", {})
sys.path[:0] = map(os.path.abspath, table.get("backend-path", []))
module, _, attribute = table.get("build-backend", "setuptools.build_meta:__legacy__").partition(":")
backend = importlib.import_module(module)
for name in filter(None, attribute.split(".")):
    backend = getattr(backend, name)
backend.build_wheel(sys.argv[1])
"""
# /bin/sh starts the interpreter, because a shebang line cannot hold a long path or a space.
SCRIPT_TEMPLATE = """#!/bin/sh
'''exec' "${{0%/*}}/python" "$0" "$@"
'''
import sys
from {module} import {name}
sys.exit({function}())
"""


def create_environment(directory: Path, libraries: list[Path], system_site_packages: bool = False) -> Path:
    """Create a virtual environment that imports `libraries` in place, and return its site-packages directory."""
    venv.create(directory, system_site_packages=system_site_packages, symlinks=True)
    site_packages = next(directory.glob("lib/*/site-packages"))
    # `addsitedir` also runs the libraries' own .pth files.
    lines = (f"import site; site.addsitedir({str(library)!a})\n" for library in libraries)
    (site_packages / "coleman.pth").write_text("".join(lines))
    for library in libraries:
        install_scripts(library, directory / "bin")
    return site_packages


def install_scripts(library: Path, bin_directory: Path) -> None:
    scripts = {path.name: path.read_bytes() for path in library.glob("*.data/scripts/*") if path.is_file()}
    for name, content in scripts.items():
        if content.startswith(b"#!python"):
            scripts[name] = b"#!/usr/bin/env python\n" + content.partition(b"\n")[2]
    for path in library.glob("*.dist-info/entry_points.txt"):
        parser = configparser.RawConfigParser(delimiters=["="], strict=False)
        parser.optionxform = str
        parser.read(path, "utf-8")
        for section in filter(parser.has_section, ("console_scripts", "gui_scripts")):
            for name, target in parser.items(section):
                module, _, function = (part.strip() for part in target.partition("[")[0].partition(":"))
                text = SCRIPT_TEMPLATE.format(module=module, name=function.partition(".")[0], function=function)
                scripts[name] = text.encode()
    for name, content in scripts.items():
        if not (bin_directory / name).is_symlink():  # The links are the interpreter's.
            (bin_directory / name).write_bytes(content)
            (bin_directory / name).chmod(0o755)


def build_wheel(project: Path, version: str | None, bin_directory: Path, output_directory: Path) -> Path | None:
    """Return None if the build backend fails. `bin_directory` belongs to the environment that has the backend."""
    environment = {**os.environ, "PATH": f"{bin_directory}{os.pathsep}{os.environ['PATH']}"}
    environment.update(dict.fromkeys(VERSION_VARIABLES if version else (), version))
    # Run as a file, so that the checkout's modules do not shadow the backend's dependencies.
    output_directory.mkdir()
    program = output_directory / "build_wheel.py"
    program.write_text(BUILD_PROGRAM)
    had_build_directory = (project / "build").exists()
    if subprocess.call([bin_directory / "python", program, output_directory], cwd=project, env=environment):
        return None
    if not had_build_directory:  # setuptools leaves a second copy of the subject there.
        shutil.rmtree(project / "build", ignore_errors=True)
    return next(output_directory.glob("*.whl"))


def build_sdist(library: Path, bin_directory: Path, directory: Path) -> Path:
    """Return the unpacked wheel. After a failure it is empty, so only the tests that need it fail."""
    project, unpacked = directory / library.name, directory / "unpacked"
    unpacked.mkdir(parents=True)
    shutil.copytree(library, project)
    for path in project.rglob("*"):  # The inputs are read-only.
        path.chmod(path.stat().st_mode | 0o200)
    wheel = build_wheel(project, None, bin_directory, directory / "wheel")
    if wheel:
        install_wheel(wheel, unpacked, unpacked)
    else:
        print(f"The build of the dependency {library.name} failed. Check `build_dependencies`.", file=sys.stderr)
    return unpacked


def install_wheel(wheel: Path, subject: Path, site_packages: Path) -> None:
    """Packages under `subject` stay there, as in an editable install, and gain the files that the build generated."""
    with zipfile.ZipFile(wheel) as archive:
        top_level_names = {name.partition("/")[0] for name in archive.namelist()}
        in_place_names = {name for name in top_level_names if (subject / name).exists()}
        for member in archive.infolist():
            is_in_place = member.filename.partition("/")[0] in in_place_names and not member.filename.endswith(".pth")
            path = Path(archive.extract(member, subject if is_in_place else site_packages))
            if member.external_attr >> 16 & 0o100:
                path.chmod(0o755)


def resolve_paths(search_path: str) -> list[Path]:
    return [Path(entry).resolve() for entry in search_path.split(":") if entry]


def main(job: str, subject: str, libraries: str, build_dependencies: str) -> None:
    options = json.loads(Path(job, "install").read_text("utf-8"))
    build_directory, subject_root = Path("../build").resolve(), Path(subject).resolve()
    create_environment(build_directory / "backend", resolve_paths(build_dependencies))
    bin_directory = build_directory / "backend" / "bin"
    library_roots = [
        build_sdist(library, bin_directory, build_directory / f"sdist-{index}")
        if options["build_sdists"] and (library / "PKG-INFO").is_file()
        else library
        for index, library in enumerate(resolve_paths(libraries))
    ]
    site_packages = create_environment(build_directory / "venv", library_roots, Path(job, "site-packages").exists())
    # .pth files are read in the order of their names, and the subject precedes the libraries.
    (site_packages / "_coleman_subject.pth").write_text(f"import sys; sys.path.append({str(subject_root)!a})\n")
    if options["directory"]:
        project = Path(options["directory"]).resolve()
        wheel = build_wheel(project, options["version"], bin_directory, build_directory / "subject")
        if not wheel:
            sys.exit("The subject's build backend failed. Check `install` and `build_dependencies` in the recipe.")
        install_wheel(wheel, subject_root, site_packages)
        install_scripts(site_packages, build_directory / "venv" / "bin")


if __name__ == "__main__":
    main(*sys.argv[1:])
