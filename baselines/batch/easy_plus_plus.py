"""EASY++ (Tsafrir, Etsion and Feitelson 2007): EASY-SJBF that plans with predicted run times.

It runs EASY-SJBF on a shadow copy of the cluster in which each request is replaced by a prediction. Holds are applied
only to the shadow cluster, so the real cluster receives only starts.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuegym.baselines.batch.heuristic import Heuristic
from queuegym.baselines.batch.ordered import BACKFILL_BEHIND_OLDEST, OrderedHeuristic, QueueState, select_ordered_action
from queuegym.baselines.batch.orders import SJF
from queuegym.batch.actions import HOLD, START, Action, apply_action, make_pass_action
from queuegym.batch.events import enqueue_job, finish_job, reset_cluster, set_time
from queuegym.batch.queries import can_start_now, find_oldest_startable_job
from queuegym.batch.resources import allocate_resources, copy_resources, get_allocation_duration, release_resources
from queuegym.batch.state import FINISHED, NONE, Cluster, Job, User
from queuegym.jit import Kernel, inlined


class EasyPlusPlusState(NamedTuple):
    queue: QueueState
    shadow: Cluster
    running_jobs: NDArray[np.int32]  # the indices of the shadow cluster's running jobs


@inlined
def predict_run_time(job: Job, user: User) -> int:
    """Return the mean of the user's last two run times, capped at the job's request."""
    if user.finished_count < 2:
        return job.request
    return min(job.request, (user.last_run + user.run_before_last) // 2)


@inlined
def select_easy_plus_plus_action(policy_state: EasyPlusPlusState, cluster: Cluster) -> Action:
    shadow = policy_state.shadow
    for job in range(shadow.state[0].arrived_count, cluster.state[0].arrived_count):
        record = cluster.jobs[job]
        enqueue_job(shadow, record)
        shadow.jobs[job].request = predict_run_time(record, cluster.users[record.user])
    if find_oldest_startable_job(cluster) == NONE:
        return make_pass_action()
    _sync_shadow_cluster(policy_state, cluster)
    while True:
        action = select_ordered_action(policy_state.queue, shadow)
        if action.action_type == START and not can_start_now(cluster, action.job, action.site):
            return make_pass_action()  # the shadow cluster does not have another agent's holds and reservations
        if action.action_type != HOLD:
            return action
        apply_action(shadow, action)


@inlined
def _sync_shadow_cluster(policy_state: EasyPlusPlusState, cluster: Cluster) -> None:
    """Apply the starts, the current time and the completions of `cluster` to the shadow cluster."""
    shadow, running_jobs, now = policy_state.shadow, policy_state.running_jobs, cluster.state[0].now
    state = shadow.state[0]
    for start_index in range(state.started_count, cluster.state[0].started_count):
        job = running_jobs[state.running_count] = cluster.start_order[start_index]
        apply_action(shadow, Action(START, job, cluster.jobs[job].site, cluster.jobs[job].start))
    if state.now == now:
        return
    set_time(shadow, now)
    for index in range(state.running_count - 1, -1, -1):
        job = running_jobs[index]
        record = shadow.jobs[job]
        if cluster.jobs[job].status == FINISHED:
            finish_job(shadow, job)
            running_jobs[index] = running_jobs[state.running_count]
        elif record.start + get_allocation_duration(shadow, job, record.site) <= now:
            # The job has exceeded its prediction, so extend its allocation to its request.
            release_resources(shadow, job)
            record.request = cluster.jobs[job].request
            allocate_resources(shadow, job, record.site, record.start)


@Kernel
def _reset_shadow_cluster(shadow: Cluster) -> None:
    reset_cluster(shadow, NONE)


class EasyPlusPlus(Heuristic):
    select_action = staticmethod(select_easy_plus_plus_action)
    # It makes no reservations, but with reservation_depth=0 the environment skips arrivals that it must predict.
    max_reservations = 1

    def __init__(self, limit: int | None = None) -> None:
        self._ordered = OrderedHeuristic(SJF, BACKFILL_BEHIND_OLDEST, limit)

    def make_state(self, cluster: Cluster) -> EasyPlusPlusState:
        empty_arrays = {name: np.empty_like(getattr(cluster, name)) for name in ("jobs", "start_order")}
        shadow = copy_resources(cluster)._replace(state=cluster.state.copy(), **empty_arrays)
        _reset_shadow_cluster(shadow)
        return EasyPlusPlusState(self._ordered.make_state(shadow), shadow, np.empty_like(cluster.start_order))
