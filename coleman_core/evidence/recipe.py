"""A cell's recipe, and the TOML file that holds it."""
# ruff: noqa: RUF012 (pydantic copies a mutable default for each instance)

import tomllib
import zoneinfo
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationError

from coleman_core.errors import ColemanError, format_validation_error
from coleman_core.harnesses import HARNESSES, AllHarnessOptions
from coleman_core.harnesses.base import MAX_TESTS, Role, SourceList
from coleman_core.sandboxes.base import DEFAULT_GUARDS
from coleman_core.sources.spec import NonEmptyText, SourceSpec, sort_unique
from coleman_core.store.documents import MAX_DOCUMENT_BYTES, Identifier, Model

ROLES: tuple[Role, Role] = ("buggy", "fixed")


class FaultMetadata(Model):
    """The description of a cell, whether it was collected or imported."""

    id: Identifier
    project: NonEmptyText
    fault: NonEmptyText
    dependence_group: NonEmptyText | None = None
    fault_origin: NonEmptyText | None = None
    limitations: list[NonEmptyText] = []
    # Counts from an earlier study, which the matrix is compared with.
    published: dict[Literal["expected", "both_pass", "both_fail", "reversed", "inconclusive"], int] = {}
    tests: Annotated[list[NonEmptyText], Field(max_length=MAX_TESTS), AfterValidator(sort_unique)] = []
    # The triggers that an earlier study found, which the matrix is compared with.
    known_triggers: Annotated[list[NonEmptyText], Field(max_length=MAX_TESTS), AfterValidator(sort_unique)] = []


class Recipe(FaultMetadata, AllHarnessOptions):
    schema_version: Literal[1]
    harness: str
    buggy: SourceSpec
    fixed: SourceSpec
    fixture: SourceSpec
    dependencies: SourceList = []
    # Needed only to build the subject, so the tests cannot import them.
    build_dependencies: SourceList = []
    image: NonEmptyText | None = None
    flags: list[NonEmptyText] = []
    run_triggers_alone: bool = False


def read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise ColemanError(f"{path} exceeds the limit of 64 MiB for a recipe. Check that it is the right file.")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ColemanError(f"{path} is not valid UTF-8 TOML: {error}. Correct it.") from error


def parse_recipe(values: dict[str, Any], origin: object, *, apply_default_guards: bool = True) -> Recipe:
    """Without `apply_default_guards`, omitted guards have the values that they had under runner protocol 1."""

    def create_error(problem: str) -> ColemanError:
        return ColemanError(f"{origin}: {problem}. Correct the recipe.")

    if type(values.get("schema_version")) is not int or values["schema_version"] != 1:
        raise create_error("this release reads recipes that have `schema_version = 1`")
    if apply_default_guards and isinstance(guards := values.get("guards", {}), dict):
        values = values | {"guards": DEFAULT_GUARDS | guards}
    try:
        recipe = Recipe.model_validate(values)
    except ValidationError as error:
        raise create_error(format_validation_error(error)) from error
    if recipe.harness not in HARNESSES:
        raise create_error(f"the harness is {recipe.harness!r}, not one of {', '.join(HARNESSES)}")
    unsupported_keys = (
        AllHarnessOptions.model_fields.keys() - HARNESSES[recipe.harness].OPTIONS_MODEL.model_fields.keys()
    )
    if keys := sorted(unsupported_keys & values.keys()):
        raise create_error(f"the {recipe.harness} harness does not support {', '.join(keys)}")
    if any(
        source.machine for source in (recipe.buggy, recipe.fixed, recipe.fixture, *recipe.overlays, *recipe.patches)
    ):
        raise create_error("only a dependency or a framework can have the key `machine`")
    try:
        zoneinfo.ZoneInfo(recipe.timezone)
    except (ValueError, OSError, zoneinfo.ZoneInfoNotFoundError) as error:
        raise create_error(f"there is no time zone {recipe.timezone!r}") from error
    return recipe
