"""Scheduling actions. They are not validated here: callers check legality with `queries`."""

from typing import NamedTuple

from queuegym.batch.queries import is_forecast
from queuegym.batch.resources import allocate_resources, get_job_size, get_transfer_delay, release_resources
from queuegym.batch.state import HELD, NEVER, NONE, RESERVED, RUNNING, WAITING, Cluster, Job
from queuegym.jit import inlined

START, HOLD, RESERVE, PASS = range(4)


class Action(NamedTuple):
    action_type: int
    job: int
    site: int
    time: int  # the start of the allocation


@inlined
def make_pass_action() -> Action:
    """Return the action that ends the decision point."""
    return Action(PASS, NONE, NONE, NEVER)


@inlined
def apply_action(cluster: Cluster, action: Action) -> None:
    """Start, hold or reserve `action.job`, replacing its existing hold or reservation."""
    state, record = cluster.state[0], cluster.jobs[action.job]
    was_next_due = record.status == RESERVED and record.start == state.next_reservation_time
    if record.status != WAITING:
        cancel_reservation(cluster, action.job)
    allocate_resources(cluster, action.job, action.site, action.time)
    record.start, record.site = action.time, action.site
    record.execution_start = action.time + get_transfer_delay(cluster, action.job, action.site)
    if action.action_type == START:
        start_job(cluster, action.job)
    else:
        _add_reservation(cluster, action)
    if was_next_due and (action.action_type == START or action.time > state.next_reservation_time):
        start_due_reservations(cluster)


@inlined
def _add_reservation(cluster: Cluster, action: Action) -> None:
    state, record = cluster.state[0], cluster.jobs[action.job]
    state.reservation_count += 1
    if action.action_type == HOLD:
        record.status = HELD
        record.next_held, state.first_held = state.first_held, action.job
    else:
        record.status = RESERVED
        if not is_forecast(cluster, action.job):
            state.next_reservation_time = min(state.next_reservation_time, action.time)


@inlined
def cancel_reservation(cluster: Cluster, job: int) -> None:
    """Release the hold or reservation of `job`, and set its status to WAITING."""
    release_resources(cluster, job)
    state, record = cluster.state[0], cluster.jobs[job]
    if is_forecast(cluster, job):
        state.idle_for_forecasts += float(max(0, state.now - record.start)) * get_job_size(cluster, job)
    reset_allocation_fields(record)
    state.reservation_count -= 1


@inlined
def reset_allocation_fields(record: Job) -> None:
    """Mark a job as waiting, with no hold or reservation."""
    record.status, record.start, record.execution_start, record.site = WAITING, NEVER, NEVER, NONE


@inlined
def start_job(cluster: Cluster, job: int) -> None:
    """Remove `job`, whose resources are already allocated, from the queue and set its status to RUNNING."""
    state, record = cluster.state[0], cluster.jobs[job]
    if record.previous == NONE:
        state.oldest = record.next
    else:
        cluster.jobs[record.previous].next = record.next
    if record.next == NONE:
        state.newest = record.previous
    else:
        cluster.jobs[record.next].previous = record.previous
    if state.first_start_candidate == job:
        state.first_start_candidate = record.next
    record.status = RUNNING
    cluster.start_order[state.started_count] = job
    state.started_count += 1
    state.running_count += 1
    state.busy_cpus += get_job_size(cluster, job)
    state.queued_cpus -= get_job_size(cluster, job)


@inlined
def start_due_reservations(cluster: Cluster) -> None:
    """Start the jobs reserved for the current time, and update `next_reservation_time`."""
    state = cluster.state[0]
    next_time, job = NEVER, state.oldest
    while job != NONE:
        record = cluster.jobs[job]
        if record.status == RESERVED:
            if record.start == state.now:
                state.reservation_count -= 1
                start_job(cluster, job)
            else:
                next_time = min(next_time, record.start)
        job = record.next
    state.next_reservation_time = next_time
