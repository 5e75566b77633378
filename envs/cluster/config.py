"""The options of Cluster-v0."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from queuegym.envs.cluster.observation import JOB_FEATURES
from queuegym.envs.cluster.reward import parse_objective_weights
from queuegym.envs.config import JobFeatures, LogConfig, Objective, define_option, make_integer_parser
from queuegym.envs.job_functions import JobFunction, make_job_function, parse_job_features
from queuegym.errors import InputError, validate_bool, validate_integer, validate_positive
from queuegym.units import parse_duration
from queuegym.workloads.forecasts import Forecaster


def _parse_objective(name: str, objective: Any) -> str | dict[str, float] | JobFunction:
    """Return the named function, a copy of the weights, or the name if there is one objective and its weight is 1."""
    if callable(objective):
        return make_job_function(objective)
    if not isinstance(objective, str | Mapping):
        raise InputError(f"{name} must be a name, a mapping of names to weights or a function, got {objective!r}.")
    weights = parse_objective_weights(objective)
    return next(iter(weights)) if list(weights.values()) == [1.0] else weights


def _parse_job_features(name: str, functions: object) -> tuple[JobFunction, ...]:
    return parse_job_features(functions, JOB_FEATURES)


def _parse_positive_duration(name: str, duration: float | str) -> int:
    return validate_integer(f"{name}, in seconds,", parse_duration(name, duration), 1)


def _parse_load(name: str, load: Any) -> float | tuple[float, float]:
    if not isinstance(load, list | tuple | np.ndarray):
        return validate_positive(name, load)
    bounds = [validate_positive(f"Each bound of {name}", bound) for bound in load]
    if len(bounds) != 2 or bounds[0] > bounds[1]:
        raise InputError(f"{name} must be a number or a range (low, high) with low <= high, got {load!r}.")
    return bounds[0] if bounds[0] == bounds[1] else (bounds[0], bounds[1])


@dataclass(frozen=True, kw_only=True)
class ClusterConfig(LogConfig):
    """The validated options of a `ClusterEnv`, which documents them."""

    load: float | tuple[float, float] | None = define_option(None, "episode", _parse_load)
    warm_start: bool = define_option(False, "episode", validate_bool)
    objective: Objective = define_option("bounded_slowdown", "objective", _parse_objective)  # noqa: RUF009
    job_features: JobFeatures = define_option((), "interface", _parse_job_features)  # noqa: RUF009
    reservation_depth: int | None = define_option(None, "restriction", make_integer_parser(0))
    work_conserving: bool = define_option(False, "restriction", validate_bool)
    starvation_limit: int | None = define_option(None, "restriction", _parse_positive_duration)
    forecaster: Forecaster | None = define_option(None, "interface", must_match=False)  # noqa: RUF009

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.warm_start and (names := self.objective_weights.keys() & {"makespan", "resource_usage"}):
            raise InputError(
                f"The objective {min(names)} depends on the jobs that are already running at a warm start, which are "
                "not scored. Use warm_start=False, or a per-job objective."
            )

    @property
    def objective_weights(self) -> dict[str, float]:
        """The weight of each built-in objective. It is empty if `objective` is a function."""
        return {} if callable(self.objective) else parse_objective_weights(self.objective)

    @property
    def load_range(self) -> tuple[float, float]:
        """The bounds of the factor on the arrival rate."""
        return self.load if isinstance(self.load, tuple) else (self.load or 1.0, self.load or 1.0)
