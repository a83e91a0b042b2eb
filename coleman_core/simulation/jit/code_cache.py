"""Loads compiled functions from a cache of machine code, and compiles the missing ones.

Importing numba and reading its own cache takes longer than most replays, and that cache misses changes in a callee's
file. So machine code is stored here under a digest of all its possible sources, and is loaded with llvmlite alone.
"""

import ctypes
import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm
from platformdirs import user_cache_path

from coleman_core import progress
from coleman_core.simulation.jit import ENTRY_SYMBOL, SOURCE_PACKAGES
from coleman_core.simulation.kernel_state import KernelState
from coleman_core.store.locks import acquire_lock
from coleman_core.store.publish import create_temporary_sibling

LOOP_NAME = "loop"
EntryFunction = ctypes.CFUNCTYPE(None, ctypes.c_int64)

_CHECKSUM_BYTES = 32
_load_lock = threading.Lock()
_libraries: dict[str, Any] = {}  # Dropping a library would unmap its code.


class KernelStep(NamedTuple):
    """A policy's or a reward's function, and the function that extracts its arguments from the kernel state."""

    function: Callable[..., None]
    get_arguments: Callable[[KernelState], tuple[object, ...]]

    @property
    def name(self) -> str:
        return f"{self.function.__module__.rpartition('.')[2]}.{self.function.__name__}"


def _compute_cache_key() -> str:
    machine = (llvmlite.__version__, llvm.get_process_triple(), llvm.get_host_cpu_features().flatten())
    digest, root = hashlib.sha256(repr(machine).encode()), Path(__file__).parents[2]
    for package in SOURCE_PACKAGES:
        for directory, subdirectories, file_names in os.walk(root / package):
            subdirectories[:] = sorted(set(subdirectories) - {"__pycache__"})
            for name in sorted(name for name in file_names if name.endswith(".py") and not name.startswith(".")):
                digest.update(hashlib.sha256(name.encode() + b"\0" + Path(directory, name).read_bytes()).digest())
    return digest.hexdigest()[:24]


# Computed at import, so that it describes the sources that this process loaded even if they change later.
_CACHE_KEY = _compute_cache_key()


def get_code_cache_directory() -> Path:
    """It is outside the workspace and the package: all workspaces share it, and the package may be read-only."""
    return Path(os.environ.get("COLEMAN_COMPILED") or user_cache_path("coleman") / "compiled").expanduser()


def is_cached(name: str) -> bool:
    return name in _libraries or _read_code(_get_code_path(name)) is not None


@cache
def load_loop() -> Callable[[int], None]:
    """The returned function releases the GIL."""
    return EntryFunction(_load_address(LOOP_NAME, lambda: _import_compiler().compile_loop()))


@cache
def load_step(step: KernelStep) -> int:
    return _load_address(step.name, lambda: _import_compiler().compile_step(step.function, step.get_arguments))


def _import_compiler() -> ModuleType:
    from coleman_core.simulation.jit import compiler  # It imports numba, which only a cache miss needs.

    return compiler


def _get_code_path(name: str) -> Path:
    return get_code_cache_directory() / f"{name}-{_CACHE_KEY}"


def _load_address(name: str, compile_code: Callable[[], bytes]) -> int:
    with _load_lock:
        if name not in _libraries:
            path = _get_code_path(name)
            code = _read_code(path)
            _libraries[name] = _link_code(path, code) if code else _compile_and_store(name, path, compile_code)
        return int(_libraries[name][ENTRY_SYMBOL])


@cache
def _create_linker() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # JITLink allocates a library as one block. The default linker can put its constants out of the code's 2 GiB reach.
    return llvm.create_lljit_compiler(use_jit_link=True)


def _link_code(path: Path, code: bytes) -> Any:
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(ENTRY_SYMBOL)
    return builder.link(_create_linker(), path.name)


def _compute_checksum(path: Path, code: bytes) -> bytes:
    """It covers the function's name and the cache key, so a file that was renamed or copied over another is invalid."""
    return hashlib.sha256(path.name.encode() + code).digest()


def _read_code(path: Path) -> bytes | None:
    """Treat a corrupt file as missing: running it could crash, or give wrong results."""
    try:
        data = path.read_bytes()
    except OSError:
        return None
    checksum, code = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
    return code if checksum == _compute_checksum(path, code) else None


@cache
def _report_compilation_once() -> None:
    progress.report_message(
        f"Compiling the replay for this machine. This takes some seconds, once: it is cached in "
        f"{get_code_cache_directory()}."
    )


def _compile_and_store(name: str, path: Path, compile_code: Callable[[], bytes]) -> Any:
    """If the cache directory is not writable, every process compiles for itself."""
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(acquire_lock(path.with_name(f".{path.name}.lock")))
        if code := _read_code(path):
            return _link_code(path, code)
        _report_compilation_once()
        with progress.track_task(f"Compiling {name}"):
            code = compile_code()
        library = _link_code(path, code)  # Link first, so that code which cannot be linked is not cached.
        with suppress(OSError), create_temporary_sibling(path) as staged_path:
            staged_path.write_bytes(_compute_checksum(path, code) + code)
            staged_path.replace(path)
        return library
