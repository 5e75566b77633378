"""The metrics of a batch schedule. Times are in seconds."""

from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.jit import Bool, Float64, Int64, Kernel, Records, Struct, inlined, make_record_dtype
from queuegym.units import HOUR

SLOWDOWN_RUN_TIME_BOUND = 10  # seconds; the lower bound of the denominator of bounded slowdown
DEADLINE_FACTOR = 2  # logs have no deadlines: deadline = submit + DEADLINE_FACTOR * request
STARVATION_FACTOR = 2  # a policy starves jobs if its max_wait exceeds EASY's by more than this factor
STARVATION_FLOOR = HOUR  # a max_wait up to this value never counts as starvation

_METRIC_NAMES = (
    "bounded_slowdown",
    "slowdown",
    "mean_wait",
    "p95_wait",
    "max_wait",
    "mean_response",
    "mean_tardiness",
    "makespan",
    "utilization",
    "resource_usage",
    "fairness",
    "cost",
    "moved_share",  # grids only
)


class ScheduledJob(Struct, Protocol):
    submit: Int64
    allocation_start: Int64  # `start` minus the transfer delay
    start: Int64
    end: Int64
    request: Int64
    cpus: Int64
    user: Int64  # an index, not the log's id
    # Read only on a grid.
    cost: Float64
    is_moved: Bool


SCHEDULED_JOB_DTYPE = make_record_dtype(ScheduledJob)


def breaks_starvation_guard(longest_wait: float, baseline_longest_wait: float) -> bool:
    """Return whether `longest_wait` exceeds both `STARVATION_FLOOR` and the baseline's times the factor."""
    return longest_wait > max(STARVATION_FACTOR * baseline_longest_wait, STARVATION_FLOOR)


@inlined
def compute_bounded_slowdown(wait: Any, run: Any) -> Any:
    """Return the bounded slowdown for two numbers, or for two arrays."""
    return np.maximum(1.0, (wait + run) / np.maximum(run, SLOWDOWN_RUN_TIME_BOUND))


def compute_job_bounded_slowdowns(jobs: pd.DataFrame) -> NDArray[np.float64]:
    """Return the bounded slowdown of each row of `BatchResult.jobs`."""
    submit, start, end = (jobs[name].to_numpy() for name in ("submit", "start", "end"))
    return np.asarray(compute_bounded_slowdown(start - submit, end - start))


@inlined
def compute_job_cost(peak_price: float, off_peak_price: float, peak_seconds: Any, run: Any, cpus: Any) -> Any:
    """Return the price of a run time `run` that includes `peak_seconds`. Accepts arrays too."""
    return (peak_price * peak_seconds + off_peak_price * (run - peak_seconds)) * cpus / HOUR


def compute_batch_metrics(
    schedule: Records[ScheduledJob], total_cpus: int, user_count: int, is_grid: bool
) -> dict[str, float]:
    """Return the metrics of `schedule`, which is in submit order and has user indices below `user_count`."""
    sorted_waits = schedule["start"] - schedule["submit"]
    sorted_waits.sort()
    orders = schedule["allocation_start"].argsort(), schedule["end"].argsort()
    values = _compute_metrics_kernel.unchecked(
        schedule, sorted_waits, orders, np.zeros((user_count, 2)), total_cpus, is_grid
    )
    return dict(zip(_METRIC_NAMES, values if is_grid else values[:-1], strict=False))


def _compute_metrics(
    schedule: Records[ScheduledJob],
    sorted_waits: NDArray[np.int64],
    orders: tuple[NDArray[np.intp], NDArray[np.intp]],
    user_totals: NDArray[np.float64],
    total_cpus: int,
    is_grid: bool,
) -> tuple[float, ...]:
    """Return the values of `_METRIC_NAMES`. `user_totals` is zeroed scratch space."""
    bounded_slowdown = slowdown = wait = response = tardiness = work = cost = moved_count = 0.0
    job_count = len(schedule)
    for index in range(job_count):
        job = schedule[index]
        job_wait, run = job.start - job.submit, job.end - job.start
        job_slowdown = compute_bounded_slowdown(job_wait, run)
        user_totals[job.user, 0] += job_slowdown
        user_totals[job.user, 1] += 1
        bounded_slowdown += job_slowdown
        slowdown += (job_wait + run) / run
        wait += job_wait
        response += job_wait + run
        tardiness += max(0, job_wait + run - DEADLINE_FACTOR * job.request)
        work += float(run) * job.cpus
        if is_grid:
            cost += job.cost
            moved_count += 1.0 if job.is_moved else 0.0
    makespan = float(schedule[orders[1][-1]].end - schedule[0].submit)
    return (
        bounded_slowdown / job_count,
        slowdown / job_count,
        wait / job_count,
        _compute_quantile(sorted_waits, 0.95),
        float(sorted_waits[-1]),
        response / job_count,
        tardiness / job_count,
        makespan,
        work / total_cpus / makespan,
        _compute_resource_usage(schedule, orders[0], orders[1], total_cpus),
        _compute_fairness(schedule, user_totals),
        cost if is_grid else work / HOUR,
        moved_count / job_count,
    )


_compute_metrics_kernel = Kernel(_compute_metrics)


@inlined
def _compute_quantile(sorted_values: NDArray[np.int64], quantile: float) -> float:
    """Interpolate linearly, as `np.quantile` does. That function alone takes longer than all the metrics."""
    position = (len(sorted_values) - 1) * quantile
    lower, upper = sorted_values[int(position)], sorted_values[min(int(position) + 1, len(sorted_values) - 1)]
    return float(lower + (upper - lower) * (position - int(position)))


@inlined
def _compute_resource_usage(
    schedule: Records[ScheduledJob], start_order: NDArray[np.intp], end_order: NDArray[np.intp], total_cpus: int
) -> float:
    """Return Equation 5 of Gritsenko et al. in percent, averaged over the time when any job waits or runs."""
    job_count, time, usage = len(schedule), schedule[0].submit, 0.0
    submit_index = start_index = end_index = requested_cpus = busy_cpus = active_seconds = 0
    while end_index < job_count:  # merge the three sorted sequences of events
        ending_job = schedule[end_order[end_index]]
        submit = schedule[submit_index].submit if submit_index < job_count else ending_job.end + 1
        start = schedule[start_order[start_index]].allocation_start if start_index < job_count else ending_job.end + 1
        next_time = min(submit, start, ending_job.end)
        if requested_cpus > 0:
            usage += (next_time - time) * (busy_cpus / min(requested_cpus, total_cpus))
            active_seconds += next_time - time
        time = next_time
        if submit == time:
            requested_cpus += schedule[submit_index].cpus
            submit_index += 1
        if start == time:
            busy_cpus += schedule[start_order[start_index]].cpus
            start_index += 1
        if ending_job.end == time:
            requested_cpus, busy_cpus, end_index = (
                requested_cpus - ending_job.cpus,
                busy_cpus - ending_job.cpus,
                end_index + 1,
            )
    return 100 * usage / active_seconds


@inlined
def _compute_fairness(schedule: Records[ScheduledJob], user_totals: NDArray[np.float64]) -> float:
    """Return Jain's index of the users' mean bounded slowdowns, from 1 / user count (worst) to 1 (equal)."""
    total, square_total, user_count = 0.0, 0.0, 0
    for index in range(len(schedule)):  # in job order, so that rounding does not depend on the user indices
        user = schedule[index].user
        if user_totals[user, 1] > 0:
            mean, user_totals[user, 1] = user_totals[user, 0] / user_totals[user, 1], 0
            total, square_total, user_count = total + mean, square_total + mean * mean, user_count + 1
    return total * total / (user_count * square_total)
