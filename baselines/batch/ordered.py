"""Heuristics that process the queue in a priority order: blocking, first fit, and EASY backfilling."""

from typing import NamedTuple, Protocol

import numpy as np

from queuegym.baselines.batch.heuristic import Heuristic
from queuegym.baselines.batch.orders import (
    FAIRSHARE,
    FCFS,
    PBS,
    compute_dynamic_score,
    compute_static_score,
    is_static_order,
)
from queuegym.baselines.batch.queue_settings import QUEUE_SETTINGS_DTYPE, QueueSettings
from queuegym.batch.actions import HOLD, PASS, START, Action, make_pass_action
from queuegym.batch.queries import find_best_start, find_oldest_job_since, find_oldest_startable_job, find_start_site
from queuegym.batch.resources import get_free_cpus, get_job_size, get_max_free_cpus
from queuegym.batch.state import NEVER, NONE, RUNNING, WAITING, Cluster
from queuegym.jit import Float64, Int32, Records, Struct, inlined, make_record_dtype
from queuegym.jit.interrupts import INITIAL_POLL_STATE, poll_interrupt

# Modes: the behaviour when the head of the queue cannot start.
BLOCK = 0  # start no other job
SKIP = 1  # start any job that fits; hold only a job that has waited longer than `limit`
BACKFILL = 2  # hold the head, and start any job that does not delay it
BACKFILL_BEHIND_OLDEST = 3  # as BACKFILL, but the head is always the oldest job


class RankedJob(Struct, Protocol):
    score: Float64
    job: Int32
    cpus: Int32  # a copy of the job size, so that scans of the ranking read one array


RANKED_JOB_DTYPE = make_record_dtype(RankedJob)


class QueueState(NamedTuple):
    settings: Records[QueueSettings]  # length 1
    ranking: Records[RankedJob]  # for static orders: the waiting jobs, in descending order of score


@inlined
def select_ordered_action(queue: QueueState, cluster: Cluster) -> Action:
    """Return the next action. With `confined`, the queue has one partition per home site; otherwise one, NONE."""
    state = cluster.state[0]
    if state.oldest == NONE:
        return make_pass_action()
    if queue.settings[0].mode == BLOCK:
        if get_max_free_cpus(cluster) == 0:
            return make_pass_action()
    elif find_oldest_startable_job(cluster) == NONE:
        return make_pass_action()
    for partition in range(0 if state.confined else NONE, len(cluster.sites) if state.confined else 0):
        action = _select_partition_action(queue, cluster, partition)
        if action.action_type != PASS:
            return action
    return make_pass_action()


@inlined
def _select_partition_action(queue: QueueState, cluster: Cluster, partition: int) -> Action:
    settings, state = queue.settings[0], cluster.state[0]
    oldest, held_job, job = state.oldest, state.first_held, state.first_start_candidate
    if partition != NONE:
        while oldest != NONE and cluster.jobs[oldest].home != partition:
            oldest = cluster.jobs[oldest].next
        while held_job != NONE and cluster.jobs[held_job].home != partition:
            held_job = cluster.jobs[held_job].next_held
        job = oldest if get_free_cpus(cluster, partition) > 0 else NONE
        while job != NONE and (cluster.jobs[job].home != partition or find_start_site(cluster, job) == NONE):
            job = cluster.jobs[job].next
        if job == NONE:
            return make_pass_action()
    is_starving = state.now - cluster.jobs[oldest].submit > settings.limit
    selects_head = settings.mode == BLOCK or (held_job == NONE and (settings.mode != SKIP or is_starving))
    startable_job = job
    while True:
        job = oldest if selects_head else startable_job
        is_oldest_head = selects_head and settings.mode == BACKFILL_BEHIND_OLDEST
        if not (is_oldest_head or _precedes_later_arrivals(settings, cluster, job)):
            job = _find_first_in_order(queue, cluster, partition, job, not selects_head)
        site = find_start_site(cluster, job)
        if site != NONE:
            return Action(START, job, site, state.now)
        if settings.mode == BLOCK:
            return make_pass_action()
        if cluster.jobs[job].status == WAITING:
            site, time = find_best_start(cluster, job)
            return Action(HOLD, job, site, time)
        selects_head = False  # another agent has reserved the head, which replaces the hold


@inlined
def _precedes_later_arrivals(settings: QueueSettings, cluster: Cluster, job: int) -> bool:
    """Return whether `job` has priority over every job that arrived after it."""
    return settings.order == FCFS or cluster.state[0].now - cluster.jobs[job].submit > settings.limit


@inlined
def _find_first_in_order(queue: QueueState, cluster: Cluster, partition: int, oldest: int, must_fit: bool) -> int:
    """Return the job of `partition` with the lowest score; with `must_fit`, among those that can start now.

    `oldest` is the oldest candidate.
    """
    settings, state = queue.settings[0], cluster.state[0]
    if cluster.jobs[oldest].next == NONE:
        return oldest
    max_size = get_max_free_cpus(cluster) if must_fit else NEVER
    if is_static_order(settings.order):
        _update_ranking(queue, cluster)
        for index in range(settings.ranked_count - 1, -1, -1):
            ranked_job = queue.ranking[index]
            is_eligible = ranked_job.cpus <= max_size and (
                partition == NONE or cluster.jobs[ranked_job.job].home == partition
            )
            if is_eligible and (not must_fit or find_start_site(cluster, ranked_job.job) != NONE):
                return ranked_job.job
    best_job, best_key, job = NONE, (0, 0.0), oldest
    uses_cache = settings.order == FAIRSHARE and partition == NONE and not must_fit
    if uses_cache and _is_cached_head_valid(settings, cluster):
        best_job, best_key = settings.head, (0, settings.head_score)
        job = find_oldest_job_since(cluster, settings.processed_arrival_count, -NEVER)
    while job != NONE:
        record = cluster.jobs[job]
        if get_job_size(cluster, job) <= max_size and (partition == NONE or record.home == partition):
            score = compute_dynamic_score(settings, record, cluster.users[record.user], state)
            key = (-record.priority if settings.order == PBS else 0, score)
            if (best_job == NONE or key < best_key) and (not must_fit or find_start_site(cluster, job) != NONE):
                best_job, best_key = job, key
        job = record.next
    if uses_cache:
        settings.head, settings.head_score = best_job, best_key[1]
        settings.processed_arrival_count = state.arrived_count
    return best_job


@inlined
def _is_cached_head_valid(settings: QueueSettings, cluster: Cluster) -> bool:
    """Return whether the cached head is still waiting with the same score.

    Fair-share scores never decrease, so only a new arrival can then precede it.
    """
    if settings.head == NONE:
        return False
    head = cluster.jobs[settings.head]
    return head.status < RUNNING and cluster.users[head.user].log_usage == settings.head_score


@inlined
def _update_ranking(queue: QueueState, cluster: Cluster) -> None:
    """Remove the jobs that have started since the last call from the ranking, and insert the new arrivals."""
    settings, state, ranking = queue.settings[0], cluster.state[0], queue.ranking
    for start_index in range(settings.processed_start_count, state.started_count):
        job = cluster.start_order[start_index]
        if job < settings.processed_arrival_count:
            ranking_index = settings.ranked_count - 1
            while ranking[ranking_index].job != job:
                ranking_index -= 1
            settings.ranked_count -= 1
            for index in range(ranking_index, settings.ranked_count):
                ranking[index] = ranking[index + 1]
    settings.processed_start_count, poll_state = state.started_count, INITIAL_POLL_STATE
    for job in range(settings.processed_arrival_count, state.arrived_count):
        poll_state = poll_interrupt(poll_state, settings.ranked_count)
        record = cluster.jobs[job]
        if record.status < RUNNING:
            score = compute_static_score(settings, record, cluster.users[record.user], state)
            low, ranking_index = 0, settings.ranked_count
            while low < ranking_index:
                middle = (low + ranking_index) // 2
                low, ranking_index = (low, middle) if ranking[middle].score <= score else (middle + 1, ranking_index)
            for index in range(settings.ranked_count, ranking_index, -1):
                ranking[np.uint64(index)] = ranking[np.uint64(index - 1)]
            ranking[ranking_index].score, ranking[ranking_index].job = score, job
            ranking[ranking_index].cpus = get_job_size(cluster, job)
            settings.ranked_count += 1
        settings.processed_arrival_count = job + 1


class OrderedHeuristic(Heuristic):
    select_action = staticmethod(select_ordered_action)

    def __init__(self, order: int, mode: int, limit: int | None = None) -> None:
        self.order, self.mode, self.limit = order, mode, limit
        self.max_reservations = 0 if mode == BLOCK or (mode == SKIP and limit is None) else 1
        self.work_conserving = mode != BLOCK

    def make_state(self, cluster: Cluster) -> QueueState:
        settings = np.zeros(1, QUEUE_SETTINGS_DTYPE)
        settings["order"], settings["mode"], settings["head"] = self.order, self.mode, NONE
        settings["limit"] = NEVER if self.limit is None else self.limit
        return QueueState(settings, np.empty(len(cluster.jobs), RANKED_JOB_DTYPE))
