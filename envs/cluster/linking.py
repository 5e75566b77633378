"""Compile an environment's objective and features, and provide the addresses by which its kernels call them."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NoReturn, Self

import numpy as np

from queuegym.batch.user_functions import (
    FinishedJob,
    WaitingJob,
    compile_finished_job_function,
    compile_waiting_job_function,
    describe_exception,
)
from queuegym.envs.cluster.episode import ClusterEpisode
from queuegym.envs.job_functions import JobFunction, MissingFunction
from queuegym.errors import InputError
from queuegym.jit.reachable import ReachableCode
from queuegym.jit.user_rule import UserRule

type JobType = type[WaitingJob] | type[FinishedJob]
# Takes the address of an episode's `Cluster.start_order` and a job index. Ends that episode, and returns the job's ID.
type AbortEpisode = Callable[[int, int], object]

_link_lock = threading.Lock()  # so that the replays of a comparison compile a function once


class _LinkedFunction:
    """A function's machine code or, if Numba cannot compile it, this callable. Both return NaN on failure."""

    def __init__(self, function: JobFunction, job_type: JobType) -> None:
        compile_function = compile_finished_job_function if job_type is FinishedJob else compile_waiting_job_function
        self._rule = UserRule(function.function, 1, "one argument, the job", compile_function, function.name)
        self._job_type, self._thread_state = job_type, threading.local()
        self.is_python = self._rule.compiled is None
        self.address: int = id(self) if self._rule.compiled is None else self._rule.compiled.address

    def __call__(self, *fields: float) -> float:
        job = self._job_type(*fields)
        try:
            value = float(self._rule.function(job))
        except Exception as error:
            self._thread_state.failure = error, job
            return math.nan
        self._thread_state.failure = None
        return value

    def raise_error(self, value: float, fields: Sequence[float], job_id: object) -> NoReturn:
        """Raise the InputError for this thread's last call, which returned the invalid `value` for `fields`."""
        if not self.is_python:
            self(*fields)  # machine code does not report its exception
        is_objective, name = self._job_type is FinishedJob, self._rule.name
        subject = f"The objective {name}" if is_objective else f"The job feature {name}"
        job_description = f"job {job_id}, {self._job_type(*fields)}"
        if math.isnan(value) and self._thread_state.failure:
            (error, job), self._thread_state.failure = self._thread_state.failure, None
            raise InputError(
                f"{subject} failed for {job_description}, with {describe_exception(error, job)}"
            ) from error
        bounds = "a finite number" if is_objective else "a number in [0, 1]"
        raise InputError(f"{subject} returned {value} for {job_description}. It must return {bounds}.")


@dataclass(frozen=True)
class _LinkKey:
    function: JobFunction = field(hash=False)
    job_type: JobType
    function_id: int
    digest: str  # changes with the globals that Numba freezes


@lru_cache(maxsize=128)
def _get_linked_function(key: _LinkKey) -> _LinkedFunction:
    return _LinkedFunction(key.function, key.job_type)


def _link_function(function: JobFunction, job_type: JobType) -> _LinkedFunction:
    if isinstance(function.function, MissingFunction):
        function.function()
    key = _LinkKey(function, job_type, id(function.function), ReachableCode(function.function).digest)
    with _link_lock:
        return _get_linked_function(key)


class FunctionTable:
    """The functions of one environment. The addresses that it writes are valid while it is alive.

    A deep copy shares the machine code. A pickle holds the functions, and compiles them again when it is loaded.
    """

    def __init__(
        self, objective: JobFunction | None, features: Sequence[JobFunction], abort_episode: AbortEpisode
    ) -> None:
        self._arguments, self._abort_episode = (objective, features, abort_episode), abort_episode
        self._objective = None if objective is None else _link_function(objective, FinishedJob)
        self._features = [_link_function(feature, WaitingJob) for feature in features]
        self._feature_table = np.array([(feature.address, feature.is_python) for feature in self._features], np.int64)

    def write_addresses(self, episodes: ClusterEpisode) -> None:
        reward_states, paging_states = episodes.reward_state, episodes.page.paging_state
        if self._objective:
            reward_states["function"], reward_states["is_python"] = self._objective.address, self._objective.is_python
            reward_states["error_handler"] = id(self)
        if self._features:
            paging_states["feature_table"] = self._feature_table.ctypes.data
            paging_states["feature_count"], paging_states["error_handler"] = len(self._features), id(self)

    def __call__(
        self, feature_index: float, episode_address: float, job: float, value: float, *fields: float
    ) -> NoReturn:
        """Raise the error for an invalid `value`. Kernels call this; `feature_index` is NONE for the objective."""
        function = self._objective if feature_index < 0 else self._features[int(feature_index)]
        assert function is not None
        function.raise_error(value, fields, self._abort_episode(int(episode_address), int(job)))

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return FunctionTable, self._arguments
