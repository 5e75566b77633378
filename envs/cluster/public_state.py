"""The public state and the final metrics of a batch episode.

From `HiddenState`, `build_state` reads only the log rows of arrived jobs and the run times of finished jobs.
"""

from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from queuegym.batch.events import get_actual_run_time
from queuegym.batch.forecast_jobs import get_forecast
from queuegym.batch.metrics import SCHEDULED_JOB_DTYPE, ScheduledJob, compute_batch_metrics, compute_job_cost
from queuegym.batch.queries import get_current_price, is_forecast
from queuegym.batch.resources import get_allocation_duration, get_free_cpus, get_job_size, get_site_capacity
from queuegym.batch.scenario import Scenario
from queuegym.batch.state import FINISHED, HELD, NONE, WAITING, Cluster, HiddenState, SiteState
from queuegym.envs.cluster.episode import ClusterEpisode
from queuegym.envs.public_state import MISSING, JobIds, JobTracker, PublicState, freeze_table, get_tracker
from queuegym.envs.simulator import TERMINATED
from queuegym.jit import Bool, Float64, Int64, Kernel, Records, Struct, inlined, make_record_dtype
from queuegym.workloads.localtime import count_peak_seconds
from queuegym.workloads.workload import GridWorkload


class PublicJob(Struct, Protocol):
    job_id: Int64
    user: Int64
    submit: Int64
    request: Int64
    cpus: Int64
    priority: Int64
    home: Int64
    site: Int64
    start: Int64


class ActiveJob(PublicJob, Protocol):
    expected_end: Int64
    slot: Int64
    held: Bool
    forecast: Bool


class FinishedJob(PublicJob, Protocol):
    end: Int64
    run: Int64


class PublicSite(Struct, Protocol):
    cpus: Int64
    free_cpus: Int64
    speed: Float64
    price: Float64
    delay: Int64


ACTIVE_JOB_DTYPE = make_record_dtype(ActiveJob)
FINISHED_JOB_DTYPE = make_record_dtype(FinishedJob)
PUBLIC_SITE_DTYPE = make_record_dtype(PublicSite)

type IdSource = tuple[NDArray[np.int64], int]  # `JobIds.codes`, and the trace row of its first element

_job_ids: WeakKeyDictionary[Scenario, JobIds] = WeakKeyDictionary()


def build_state(episode: ClusterEpisode, scenario: Scenario) -> PublicState:
    """Return a snapshot of `episode`, in time linear in the jobs present and those finished since the last call."""
    cluster, state = episode.cluster, episode.cluster.state[0]
    if (job_ids := _job_ids.get(scenario)) is None:
        job_ids = _job_ids[scenario] = JobIds(scenario.workload.jobs["job_id"])
    tracker = get_tracker(
        cluster.state,
        int(state["episode"]),
        lambda: JobTracker(job_ids.decode(np.empty(0, FINISHED_JOB_DTYPE)), state["job_count"]),
    )
    started_count, running_count = int(state["started_count"]), int(state["running_count"])
    waiting_stop = running_count + int(state["arrived_count"]) - started_count
    jobs = np.zeros(waiting_stop + int(state["reservation_count"]) + len(episode.page.jobs), ACTIVE_JOB_DTYPE)
    finished = np.empty(started_count - running_count - len(tracker.finished), FINISHED_JOB_DTYPE)
    running_jobs, sites = np.empty(running_count, np.int64), np.empty(len(cluster.sites), PUBLIC_SITE_DTYPE)
    time, slots_stop, reserved_stop = _write_state_kernel.unchecked(
        cluster,
        episode.hidden_state,
        episode.page.jobs[: 0 if episode.progress[0]["status"] == TERMINATED else None],  # stale after a replay
        (job_ids.codes, scenario.history_count),
        (tracker.active_jobs, tracker.seen_count),
        (running_jobs, jobs, finished, sites),
    )
    tracker.update(job_ids.decode(finished), running_jobs, started_count)
    jobs = freeze_table(job_ids.decode(jobs))
    return PublicState(
        time,
        jobs[running_count:waiting_stop],
        jobs[:running_count],
        jobs[slots_stop:reserved_stop],
        tracker.finished,
        jobs[waiting_stop:slots_stop],
        freeze_table(sites),
    )


def _write_state(
    cluster: Cluster,
    hidden_state: HiddenState,
    slot_jobs: NDArray[np.int64],
    id_source: IdSource,
    previous: tuple[NDArray[np.int64], int],
    outputs: tuple[NDArray[np.int64], Records[ActiveJob], Records[FinishedJob], Records[PublicSite]],
) -> tuple[int, int, int]:
    """Fill `jobs` with the running, waiting, slot and reserved jobs. Return the time and the last two stop indices.

    `previous` has the running jobs and the number of started jobs at the previous call.
    """
    (previous_jobs, previous_started_count), (running_jobs, jobs, finished, sites) = previous, outputs
    state, job_count, finished_count = cluster.state[0], 0, 0
    for index in range(-len(previous_jobs), state.started_count - previous_started_count):
        job = previous_jobs[index] if index < 0 else cluster.start_order[previous_started_count + index]
        if cluster.jobs[job].status == FINISHED:
            record = finished[finished_count]
            _write_public_job(cluster, hidden_state, id_source, job, record)
            record.run = get_actual_run_time(cluster, hidden_state, job)
            record.end = record.start + record.run
            finished_count += 1
        else:
            _write_active_job(cluster, hidden_state, id_source, job, MISSING, jobs[job_count])
            running_jobs[job_count] = job
            job_count += 1

    slot_count = 0
    while slot_count < len(slot_jobs) and slot_jobs[slot_count] != NONE:
        slot_count += 1
    waiting_stop = job_count + state.arrived_count - state.started_count
    job, slot, reserved_stop = state.oldest, 0, waiting_stop + slot_count
    while job != NONE:
        is_visible = slot < slot_count and slot_jobs[slot] == job  # slots are in queue order
        _write_active_job(cluster, hidden_state, id_source, job, slot if is_visible else MISSING, jobs[job_count])
        if cluster.jobs[job].status != WAITING:
            jobs[reserved_stop] = jobs[job_count]
            reserved_stop += 1
        job, slot, job_count = cluster.jobs[job].next, slot + is_visible, job_count + 1
    for slot in range(slot_count):
        _write_active_job(cluster, hidden_state, id_source, slot_jobs[slot], slot, jobs[waiting_stop + slot])

    for index in range(len(sites)):
        site = sites[index]
        site.cpus, site.free_cpus = get_site_capacity(cluster, index), get_free_cpus(cluster, index)
        site.speed, site.delay = cluster.sites[index].speed, cluster.sites[index].delay
        site.price = get_current_price(cluster, index)
    return state.now, waiting_stop + slot_count, reserved_stop


_write_state_kernel = Kernel(_write_state)


@inlined
def _write_public_job(
    cluster: Cluster, hidden_state: HiddenState, id_source: IdSource, job: int, target: PublicJob
) -> None:
    record, (codes, first_row) = cluster.jobs[job], id_source
    if is_forecast(cluster, job):
        target.job_id, target.request = MISSING, get_forecast(cluster, job).request
    else:
        row = hidden_state.trace[hidden_state.cursor[0].first + job].row  # negative for a job that a fork sampled
        target.job_id, target.request = row if row < 0 else codes[row - first_row], record.request
    target.user, target.submit, target.cpus = cluster.users[record.user].id, record.submit, get_job_size(cluster, job)
    target.priority, target.home, target.site = record.priority, record.home, record.site
    target.start = MISSING if record.status == WAITING else record.execution_start


@inlined
def _write_active_job(
    cluster: Cluster, hidden_state: HiddenState, id_source: IdSource, job: int, slot: int, target: ActiveJob
) -> None:
    record = cluster.jobs[job]
    _write_public_job(cluster, hidden_state, id_source, job, target)
    target.slot, target.held, target.forecast = slot, record.status == HELD, is_forecast(cluster, job)
    target.expected_end = (
        MISSING if record.status == WAITING else record.start + get_allocation_duration(cluster, job, record.site)
    )


def compute_metrics(episode: ClusterEpisode, scenario: Scenario) -> dict[str, float]:
    """Return the metrics of the schedule of a terminated episode."""
    cluster, state, is_grid = episode.cluster, episode.cluster.state[0], isinstance(scenario.workload, GridWorkload)
    schedule = np.empty(state["job_count"] - episode.hidden_state.cursor[0]["unscored_count"], SCHEDULED_JOB_DTYPE)
    _write_schedule_kernel.unchecked(cluster, episode.hidden_state, is_grid, schedule)
    return compute_batch_metrics(schedule, int(state["total_cpus"]), len(cluster.users), is_grid)


def _write_schedule(
    cluster: Cluster, hidden_state: HiddenState, is_grid: bool, schedule: Records[ScheduledJob]
) -> None:
    for index in range(len(schedule)):
        job = hidden_state.cursor[0].unscored_count + index
        record, target = cluster.jobs[job], schedule[index]
        target.submit, target.allocation_start, target.start = record.submit, record.start, record.execution_start
        target.end = target.start + get_actual_run_time(cluster, hidden_state, job)
        target.request, target.cpus, target.user = record.request, get_job_size(cluster, job), record.user
        if is_grid:
            site, run = cluster.sites[record.site], target.end - target.start
            peak_seconds = _count_site_peak_seconds(hidden_state, site, target.end)
            peak_seconds -= _count_site_peak_seconds(hidden_state, site, target.start)
            target.cost = compute_job_cost(site.peak_price, site.off_peak_price, peak_seconds, run, target.cpus)
            target.is_moved = record.site != record.home


_write_schedule_kernel = Kernel(_write_schedule)


@inlined
def _count_site_peak_seconds(hidden_state: HiddenState, site: SiteState, time: int) -> Any:
    """Return the cumulative peak seconds of `site` at `time`, which must not be in the future."""
    row = site.transition_index
    while hidden_state.transitions[row].time > time:
        row -= 1
    return count_peak_seconds(hidden_state.transitions, row, time)
