"""Compilation of kernels with Numba, and their disk cache.

Kernels do not allocate, so they run without Numba's reference counting. They do not check bounds: callers validate
their input, and the tests also run with `NUMBA_BOUNDSCHECK=1`.
"""

import hashlib
import logging
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any, cast

import numba
import numpy as np
from numba.core import caching, event
from numba.extending import register_jitable

from queuegym.jit.interpreted import run_interpreted
from queuegym.jit.reachable import ReachableCode
from queuegym.jit.records import (
    Bool,
    Float32,
    Float64,
    Int16,
    Int32,
    Int64,
    Records,
    Records2D,
    Struct,
    make_record_dtype,
)

__all__ = [
    "Bool",
    "Float32",
    "Float64",
    "Int16",
    "Int32",
    "Int64",
    "Kernel",
    "Records",
    "Records2D",
    "Struct",
    "get_compile_seconds",
    "inlined",
    "make_record_dtype",
]


# Nothing calls these functions from C, so their C wrappers need not be compiled.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINE_OPTIONS = {**_OPTIONS, "forceinline": True}

_logger = logging.getLogger("queuegym")
_compile_lock = threading.Lock()


def inlined[**Params, Returned](function: Callable[Params, Returned]) -> Callable[Params, Returned]:
    """Make `function` callable from kernels. Calls from Python still run the Python function.

    It is always inlined, because passing the state arrays costs more than most function bodies.
    """
    register_jitable(**_INLINE_OPTIONS)(function)
    return function


class Kernel[**Params, Returned]:
    """A compiled function that Python calls. It is compiled at the first call and cached on disk.

    `unchecked` skips Numba's type dispatch, which takes microseconds. Its arguments must have the same types as in
    the first call.
    """

    def __init__(self, function: Callable[Params, Returned], *, threaded: bool = False) -> None:
        """With `threaded`, the kernel releases the GIL, whose overhead is amortised only by long calls."""
        self._function = cast(FunctionType, function)
        self._options = {"nogil": threaded, **_OPTIONS}
        self._dispatcher: Any = None
        self.unchecked: Callable[Params, Returned] = self.__call__

    def __call__(self, *args: Params.args, **_: Params.kwargs) -> Returned:
        if self._dispatcher is None:
            if numba.config.DISABLE_JIT:
                return cast(Returned, run_interpreted(self._function, *args))
            with _compile_lock, event.install_listener("numba:compile", _CompileNotice()):
                dispatcher = self._dispatcher or self._make_dispatcher()
                self.unchecked = dispatcher.compile(tuple(numba.typeof(arg) for arg in args))
                self._dispatcher = dispatcher
        return cast(Returned, self._dispatcher(*args))

    def _make_dispatcher(self) -> Any:
        function, reachable = self._function, ReachableCode(self._function)
        reachable.reset_user_callees()
        versions = sys.implementation.cache_tag, numba.__version__, np.__version__
        settings = numba.config.BOUNDSCHECK, int(numba.config.OPT), self._options, _INLINE_OPTIONS
        # The name also goes into the machine code's symbols, which must differ between kernels in one process.
        function.__qualname__ = f"{function.__name__.strip('<>')}_{_hash_repr(reachable.digest, versions, settings)}"
        dispatcher = numba.njit(function, **self._options)
        # Loading cached code imports the module of each function in it.
        if all(callee.__module__ in sys.modules for callee in reachable.callees):
            with suppress(RuntimeError):  # no cache directory is writable
                dispatcher._cache = _KernelCache(function.__qualname__)
        return dispatcher


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, keyed on a kernel's digest and its argument types.

    Numba's own key is the function's source file. That misses changes to callees and constants in other files,
    and does not exist for a notebook cell.
    """

    def __init__(self, kernel_name: str) -> None:
        super().__init__(inlined)  # any function of this module, by which Numba chooses the cache directory
        self._kernel_name = kernel_name

    def load_overload(self, signature: tuple[Any, ...], target_context: Any) -> Any:
        # Numba holds its compiler lock from this call until `save_overload`, which uses the same file.
        name = f"{self._kernel_name}-{_hash_repr(*map(_describe_type, signature))}"
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, name, source_stamp=None)
        loaded = super().load_overload(signature, target_context)
        # A NamedTuple class in `__main__` is pickled by value, and is loaded as a different type.
        return loaded if loaded is not None and loaded.signature.args == signature else None

    def _index_key(self, signature: object, codegen: Any) -> Any:
        return codegen.magic_tuple()


def _describe_type(numba_type: Any) -> object:
    """Return a description of `numba_type` that, unlike `str`, includes a tuple class's module and field names."""
    if not isinstance(numba_type, numba.types.BaseTuple):
        return str(numba_type)
    tuple_class = getattr(numba_type, "instance_class", tuple)
    return (
        tuple_class.__module__,
        tuple_class.__qualname__,
        getattr(tuple_class, "_fields", ()),
        [*map(_describe_type, numba_type)],
    )


def _hash_repr(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Logs the first compilation in this process, and accumulates the compilation time."""

    is_logged = False
    total_seconds = 0.0  # the compilation time of this process
    _depth, _start_time = 0, 0.0  # callees compile inside their caller's event

    def on_start(self, _: object) -> None:
        if self._depth == 0:
            self._start_time = time.monotonic()
        self._depth += 1
        if not _CompileNotice.is_logged:
            _CompileNotice.is_logged = True
            _logger.info("Compiling the simulator. Later runs reuse the result.")

    def on_end(self, _: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            _CompileNotice.total_seconds += time.monotonic() - self._start_time


def get_compile_seconds() -> float:
    """Return the wall-clock time that this process has spent compiling kernels."""
    return _CompileNotice.total_seconds
