"""The kernel that copies an episode's live state into the arrays of a fork, and samples the fork's hidden state.

A fork's jobs are in the order of a warm start: running, then waiting, then sampled. Its arrays hold nothing that
depends on the parent's hidden state, not even in their lengths, their order or their unused rows.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuegym.batch.forecast_jobs import get_forecast
from queuegym.batch.queries import is_forecast
from queuegym.batch.resampling import (
    MAX_ARRIVAL_SAMPLES,
    Samples,
    allocate_samples,
    collect_arrivals,
    collect_run_fractions,
    collect_user_run_fractions,
    draw_arrivals,
    draw_run_time,
    get_min_run_time,
)
from queuegym.batch.resources import copy_site
from queuegym.batch.state import (
    CLUSTER_STATE_DTYPE,
    COMPLETION_DTYPE,
    CURSOR_DTYPE,
    FORECAST_DTYPE,
    JOB_DTYPE,
    NEVER,
    NONE,
    PROFILE_STEP_DTYPE,
    RUNNING,
    SITE_DTYPE,
    TRACE_DTYPE,
    USER_DTYPE,
    Cluster,
    HiddenState,
)
from queuegym.envs.cluster.actions import PAGING_STATE_DTYPE, Page, find_next_legal_page
from queuegym.envs.cluster.episode import ClusterEpisode
from queuegym.envs.cluster.reward import REWARD_STATE_DTYPE, reset_reward_state
from queuegym.envs.simulator import PROGRESS_DTYPE
from queuegym.jit import Kernel, inlined
from queuegym.rng import RngState
from queuegym.workloads.forecasts import FORECAST_EVENT_DTYPE
from queuegym.workloads.localtime import TRANSITION_DTYPE, YEAR

_TRANSITIONS_PER_SITE = 8  # the current UTC offset, the changes within a year, and a sentinel
_PROFILE_STEPS_PER_JOB = 4  # a planning heuristic adds its own allocation for a job that is already held


class ForkBuffers(NamedTuple):
    """The arrays that `copy_episode` needs in addition to the two episodes."""

    parent_jobs: NDArray[np.int64]  # the parent's index of each running, waiting and forecast job, in this order
    parent_rows: NDArray[np.int64]  # the parent's `TraceJob.row` of each running and waiting job
    user_table: NDArray[np.int32]  # a hash table from the parent's user index to the fork's plus 1; 0 if empty
    rng_state: RngState


def allocate_fork(
    parent: ClusterEpisode, live_count: int, arrival_count: int, seed: int, samples: Samples | None
) -> tuple[ClusterEpisode, Samples, ForkBuffers]:
    """Allocate a fork's episode, without a leading axis. `samples` are the parent's if it is a fork too."""
    window, site_count = parent.page.starts.shape
    job_count, forecast_count = live_count + arrival_count, parent.cluster.state["active_forecast_count"].item()
    row_count = job_count + forecast_count
    user_count = len(parent.cluster.users) if samples else live_count + forecast_count + MAX_ARRIVAL_SAMPLES
    step_count = _PROFILE_STEPS_PER_JOB * row_count
    cluster = Cluster(
        _allocate_records(1, CLUSTER_STATE_DTYPE),
        _allocate_records(row_count, JOB_DTYPE),
        _allocate_records(forecast_count, FORECAST_DTYPE),
        _allocate_records(site_count, SITE_DTYPE),
        np.zeros((site_count, step_count), PROFILE_STEP_DTYPE),
        _allocate_records(user_count, USER_DTYPE),
        np.zeros(job_count, np.int32),
    )
    hidden_state = HiddenState(
        _allocate_records(job_count, TRACE_DTYPE),
        # This event is never issued. Forecasts expire only if there are events.
        _allocate_records(min(forecast_count, 1), FORECAST_EVENT_DTYPE),
        _allocate_records(_TRANSITIONS_PER_SITE * site_count, TRANSITION_DTYPE),
        _allocate_records(job_count, COMPLETION_DTYPE),
        _allocate_records(1, CURSOR_DTYPE),
    )
    page = Page(
        _allocate_records(1, PAGING_STATE_DTYPE), np.zeros(window, np.int64), np.zeros((window, site_count), np.int64)
    )
    progress, reward_state = _allocate_records(1, PROGRESS_DTYPE), _allocate_records(1, REWARD_STATE_DTYPE)
    buffers = ForkBuffers(
        np.zeros(live_count + forecast_count, np.int64),
        np.zeros(max(live_count, 1), np.int64),  # `take` rejects the empty arrays that would be derived from it
        np.zeros(2 * user_count, np.int32),
        np.zeros(1, np.uint64),
    )
    buffers.rng_state[0] = seed % 2**64
    episode = ClusterEpisode(cluster, page, parent.mask.copy(), progress, hidden_state, reward_state)
    return episode, samples or allocate_samples(user_count), buffers


def _allocate_records(count: int, dtype: np.dtype[np.void]) -> NDArray[Any]:
    """Return `np.zeros(count, dtype)`, without its traversal of the fields, which takes up to a microsecond."""
    return np.ndarray(count, dtype, bytearray(count * dtype.itemsize))


@Kernel
def copy_episode(
    parent: ClusterEpisode, fork: ClusterEpisode, samples: Samples, sample_count: int, buffers: ForkBuffers
) -> int:
    """Fill the zeroed arrays of `fork`, and return the number of `samples.arrivals`.

    If `sample_count` is 0, `samples` are collected from `parent`. Otherwise `parent` is a fork that they belong to.
    """
    source, target, is_nested = parent.cluster, fork.cluster, sample_count > 0
    parent_trace = parent.hidden_state.trace[parent.hidden_state.cursor[0].first :]
    _list_live_jobs(parent, buffers.parent_jobs)
    _copy_counters(source, target, buffers.parent_jobs)
    _copy_sites(parent, fork)
    _copy_jobs(source, target, buffers.parent_jobs)
    _copy_page(parent, fork, buffers.parent_jobs)
    if is_nested:
        for user in range(len(source.users)):
            _copy_user(source, user, target, user)
    else:
        sample_count = collect_arrivals(source, parent_trace, samples.arrivals)
        collect_run_fractions(source, samples.run_fractions)
        _copy_referenced_users(source, target, samples, sample_count, buffers)

    state, trace, min_row = target.state[0], fork.hidden_state.trace, 0
    for job in range(state.arrived_count):
        record, trace_job = target.jobs[job], trace[job]
        trace_job.submit, trace_job.request, trace_job.priority = record.submit, record.request, record.priority
        trace_job.cpus, trace_job.user, trace_job.home = record.cpus, record.user, record.home
        trace_job.run = draw_run_time(samples, record, get_min_run_time(target, job), buffers.rng_state)
        row = buffers.parent_rows[job] = parent_trace[buffers.parent_jobs[job]].row
        trace_job.row, min_row = job if row >= 0 else row, min(min_row, row)
    draw_arrivals(samples, sample_count, state.now, trace[state.arrived_count :], buffers.rng_state)
    for job in range(state.arrived_count, state.job_count):
        trace[job].row = min_row = min_row - 1

    cursor = fork.hidden_state.cursor[0]
    cursor.unscored_count, cursor.load = state.started_count, 1.0
    for index in range(len(fork.hidden_state.forecast_events)):
        fork.hidden_state.forecast_events[index].issued = NEVER
    fork.progress[0].status = parent.progress[0].status
    # Keep only the objective. The waiting jobs become unprocessed arrivals, as at a warm start, so the selected reward
    # component rebuilds `rate` from their sampled run times in its first update, before any cost is collected.
    fork.reward_state[0] = parent.reward_state[0]
    reset_reward_state(fork.reward_state[0], target)
    fork.reward_state[0].is_resetting = False
    return sample_count


@Kernel
def refill_page(fork: ClusterEpisode) -> None:
    """Recompute the masks of the current page, for a fork in which PASS may have no event to advance to."""
    find_next_legal_page(fork.cluster, fork.page, fork.mask, fork.page.jobs[0])


@inlined
def _list_live_jobs(parent: ClusterEpisode, parent_jobs: NDArray[np.int64]) -> None:
    cluster, hidden_state = parent.cluster, parent.hidden_state
    state = cluster.state[0]
    live_count = 0
    for index in range(hidden_state.cursor[0].scheduled_completion_count, state.started_count):
        parent_jobs[live_count] = cluster.start_order[index]
        live_count += 1
    for index in range(state.running_count - live_count):
        parent_jobs[live_count] = hidden_state.completions[index].job
        live_count += 1
    _sort_indices(parent_jobs[:live_count])  # the order of the completions is hidden
    for first_job in (state.oldest, state.first_forecast):
        job = first_job
        while job != NONE:
            parent_jobs[live_count] = job
            live_count, job = live_count + 1, cluster.jobs[job].next


@inlined
def _sort_indices(indices: NDArray[np.int64]) -> None:
    """Shell sort. Numba's `sort` allocates, which kernels cannot."""
    gap = len(indices)
    while gap > 1:
        gap = gap // 3 | 1
        for start in range(gap, len(indices)):
            value, index = indices[start], start
            while index >= gap and indices[np.uint64(index - gap)] > value:
                indices[np.uint64(index)] = indices[np.uint64(index - gap)]
                index -= gap
            indices[index] = value


@inlined
def _find_fork_job(source: Cluster, target: Cluster, parent_jobs: NDArray[np.int64], job: int) -> int:
    """Return the fork's index of the parent's `job`, or NONE if that is NONE or has finished."""
    if job == NONE:
        return NONE
    state = target.state[0]
    if is_forecast(source, job):
        for index in range(state.arrived_count, len(parent_jobs)):
            if parent_jobs[index] == job:
                return _get_job_row(target, index)
        return NONE
    is_queued = source.jobs[job].status < RUNNING
    low, stop = (state.started_count, state.arrived_count) if is_queued else (0, state.started_count)
    high = stop
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if parent_jobs[middle] < job else (low, middle)
    return low if low < stop and parent_jobs[low] == job else NONE


@inlined
def _copy_counters(source: Cluster, target: Cluster, parent_jobs: NDArray[np.int64]) -> None:
    target.state[0] = source.state[0]
    state = target.state[0]
    state.job_count, state.started_count = len(target.start_order), state.running_count
    state.arrived_count = len(parent_jobs) - state.active_forecast_count
    has_queue = state.arrived_count > state.started_count
    state.oldest, state.newest = (state.started_count, state.arrived_count - 1) if has_queue else (NONE, NONE)
    state.first_start_candidate = state.oldest  # the parent's is a cache
    state.first_forecast = state.job_count if state.active_forecast_count > 0 else NONE
    state.free_list_head, state.next_transition_time = NONE, state.now
    state.forecasts_unshown = state.forecasts_met = state.forecasts_missed = 0
    state.idle_for_forecasts = 0.0


@inlined
def _copy_sites(parent: ClusterEpisode, fork: ClusterEpisode) -> None:
    """Copy the sites and a year of their UTC offset transitions. The parent's cover the whole log."""
    source, target = parent.hidden_state.transitions, fork.hidden_state.transitions
    horizon = parent.cluster.state[0].now + YEAR
    for site in range(len(fork.cluster.sites)):
        copy_site(parent.cluster, fork.cluster, site)
        record, transition_count = fork.cluster.sites[site], 0
        source_row, first_row = record.transition_index, site * _TRANSITIONS_PER_SITE
        while transition_count < _TRANSITIONS_PER_SITE - 1 and source[source_row + transition_count].time <= horizon:
            target[first_row + transition_count] = source[source_row + transition_count]
            transition_count += 1
        target[first_row + transition_count].time = NEVER
        record.first_transition_index = record.transition_index = first_row


@inlined
def _get_job_row(target: Cluster, index: int) -> int:
    """Return the row of `target.jobs` for element `index` of `ForkBuffers.parent_jobs`."""
    state = target.state[0]
    return index if index < state.arrived_count else index - state.arrived_count + state.job_count


@inlined
def _copy_jobs(source: Cluster, target: Cluster, parent_jobs: NDArray[np.int64]) -> None:
    state = target.state[0]
    for index in range(len(parent_jobs)):
        job = _get_job_row(target, index)
        target.jobs[job] = source.jobs[parent_jobs[index]]
        record = target.jobs[job]
        # The parent's values of these fields can be from an earlier episode.
        record.run, record.previous_finished_job, record.next_held = 0.0, NONE, NONE
        if index < state.started_count:
            record.previous, record.next, target.start_order[index] = NONE, NONE, job
            continue
        record.previous = NONE if record.previous == NONE else job - 1
        record.next = NONE if record.next == NONE else job + 1
        if index >= state.arrived_count:
            target.forecasts[index - state.arrived_count] = get_forecast(source, parent_jobs[index])
    held_job, previous_job = source.state[0].first_held, NONE
    while held_job != NONE:
        job = _find_fork_job(source, target, parent_jobs, held_job)
        if previous_job == NONE:
            state.first_held = job
        else:
            target.jobs[previous_job].next_held = job
        held_job, previous_job = source.jobs[held_job].next_held, job


@inlined
def _copy_page(parent: ClusterEpisode, fork: ClusterEpisode, parent_jobs: NDArray[np.int64]) -> None:
    source, target, page = parent.cluster, fork.cluster, fork.page
    page.paging_state[0] = parent.page.paging_state[0]
    paging_state = page.paging_state[0]
    paging_state.forced_hold = _find_fork_job(source, target, parent_jobs, paging_state.forced_hold)
    paging_state.job_after_page = _find_fork_job(source, target, parent_jobs, paging_state.job_after_page)
    for slot in range(len(page.jobs)):
        page.jobs[slot] = _find_fork_job(source, target, parent_jobs, parent.page.jobs[slot])
        if page.jobs[slot] != NONE:
            for site in range(len(target.sites)):
                page.starts[slot, site] = parent.page.starts[slot, site]


@inlined
def _copy_user(source: Cluster, source_user: int, target: Cluster, target_user: int) -> None:
    target.users[target_user] = source.users[source_user]
    target.users[target_user].last_finished = NONE


@inlined
def _copy_referenced_users(
    source: Cluster, target: Cluster, samples: Samples, sample_count: int, buffers: ForkBuffers
) -> None:
    """Copy and renumber the users of the fork's jobs and of `samples.arrivals`."""
    user_count = 0
    for index in range(len(buffers.parent_jobs)):
        record = target.jobs[_get_job_row(target, index)]
        record.user, user_count = _add_user(source, record.user, target, user_count, samples, buffers.user_table)
    for index in range(sample_count):
        sample = samples.arrivals[index]
        sample.user, user_count = _add_user(source, sample.user, target, user_count, samples, buffers.user_table)


@inlined
def _add_user(
    source: Cluster, user: int, target: Cluster, user_count: int, samples: Samples, user_table: NDArray[np.int32]
) -> tuple[int, int]:
    """Copy the parent's `user` unless the fork has it. Return its index in the fork, and the new `user_count`."""
    slot = user % len(user_table)
    while user_table[slot] > 0:
        if target.users[user_table[slot] - 1].id == source.users[user].id:
            return user_table[slot] - 1, user_count
        slot = (slot + 1) % len(user_table)
    user_table[slot] = user_count + 1
    _copy_user(source, user, target, user_count)
    collect_user_run_fractions(source, user, samples.user_run_fractions[user_count])
    return user_count, user_count + 1
