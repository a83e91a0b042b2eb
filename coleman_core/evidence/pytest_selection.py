"""Extends a source that selects only its `root` with the pytest configuration in the directories above that root."""

from pathlib import PurePosixPath

from coleman_core.evidence.recipe import Recipe
from coleman_core.harnesses.pytest import PROJECT_CONFIGURATION_FILES, TEST_CONFIGURATION_FILES
from coleman_core.sources.git import escape_pattern
from coleman_core.sources.spec import SourceSpec


def include_pytest_configuration(recipe: Recipe, source: SourceSpec, *, is_fixture: bool) -> SourceSpec:
    """`source` is the buggy source, the fixed source or the fixture of `recipe`. Return it if nothing is added."""
    if recipe.harness != "pytest" or not source.root or source.include:
        return source
    directories = PurePosixPath(source.root).parents[:]
    names: tuple[str, ...] = (*TEST_CONFIGURATION_FILES, *PROJECT_CONFIGURATION_FILES)
    if is_fixture and source.git:
        # The fixture overwrites the role's files, and each role keeps its own build configuration.
        names = TEST_CONFIGURATION_FILES if source.git == recipe.fixed.git else ()
    elif is_fixture:
        # The top of the checkout has the role's configuration. An sdist's directory does not.
        directories = directories[:-1]
    if not (paths := [str(directory / name) for directory in directories for name in names]):
        return source
    return source.model_copy(update={"include": sorted(map(escape_pattern, [source.root, *paths]))})


def has_pinned_selection(source: SourceSpec) -> bool:
    """The digest of a commit or a directory covers its selection, so an extended one needs a pin of its own."""
    return bool((source.git or source.path) and (source.sha256 or source.size))
