"""The forecaster protocol, and the recording of forecasts without access to future jobs.

A forecaster observes the arrivals of a workload one at a time, before the simulation. Each forecast is stored as an
event with its issue time, at which the simulator publishes it. One recording therefore serves all episodes.
"""

import copy
from collections.abc import Iterable
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from queuegym.errors import InputError
from queuegym.jit import Float64, Int64, Records, Struct, make_record_dtype
from queuegym.units import MAX_DURATION, MAX_TIME
from queuegym.workloads.workload import Workload


class Arrival(NamedTuple):
    """The attributes of a job that are known at its submission.

    Attributes:
        submit: The submit time, in seconds on the log's clock.
        request: The requested time limit, in seconds.
        cpus: The CPU count.
        user: The user id, or -1 if unknown.
        group: The group id, or -1 if unknown.
        priority: The priority; higher values are scheduled first.
    """

    submit: int
    request: int
    cpus: int
    user: int
    group: int
    priority: int


class Forecast(NamedTuple):
    """A predicted job.

    Attributes:
        submit: The earliest expected submit time, in seconds on the log's clock.
        expires: The latest expected submit time, inclusive.
        request: The maximum request of a matching job, in seconds.
        cpus: The maximum CPU count of a matching job.
        user: The user id of a matching job.
        probability: The probability that the job is submitted, in [0, 1].
        priority: The expected priority.
    """

    submit: int
    expires: int
    request: int
    cpus: int
    user: int
    probability: float
    priority: int = 0


@runtime_checkable
class Forecaster(Protocol):
    """An online predictor of job submissions."""

    def begin(self, history: pd.DataFrame) -> None:
        """Initialize the forecaster from earlier jobs.

        Args:
            history: The columns of `Arrival`, and `run`, which is NaN for unfinished jobs.
        """

    def observe(self, job: Arrival) -> Iterable[Forecast]:
        """Update the forecaster with the next arrival.

        Args:
            job: The submitted job.

        Returns:
            The forecasts issued at `job.submit`, possibly none.
        """


class ForecastEvent(Struct, Protocol):
    """A record with the fields of `Forecast`, preceded by the time at which the forecast was issued."""

    issued: Int64
    submit: Int64
    expires: Int64
    request: Int64
    cpus: Int64
    user: Int64
    probability: Float64
    priority: Int64


FORECAST_EVENT_DTYPE = make_record_dtype(ForecastEvent)


def iter_arrivals(jobs: pd.DataFrame) -> Iterable[Arrival]:
    return map(Arrival, *(jobs[name].tolist() for name in Arrival._fields), strict=True)


def get_observable_history(workload: Workload) -> pd.DataFrame:
    """Return `workload.history` with the run times that are unknown at the first submit time set to NaN."""
    history = workload.history
    is_finished = history["submit"] + history["wait"].clip(lower=0) + history["run"] <= workload.jobs["submit"].iloc[0]
    return history[list(Arrival._fields)].assign(run=history["run"].where(is_finished))


def record_forecasts(forecaster: Forecaster, workload: Workload) -> Records[ForecastEvent]:
    """Pass every arrival of `workload` to `forecaster`, which is mutated, and return the forecast events."""
    forecaster.begin(get_observable_history(workload))
    rows = [
        (job.submit, *forecast) for job in iter_arrivals(workload.jobs) for forecast in forecaster.observe(job) or ()
    ]
    try:
        events = np.array(rows, FORECAST_EVENT_DTYPE)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(
            f"{type(forecaster).__name__}.observe must return queuegym.Forecast values: {error}."
        ) from None
    is_valid = (
        (events["probability"] >= 0)
        & (events["probability"] <= 1)
        & (events["cpus"] > 0)
        & (events["request"] > 0)
        & (events["request"] <= MAX_DURATION)
        & (events["submit"] >= 0)
        & (events["submit"] <= events["expires"])
        & (events["expires"] <= np.minimum(events["submit"], MAX_TIME) + MAX_DURATION)
    )
    if not is_valid.all():
        raise InputError(
            f"{type(forecaster).__name__} returned {Forecast(*rows[is_valid.argmin()][1:])}. A forecast needs "
            "a probability from 0 to 1, cpus > 0, request > 0 and 0 <= submit <= expires."
        )
    return events


def copy_forecaster(forecaster: object) -> Forecaster:
    """Return a deep copy of `forecaster`, so that no state leaks from one workload to another."""
    if not isinstance(forecaster, Forecaster) or isinstance(forecaster, type):
        raise InputError(f"{forecaster!r} is not a forecaster. Pass an instance with `begin` and `observe` methods.")
    return copy.deepcopy(forecaster)
