"""Arithmetic expressions of a job's fields, as text that is validated before it becomes a function."""

import ast
import builtins
import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

MAX_EXPRESSION_LENGTH = 20_000

_COMMON_NAMES = (
    "ceil copysign cos cosh exp exp2 expm1 fabs floor fmod hypot log log10 log1p log2 sin sinh sqrt tan tanh"
)
_MATH_NAMES = f"{_COMMON_NAMES} acos asin atan atan2 cbrt erf isfinite isinf isnan pow trunc"
_NUMPY_NAMES = f"{_COMMON_NAMES} abs arccos arcsin arctan arctan2 cbrt clip maximum minimum sign square trunc"

# The functions that an expression may call, by their text.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(builtins, name) for name in ("abs", "bool", "float", "int", "max", "min", "round")},
    **{f"math.{name}": getattr(math, name) for name in _MATH_NAMES.split()},
    **{f"np.{name}": getattr(np, name) for name in _NUMPY_NAMES.split()},
    "np.power": np.power,
}
_OPERATOR_NODES = (
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr),
    *(ast.UnaryOp, ast.USub, ast.UAdd, ast.IfExp),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
)


def build_function(name: str, expression: str, field_names: Collection[str]) -> Callable[[Any], float]:
    """Return the function of `job` that evaluates `expression`.

    Raises:
        ValueError: If `expression` has anything but numbers, `job.<field>`, operators, conditionals and `FUNCTIONS`.
    """
    if len(expression) > MAX_EXPRESSION_LENGTH:
        raise ValueError(f"it is longer than {MAX_EXPRESSION_LENGTH:,} characters")
    try:
        body = ast.parse(expression, mode="eval").body
        _validate_node(body, field_names)
        tree = ast.Expression(ast.Lambda(ast.arguments(args=[ast.arg("job")]), body))
        code = compile(ast.fix_missing_locations(tree), f"<{name}>", "eval")
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"it cannot be parsed ({type(error).__name__})") from None
    function: Callable[[Any], float] = eval(code, {"math": math, "np": np, "__name__": __name__})
    function.__name__ = function.__qualname__ = name
    return function


def _validate_node(node: ast.AST, field_names: Collection[str]) -> None:
    """Raise ValueError unless `node` is allowed. Convert the base of each power to float, which bounds its size."""
    children: list[ast.AST] = []
    match node:
        case ast.Constant(value=float()):
            pass
        case ast.Constant(value=int(value)) if value < 2**63:
            pass
        case ast.Attribute(value=ast.Name(id="job"), attr=field_name) if field_name in field_names:
            pass
        case ast.Call(func=ast.Name(id="round"), args=[_, _, *_]):  # rounding an integer computes 10 ** -ndigits
            raise ValueError("round takes one argument")
        case ast.Call(func=function, args=arguments, keywords=[]) if ast.unparse(function) in FUNCTIONS:
            children += arguments
        case _ if isinstance(node, _OPERATOR_NODES):
            children += ast.iter_child_nodes(node)
        case _:
            raise ValueError(f"{(ast.unparse(node) or type(node).__name__)[:80]!r} is not allowed")
    for child in children:
        _validate_node(child, field_names)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
        node.left = ast.Call(ast.Name("float"), [node.left])
