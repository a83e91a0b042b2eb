"""Compiles plain functions to self-contained object code, with numba."""

import inspect
import sys
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.extending import overload

from coleman_core.simulation import kernel_state
from coleman_core.simulation.jit import ENTRY_SYMBOL, SOURCE_PACKAGES, loop, ranking
from coleman_core.simulation.jit.intrinsics import load_kernel_state
from coleman_core.simulation.jit.row_loops import SCALAR_FORMS

# Without numba's allocator and its checks for division by zero, the code does not depend on numba at run time.
_NUMBA_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_SOURCE_PREFIXES = tuple(f"coleman_core.{package}." for package in SOURCE_PACKAGES)


def compile_loop() -> bytes:
    return _emit_object_code(loop.replay_builds, loop.replay_builds)


def compile_step(
    function: Callable[..., None], get_arguments: Callable[[kernel_state.KernelState], tuple[object, ...]]
) -> bytes:
    def call_step(table_address: int) -> None:
        function(*get_arguments(load_kernel_state(table_address)))

    return _emit_object_code(call_step, function)


def _find_source_modules(function: Callable[..., object]) -> set[ModuleType]:
    """Return the function's module and, transitively, the source modules that it imports or imports functions from."""
    modules, pending = set(), [sys.modules[function.__module__]]
    while pending:
        modules.add(module := pending.pop())
        for value in vars(module).values():
            source = sys.modules.get(value.__module__) if inspect.isfunction(value) else value
            if inspect.ismodule(source) and source.__name__.startswith(_SOURCE_PREFIXES) and source not in modules:
                pending.append(source)
    return modules


@cache
def _register_functions(module: ModuleType) -> None:
    for value in vars(module).values():
        if inspect.isfunction(value) and value.__module__ == module.__name__:
            _register_function(value, SCALAR_FORMS.get(value, value))


def _register_function(function: Callable[..., Any], implementation: Callable[..., Any]) -> None:
    options: Any = {"forceinline": True, "no_cfunc_wrapper": True, **_NUMBA_OPTIONS}
    overload(function, jit_options=options, strict=False)(lambda *arguments, **keywords: implementation)


def _emit_object_code(entry_point: Callable[[int], None], root_function: Callable[..., object]) -> bytes:
    for source_module in {kernel_state, ranking, *_find_source_modules(root_function)}:
        _register_functions(source_module)
    compiled = numba.cfunc("void(int64)", **_NUMBA_OPTIONS)(entry_point)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    for definition in module.functions:
        if definition.name == compiled.native_name:
            definition.name = ENTRY_SYMBOL
        elif not definition.is_declaration:
            definition.linkage = "internal"
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=3,
        reloc="pic",
        codemodel="small",
    )
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    code: bytes = machine.emit_object(module)
    return code
