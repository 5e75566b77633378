"""Run times and arrivals for a fork, resampled from the jobs that its parent has observed.

These kernels read only `Cluster` and the trace rows of jobs that have arrived, never an unfinished job's run time.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from queuegym.batch.resources import scale_duration
from queuegym.batch.state import FINISHED, NONE, RUNNING, Cluster, JobRequest, TraceJob
from queuegym.jit import Int32, Int64, Records, Struct, inlined, make_record_dtype
from queuegym.rng import RngState, draw_integer

# The numbers of most recent jobs that are resampled. They bound the cost of a fork.
MAX_ARRIVAL_SAMPLES = 128
MAX_RUN_SAMPLES = 64
MAX_USER_RUN_SAMPLES = 8


class ArrivalSample(Struct, Protocol):
    interarrival_time: Int64
    request: Int64
    priority: Int64
    cpus: Int32
    user: Int32
    home: Int32


ARRIVAL_SAMPLE_DTYPE = make_record_dtype(ArrivalSample)


class Samples(NamedTuple):
    """The observations that a fork, and each fork of that fork, draws from. User indices are those of the fork."""

    arrivals: Records[ArrivalSample]
    # Run time / request of finished jobs, padded with zeros.
    run_fractions: NDArray[np.float64]
    user_run_fractions: NDArray[np.float64]  # one row per user


def allocate_samples(user_count: int) -> Samples:
    return Samples(
        np.zeros(MAX_ARRIVAL_SAMPLES, ARRIVAL_SAMPLE_DTYPE),
        np.zeros(MAX_RUN_SAMPLES),
        np.zeros((user_count, MAX_USER_RUN_SAMPLES)),
    )


@inlined
def collect_arrivals(cluster: Cluster, trace: Records[TraceJob], arrivals: Records[ArrivalSample]) -> int:
    """Store the latest consecutive jobs of the log with the user indices of `cluster`, and return their number.

    `trace` starts at the episode's first job. The jobs that a warm start inherits need not be consecutive.
    """
    state = cluster.state[0]
    latest_job = state.arrived_count - 1
    for index in range(len(arrivals)):
        job, sample = latest_job - index, arrivals[index]
        record = cluster.jobs[job]
        sample.request, sample.priority, sample.cpus = record.request, record.priority, record.cpus
        sample.user, sample.home = record.user, record.home
        if job == 0 or trace[job - 1].row != trace[job].row - 1:
            # No predecessor was observed, so use the one interval that has no job yet.
            sample.interarrival_time = state.now - cluster.jobs[latest_job].submit
            return index + 1
        sample.interarrival_time = record.submit - cluster.jobs[job - 1].submit
    return len(arrivals)


@inlined
def collect_run_fractions(cluster: Cluster, fractions: NDArray[np.float64]) -> None:
    """Store run time / request of the finished jobs that started last."""
    count, index = 0, cluster.state[0].started_count - 1
    while index >= 0 and count < len(fractions):
        record = cluster.jobs[cluster.start_order[index]]
        if record.status == FINISHED:
            fractions[count] = record.run / record.request
            count += 1
        index -= 1


@inlined
def collect_user_run_fractions(cluster: Cluster, user: int, fractions: NDArray[np.float64]) -> None:
    """Store run time / request of the last finished jobs of `user`, or its average from before the episode."""
    count, job = 0, cluster.users[user].last_finished
    fractions[0] = cluster.users[user].accuracy  # 0 if no job has finished
    while job != NONE and count < len(fractions):
        record = cluster.jobs[job]
        fractions[count] = record.run / record.request
        count, job = count + 1, record.previous_finished_job


@inlined
def get_min_run_time(cluster: Cluster, job: int) -> int:
    """Return the shortest logged run time with which `job` is still unfinished at the current time."""
    record = cluster.jobs[job]
    if record.status != RUNNING:
        return 1
    elapsed = cluster.state[0].now - record.execution_start
    run = max(1, int(elapsed * cluster.sites[record.site].speed))
    while run < record.request and scale_duration(cluster, record.site, run) <= elapsed:
        run += 1
    return min(run, record.request)


@inlined
def draw_run_time(samples: Samples, job: JobRequest, min_run: int, rng_state: RngState) -> int:
    """Return a run time in [min_run, job.request], from the user's samples, else all users', else uniformly."""
    threshold = (min_run - 1) / job.request
    fraction = _draw_fraction_above(samples.user_run_fractions[job.user], threshold, rng_state)
    if fraction == 0:
        fraction = _draw_fraction_above(samples.run_fractions, threshold, rng_state)
    if fraction == 0:
        return min_run + draw_integer(rng_state, job.request - min_run + 1)
    return min(max(int(fraction * job.request + 0.5), min_run), job.request)


@inlined
def _draw_fraction_above(fractions: NDArray[np.float64], threshold: float, rng_state: RngState) -> float:
    """Return a random one of the `fractions` that exceed `threshold`, or 0 if there is none."""
    count = 0
    for index in range(len(fractions)):
        count += fractions[index] > threshold
    if count == 0:
        return 0.0
    remaining, index = draw_integer(rng_state, count), -1
    while remaining >= 0:
        index += 1
        remaining -= fractions[np.uint64(index)] > threshold
    return float(fractions[index])


@inlined
def draw_arrivals(samples: Samples, sample_count: int, now: int, trace: Records[TraceJob], rng_state: RngState) -> None:
    """Fill `trace`, except for `row`, with jobs that are submitted after `now`."""
    submit = now
    for index in range(len(trace)):
        job, sample = trace[index], samples.arrivals[draw_integer(rng_state, sample_count)]
        job.submit = submit = max(submit + sample.interarrival_time, now + 1)
        job.request, job.priority, job.cpus = sample.request, sample.priority, sample.cpus
        job.user, job.home = sample.user, sample.home
        job.run = draw_run_time(samples, job, 1, rng_state)
