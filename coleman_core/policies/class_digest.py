"""The identity of a policy that is passed as a class.

Source text is not enough: a notebook's class has none, a file can change after it was imported, and a method's
behaviour depends on the globals that it reads. So the digest covers the loaded bytecode and every value that it
references, transitively. The standard library and installed packages are identified by name only.
"""

import copyreg
import dis
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from types import BuiltinFunctionType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from coleman_core.errors import ColemanError
from coleman_core.policies.user_imports import is_library
from coleman_core.store.digests import digest_json

_ATOMIC_TYPES = (type(None), type(...), bool, int, float, complex, str, bytes)
# Attributes that the interpreter or the standard library derives from a class's definition.
_DERIVED_ATTRIBUTES = frozenset(
    {
        *("__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"),
        *("__annotations__", "__annotate_func__", "__annotations_cache__", "__orig_bases__", "__parameters__"),
        *("__dataclass_fields__", "__dataclass_params__", "__type_params__", "__classdictcell__"),
    }
)


def digest_class(policy_class: type) -> str:
    try:
        return digest_json([sys.implementation.cache_tag, _ValueEncoder(policy_class).encode(policy_class)])
    except (TypeError, RecursionError) as error:
        raise ColemanError(
            f"The policy class {policy_class.__name__} references a value that cannot be hashed ({error}), so its "
            "runs cannot be identified. Create that value in `__init__`, or pass the policy as a .py file."
        ) from error


class _ValueEncoder:
    """Encodes an object graph as JSON-compatible data that is equal across processes."""

    def __init__(self, root: type) -> None:
        self._root_package = root.__module__.partition(".")[0]
        self._ancestor_ids: list[int] = []

    def encode(self, value: Any, names: tuple[str, ...] = ()) -> object:
        """If `value` is a user's module, only its attributes in `names` are encoded."""
        if type(value) in _ATOMIC_TYPES:
            return repr(value)
        if id(value) in self._ancestor_ids:
            return ["cycle", self._ancestor_ids.index(id(value))]
        self._ancestor_ids.append(id(value))
        try:
            return [type(value).__name__, self._encode_contents(value, names)]
        finally:
            self._ancestor_ids.pop()

    def _encode_contents(self, value: Any, names: tuple[str, ...]) -> object:
        match value:
            case _ if type(value) in (list, tuple):
                return [self.encode(item, names) for item in value]
            case _ if type(value) in (dict, MappingProxyType):
                return [self.encode(item, names) for item in value.items()]
            case set() | frozenset():
                return sorted((self.encode(item) for item in value), key=repr)
            case ModuleType() if self._is_library(value.__name__):
                return value.__name__
            case ModuleType():
                return self.encode({name: vars(value)[name] for name in names if name in vars(value)}, names)
            case type() if self._is_library(value.__module__):
                return [value.__module__, value.__qualname__]
            case type():
                attributes = {name: item for name, item in vars(value).items() if name not in _DERIVED_ATTRIBUTES}
                return self.encode((value.__name__, type(value), value.__bases__, attributes))
            case FunctionType():
                return self._encode_function(value)
            case CodeType():
                counts = value.co_argcount, value.co_kwonlyargcount, value.co_flags
                code = value.co_code, value.co_exceptiontable, value.co_consts
                return self.encode((counts, code, value.co_names, value.co_varnames, value.co_freevars))
            case BuiltinFunctionType() if isinstance(value.__self__, ModuleType):
                return [value.__module__, value.__qualname__]
            case property():
                return self.encode((value.fget, value.fset, value.fdel))
            case cached_property():
                return self.encode(value.func)
            case _ if hasattr(value, "__wrapped__"):  # staticmethod, classmethod, functools.cache
                return self.encode(value.__wrapped__)
        reducer = copyreg.dispatch_table.get(type(value))
        reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return reduced
        return self.encode([list(part) if isinstance(part, Iterator) else part for part in reduced])

    def _encode_function(self, function: FunctionType) -> object:
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        if self._is_library(function.__globals__.get("__name__", "")):
            # A library's decorator can wrap a user's function.
            return self.encode((function.__module__, function.__qualname__, [c for c in closure if callable(c)]))
        names = tuple(sorted(set(_list_names(function.__code__))))
        referenced = {name: function.__globals__[name] for name in names if name in function.__globals__}
        imported = _import_modules(function.__code__, function.__globals__)
        defaults = function.__defaults__, function.__kwdefaults__
        return self.encode((function.__code__, defaults, vars(function), closure, referenced, *imported), names)

    def _is_library(self, module_name: str) -> bool:
        package = module_name.partition(".")[0]
        is_installed = is_library(package, getattr(sys.modules.get(package), "__file__", None))
        return is_installed and package not in (self._root_package, "__main__")


def _list_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_names(constant)


def _import_modules(code: CodeType, namespace: dict[str, Any]) -> Iterator[ModuleType]:
    """Perform the import statements inside a function. Each pushes its level and its names before IMPORT_NAME."""
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for level, names, instruction in zip(instructions, instructions[1:], instructions[2:], strict=False):
        if instruction.opname == "IMPORT_NAME":
            with suppress(Exception):  # The run reports it, if it reaches the statement.
                yield __import__(instruction.argval, namespace, None, names.argval, level.argval)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _import_modules(constant, namespace)
