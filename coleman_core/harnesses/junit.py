"""JUnit 3.8.1 to 6, on JDK 8 and later."""

import re

from coleman_core.harnesses.base import CommonOptions, ShellWord
from coleman_core.harnesses.junit_maven import MavenBuild, format_maven_properties
from coleman_core.sources.spec import SourceSpec

DEFAULT_JDK_VERSION = 25
# The runner takes the first for the agent.
_JACOCO = {
    "org.jacoco:org.jacoco.agent:0.8.16:runtime": "37ae2f374ad77e85c59c6e5b46565226c3ac3cb460ac19de0bcb844ac2f43e33",
    "org.jacoco:org.jacoco.core:0.8.16": "5d2db23c5d698e5645f47f07d1b6019ccd03e15cc933d60d1d4e798ac6bd1f84",
    "org.ow2.asm:asm:9.11.1": "ae4e6e10d59d0a1500317764b21881ad883f8550e33c66e6142f7032c6fb566c",
    "org.ow2.asm:asm-commons:9.11.1": "6a5095ec53726156a78b2cd2efd45bc4e877754eca7c234f61224a53d6bfa661",
    "org.ow2.asm:asm-tree:9.11.1": "2b15c3c1b288a9fad3bb2cd6d988ba9521554914ed1f2a2029141fa3f483154a",
}


class JUnitOptions(CommonOptions):
    encoding: ShellWord | None = None
    maven_build: MavenBuild | None = None


OPTIONS_MODEL: type[CommonOptions] = JUnitOptions

# A JVM decodes paths with the system's locale. Where that fails, a valid role would be stored as not compiling.
_PROBE_SCRIPT = """
command -v javac >/dev/null || { echo 'no javac' >&2; exit 1; }
if pwd -P | LC_ALL=C grep -q '[^ -~]' && [ "$(locale charmap 2>/dev/null)" != UTF-8 ]; then
    echo "Java needs COLEMAN_TEMPORARY set to an ASCII path, as $LC_ALL is no installed UTF-8 locale" >&2; exit 1
fi
java --full-version 2>/dev/null || java -fullversion 2>&1
"""
# The adapters are left to each role, because they compile against its version of JUnit.
_PRECOMPILE_SCRIPT = """
mkdir -p junit/classes && javac -J-XX:+UseSerialGC -J-XX:TieredStopAtLevel=1 -nowarn -g -proc:none -encoding UTF-8 \\
    -cp junit/classes -d junit/classes ../inputs/source/junit/*.java ../inputs/source/junit/compiler/*.java >&2 &&
    jar c0M junit
"""


def format_jdk_image(jdk_version: int) -> str:
    return f"eclipse-temurin:{jdk_version}-jdk"


def get_default_image(options: JUnitOptions) -> str:
    return format_jdk_image(DEFAULT_JDK_VERSION)


def get_default_framework(options: JUnitOptions) -> list[SourceSpec]:
    return [
        SourceSpec(
            maven="junit:junit:4.13.2",
            sha256="8e495b634469d64fb8acfa3495a065cbacc8a0fff55ce1e31007be4c16dc57d3",
            licence="EPL-1.0",
        ),
        SourceSpec(
            maven="org.hamcrest:hamcrest-core:1.3",
            sha256="66fdef91e9739348df7a096aa384a5685f4e875584cce89386a7a47251c4d8e9",
            licence="BSD-3-Clause",
        ),
    ]


def list_coverage_tools(toolchain: str) -> list[SourceSpec]:
    return [SourceSpec(maven=release, sha256=sha256) for release, sha256 in _JACOCO.items()]


def build_probe_script(options: JUnitOptions) -> str:
    """A JDK that is too old for the project must fail here, or its roles would be stored as not compiling."""
    flags = " ".join(" ".join(step.flags) for step in options.maven_build.compilations) if options.maven_build else ""
    release = max(map(int, re.findall(r"(?:--release|-source) (\d+)", flags)), default=0)
    if release <= 8:
        return _PROBE_SCRIPT
    check = f"javac --release {release} -version >/dev/null 2>&1 || {{ echo 'no JDK {release} or later' >&2; exit 1; }}"
    return check + _PROBE_SCRIPT


def build_precompile_script(options: JUnitOptions, *, is_runner: bool) -> str | None:
    return _PRECOMPILE_SCRIPT if is_runner else None


def build_job_files(options: JUnitOptions) -> dict[str, str]:
    """The JVM has its own locale and time zone data, so the image need not have them."""
    locale_match = re.match(r"([a-z]+)_([A-Z]+)", options.locale)
    language, country = locale_match.groups() if locale_match else ("en", "")
    jvm_options = [
        f"-Duser.language={language}",
        f"-Duser.country={country}",
        f"-Duser.timezone={options.timezone}",
        f"-Dfile.encoding={options.locale.partition('.')[2] or 'US-ASCII'}",
    ]
    # By default the heap follows the host's memory, and so would an OutOfMemoryError.
    heap = f"-Xmx{options.guards.memory_mib // 2}m"
    return {
        "java-options": "\n".join(jvm_options),
        "heap": heap,
        "encoding": options.encoding or "UTF-8",
        "maven.properties": format_maven_properties(options.maven_build) if options.maven_build else "",
    }
