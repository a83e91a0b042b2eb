"""A C function against an independent oracle, over the recipe's table of inputs."""

from typing import Annotated

from pydantic import Field, StringConstraints

from coleman_core.harnesses.base import MAX_TESTS, TIME_ZONE_CHECK, CommonOptions
from coleman_core.sources.spec import NonEmptyText, SourceSpec

_InputValue = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")] | int


class COptions(CommonOptions):
    inputs: dict[NonEmptyText, list[_InputValue]] = Field(default_factory=dict, max_length=MAX_TESTS)


OPTIONS_MODEL: type[CommonOptions] = COptions


def get_default_image(options: COptions) -> str:
    return "gcc:16"


def get_default_framework(options: COptions) -> list[SourceSpec]:
    return []


def list_coverage_tools(toolchain: str) -> list[SourceSpec]:
    return []


def build_probe_script(options: COptions) -> str:
    """Without libc's headers, or in a `noexec` directory, a valid role would be stored as failing."""
    program = "printf '#include <stdio.h>\\nint main(void) { return 0; }\\n'"
    return f"{TIME_ZONE_CHECK} && {program} | cc -x c -o probe - && ./probe && cc --version"


def build_precompile_script(options: COptions, *, is_runner: bool) -> None:
    return None


def build_job_files(options: COptions) -> dict[str, str]:
    """Each row is its name, its value count and its values, each terminated by NUL."""
    selected_inputs = sorted((name, values) for name, values in options.inputs.items() if options.selects_test(name))
    rows = ([name, len(values), *values] for name, values in selected_inputs)
    return {"inputs": "".join(f"{field}\0" for row in rows for field in row)}
