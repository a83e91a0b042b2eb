"""The modules that a user's policy file imports: they are part of its identity, and are executed anew for each run."""

import ast
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from coleman_core.store.digests import digest_bytes

_import_lock = threading.RLock()


def is_library(module_name: str, origin: str | None) -> bool:
    """Whether a module belongs to Python, to an installed package or to coleman, and not to the user."""
    if origin and {"site-packages", "dist-packages"}.intersection(Path(origin).parts):
        return True
    package = module_name.partition(".")[0]
    # The name of `sysconfig`'s data module depends on the platform, so `stdlib_module_names` omits it.
    return package in sys.stdlib_module_names or package == "coleman_core" or package.startswith("_sysconfigdata_")


@dataclass
class ImportedModules:
    """It is also the finder that serves the user's modules from `sources`, and never from stale bytecode."""

    directory: Path  # the policy file's, which is searched after the rest of `sys.path`
    specs: dict[str, ModuleSpec] = field(default_factory=dict)
    sources: dict[str, bytes] = field(default_factory=dict)  # by module name
    libraries: set[str] = field(default_factory=set)

    def describe_contents(self) -> dict[str, str]:
        """Return the digest of each of the user's modules, and the version of each installed package."""
        versions = {name: _get_version(name) for name in self.libraries - sys.stdlib_module_names - {"coleman_core"}}
        return versions | {name: digest_bytes(source) for name, source in self.sources.items()}

    def map_paths_to_sources(self) -> dict[str, bytes]:
        """Return the user's modules, by the relative paths at which `import` finds them beside the policy file."""
        files = {}
        for name, source in self.sources.items():
            spec = self.specs[name]
            # A module that was loaded from an explicit path can have any name.
            packages = filter(str.isidentifier, (spec.parent or "").split("."))
            files["/".join([*packages, Path(str(spec.origin)).name])] = source
        return files

    def add_imports(self, source: bytes, package: str | None = None) -> None:
        """Add every module that `source` can import, at any depth, without executing any."""
        self.add_modules(_list_imported_names(source, package))

    def add_modules(self, names: Iterable[str]) -> None:
        for name in names:
            parent = name.rpartition(".")[0]
            self.add_modules([parent] if parent else [])
            search_path = self.specs[parent].submodule_search_locations if parent in self.specs else None
            if name in self.specs or name == "__main__" or (parent and search_path is None):
                continue
            if spec := self._find_on_path(name, search_path and list(search_path)):
                self.add_spec(spec)

    def add_spec(self, spec: ModuleSpec) -> None:
        if is_library(spec.name, spec.origin or next(iter(spec.submodule_search_locations or ()), None)):
            self.libraries.add(spec.name.partition(".")[0])
        elif spec.name not in self.specs:
            self.specs[spec.name] = spec
            if spec.has_location and spec.origin:
                source = self.sources[spec.name] = Path(spec.origin).read_bytes()
                if spec.origin.endswith(".py"):
                    self.add_imports(source, spec.parent)

    @contextmanager
    def isolate(self) -> Iterator[None]:
        """Hide the loaded copies of the user's modules, and undo the policy's changes to `sys.path` afterwards."""
        with _import_lock:
            search_path, loaded_modules = sys.path.copy(), sys.modules.copy()
            self.unload_modules()
            sys.path.append(str(self.directory))
            sys.meta_path.insert(0, self)
            try:
                yield
            finally:
                sys.meta_path.remove(self)
                sys.path[:] = search_path
                self.unload_modules()
                sys.modules.update({name: loaded_modules[name] for name in self.specs if name in loaded_modules})

    def unload_modules(self) -> None:
        for name, spec in self.specs.items():
            if (spec.origin or ".py").endswith(".py"):  # An extension module cannot be loaded twice.
                sys.modules.pop(name, None)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Called by `import`. A module that `add_imports` could not predict is added now."""
        if name not in self.specs and (spec := self._find_on_path(name, path)) and not is_library(name, spec.origin):
            self.add_spec(spec)
        if not (spec := self.specs.get(name)) or not (spec.origin or "").endswith(".py"):
            return None
        return spec_from_file_location(
            name, spec.origin, loader=_DigestedSourceLoader(name, str(spec.origin), self.sources)
        )

    def _find_on_path(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        for finder in sys.meta_path:
            # The spec of a nested namespace package cannot be built before its parent is imported.
            with suppress(KeyError):
                if not isinstance(finder, ImportedModules) and (spec := finder.find_spec(name, path)):
                    return spec
        return None


class _DigestedSourceLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, sources: Mapping[str, bytes]) -> None:
        super().__init__(name, path)
        self._source = sources[name]

    def get_code(self, fullname: str | None) -> CodeType:
        return compile(self._source, self.path, "exec", dont_inherit=True)


def _list_imported_names(source: bytes, package: str | None) -> Iterator[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError, ValueError:  # Executing it reports the error, with its line.
        return
    for node in nodes:
        match node:
            case ast.Import(aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module, aliases, level):
                with suppress(ImportError):
                    base = resolve_name("." * level + (module or ""), package)
                    yield from (base, *(f"{base}.{alias.name}" for alias in aliases))
            case ast.Call(
                ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"),
                [ast.Constant(str(name)), *_],
            ):
                yield name


@cache
def _get_version(package: str) -> str:
    return " ".join(map(metadata.version, sorted(set(_map_packages_to_distributions().get(package, ())))))


_map_packages_to_distributions = cache(metadata.packages_distributions)
