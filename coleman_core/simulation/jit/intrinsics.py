"""The three operations that Python cannot express, as LLVM instructions."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils
from numba.extending import intrinsic

from coleman_core.simulation.kernel_state import LANES, KernelState, get_field_types

_INT64 = ir.IntType(64)
_VECTOR = ir.VectorType(_INT64, LANES)
_EMPTY_KERNEL_STATE = KernelState._make(np.empty((0,) * ndim, element) for element, ndim in get_field_types())
_KERNEL_STATE_TYPE = typeof(_EMPTY_KERNEL_STATE)  # type: ignore[no-untyped-call]


def _define_load_kernel_state(typing: Any, table_address: Any) -> Any:
    """Reconstruct the `KernelState` that `build_address_table` describes."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entries = builder.inttoptr(arguments[0], _INT64.as_pointer())
        fields = []
        for index, array_type in enumerate(_KERNEL_STATE_TYPE):
            address, *shape = (builder.load(builder.gep(entries, [_INT64(3 * index + i)])) for i in range(3))
            element = context.get_data_type(array_type.dtype)
            size = _INT64(context.get_abi_sizeof(element))
            strides = [builder.mul(shape[1], size), size][-array_type.ndim :]
            array = context.make_array(array_type)(context, builder)
            data = builder.inttoptr(address, element.as_pointer())
            context.populate_array(
                array, data=data, shape=shape[: array_type.ndim], strides=strides, itemsize=size, meminfo=None
            )
            fields.append(array._getvalue())
        return context.make_tuple(builder, _KERNEL_STATE_TYPE, fields)

    return _KERNEL_STATE_TYPE(types.int64), generate_code


def _define_call_address(typing: Any, address: Any, table_address: Any) -> Any:
    """Call a policy or a reward by its address, so that one compiled loop serves them all."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = ir.FunctionType(ir.VoidType(), [_INT64]).as_pointer()
        builder.call(builder.inttoptr(arguments[0], function), [arguments[1]])
        return context.get_dummy_value()

    return types.void(types.int64, types.int64), generate_code


def _define_count_preceding(typing: Any, keys: Any, ties: Any, positions: Any, start: Any, begin: Any, end: Any) -> Any:
    """For LANES indices i from `start`: positions[i] = begin + the count of lower (key, tie) in begin..end-1."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        keys, ties, positions = (context.make_array(signature.args[0])(context, builder, a).data for a in arguments[:3])
        start, begin, end = arguments[3:]

        def get_lanes_pointer(data: Any) -> Any:
            return builder.bitcast(builder.gep(data, [start]), _VECTOR.as_pointer())

        def broadcast_value(value: Any) -> Any:
            first = builder.insert_element(_VECTOR(None), value, _INT64(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        def compare_less_than(data: Any, index: Any, lane_values: Any) -> Any:
            return builder.icmp_signed("<", broadcast_value(builder.load(builder.gep(data, [index]))), lane_values)

        lane_keys, lane_ties = (
            builder.load(get_lanes_pointer(keys), align=8),
            builder.load(get_lanes_pointer(ties), align=8),
        )
        inclusive_keys = builder.add(lane_keys, broadcast_value(_INT64(1)))
        with builder.goto_entry_block():
            count = builder.alloca(_VECTOR)
        builder.store(broadcast_value(begin), count)
        with cgutils.for_range(builder, end, start=begin) as loop:
            bound = builder.select(compare_less_than(ties, loop.index, lane_ties), inclusive_keys, lane_keys)
            precedes = builder.zext(compare_less_than(keys, loop.index, bound), _VECTOR)
            builder.store(builder.add(builder.load(count), precedes), count)
        builder.store(builder.load(count), get_lanes_pointer(positions), align=8)
        return context.get_dummy_value()

    return types.void(keys, ties, positions, types.int64, types.int64, types.int64), generate_code


load_kernel_state: Any = intrinsic(_define_load_kernel_state)
call_address: Any = intrinsic(_define_call_address)
count_preceding: Any = intrinsic(_define_count_preceding)
