"""Draw from a `numpy.random.Generator` inside a kernel, with the results and state changes of its own methods."""

import ctypes
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from queuegym.jit import inlined

# The addresses of a bit generator's `next_uint32` function and of its state. The holder keeps the generator alive.
type GeneratorHandle = tuple[int, int]


def get_generator_handle(rng: np.random.Generator) -> GeneratorHandle:
    interface = rng.bit_generator.ctypes
    return ctypes.cast(interface.next_uint32, ctypes.c_void_p).value or 0, interface.state_address


@inlined
def draw_index(handle: GeneratorHandle, count: int) -> int:
    """Return `rng.integers(count)` for a `count` below 2**31, by Lemire's method as NumPy does."""
    if count == 1:
        return 0
    threshold = (2**32 - count) % count
    while True:
        product = _draw_uint32(handle[0], handle[1]) * count
        if product & 0xFFFFFFFF >= threshold:
            return product >> 32


@inlined
def draw_fraction(handle: GeneratorHandle) -> float:
    """Return a uniform float in [0, 1) with 32 random bits."""
    return _draw_uint32(handle[0], handle[1]) * 2.0**-32


def _draw_uint32(function_address: int, state_address: int) -> int:
    return int(ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_void_p)(int(function_address))(int(state_address)))


@intrinsic  # type: ignore[untyped-decorator]
def _emit_draw_uint32(_: Any, function_address: Any, state_address: Any) -> Any:
    def emit_ir(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        state_type = ir.IntType(8).as_pointer()
        function = builder.inttoptr(args[0], ir.FunctionType(ir.IntType(32), [state_type]).as_pointer())
        return builder.zext(builder.call(function, [builder.inttoptr(args[1], state_type)]), ir.IntType(64))

    return types.int64(types.int64, types.int64), emit_ir


overload(_draw_uint32, jit_options={"_nrt": False}, strict=False)(
    lambda function_address, state_address: (
        lambda function_address, state_address: _emit_draw_uint32(function_address, state_address)
    )
)
