"""Validate, compile and pickle a user's function: a scoring rule, an objective or a feature."""

import inspect
import logging
import pickle
import sys
import threading
from annotationlib import Format
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any, Self

import cloudpickle
import numba
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import overload

from queuegym.errors import InputError
from queuegym.jit.reachable import ReachableCode

COMPILE_ERRORS = (NumbaError, UnsupportedBytecodeError)

_pickle_lock = threading.Lock()  # cloudpickle's registry of by-value modules is global


@overload(float, strict=False)  # type: ignore[untyped-decorator]
def _compile_float_of_bool(value: Any) -> Any:
    """Implement `float(bool)` for Numba, so that a predicate such as `job.cpus == 1` compiles."""
    return (lambda value: 1.0 if value else 0.0) if isinstance(value, numba.types.Boolean) else None


class UserRule[Compiled]:
    """A user's function and its machine code, which is `None` if the function runs as Python.

    The machine code is never cached on disk, because Numba freezes the globals that a function reads. A pickle holds
    only the function, which is compiled again when it is loaded. A deep copy shares the machine code.
    """

    def __init__(
        self,
        function: Callable[..., float],
        argument_count: int,
        arguments_description: str,
        compile_function: Callable[[Any], Compiled],
        name: str | None = None,
    ) -> None:
        self.name = name or getattr(function, "__name__", "The rule")
        self.function = getattr(function, "py_func", function)  # unwraps a Numba dispatcher
        self._arguments = argument_count, arguments_description, compile_function, name
        try:
            inspect.signature(self.function, annotation_format=Format.STRING).bind(*[None] * argument_count)
        except TypeError:
            raise InputError(f"{self.name} must take {arguments_description}.") from None
        self.compiled: Compiled | None = None
        if numba.config.DISABLE_JIT:
            return
        if inspect.isfunction(self.function):
            with suppress(*COMPILE_ERRORS):
                ReachableCode(self.function).reset_user_callees()
                self.compiled = compile_function(_copy_without_annotations(self.function))
        if self.compiled is None:
            logging.getLogger("queuegym").info("Numba cannot compile %s, so it runs as plain Python.", self.name)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_rule, (dump_function(self.function), *self._arguments)


def _copy_without_annotations(function: FunctionType) -> FunctionType:
    """Copy `function` without annotations: Numba's evaluation of them fails for a TYPE_CHECKING import."""
    return FunctionType(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
        function.__kwdefaults__,
    )


def _load_rule(pickled_function: bytes, *arguments: Any) -> UserRule[Any]:
    return UserRule(pickle.loads(pickled_function), *arguments)


def dump_function(function: Any) -> bytes:
    """Pickle `function` and its user-defined module by value: another process may be unable to import the module."""
    module = inspect.getmodule(getattr(function, "func", function))  # `func` of a functools.partial
    path = getattr(module, "__file__", None)
    with _pickle_lock:
        is_user_file = path is not None and not path.startswith((sys.prefix + "/lib", sys.base_prefix + "/lib"))
        if module and is_user_file and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            try:
                with suppress(TypeError, pickle.PicklingError):  # it reads a global such as a lock or an open file
                    return bytes(cloudpickle.dumps(function))
            finally:
                cloudpickle.unregister_pickle_by_value(module)
        return bytes(cloudpickle.dumps(function))
