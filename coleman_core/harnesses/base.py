"""The protocol between the collector and a harness, and the recipe keys that every harness may read."""

from pathlib import Path
from typing import Annotated, Any, Literal, Protocol

from pydantic import AfterValidator, Field, StringConstraints

from coleman_core.sandboxes.base import Guards
from coleman_core.sources.spec import ContainedPath, SourceSpec, sort_unique
from coleman_core.store.documents import Model

MAX_TESTS = 100_000
RUNNERS_DIRECTORY = Path(__file__).with_name("runners")
# Without the time zone's file, the C library silently falls back to UTC.
TIME_ZONE_CHECK = '{ [ "$TZ" = UTC ] || [ -f "/usr/share/zoneinfo/$TZ" ] || ! echo "no time zone $TZ" >&2; }'


ShellWord = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][\w./@+-]*$")]
# Sorted, so that the order of declarations changes neither an identity nor a class path.
SourceList = Annotated[
    list[SourceSpec], AfterValidator(lambda sources: sorted(sources, key=lambda source: source.origin))
]
TestSelectors = Annotated[
    list[Annotated[str, StringConstraints(pattern=r"^[^\x00\r\n]+$")]], AfterValidator(sort_unique)
]
Role = Literal["buggy", "fixed"]


class Overlay(SourceSpec):
    """Files that are copied to the directory `target` of the checkout, for `role` or for both roles."""

    role: Role | None = None
    target: ContainedPath = ""


class Patch(SourceSpec):
    """A unified diff that is applied to the checkout, for `role` or for both roles."""

    role: Role | None = None
    strip: Annotated[int, Field(ge=0, le=100)] = 1
    optional: bool = False


class CommonOptions(Model):
    framework: SourceList = Field(default_factory=list)
    timezone: ShellWord = "UTC"
    locale: ShellWord = "C.UTF-8"
    guards: Guards = Guards()
    overlays: list[Overlay] = Field(default_factory=list)
    patches: list[Patch] = Field(default_factory=list)
    select_tests: TestSelectors = Field(default_factory=list)
    exclude_tests: TestSelectors = Field(default_factory=list)
    order: Literal["project", "lexical"] = "project"

    def selects_test(self, test: str) -> bool:
        is_selected = not self.select_tests or matches_any_selector(test, self.select_tests)
        return is_selected and not matches_any_selector(test, self.exclude_tests)


def matches_any_selector(test: str, selectors: list[str]) -> bool:
    """A selector is a whole ID, or the part of one before a delimiter."""
    return any(test.startswith(selector) and test[len(selector) :][:1] in ":[(/.$" for selector in selectors)


class Harness(Protocol):
    """Each function takes an instance of the harness's `OPTIONS_MODEL`, which every recipe is."""

    # Each of its fields needs a default, because recipes of other harnesses have the field too.
    OPTIONS_MODEL: type[CommonOptions]

    def get_default_image(self, options: Any) -> str: ...

    def get_default_framework(self, options: Any) -> list[SourceSpec]: ...

    def list_coverage_tools(self, toolchain: str) -> list[SourceSpec]:
        """`toolchain` is what the probe printed. A harness that cannot record coverage has no tools."""

    def build_probe_script(self, options: Any) -> str:
        """Return a shell command that prints the toolchain's version, and fails if the recipe cannot run there."""

    def build_precompile_script(self, options: Any, *, is_runner: bool) -> str | None:
        """Return the script for `evidence.precompilation` of the runner or of a library. It runs none of their code."""

    def build_job_files(self, options: Any) -> dict[str, str]:
        """Return the text of each file that the runner reads under inputs/job, by name."""
