"""Event processing. These are the only kernels of the batch simulator that read `HiddenState`."""

import numpy as np

from queuegym.batch.actions import cancel_reservation, reset_allocation_fields, start_due_reservations
from queuegym.batch.forecast_jobs import find_next_expiry, match_and_expire_forecasts, publish_forecasts
from queuegym.batch.resources import advance_resources, get_job_size, release_resources, reset_resources, scale_duration
from queuegym.batch.sorted_records import find_insertion_index
from queuegym.batch.state import FINISHED, HELD, NEVER, NONE, Cluster, HiddenState, JobRequest, SiteState
from queuegym.batch.users import update_user_stats
from queuegym.jit import inlined


@inlined
def get_actual_run_time(cluster: Cluster, hidden_state: HiddenState, job: int) -> int:
    """Return the actual run time of a started `job`, at the speed of its site."""
    logged_run_time = hidden_state.trace[hidden_state.cursor[0].first + job].run
    return scale_duration(cluster, cluster.jobs[job].site, logged_run_time)


@inlined
def advance_time(cluster: Cluster, hidden_state: HiddenState) -> bool:
    """Advance to the next event time. Return False if no event remains.

    The order of processing is: hold cancellations, completions, arrivals, forecasts, due reservations.
    """
    state, cursor = cluster.state[0], hidden_state.cursor[0]
    while cursor.scheduled_completion_count < state.started_count:
        _schedule_completion(cluster, hidden_state, cluster.start_order[cursor.scheduled_completion_count])
        cursor.scheduled_completion_count += 1
    next_completion = hidden_state.completions[state.running_count - 1].time if state.running_count > 0 else NEVER
    now = min(
        next_completion,
        _get_next_arrival_time(cluster, hidden_state),
        state.next_reservation_time,
        find_next_expiry(cluster),
    )
    if now == NEVER or (state.started_count == state.job_count and state.running_count == 0):
        return False

    previous_time, first_arrival = state.now, state.arrived_count
    set_time(cluster, now)
    if now >= state.next_transition_time:
        _update_site_offsets(cluster, hidden_state)
    while state.running_count > 0 and hidden_state.completions[state.running_count - 1].time == now:
        _process_completion(cluster, hidden_state, hidden_state.completions[state.running_count - 1].job)
    while _get_next_arrival_time(cluster, hidden_state) == now:
        enqueue_job(cluster, hidden_state.trace[cursor.first + state.arrived_count])
    if len(hidden_state.forecast_events) > 0:
        match_and_expire_forecasts(cluster, first_arrival)
        publish_forecasts(cluster, hidden_state.forecast_events, previous_time)
    if state.next_reservation_time == now:
        start_due_reservations(cluster)
    return True


@inlined
def set_time(cluster: Cluster, now: int) -> None:
    """Set the simulation time to `now`, update the free resources, and cancel all holds."""
    state = cluster.state[0]
    state.now = now
    for site in range(len(cluster.sites)):
        advance_resources(cluster, site)
    while state.first_held != NONE:
        job = state.first_held
        state.first_held = cluster.jobs[job].next_held
        if cluster.jobs[job].status == HELD:
            cancel_reservation(cluster, job)


@inlined
def find_transition_index(hidden_state: HiddenState, site: SiteState, time: int) -> int:
    """Return the row of `hidden_state.transitions` that applies to `site` at `time`, which must not be in the past."""
    row = site.transition_index
    while hidden_state.transitions[row + 1].time <= time:
        row += 1
    return row


@inlined
def _update_site_offsets(cluster: Cluster, hidden_state: HiddenState) -> None:
    state = cluster.state[0]
    state.next_transition_time = NEVER
    for index in range(len(cluster.sites)):
        site = cluster.sites[index]
        site.transition_index = find_transition_index(hidden_state, site, state.now)
        site.offset = hidden_state.transitions[site.transition_index].offset
        state.next_transition_time = min(
            state.next_transition_time, hidden_state.transitions[site.transition_index + 1].time
        )


@inlined
def _get_next_arrival_time(cluster: Cluster, hidden_state: HiddenState) -> int:
    state = cluster.state[0]
    next_index = hidden_state.cursor[0].first + state.arrived_count
    return hidden_state.trace[next_index].submit if state.arrived_count < state.job_count else NEVER


@inlined
def _schedule_completion(cluster: Cluster, hidden_state: HiddenState, job: int) -> None:
    """Insert the completion of `job` into the sorted completions. Ties complete in start order."""
    state, completions = cluster.state[0], hidden_state.completions
    time = cluster.jobs[job].execution_start + get_actual_run_time(cluster, hidden_state, job)
    count = state.running_count - (state.started_count - hidden_state.cursor[0].scheduled_completion_count)
    target_index = find_insertion_index(completions, count, time)
    for index in range(count, target_index, -1):
        completions[np.uint64(index)] = completions[np.uint64(index - 1)]
    completions[target_index].time, completions[target_index].job = time, job


@inlined
def finish_job(cluster: Cluster, job: int) -> None:
    """Release the resources of a running `job`, and set its status to FINISHED."""
    state = cluster.state[0]
    release_resources(cluster, job)
    cluster.jobs[job].status = FINISHED
    state.running_count -= 1
    state.busy_cpus -= get_job_size(cluster, job)
    state.last_completion = state.now


@inlined
def _process_completion(cluster: Cluster, hidden_state: HiddenState, job: int) -> None:
    finish_job(cluster, job)
    record, run = cluster.jobs[job], hidden_state.trace[hidden_state.cursor[0].first + job].run
    user = cluster.users[record.user]
    record.run, record.previous_finished_job, user.last_finished = run, user.last_finished, job
    update_user_stats(
        user, cluster.state[0].origin, cluster.state[0].now, run, record.request, get_job_size(cluster, job)
    )


@inlined
def enqueue_job(cluster: Cluster, request: JobRequest) -> None:
    """Append a job with the fields of `request` to the queue."""
    state = cluster.state[0]
    job, record = state.arrived_count, cluster.jobs[state.arrived_count]
    record.submit, record.request, record.cpus = request.submit, request.request, request.cpus
    record.user, record.priority, record.home = request.user, request.priority, request.home
    reset_allocation_fields(record)
    record.checked_release_count = NONE
    record.previous, record.next = state.newest, NONE
    if state.newest == NONE:
        state.oldest = job
    else:
        cluster.jobs[state.newest].next = job
    if state.first_start_candidate == NONE:
        state.first_start_candidate = job
    cluster.users[record.user].home = record.home
    state.newest = job
    state.arrived_count += 1
    state.queued_cpus += get_job_size(cluster, job)


@inlined
def reset_cluster(cluster: Cluster, now: int) -> None:
    """Remove all jobs and allocations, and set the simulation time to `now`."""
    state = cluster.state[0]
    state.episode += 1
    state.now = state.next_transition_time = now
    state.arrived_count = state.started_count = state.running_count = state.reservation_count = state.release_count = 0
    state.busy_cpus = state.queued_cpus = 0
    state.oldest = state.newest = state.first_held = state.first_start_candidate = state.last_completion = NONE
    state.next_reservation_time = NEVER
    state.first_forecast = state.free_list_head = NONE
    state.active_forecast_count = state.forecasts_unshown = state.forecasts_met = state.forecasts_missed = 0
    state.idle_for_forecasts = 0.0
    for site in range(len(cluster.sites)):
        reset_resources(cluster, site)
        cluster.sites[site].transition_index = cluster.sites[site].first_transition_index
