"""Convert a function of a job to an expression, by calling it with symbolic fields once per branch.

This needs no source code, so it also works for lambdas and for functions from a notebook. The function runs with
copies of its globals and closure variables, which are limited to numbers, `FUNCTIONS` and other such functions.
"""

import builtins
import dis
import math
from collections.abc import Callable, Iterator
from functools import partial
from types import CellType, CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from queuegym.envs.expressions import FUNCTIONS, MAX_EXPRESSION_LENGTH

_MAX_BRANCH_DEPTH = 64
# These would access state other than the copied variables, or distinguish a symbol from a number.
_UNSUPPORTED_OPCODES = {"IMPORT_NAME", "STORE_GLOBAL", "STORE_DEREF", "IS_OP", "MATCH_CLASS"}
_FUNCTION_NAMES = {id(function): name for name, function in FUNCTIONS.items()}
_ARITHMETIC_OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"},
    **{"and": "&", "or": "|"},
}
_COMPARISON_OPERATORS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


class _UndecidedConditionError(Exception):
    """The function tested a condition, `args[0]`, that the current branch has no value for."""


class _Symbol:
    """A number that depends on the job. `conditions` has the truth values of the current branch, by expression."""

    # Any use but arithmetic raises TypeError.
    __hash__ = __repr__ = __str__ = __format__ = __array_ufunc__ = None  # type: ignore[assignment]

    def __init__(self, expression: str, conditions: dict[str, bool]) -> None:
        self.expression, self.conditions = _validate_length(expression), conditions

    def __bool__(self) -> bool:
        if self.expression not in self.conditions:
            raise _UndecidedConditionError(self.expression)
        return self.conditions[self.expression]


def _define_operator(name: str, template: str) -> None:
    def apply_operator(*operands: Any) -> _Symbol:
        return _Symbol(template.format(*map(_format_value, operands)), operands[0].conditions)

    setattr(_Symbol, f"__{name}__", apply_operator)


for _name, _operator in (_ARITHMETIC_OPERATORS | _COMPARISON_OPERATORS).items():
    _define_operator(_name, f"({{0}} {_operator} {{1}})")
for _name, _operator in _ARITHMETIC_OPERATORS.items():
    _define_operator(f"r{_name}", f"({{1}} {_operator} {{0}})")
_define_operator("neg", "(-{0})")
_define_operator("pos", "(+{0})")


def trace_expression(function: Callable[[Any], float], job_type: Any) -> str | None:
    """Return an expression that equals `function(job)` for a `job_type`, or None if it is not plain arithmetic."""

    def trace_branch(conditions: dict[str, bool]) -> str:
        job = job_type(*(_Symbol(f"job.{name}", conditions) for name in job_type._fields))
        try:
            return _format_value(copied_function(job))
        except _UndecidedConditionError as error:
            condition = error.args[0]
        if len(conditions) == _MAX_BRANCH_DEPTH:
            raise ValueError(f"The function has more than {_MAX_BRANCH_DEPTH} nested conditions.")
        if_true, if_false = (trace_branch(conditions | {condition: value}) for value in (True, False))
        return _validate_length(f"({if_true} if {condition} else {if_false})")

    try:
        copied_function = _copy_value(function)
        return trace_branch({})
    except Exception:  # an unsupported operation on a symbol can raise any type
        return None


def _validate_length(expression: str) -> str:
    if len(expression) > MAX_EXPRESSION_LENGTH:
        raise ValueError(f"The expression is longer than {MAX_EXPRESSION_LENGTH:,} characters.")
    return expression


def _format_value(value: Any) -> str:
    if isinstance(value, _Symbol):
        return value.expression
    number = value.item() if isinstance(value, np.generic) else value
    if type(number) not in (bool, int, float) or math.isnan(number):
        raise TypeError(f"A {type(value).__name__} is not a number.")
    text = repr(number).replace("inf", "1e999")
    return f"({text})" if text.startswith("-") else text


def _call_function(name: str, *arguments: Any) -> Any:
    if name in ("min", "max") and len(arguments) == 1:
        arguments = tuple(arguments[0])
        if len(arguments) == 1:
            return arguments[0]
    symbol = next((argument for argument in arguments if isinstance(argument, _Symbol)), None)
    if symbol is None:
        return FUNCTIONS[name](*arguments)
    return _Symbol(f"{name}({', '.join(map(_format_value, arguments))})", symbol.conditions)


def _copy_value(value: Any) -> Any:
    """Return a replacement for `value` that accepts symbols. Raise TypeError if there is none."""
    if id(value) in _FUNCTION_NAMES:
        return partial(_call_function, _FUNCTION_NAMES[id(value)])
    if value is math or value is np:
        prefix = "math." if value is math else "np."
        names = [name.removeprefix(prefix) for name in FUNCTIONS if name.startswith(prefix)]
        return SimpleNamespace({name: _copy_value(getattr(value, name)) for name in (*names, "e", "inf", "pi")})
    if value is None or isinstance(value, int | float | np.number | np.bool_):
        return value
    if type(value) in (tuple, list):
        return tuple(map(_copy_value, value))
    if isinstance(value, partial):
        return partial(_copy_value(value.func), *_copy_value(value.args), **_copy_variables(value.keywords))
    if isinstance(function := getattr(value, "py_func", value), FunctionType):
        return _copy_function(function)
    raise TypeError(f"A {type(value).__name__} cannot be part of an expression.")


def _copy_variables(variables: dict[str, Any]) -> dict[str, Any]:
    return {name: _copy_value(value) for name, value in variables.items()}


def _copy_function(function: FunctionType) -> FunctionType:
    instructions = list(_iterate_instructions(function.__code__))
    if any(instruction.opname in _UNSUPPORTED_OPCODES for instruction in instructions):
        raise TypeError(f"{function.__name__} has an unsupported statement.")
    variables = vars(builtins) | function.__globals__
    names = {instruction.argval for instruction in instructions if instruction.opname == "LOAD_GLOBAL"}
    return FunctionType(
        function.__code__,
        _copy_variables({name: variables[name] for name in names}),
        None,
        _copy_value(function.__defaults__),
        tuple(CellType(_copy_value(cell.cell_contents)) for cell in function.__closure__ or ()),
        _copy_variables(function.__kwdefaults__ or {}),
    )


def _iterate_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    if code.co_exceptiontable:  # a handler could catch `_UndecidedConditionError`
        raise TypeError(f"{code.co_name} has an exception handler.")
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_instructions(constant)
