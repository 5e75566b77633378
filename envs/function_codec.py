"""Store the functions in an environment's options as JSON data, and load them without running users' code.

A function is stored as `{"function": name, "expression": text}`, or without "expression" if it is not plain arithmetic.
"""

from collections.abc import Callable, Mapping
from typing import Any

from queuegym.batch.user_functions import FinishedJob, WaitingJob
from queuegym.envs.cluster.observation import JOB_FEATURES
from queuegym.envs.expressions import build_function
from queuegym.envs.job_functions import JobFunction, MissingFunction, make_job_function, parse_job_features
from queuegym.envs.tracing import trace_expression
from queuegym.errors import InputError


def encode_functions(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` with JSON data in place of the functions in `objective` and `job_features`."""
    encoded = dict(options)
    if callable(objective := options.get("objective")):
        encoded["objective"] = _encode_function(make_job_function(objective), FinishedJob)
    if features := options.get("job_features"):
        encoded["job_features"] = [
            _encode_function(feature, WaitingJob) for feature in parse_job_features(features, JOB_FEATURES)
        ]
    return encoded


def decode_functions(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the environment arguments for a result of `encode_functions`.

    An objective that is stored by name only is omitted, because evaluation needs no rewards. Such a feature becomes a
    placeholder, which an environment rejects.

    Raises:
        InputError: If a stored function is malformed, or its expression is not plain arithmetic.
    """
    decoded = dict(options)
    if isinstance(objective := options.get("objective"), Mapping) and "function" in objective:
        decoded["objective"] = _decode_function(objective, FinishedJob)
        if isinstance(decoded["objective"].function, MissingFunction):
            del decoded["objective"]
    if features := options.get("job_features"):
        if not isinstance(features, list):
            raise InputError(f"The stored job_features must be a list, got {type(features).__name__}.")
        decoded["job_features"] = tuple(_decode_function(feature, WaitingJob) for feature in features)
    return decoded


def _encode_function(function: JobFunction, job_type: Any) -> dict[str, str]:
    stored = {"function": function.name}
    if (expression := getattr(function.function, "stored_expression", None)) is None:
        expression = trace_expression(function.function, job_type)
    if expression is None:
        return stored
    try:
        build_function(function.name, expression, job_type._fields)
    except ValueError:  # loading would reject it
        return stored
    return stored | {"expression": expression}


def _decode_function(stored: object, job_type: Any) -> JobFunction:
    match stored:
        case {"function": str(name), "expression": str(expression)} if f"_{name}".isidentifier():
            try:
                function: Callable[[Any], float] = build_function(name, expression, job_type._fields)
            except ValueError as error:
                raise InputError(
                    f"The stored expression of {name} is invalid: {error}. Save the agent again."
                ) from None
            vars(function)["stored_expression"] = expression  # so that encoding it again gives the same data
            return JobFunction(name, function)
        case {"function": str(name), **others} if f"_{name}".isidentifier() and not others:
            return JobFunction(name, MissingFunction(name))
    raise InputError(f"A stored function needs a name and, optionally, an expression, got {stored!r:.200}.")
