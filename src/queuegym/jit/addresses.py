"""Calls from kernels to functions by address, so that one cached kernel serves all users' functions.

An address is valid only in the process that took it, and only while its object is alive.
"""

import ctypes
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from queuegym.jit.interrupts import emit_error_check


@intrinsic  # type: ignore[untyped-decorator]
def call_c_function(_: Any, address: Any, arguments: Any) -> Any:
    """Call the `numba.cfunc` at `address` with the items of the tuple `arguments`. It must return a float64."""

    def emit_ir(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        prototype = ir.FunctionType(ir.DoubleType(), [value.type for value in values])
        return builder.call(builder.inttoptr(args[0], prototype.as_pointer()), values)

    return types.float64(address, arguments), emit_ir


def call_python_object(address: int, arguments: tuple[float, ...]) -> float:
    """Call the object whose `id` is `address` with float `arguments`. It must return a float. Exceptions propagate."""
    return float(ctypes.cast(int(address), ctypes.py_object).value(*map(float, arguments)))


def read_int64(address: int, index: int) -> int:
    """Return element `index` of the int64 array whose data starts at `address`."""
    return ctypes.c_int64.from_address(int(address + 8 * index)).value


@intrinsic  # type: ignore[untyped-decorator]
def _emit_call_python_object(_: Any, address: Any, arguments: Any) -> Any:
    def emit_ir(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        python, values = context.get_python_api(builder), cgutils.unpack_tuple(builder, args[1])
        prototype = ir.FunctionType(python.pyobj, [python.pyobj, python.cstring], var_arg=True)
        call_function = cgutils.get_or_insert_function(builder.module, prototype, "PyObject_CallFunction")
        format_string = context.insert_const_string(builder.module, "d" * len(values))
        gil = python.gil_ensure()
        result = builder.call(call_function, [builder.inttoptr(args[0], python.pyobj), format_string, *values])
        emit_error_check(context, builder, gil, cgutils.is_null(builder, result))
        value = python.float_as_double(result)
        python.decref(result)
        python.gil_release(gil)
        return value

    return types.float64(address, arguments), emit_ir


@intrinsic  # type: ignore[untyped-decorator]
def _emit_read_int64(_: Any, address: Any) -> Any:
    def emit_ir(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], ir.IntType(64).as_pointer()))

    return types.int64(address), emit_ir


@overload(call_python_object, jit_options={"_nrt": False}, strict=False)  # type: ignore[untyped-decorator]
def _compile_call_python_object(address: Any, arguments: Any) -> Any:
    return lambda address, arguments: _emit_call_python_object(address, arguments)


@overload(read_int64, jit_options={"_nrt": False, "forceinline": True}, strict=False)  # type: ignore[untyped-decorator]
def _compile_read_int64(address: Any, index: Any) -> Any:
    return lambda address, index: _emit_read_int64(address + 8 * index)
