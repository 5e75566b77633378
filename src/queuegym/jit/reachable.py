"""A digest of the code and constants reachable from a function, which Numba compiles into its machine code."""

import dis
import enum
import hashlib
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.typing.templates import builtin_registry

_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]
_LOAD_FIRST_CONSTANT = bytes([dis.opmap["LOAD_CONST"], 0])
_HAS_DOCSTRING = next(flag for flag, name in dis.COMPILER_FLAG_NAMES.items() if name == "HAS_DOCSTRING")
_MAX_UNEXTENDED_NAME_COUNT = 128  # with more names, LOAD_GLOBAL's argument needs EXTENDED_ARG
# Functions of these packages and of the standard library are hashed by name; the cache key includes the versions.
_LIBRARIES = ("numpy", "numba", "llvmlite")
_SCALAR_TYPES = (int, float, complex, str, bytes, range, slice, type(None), numba.types.Type)


class ReachableCode:
    """A traversal of bytecode, globals, module attributes, closures, defaults and Numba overloads.

    `digest` is stable across processes. It does not depend on comments, docstring text, line numbers or paths.
    `callees` lists the functions and Numba dispatchers that were reached, each after those that it calls.
    """

    def __init__(self, function: object) -> None:
        self.callees: list[Any] = []
        self._hash = hashlib.sha256()
        self._indices: dict[int, int] = {}
        self._modules: dict[str, ModuleType] = {}
        self._names: set[str] = set()
        self._overloads = {id(value): value_type for value, value_type in builtin_registry.globals}
        self._visit(function)
        self._visit_module_attributes()
        self.digest = self._hash.hexdigest()

    def reset_user_callees(self) -> None:
        """Discard the machine code that Numba holds for callees outside queuegym, whose globals may have changed."""
        for callee in self.callees:
            if _get_package(callee.__module__) == "queuegym":
                continue
            if numba.extending.is_jitted(callee):
                callee.recompile()
            for template in self._get_templates(callee):
                template._impl_cache.clear()

    def _get_templates(self, function: object) -> list[Any]:
        templates = getattr(self._overloads.get(id(function)), "templates", ())
        return [template for template in templates if hasattr(template, "_overload_func")]

    def _update_hash(self, *parts: object) -> None:
        self._hash.update(repr(parts).encode())

    def _visit(self, value: Any) -> None:
        value_type = type(value)
        self._update_hash(value_type.__module__, value_type.__qualname__)
        if isinstance(value, enum.Enum):
            self._visit((value.name, value.value))
        elif isinstance(value, np.ndarray | np.generic):
            self._visit_array(np.asarray(value))
        elif isinstance(value, np.dtype):
            self._update_hash(str(value))
        elif isinstance(value, _SCALAR_TYPES):
            self._update_hash(value)
        elif isinstance(value, frozenset):
            self._update_hash(sorted(map(repr, value)))
        elif isinstance(value, tuple):
            self._update_hash(len(value), getattr(value, "_fields", None))
            for item in value:
                self._visit(item)
        elif isinstance(value, CodeType):
            self._visit_code(value)
        elif isinstance(value, ModuleType):
            self._update_hash(value.__name__)
            if not _is_library(value.__name__):
                self._modules[value.__name__] = value
        elif callable(value):
            self._visit_callable(value)

    def _visit_array(self, array: np.ndarray[Any, Any]) -> None:
        self._update_hash(str(array.dtype), array.shape)
        if not array.dtype.hasobject:
            self._hash.update(array.tobytes())

    def _visit_code(self, code: CodeType) -> None:
        self._update_hash(code.co_code, code.co_exceptiontable, code.co_names, code.co_varnames, code.co_argcount)
        self._names.update(code.co_names)
        skip_docstring = code.co_flags & _HAS_DOCSTRING and _LOAD_FIRST_CONSTANT not in code.co_code
        self._visit(code.co_consts[1:] if skip_docstring else code.co_consts)

    def _visit_callable(self, value: Any) -> None:
        if id(value) in self._indices:
            self._update_hash(self._indices[id(value)])
            return
        self._indices[id(value)] = len(self._indices)
        module = getattr(value, "__module__", None)
        self._update_hash(module, getattr(value, "__name__", None))
        if isinstance(value, enum.EnumType):
            self._visit(tuple(value))
        elif isinstance(value, type):
            self._visit((getattr(value, "_fields", None), *getattr(value, "_field_defaults", {}).items()))
        elif isinstance(value, FunctionType):
            if not _is_library(module):
                self._visit_function(value)
                self.callees.append(value)
        elif hasattr(value, "__wrapped__"):  # a Numba dispatcher, intrinsic or ufunc
            self._update_hash(sorted(getattr(value, "targetoptions", {}).items()), getattr(value, "locals", None))
            self._visit(value.__wrapped__)
            if numba.extending.is_jitted(value):
                self.callees.append(value)

    def _visit_function(self, function: FunctionType) -> None:
        self._visit((function.__code__, function.__defaults__, *(function.__kwdefaults__ or {}).items()))
        for name in dict.fromkeys(_find_global_names(function.__code__)):
            self._visit(function.__globals__.get(name))
        for cell in function.__closure__ or ():
            try:
                contents = cell.cell_contents
            except ValueError:  # the variable is not assigned yet
                contents = None
            self._visit(contents)
        for template in self._get_templates(function):
            self._visit(template._overload_func)

    def _visit_module_attributes(self) -> None:
        """Visit each module attribute whose name occurs in the reached code, since modules can be passed as values."""
        visited: set[tuple[str, str]] = set()
        while pending := sorted(
            {(name, attribute) for name, module in self._modules.items() for attribute in self._names & {*vars(module)}}
            - visited
        ):
            visited.update(pending)
            for name, attribute in pending:
                self._update_hash(name, attribute)
                self._visit(getattr(self._modules[name], attribute))


def _get_package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _is_library(module: str | None) -> bool:
    package = _get_package(module)
    if package not in sys.stdlib_module_names:
        return package in _LIBRARIES
    # A user's file can shadow a standard module, as `profile.py` or `statistics.py` would.
    path = getattr(sys.modules.get(package), "__file__", None)
    return path is None or path.startswith(sys.base_prefix)


def _find_global_names(code: CodeType) -> Iterator[str]:
    """Yield the global names that `code` loads. `dis.get_instructions` would take tens of milliseconds per kernel."""
    if len(code.co_names) > _MAX_UNEXTENDED_NAME_COUNT:
        yield from code.co_names
    else:
        opcodes, arguments, index = code.co_code[::2], code.co_code[1::2], -1
        while (index := opcodes.find(_LOAD_GLOBAL, index + 1)) >= 0:
            yield code.co_names[arguments[index] >> 1]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _find_global_names(constant)
