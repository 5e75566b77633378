"""The normalised values of the options `objective`, if it is a function, and `job_features`."""

import pickle
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NoReturn, Self

from queuegym.errors import InputError
from queuegym.jit.user_rule import dump_function


@dataclass(frozen=True, repr=False)
class JobFunction:
    """A user's function of a job, with its name. Instances with the same name are equal.

    A pickle holds the function by value, so it can be a lambda or come from a notebook.
    """

    name: str
    function: Callable[[Any], float] = field(compare=False)

    def __call__(self, job: Any) -> float:
        return self.function(job)

    def __repr__(self) -> str:
        return self.name

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_job_function, (self.name, dump_function(self.function))


@dataclass(frozen=True)
class MissingFunction:
    """The placeholder for a feature that a saved agent stores by name only."""

    name: str

    def __call__(self, job: Any = None) -> NoReturn:
        raise InputError(
            f"The agent was trained with the job feature {self.name}, which is not plain arithmetic and so is stored "
            "by name only. Pass job_features=[...] with all the agent's features to simulate or compare."
        )


def make_job_function(function: Callable[[Any], float], used_names: Collection[str] = ()) -> JobFunction:
    """Name `function` by its `__name__`, with a numeric suffix if that is in `used_names`."""
    if isinstance(function, JobFunction):
        base_name, function = function.name, function.function
    else:
        base_function = getattr(function, "func", function)  # `func` of a functools.partial
        base_name = re.sub(r"\W", "", getattr(base_function, "__name__", type(base_function).__name__)) or "function"
    name, suffix = base_name, 1
    while name in used_names:
        suffix += 1
        name = f"{base_name}_{suffix}"
    return JobFunction(name, getattr(function, "py_func", function))  # unwraps a Numba dispatcher


def parse_job_features(functions: object, built_in_names: Collection[str]) -> tuple[JobFunction, ...]:
    """Validate the option `job_features`, and give each function a name that no other feature has."""
    if not isinstance(functions, list | tuple) or not all(map(callable, functions)):
        raise InputError(f"job_features must be a list of functions from a job to a number, got {functions!r}.")
    features: list[JobFunction] = []
    for function in functions:
        features.append(make_job_function(function, {*built_in_names, *(feature.name for feature in features)}))
    return tuple(features)


def _load_job_function(name: str, pickled_function: bytes) -> JobFunction:
    return JobFunction(name, pickle.loads(pickled_function))
