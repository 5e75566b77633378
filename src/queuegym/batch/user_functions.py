"""The jobs that users' functions receive, and the compilation of those functions to C functions."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numba

from queuegym.batch.state import CLUSTER_STATE_DTYPE, JOB_DTYPE, USER_DTYPE, ClusterState, Job, User
from queuegym.batch.users import compute_decayed_usage
from queuegym.jit import inlined
from queuegym.jit.addresses import call_c_function, call_python_object


class WaitingJob(NamedTuple):
    """The argument of a scoring function or a job feature. All fields are floats, so that products cannot overflow.

    Attributes:
        submit: The submit time in the log, in seconds.
        request: The requested run time, in seconds.
        cpus: The requested number of CPUs.
        priority: The priority in the log.
        user: The user ID in the log.
        wait: The time since submission, in seconds.
        user_usage: The CPU-seconds of the user's finished jobs, decayed with a half-life of 72 hours.
        user_last_run: The run time of the user's last finished job; `request` if there is none.
        user_accuracy: The moving average of run time / request over the user's finished jobs; 1 if there are none.
    """

    submit: float
    request: float
    cpus: float
    priority: float
    user: float
    wait: float
    user_usage: float
    user_last_run: float
    user_accuracy: float


class SubmittedJob(NamedTuple):
    """The constant fields of `WaitingJob`. A function that compiles for this type is called only once per job."""

    submit: float
    request: float
    cpus: float
    priority: float
    user: float


class FinishedJob(NamedTuple):
    """The argument of an objective function. All fields are floats, so that products cannot overflow.

    Attributes:
        submit: The submit time in the log, in seconds.
        request: The requested run time, in seconds.
        cpus: The requested number of CPUs.
        priority: The priority in the log.
        user: The user ID in the log.
        wait: The time from submission to the start of execution, in seconds. It includes a grid's transfer delay.
        run: The actual run time, in seconds, at the speed of the job's site.
    """

    submit: float
    request: float
    cpus: float
    priority: float
    user: float
    wait: float
    run: float


@inlined
def make_submitted_job(job: Job, user: User, state: ClusterState) -> SubmittedJob:
    return SubmittedJob(float(job.submit), float(job.request), float(job.cpus), float(job.priority), float(user.id))


@inlined
def make_waiting_job(job: Job, user: User, state: ClusterState) -> WaitingJob:
    has_history = user.finished_count > 0
    last_run, accuracy = float(user.last_run if has_history else job.request), user.accuracy if has_history else 1.0
    submit, request, cpus, priority, user_id = make_submitted_job(job, user, state)
    wait, usage = float(state.now - job.submit), compute_decayed_usage(user, state.now - state.origin)
    return WaitingJob(submit, request, cpus, priority, user_id, wait, usage, last_run, float(accuracy))


@inlined
def make_finished_job(job: Job, user: User, state: ClusterState, wait: int, run: int) -> FinishedJob:
    submit, request, cpus, priority, user_id = make_submitted_job(job, user, state)
    return FinishedJob(submit, request, cpus, priority, user_id, float(wait), float(run))


@inlined
def call_waiting_job_function(address: int, is_python: bool, job: Job, user: User, state: ClusterState) -> float:
    """Call a result of `compile_waiting_job_function`, or a Python callable that takes the fields of `WaitingJob`."""
    if is_python:
        return call_python_object(address, make_waiting_job(job, user, state))
    return float(call_c_function(address, (job, user, state)))


@inlined
def call_finished_job_function(address: int, is_python: bool, job: FinishedJob) -> float:
    """Call a result of `compile_finished_job_function`, or a Python callable that takes the fields of `job`."""
    return call_python_object(address, job) if is_python else float(call_c_function(address, job))


def compile_waiting_job_function(function: Callable[[Any], float], make_job: Any = make_waiting_job) -> Any:
    """Return a `numba.cfunc` that applies `function` to the result of `make_job`. It returns NaN for an exception."""
    compiled = numba.njit(function, boundscheck=True)

    def call_function(job: Job, user: User, state: ClusterState) -> float:
        try:
            return float(compiled(make_job(job, user, state)))
        except Exception:
            return math.nan

    return numba.cfunc(numba.float64(*map(numba.from_dtype, (JOB_DTYPE, USER_DTYPE, CLUSTER_STATE_DTYPE))))(
        call_function
    )


def compile_finished_job_function(function: Callable[[FinishedJob], float]) -> Any:
    """Return a `numba.cfunc` of the fields of `FinishedJob` that calls `function`. It returns NaN for an exception."""
    compiled = numba.njit(function, boundscheck=True)

    def call_function(
        submit: float, request: float, cpus: float, priority: float, user: float, wait: float, run: float
    ) -> float:
        try:
            return float(compiled(FinishedJob(submit, request, cpus, priority, user, wait, run)))
        except Exception:
            return math.nan

    return numba.cfunc(numba.float64(*[numba.float64] * len(FinishedJob._fields)))(call_function)


def describe_exception(error: Exception, job: WaitingJob | FinishedJob) -> str:
    """Describe an exception that a user's function raised for `job`, in complete sentences."""
    description = f"{type(error).__name__}: {error}."
    if not isinstance(error, AttributeError):
        return description
    if error.obj is job and error.name == "run":
        description += " The actual run time of a waiting job is hidden."
    return f"{description} A job has: {', '.join(job._fields)}."
