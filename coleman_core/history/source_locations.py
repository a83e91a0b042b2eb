"""Relates test names to source files, from the names alone: which file holds a test, and what a rename makes of it."""

import re
from functools import lru_cache
from typing import NamedTuple

_PYTHON_TEST_MODULE = re.compile(r"test_.*|.*_test")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_TEST_WORDS = frozenset({"test", "spec", "suite", "case", "it", "feature", "integration"})


class Location(NamedTuple):
    """A file without its extension. A test's name gives only the last directories of its file."""

    directories: tuple[str, ...]
    stem: str

    def is_suffix_of(self, other: Location) -> bool:
        start = len(other.directories) - len(self.directories)
        return self.stem == other.stem and start >= 0 and other.directories[start:] == self.directories

    def list_words(self) -> set[str]:
        directory_words = {word for directory in self.directories for word in split_words(directory)}
        return directory_words | (split_words(self.stem) - _TEST_WORDS)


@lru_cache(maxsize=2**16)
def split_words(text: str) -> frozenset[str]:
    """Split at punctuation, digits and capitals. Letter case and a plural's `s` are ignored."""
    return frozenset(word.lower().removesuffix("s") for word in _WORD.findall(text))


def locate_path(path: str) -> Location:
    *directories, file_name = path.replace("\\", "/").removeprefix("./").split("/")
    return Location(tuple(directories), file_name.rpartition(".")[0] or file_name)


def locate_test(name: str) -> Location:
    return _locate_container(name.partition("::")[0])


@lru_cache(maxsize=2**16)
def _locate_container(container: str) -> Location:
    if _is_path(container):
        return locate_path(container)
    components = container.partition("$")[0].split(".")
    # In `tests.test_cart.TestTotal` the file is the module; in `shop.CartTest.Nested` it is the outermost class.
    modules = [index for index, component in enumerate(components) if _PYTHON_TEST_MODULE.fullmatch(component)]
    classes = [index for index, component in enumerate(components) if component[:1].isupper()]
    if classes and classes[0] and components[classes[0] - 1] == "tests":  # Django's `app/tests.py`
        modules.append(classes[0] - 1)
    index = modules[-1] if modules else classes[0] if classes else len(components) - 1
    return Location(tuple(components[:index]), components[index])


def _is_path(container: str) -> bool:
    return "/" in container or "\\" in container or bool(re.search(r"\.(?:[cm]?[jt]sx?|py|rb|feature)$", container))


def rename_test(name: str, source_path: str, destination_path: str) -> str | None:
    """Return the test's name after its file moves, or None if `source_path` does not hold it."""
    test, source, destination = locate_test(name), locate_path(source_path), locate_path(destination_path)
    if not test.is_suffix_of(source):
        return None
    # The leading directories that the name omits, such as `src/test/java`, are omitted from the new name too.
    directories = destination.directories[len(source.directories) - len(test.directories) :]
    container, separator, rest = name.partition("::")
    if _is_path(container):
        return "/".join((*directories, destination_path.replace("\\", "/").rpartition("/")[2])) + separator + rest
    return ".".join((*directories, destination.stem)) + name[len(".".join((*test.directories, test.stem))) :]
