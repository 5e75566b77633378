"""Copy a user's object so that its references to one environment point to another."""

import copy
import sys
from collections.abc import Callable
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

MAX_DEPTH = 6  # of the references that are followed
MAX_CONTAINER_LENGTH = 1000  # longer containers hold data, not environments

type Substitute = Callable[[Any], Any]


def replace_references(value: Any, substitute: Substitute, depth: int = MAX_DEPTH) -> Any:
    """Return `value` with each reachable object `x` replaced by `substitute(x)`.

    Only the objects on a path to a replaced object are copied. If there is none, the result is `value` itself.
    """
    if (replacement := substitute(value)) is not value:
        return replacement
    if depth == 0 or _is_shared(value):
        return value
    parts, rebuild = _decompose_object(value)
    new_parts = [replace_references(part, substitute, depth - 1) for part in parts]
    return value if all(new is old for new, old in zip(new_parts, parts, strict=True)) else rebuild(new_parts)


def is_sb3_instance(value: object, module: str, class_name: str) -> bool:
    """Test `value` against a class of `stable_baselines3.common.<module>` without importing PyTorch."""
    imported = sys.modules.get(f"stable_baselines3.common.{module}")
    return imported is not None and isinstance(value, getattr(imported, class_name))


def _is_shared(value: object) -> bool:
    """Return whether `value` is never copied. Models and `VecNormalize` do not read their environment to act."""
    return (
        isinstance(value, type | ModuleType)
        or is_sb3_instance(value, "base_class", "BaseAlgorithm")
        or is_sb3_instance(value, "vec_env", "VecEnvWrapper")
    )


def _decompose_object(value: Any) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    """Return the objects that `value` refers to, and a function that builds a copy from their replacements."""
    if isinstance(value, MethodType):
        return [value.__self__], lambda parts: MethodType(value.__func__, parts[0])
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords], lambda parts: partial(parts[0], *parts[1], **parts[2])
    if isinstance(value, FunctionType):
        return _decompose_function(value)
    if type(value) in (list, tuple) and len(value) <= MAX_CONTAINER_LENGTH:
        return list(value), type(value)
    if type(value) is dict and len(value) <= MAX_CONTAINER_LENGTH:
        return list(value.values()), lambda parts: dict(zip(value, parts, strict=True))
    attributes = dict(getattr(value, "__dict__", {}))

    def rebuild_object(parts: list[Any]) -> Any:
        duplicate = copy.copy(value)
        vars(duplicate).update(zip(attributes, parts, strict=True))
        return duplicate

    return list(attributes.values()), rebuild_object


def _decompose_function(function: FunctionType) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    used_globals = {
        name: function.__globals__[name] for name in function.__code__.co_names if name in function.__globals__
    }
    cell_values = tuple(_read_cell(cell) for cell in function.__closure__ or ())

    def rebuild_function(parts: list[Any]) -> FunctionType:
        new_globals, defaults, keyword_defaults, new_values = parts
        closure = tuple(CellType(value) for value in new_values)
        return FunctionType(
            function.__code__, function.__globals__ | new_globals, None, defaults, closure, keyword_defaults
        )

    return [used_globals, function.__defaults__, function.__kwdefaults__, cell_values], rebuild_function


def _read_cell(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable is not assigned yet
        return None
