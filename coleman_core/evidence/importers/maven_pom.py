"""Reads a module's effective POM: its directories, and the configuration of the compiler and of Surefire."""

import posixpath
import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from coleman_core.harnesses.junit_maven import CHECKOUT_PLACEHOLDER
from coleman_core.sources.maven_resolver import MavenModule

# Other arguments affect only diagnostics, or need a plug-in.
_KEPT_COMPILER_ARGUMENT = re.compile(r"-A.+|-proc:\w+|-parameters|--enable-preview|--add-(exports|modules)=.+")
_CODE_GENERATOR = re.compile(r"antlr|avro|groovy|gmaven|javacc|jaxb|jflex|kotlin|protobuf|protoc|scala|templating")
_UNRESOLVED_PROPERTY = re.compile(r"[$@]\{(?!checkout\})[^}]*\}")


@dataclass(frozen=True)
class ModulePom:
    """Paths are relative to the top of the checkout. A `scope` is `main` or `test`."""

    module: MavenModule
    checkout_directory: Path

    @cached_property
    def directory(self) -> str:
        return self._convert_path(str(self.module.directory), "")

    @cached_property
    def properties(self) -> dict[str, str]:
        pom = self.module.effective_pom
        basedir = posixpath.join(CHECKOUT_PLACEHOLDER, self.directory).rstrip("/")
        names = ("groupId", "artifactId", "version", "name", "description", "url", "build/directory")
        return (
            {entry.tag: self._get_text(entry, ".") for entry in pom.iterfind("properties/*")}
            | {f"project.{name.replace('/', '.')}": self._get_text(pom, name) for name in names}
            | {"basedir": basedir, "project.basedir": basedir}
        )

    def list_source_directories(self, scope: str) -> list[str]:
        element, goal = (
            ("testSourceDirectory", "add-test-source") if scope == "test" else ("sourceDirectory", "add-source")
        )
        directories = [self._get_text(self.module.effective_pom, f"build/{element}")]
        for execution in self._find_plugin("build-helper-maven-plugin").iterfind("executions/execution"):
            if goal in self._list_texts(execution, "goals/goal"):
                directories += self._list_texts(execution, "configuration/sources/*")
        return [self._convert_path(directory, self.directory) for directory in directories]

    def get_output_directory(self, scope: str) -> str:
        element = "testOutputDirectory" if scope == "test" else "outputDirectory"
        return self._convert_path(self._get_text(self.module.effective_pom, f"build/{element}"), self.directory)

    def list_resources(self, scope: str) -> list[tuple[dict[str, Any], bool]]:
        """Return the keys of each ResourceDirectory, and whether Maven filters it."""
        path = "build/testResources/*" if scope == "test" else "build/resources/*"
        return [
            (
                {
                    "directory": self._convert_path(self._get_text(resource, "directory"), self.directory),
                    "target": self._convert_path(
                        self._get_text(resource, "targetPath"), "", self.get_output_directory(scope)
                    ),
                    "includes": self._list_texts(resource, "includes/*"),
                    "excludes": self._list_texts(resource, "excludes/*"),
                },
                self._get_text(resource, "filtering") == "true",
            )
            for resource in self.module.effective_pom.iterfind(path)
        ]

    def build_compiler_keys(self, scope: str) -> dict[str, Any]:
        configuration = self._get_compiler_configuration(scope)
        prefix = "testI" if scope == "test" else "i"
        return {
            "encoding": self._get_parameter(configuration, "encoding", "project.build.sourceEncoding"),
            "includes": self._list_texts(configuration, f"{prefix}ncludes/*"),
            "excludes": self._list_texts(configuration, "testExcludes/*" if scope == "test" else "excludes/*"),
            "flags": self.list_release_flags(scope) + self._list_compiler_arguments(configuration),
        }

    def list_release_flags(self, scope: str) -> list[str]:
        configuration = self._get_compiler_configuration(scope)

        def get_level(name: str) -> str:
            names = [f"test{name.title()}", name] if scope == "test" else [name]
            levels = (self._get_parameter(configuration, key, f"maven.compiler.{key}") for key in names)
            return next((level.removeprefix("1.") for level in levels if re.fullmatch(r"(1\.)?\d+", level)), "")

        if release := get_level("release"):
            return ["--release", release]
        source = get_level("source")
        return ["-source", source, "-target", get_level("target") or source] if source else []

    def list_processor_artifacts(self, scope: str) -> list[str]:
        """An artifact without a version has that of the module's dependency management."""
        managed_versions = {
            self._format_artifact(entry): self._get_text(entry, "version")
            for entry in self.module.effective_pom.iterfind("dependencyManagement/dependencies/*")
        }
        versions = {
            self._format_artifact(path): self._get_text(path, "version")
            for path in self._get_compiler_configuration(scope).iterfind("annotationProcessorPaths/*")
        }
        return [f"{artifact}:{version or managed_versions.get(artifact)}" for artifact, version in versions.items()]

    def build_surefire_keys(self) -> tuple[dict[str, Any], list[str]]:
        """Return keys of MavenBuild, and the JVM options that were omitted because only a build can resolve them."""
        configuration = self._merge_configuration("maven-surefire-plugin", "default-test")
        patterns = self._split_items(*self._list_texts(configuration, "includes/*"))
        excludes = self._split_items(*self._list_texts(configuration, "excludes/*"))
        system_properties = {"basedir": self.properties["basedir"]} | {
            self._get_text(entry, "name"): self._get_text(entry, "value")
            for entry in configuration.iterfind("systemProperties/property")
        }
        system_properties |= self._read_mapping(configuration, "systemPropertyVariables")
        options = self._split_arguments(self._get_parameter(configuration, "argLine", "argLine"))
        options += [f"-D{name}={value}" for name, value in system_properties.items()]
        options += ["-da"] if self._get_text(configuration, "enableAssertions") == "false" else []
        omitted_options = [option for option in options if _UNRESOLVED_PROPERTY.search(option) or "\n" in option]
        # An agent's jar is in the local Maven repository or is the output of a plug-in, so the sandbox lacks it.
        omitted_options += [option for option in options if option.startswith("-javaagent:")]
        working_directory = self._get_text(configuration, "workingDirectory")
        keys = {
            "directory": self._convert_path(working_directory, self.directory),
            "includes": [pattern for pattern in patterns if not pattern.startswith("!")],
            "excludes": excludes + [pattern[1:] for pattern in patterns if pattern.startswith("!")],
            "groups": self._split_items(self._get_parameter(configuration, "groups", "groups")),
            "excluded_groups": self._split_items(
                self._get_parameter(configuration, "excludedGroups", "excludedGroups")
            ),
            "reverse_order": self._get_parameter(configuration, "runOrder", "surefire.runOrder")
            == "reversealphabetical",
            "jvm_options": [option for option in options if option not in omitted_options],
            "environment": [
                f"{name}={value}" for name, value in self._read_mapping(configuration, "environmentVariables").items()
            ],
            "configuration_parameters": self._get_text(configuration, "properties/configurationParameters"),
        }
        return keys, list(dict.fromkeys(omitted_options))

    def list_code_generators(self) -> list[str]:
        return [
            name
            for plugin in self.module.effective_pom.iterfind("build/plugins/plugin")
            if not (name := self._get_text(plugin, "artifactId")).startswith("build-helper")
            and (_CODE_GENERATOR.search(name) or "generate-sources" in self._list_texts(plugin, "executions/*/phase"))
        ]

    def _list_compiler_arguments(self, configuration: Element) -> list[str]:
        arguments = self._list_texts(configuration, "compilerArgs/*")
        arguments += self._get_text(configuration, "compilerArgument").split()
        arguments = re.sub(r"(--add-\w+)\n", r"\1=", "\n".join(arguments)).splitlines()
        for name, flag in (("parameters", "-parameters"), ("enablePreview", "--enable-preview")):
            if self._get_parameter(configuration, name, f"maven.compiler.{name}") == "true":
                arguments.append(flag)
        if mode := self._get_parameter(configuration, "proc", "maven.compiler.proc"):
            arguments.append(f"-proc:{mode}")
        flags = list(filter(_KEPT_COMPILER_ARGUMENT.fullmatch, arguments))
        processors = self._list_texts(configuration, "annotationProcessors/*")
        return [*flags, "-processor", ",".join(processors)] if processors else flags

    def _get_compiler_configuration(self, scope: str) -> Element:
        execution_id = "default-testCompile" if scope == "test" else "default-compile"
        return self._merge_configuration("maven-compiler-plugin", execution_id)

    def _find_plugin(self, artifact: str) -> Element:
        """A plug-in of the default lifecycle may be configured only in <pluginManagement>."""
        sections = ["plugins", "pluginManagement/plugins"] if artifact.startswith("maven-") else ["plugins"]
        paths = (f"build/{section}/plugin[artifactId='{artifact}']" for section in sections)
        return next(
            (plugin for path in paths for plugin in self.module.effective_pom.iterfind(path)), Element("plugin")
        )

    def _merge_configuration(self, artifact: str, execution_id: str) -> Element:
        """An execution's parameter replaces the plug-in's, but a mapping of variables extends it."""
        plugin, merged = self._find_plugin(artifact), Element("configuration")
        overrides = plugin.findall(f"executions/execution[id='{execution_id}']/configuration/*")
        replaced_tags = {entry.tag for entry in overrides if not entry.tag.endswith("Variables")}
        merged.extend([entry for entry in plugin.iterfind("configuration/*") if entry.tag not in replaced_tags])
        merged.extend(overrides)
        return merged

    def _get_parameter(self, configuration: Element, name: str, property_name: str) -> str:
        """Maven passes null for a value that is one undefined property."""
        value = self._get_text(configuration, name) or self.properties.get(property_name, "")
        return "" if _UNRESOLVED_PROPERTY.fullmatch(value) else value

    def _split_arguments(self, line: str) -> list[str]:
        """A word that is one undefined property is a placeholder for a plug-in, such as JaCoCo."""
        line = re.sub(r"@\{([^}]+)\}", lambda match: self.properties.get(match[1], match[0]), line)
        lexer = shlex.shlex(line, posix=True)
        lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
        return [word for word in lexer if word and not _UNRESOLVED_PROPERTY.fullmatch(word)]

    def _read_mapping(self, configuration: Element, name: str) -> dict[str, str]:
        entries = {entry.tag: self._get_text(entry, ".") for entry in configuration.iterfind(f"{name}/*")}
        return {key: value for key, value in entries.items() if not _UNRESOLVED_PROPERTY.fullmatch(value)}

    def _convert_path(self, path: str, base: str, start: str = "") -> str:
        """Resolve `path` from the directory `base`. Return a path in the checkout relative to `start`."""
        path = path.replace(str(self.checkout_directory), CHECKOUT_PLACEHOLDER)
        if path.startswith(CHECKOUT_PLACEHOLDER):
            relative_path = posixpath.relpath(f"/{path.removeprefix(CHECKOUT_PLACEHOLDER)}", f"/{start}")
        else:
            relative_path = posixpath.normpath(posixpath.join(base, path))
        return "" if relative_path == "." else relative_path

    def _format_artifact(self, element: Element) -> str:
        return f"{self._get_text(element, 'groupId')}:{self._get_text(element, 'artifactId')}"

    def _get_text(self, element: Element, path: str) -> str:
        return element.findtext(path, "").strip().replace(str(self.checkout_directory), CHECKOUT_PLACEHOLDER)

    def _list_texts(self, element: Element, path: str) -> list[str]:
        return [text for child in element.iterfind(path) if (text := self._get_text(child, "."))]

    @staticmethod
    def _split_items(*lists: str) -> list[str]:
        items = (item.strip() for text in lists for item in ([text] if "%regex[" in text else text.split(",")))
        return [item for item in items if item and not _UNRESOLVED_PROPERTY.search(item)]
