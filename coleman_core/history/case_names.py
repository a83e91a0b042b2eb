"""Maps the test names that runners use to the JUnit names that a history stores."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache

from coleman_core.history.formats.junit_cases import format_case_name

_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
_JVM_FILE = re.compile(r"(?:.*/)?src/\w+/(?:java|kotlin|scala|groovy)/(.+)\.(?:java|kt|scala|groovy)")
_JVM_METHOD = re.compile(r"([\w.$]+)#(.+)")


@lru_cache(maxsize=2**18)
def split_pytest_node_id(node_id: str) -> tuple[str, str]:
    """Return the classname and the name that pytest's JUnit report uses. For a file, the name is empty."""
    path, _, rest = _INVALID_XML_CHARACTER.sub(lambda match: f"#x{ord(match[0]):02X}", node_id).partition("::")
    rest, bracket, parameters = rest.partition("[")
    *classes, name = rest.split("::")
    module = path.replace("\\", "/").removeprefix("./").removesuffix(".py").replace("/", ".")
    return ".".join([module, *classes]), name + bracket + parameters


@lru_cache(maxsize=2**18)  # An order converts each ID several times.
def convert_pytest_node_id(node_id: str) -> str:
    return format_case_name(*split_pytest_node_id(node_id))


def convert_to_junit_name(runner_name: str) -> str:
    """Convert a pytest node ID or file, a JVM source file or Surefire's `Class#method`. Keep any other name."""
    path = runner_name.partition("::")[0].replace("\\", "/")
    if source := _JVM_FILE.fullmatch(path):
        return format_case_name(source[1].replace("/", "."), "")
    if method := _JVM_METHOD.fullmatch(runner_name):
        return format_case_name(method[1], method[2])
    if path.endswith(".py") or ("/" in path and "::" in runner_name):
        return convert_pytest_node_id(runner_name)
    return format_case_name(runner_name, "")


def get_class_name(name: str) -> str:
    return name.partition("::")[0]


def group_by_container(stored_names: Iterable[str]) -> dict[str, list[str]]:
    """Map each package, module and class to the names in it. A class is also listed without its package."""
    by_class, by_container = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for name in stored_names:
        by_class[get_class_name(name)].append(name)
    for classname, names in by_class.items():
        for container in set(_list_containers(classname)):
            by_container[container] += names
    return dict(by_container)


def _list_containers(classname: str) -> Iterator[str]:
    yield classname
    yield classname.rpartition(".")[2].partition("$")[0]
    for separator in re.finditer(r"[.$]", classname):
        yield classname[: separator.start()]
