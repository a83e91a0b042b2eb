"""Converts Poetry's dependency tables to PEP 508 requirements."""

import re
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version


def convert_constraint(constraint: str) -> str:
    """PEP 440 has no alternatives, so the last one, which is usually the newest, stands for all."""
    specifiers = []
    for operator, version in re.findall(r"([<>=!~^]*)\s*(\d[\w.*+!-]*)", constraint.rpartition("|")[2]):
        if operator in ("^", "~"):
            release = Version(version.removesuffix(".*")).release
            first_nonzero_index = next((index for index, part in enumerate(release) if part), len(release) - 1)
            index = first_nonzero_index if operator == "^" else min(1, len(release) - 1)
            upper_bound = ".".join(map(str, [*release[:index], release[index] + 1]))
            specifiers += [f">={version.removesuffix('.*')}", f"<{upper_bound}"]
        else:
            specifiers.append(f"{'==' if operator in ('', '=') else operator}{version}")
    return ",".join(specifiers)


def convert_dependencies(table: dict[str, Any]) -> list[str]:
    return [
        _convert_dependency(name, {"version": entry} if isinstance(entry, str) else entry)
        for name, value in table.items()
        for entry in (value if isinstance(value, list) else [value])
    ]


def _convert_dependency(name: str, entry: dict[str, Any]) -> str:
    if entry.keys() & {"git", "path", "url"}:
        return f"{name} @ file:"
    extras = f"[{','.join(entry['extras'])}]" if entry.get("extras") else ""
    markers = [
        f"{'python_full_version' if specifier.version.count('.') > 1 else 'python_version'} "
        f"{specifier.operator} '{specifier.version}'"
        for specifier in sorted(SpecifierSet(convert_constraint(entry.get("python", "*"))), key=str)
    ]
    markers += [f"sys_platform == '{entry['platform']}'"] if "platform" in entry else []
    markers += [f"({entry['markers']})"] if "markers" in entry else []
    requirement = f"{name}{extras}{convert_constraint(entry.get('version', '*'))}"
    return f"{requirement}; {' and '.join(markers)}" if markers else requirement
