"""Conservative backfilling: every job has a reservation, whose start time never increases."""

from typing import Protocol

import numpy as np

from queuegym.baselines.batch.heuristic import Heuristic
from queuegym.batch.actions import RESERVE, START, Action, make_pass_action
from queuegym.batch.queries import find_earlier_start, find_oldest_job_since
from queuegym.batch.state import NONE, RUNNING, Cluster
from queuegym.jit import Int64, Records, Struct, inlined, make_record_dtype


class QueueScan(Struct, Protocol):
    """The progress of one pass over the queue."""

    time: Int64  # the decision point of the pass
    next_job: Int64


QUEUE_SCAN_DTYPE = make_record_dtype(QueueScan)


@inlined
def select_conservative_action(scans: Records[QueueScan], cluster: Cluster) -> Action:
    """Give the next job its earliest start: each waiting job after a completion, otherwise each new arrival."""
    scan, state = scans[0], cluster.state[0]
    if scan.time != state.now:
        # The first pass also covers the jobs that a warm start or a fork has inherited.
        is_full_scan = scan.time == NONE or state.last_completion == state.now
        scan.time = state.now
        scan.next_job = state.oldest if is_full_scan else find_oldest_job_since(cluster, 0, state.now)
    job = scan.next_job
    while job != NONE:
        next_job = cluster.jobs[job].next
        if cluster.jobs[job].status < RUNNING:  # another agent in the same environment may have started it
            site, time = find_earlier_start(cluster, job)
            if site != NONE:
                scan.next_job = next_job
                return Action(START if time == state.now else RESERVE, job, site, time)
        job = next_job
    scan.next_job = NONE
    return make_pass_action()


class ConservativeBackfilling(Heuristic):
    select_action = staticmethod(select_conservative_action)
    max_reservations = None

    def make_state(self, cluster: Cluster) -> Records[QueueScan]:
        return np.full(1, NONE, QUEUE_SCAN_DTYPE)
