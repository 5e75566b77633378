"""The kernel that starts an episode: it selects a scenario, a first job and a load, and initialises the state."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from queuegym.batch.actions import START, Action, apply_action
from queuegym.batch.events import enqueue_job, reset_cluster
from queuegym.batch.state import NONE, Cluster, HiddenState, SiteState, TraceJob
from queuegym.batch.users import update_user_stats
from queuegym.jit import Bool, Float64, Int64, Kernel, Records, Records2D, Struct, inlined, make_record_dtype
from queuegym.jit.numpy_generator import GeneratorHandle, draw_fraction, draw_index
from queuegym.workloads.localtime import Transition

MAX_HISTORY_JOBS = 10_000  # user statistics are initialised from at most this many finished jobs


class SamplingSettings(Struct, Protocol):
    episode_jobs: Int64  # NEVER for the whole scenario
    # The range of the factor on the arrival rate.
    min_load: Float64
    max_load: Float64
    warm_start: Bool
    # Whether the episode's jobs are copied to `HiddenState.trace`. Otherwise that is a view of the table's trace.
    copies_jobs: Bool


class ScenarioEntry(Struct, Protocol):
    """The constants of one scenario, and its row ranges in the arrays of `ScenarioTable`."""

    trace_offset: Int64
    history_count: Int64
    job_count: Int64
    user_offset: Int64
    user_count: Int64
    transition_offset: Int64
    transition_count: Int64
    week_offset: Int64
    total_cpus: Int64
    highest_price: Float64


class PastCompletion(Struct, Protocol):
    time: Int64
    row: Int64  # in the scenario's trace


class WarmStartJob(Struct, Protocol):
    """A job's allocation in EASY's replay of the whole scenario."""

    start: Int64
    end: Int64
    site: Int64
    first_active_row: Int64  # no job in an earlier row of the trace is unfinished when this one arrives


SAMPLING_SETTINGS_DTYPE = make_record_dtype(SamplingSettings)
SCENARIO_ENTRY_DTYPE = make_record_dtype(ScenarioEntry)
PAST_COMPLETION_DTYPE = make_record_dtype(PastCompletion)
WARM_START_JOB_DTYPE = make_record_dtype(WarmStartJob)


class ScenarioTable(NamedTuple):
    """The concatenated arrays of the scenarios that episodes are drawn from."""

    settings: Records[SamplingSettings]  # length 1
    entries: Records[ScenarioEntry]
    sites: Records2D[SiteState]  # one row per scenario
    transitions: Records[Transition]
    user_ids: NDArray[np.int64]
    trace: Records[TraceJob]
    # These two are parallel to `trace`, or empty if no episode needs them.
    completions: Records[PastCompletion]  # sorted by time within each scenario
    warm_start_jobs: Records[WarmStartJob]


@inlined
def start_episode(
    table: ScenarioTable, cluster: Cluster, hidden_state: HiddenState, generator: GeneratorHandle, first_job: int
) -> None:
    """Reset the state for a random episode. It starts at `first_job` of the drawn scenario, unless that is NONE."""
    settings, state, cursor = table.settings[0], cluster.state[0], hidden_state.cursor[0]
    cursor.scenario_index = draw_index(generator, len(table.entries))
    entry = table.entries[cursor.scenario_index]
    job_count = min(settings.episode_jobs, entry.job_count)
    if first_job == NONE:
        first_job = draw_index(generator, entry.job_count - job_count + 1)
    cursor.load = settings.min_load
    if settings.max_load > settings.min_load:
        cursor.load += (settings.max_load - settings.min_load) * draw_fraction(generator)

    first_row = entry.history_count + first_job
    first_submit = table.trace[entry.trace_offset + first_row].submit
    _copy_constants(table, entry, cluster, hidden_state)
    reset_cluster(cluster, _scale_time(first_submit, state.origin, cursor.load))
    _initialize_users(table, entry, cluster, first_submit, cursor.load)
    cursor.first = 0 if settings.copies_jobs else first_row
    cursor.scheduled_completion_count, state.job_count = 0, len(cluster.start_order)  # no inherited job is a forecast
    if settings.warm_start:
        _inherit_jobs(table, entry, cluster, hidden_state, first_row)
    cursor.unscored_count = state.started_count
    if settings.copies_jobs:
        for index in range(job_count):
            hidden_state.trace[state.arrived_count + index] = table.trace[entry.trace_offset + first_row + index]
            job = hidden_state.trace[state.arrived_count + index]
            job.submit = _scale_time(job.submit, state.origin, cursor.load)
    state.job_count = state.arrived_count + job_count


start_episode_kernel = Kernel(start_episode)


@inlined
def _scale_time(time: int, origin: int, load: float) -> int:
    """Compress the time since `origin` by `load`, as `Workload.scale_load` does."""
    return time if load == 1.0 else origin + int(np.rint((time - origin) / load))


@inlined
def _copy_constants(table: ScenarioTable, entry: ScenarioEntry, cluster: Cluster, hidden_state: HiddenState) -> None:
    state = cluster.state[0]
    state.origin, state.week_offset = table.trace[entry.trace_offset].submit, entry.week_offset
    state.total_cpus, state.highest_price = entry.total_cpus, entry.highest_price
    for site in range(len(cluster.sites)):
        cluster.sites[site] = table.sites[hidden_state.cursor[0].scenario_index, site]
    for index in range(entry.transition_count):
        hidden_state.transitions[index] = table.transitions[entry.transition_offset + index]


@inlined
def _initialize_users(table: ScenarioTable, entry: ScenarioEntry, cluster: Cluster, time: int, load: float) -> None:
    """Compute the users' statistics from the jobs that had finished by `time`, which is not scaled by `load`."""
    for index in range(entry.user_count):
        user = cluster.users[index]
        user.id, user.last_finished = table.user_ids[entry.user_offset + index], NONE
        user.home = user.finished_count = user.last_run = user.run_before_last = user.last_end = 0
        user.accuracy, user.brevity, user.log_usage = 0.0, 0.0, -np.inf
    low, high = 0, entry.history_count + entry.job_count if len(table.completions) else 0
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if table.completions[entry.trace_offset + middle].time <= time else (low, middle)
    origin = cluster.state[0].origin
    for index in range(max(0, low - MAX_HISTORY_JOBS), low):
        completion = table.completions[entry.trace_offset + index]
        job, end = table.trace[entry.trace_offset + completion.row], _scale_time(completion.time, origin, load)
        update_user_stats(cluster.users[job.user], origin, end, job.run, job.request, job.cpus)


@inlined
def _inherit_jobs(
    table: ScenarioTable, entry: ScenarioEntry, cluster: Cluster, hidden_state: HiddenState, first_row: int
) -> None:
    """Add the jobs that are running in EASY's replay at the current time, and then those that are waiting."""
    state, offset = cluster.state[0], entry.trace_offset
    for adds_running_jobs in (True, False):
        for row in range(offset + table.warm_start_jobs[offset + first_row].first_active_row, offset + first_row):
            allocation, job = table.warm_start_jobs[row], state.arrived_count
            if allocation.end > state.now and (allocation.start < state.now) == adds_running_jobs:
                hidden_state.trace[job] = table.trace[row]
                enqueue_job(cluster, hidden_state.trace[job])
                if adds_running_jobs:
                    apply_action(cluster, Action(START, job, allocation.site, allocation.start))
