"""Paging and action masks of Cluster-v0 and Grid-v0. A page is the window of jobs in one observation."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from queuegym.batch.actions import HOLD, RESERVE, START, Action, apply_action
from queuegym.batch.queries import (
    find_best_start,
    find_next_startable_job,
    find_oldest_startable_job,
    get_eligible_sites,
    is_earlier_start,
    is_forecast,
)
from queuegym.batch.resources import find_earliest_start, get_job_size, get_max_free_cpus
from queuegym.batch.state import HELD, NEVER, NONE, RESERVED, WAITING, Cluster
from queuegym.envs.layout import decode_action, encode_action
from queuegym.jit import Bool, Int64, Records, Struct, inlined, make_record_dtype

ACTION_TYPES = ("start", "hold", "reserve")


class PagingState(Struct, Protocol):
    # Environment options; NEVER means no limit.
    reservation_depth: Int64
    starvation_limit: Int64
    work_conserving: Bool
    is_grid: Bool  # whether observations include the grid features
    forced_hold: Int64  # the job that `starvation_limit` holds at this decision point, or NONE
    jobs_before_page: Int64
    job_after_page: Int64
    paging_round: Int64  # incremented whenever paging restarts at the head of the queue
    # Users' job features. `FunctionTable` writes these.
    feature_count: Int64
    feature_table: Int64  # the address of an int64 array: each function's address, and whether it is Python
    error_handler: Int64  # the address of the `FunctionTable`


PAGING_STATE_DTYPE = make_record_dtype(PagingState)


class Page(NamedTuple):
    paging_state: Records[PagingState]  # length 1
    jobs: NDArray[np.int64]  # the job in each slot, or NONE
    starts: NDArray[np.int64]  # the earliest start time, by slot and site


@inlined
def find_next_legal_page(cluster: Cluster, page: Page, mask: NDArray[np.bool_], job: int) -> bool:
    """Fill `page` and `mask` with the first page from `job` on that has a legal action. Return False if none has."""
    state, paging_state = cluster.state[0], page.paging_state[0]
    startable_job = find_oldest_startable_job(cluster)
    has_forced_hold = paging_state.forced_hold != NONE and cluster.jobs[paging_state.forced_hold].status == HELD
    agent_reservation_count = state.reservation_count - has_forced_hold
    can_reserve = agent_reservation_count < paging_state.reservation_depth
    if startable_job == NONE and not can_reserve and agent_reservation_count == 0:
        return False
    while job != NONE:
        if not can_reserve:
            job = _skip_pages(cluster, page, job, startable_job)
            if job == NONE:
                return False
        has_legal_action = fill_page(cluster, page, mask, job, startable_job, can_reserve)
        job = paging_state.job_after_page
        if has_legal_action:
            has_no_future_event = (
                state.running_count == 0
                and state.next_reservation_time == NEVER
                and state.arrived_count == state.job_count
            )
            must_start = startable_job != NONE and (paging_state.work_conserving or has_no_future_event)
            mask[len(mask) - 1] = not must_start or (
                not is_forecast(cluster, job) and find_next_startable_job(cluster, job) != NONE
            )
            return True
        paging_state.jobs_before_page += len(page.jobs)
    return False


@inlined
def _skip_pages(cluster: Cluster, page: Page, job: int, startable_job: int) -> int:
    """Return the first job of the first page with a job that is held, reserved or small enough to start, or NONE."""
    max_free_cpus = 0 if startable_job == NONE else get_max_free_cpus(cluster)
    first_job, slot = job, 0
    while job != NONE:
        if slot == len(page.jobs):
            first_job, slot = job, 0
            page.paging_state[0].jobs_before_page += len(page.jobs)
        if cluster.jobs[job].status != WAITING or (
            job >= startable_job and get_job_size(cluster, job) <= max_free_cpus
        ):
            return first_job
        job, slot = _get_next_page_job(cluster, job), slot + 1
    return NONE


@inlined
def _get_next_page_job(cluster: Cluster, job: int) -> int:
    """Return the job after `job` in paging order: the queue, then the forecast jobs."""
    next_job = cluster.jobs[job].next
    return next_job if next_job != NONE or is_forecast(cluster, job) else cluster.state[0].first_forecast


@inlined
def fill_page(
    cluster: Cluster, page: Page, mask: NDArray[np.bool_], job: int, startable_job: int, can_reserve: bool
) -> bool:
    """Fill `page` and `mask` from `job` on, and return whether an action other than PASS is legal."""
    state, paging_state = cluster.state[0], page.paging_state[0]
    window, site_count = page.starts.shape
    has_legal_action = False
    for action in range(len(mask)):
        mask[action] = False
    for slot in range(window):
        page.jobs[slot] = job
        if job == NONE:
            continue
        record = cluster.jobs[job]
        can_improve = False
        for site in range(site_count):
            if site not in get_eligible_sites(cluster, job):
                page.starts[slot, site] = NEVER
                continue
            is_start_cached = record.checked_release_count == state.release_count and record.site == site
            page.starts[slot, site] = time = (
                record.start if is_start_cached else find_earliest_start(cluster, job, site)
            )
            if not is_earlier_start(cluster, job, site, time):
                continue
            can_improve = True
            if time == state.now and not is_forecast(cluster, job):
                has_legal_action = mask[encode_action(START, slot, site, window, site_count)] = True
            elif can_reserve or (record.status != WAITING and job != paging_state.forced_hold):
                has_legal_action = mask[encode_action(RESERVE, slot, site, window, site_count)] = True
                if record.status == WAITING and startable_job != NONE:
                    can_backfill = startable_job != job or find_next_startable_job(cluster, record.next) != NONE
                    mask[encode_action(HOLD, slot, site, window, site_count)] = can_backfill
        if not can_improve:
            record.checked_release_count = state.release_count
        job = _get_next_page_job(cluster, job)
    paging_state.job_after_page = job
    return has_legal_action


@inlined
def decode_page_action(page: Page, action: int) -> Action:
    window, site_count = page.starts.shape
    action_type, slot, site = decode_action(action, window, site_count)
    return Action(action_type, page.jobs[slot], site, page.starts[slot, site])


@inlined
def schedule_starving_jobs(cluster: Cluster, page: Page) -> None:
    """Start the jobs that have reached `starvation_limit` in arrival order, and hold the first that cannot start.

    A job with a reservation keeps it, at the earliest possible start time.
    """
    state, paging_state = cluster.state[0], page.paging_state[0]
    paging_state.forced_hold, job = NONE, state.oldest
    while job != NONE and state.now - cluster.jobs[job].submit >= paging_state.starvation_limit:
        record = cluster.jobs[job]
        site, time = find_best_start(cluster, job)
        action_type = START if time == state.now else RESERVE if record.status == RESERVED else HOLD
        if is_earlier_start(cluster, job, site, time):
            apply_action(cluster, Action(action_type, job, site, time))
        if action_type == HOLD:
            paging_state.forced_hold = job
            return
        job = record.next
