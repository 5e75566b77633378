"""Queue orders. The job with the lowest score has priority; ties are broken by arrival order."""

import math

import numpy as np

from queuegym.baselines.batch.queue_settings import QueueSettings
from queuegym.baselines.batch.user_score import call_user_score
from queuegym.batch.metrics import DEADLINE_FACTOR
from queuegym.batch.state import ClusterState, Job, User
from queuegym.jit import inlined

# Static orders: a job's score is constant.
FCFS, LCFS, SJF, LJF, SMALLEST, EDF, SAF, F1, F2, F3, F4, STATIC_CUSTOM = range(12)
# Dynamic orders: a job's score can change while it waits.
WFP3, UNICEP, FAIRSHARE, PBS, CUSTOM = range(12, 17)

# A lookup table, because log2 would be a third of UNICEP's run time.
_LOG_CPU_COUNTS = np.array([math.log2(cpus + 1) for cpus in range(1024)])


@inlined
def is_static_order(order: int) -> bool:
    return order <= STATIC_CUSTOM


@inlined
def compute_static_score(settings: QueueSettings, job: Job, user: User, state: ClusterState) -> float:
    order, request, cpus = settings.order, float(job.request), float(job.cpus)
    if order == LCFS:
        return -float(job.submit)
    if order == SJF:
        return request
    if order == LJF:
        return -request
    if order == SMALLEST:
        return cpus
    if order == EDF:
        return float(job.submit + DEADLINE_FACTOR * job.request)
    if order == SAF:
        return request * cpus
    if order == STATIC_CUSTOM:
        return call_user_score(settings, job, user, state)
    log_submit = math.log10(max(job.submit - state.origin, 1))
    if order == F1:
        return math.log10(request) * cpus + 870 * log_submit
    if order == F2:
        return math.sqrt(request) * cpus + 25_600 * log_submit
    if order == F3:
        return request * cpus + 6_860_000 * log_submit
    return request * math.sqrt(cpus) + 530_000 * log_submit


@inlined
def compute_dynamic_score(settings: QueueSettings, job: Job, user: User, state: ClusterState) -> float:
    order, wait = settings.order, state.now - job.submit
    if order == WFP3:
        return float(-((wait / job.request) ** 3) * job.cpus)
    if order == UNICEP:
        log_size = _LOG_CPU_COUNTS[job.cpus] if job.cpus < len(_LOG_CPU_COUNTS) else math.log2(job.cpus + 1)
        return float(-wait / (log_size * job.request))
    if order == CUSTOM:
        return call_user_score(settings, job, user, state)
    return float(user.log_usage)
