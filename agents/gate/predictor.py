"""Predict a waiting job's run time from its user's finished jobs.

The network outputs two expectations: the job's brevity (its weight in bounded slowdown), which short run times
dominate, and its run time divided by its request, which long run times dominate.
"""

import numpy as np
from numpy.typing import NDArray

from queuegym.agents.gate.layers import log2, make_network_dtype, store_features
from queuegym.batch.metrics import SLOWDOWN_RUN_TIME_BOUND
from queuegym.batch.resources import get_job_size
from queuegym.batch.state import NONE, RUNNING, Cluster
from queuegym.jit import inlined

# These names are stored in agent.json. `alike_*` describe the group's finished jobs, and `sibling_*` a running one.
PREDICTOR_INPUTS = (
    "request",
    "width",
    "user_is_known",
    "user_last_run",
    "user_run_before_last",
    "user_accuracy",
    "user_brevity",
    "since_user_finished",
    "recent_brevity",
    "alike_count",
    "alike_last_run",
    "alike_brevity",
    "alike_accuracy",
    "last_was_alike",
    "sibling_runs",
    "sibling_has_run",
)
PREDICTOR_DTYPE = make_network_dtype(len(PREDICTOR_INPUTS), 16, 2)
LOG_BREVITY, LOG_ACCURACY = range(2)  # the indices of the outputs, which are base-2 logarithms
HISTORY_LENGTH = 12  # of the user's finished jobs
DECAY_FACTOR = 0.7  # the weight of a finished job of the group, relative to the next more recent one


@inlined
def is_same_group(cluster: Cluster, job: int, other: int) -> bool:
    """Return whether two jobs have the same user, CPU count and request."""
    first, second = cluster.jobs[job], cluster.jobs[other]
    is_same_size = get_job_size(cluster, job) == get_job_size(cluster, other)
    return bool((first.user == second.user) & is_same_size & (first.request == second.request))


@inlined
def compute_sibling_log_elapsed(cluster: Cluster, job: int, sibling: int) -> int:
    """Return 1 + log2 of the elapsed time of `sibling` if it is running and in the group of `job`, else 0."""
    if sibling == NONE or cluster.jobs[sibling].status != RUNNING or not is_same_group(cluster, job, sibling):
        return 0
    return 1 + int(log2(max(1, cluster.state[0].now - cluster.jobs[sibling].execution_start)))


@inlined
def write_predictor_inputs(cluster: Cluster, job: int, sibling_log_elapsed: int, inputs: NDArray[np.float32]) -> None:
    """Write the `PREDICTOR_INPUTS` of `job` to `inputs`, each scaled to about 1."""
    record = cluster.jobs[job]
    user = cluster.users[record.user]
    history_count, finished_job, group_count = 0, user.last_finished, 0
    recent_brevity = weight_sum = brevity_sum = run_sum = last_run = 0.0
    weight = 1.0
    while finished_job != NONE and history_count < HISTORY_LENGTH:
        run = float(cluster.jobs[finished_job].run)
        job_brevity = SLOWDOWN_RUN_TIME_BOUND / max(run, SLOWDOWN_RUN_TIME_BOUND)
        recent_brevity += job_brevity
        if is_same_group(cluster, job, finished_job):
            last_run = run if group_count == 0 else last_run
            group_count += 1
            weight_sum += weight
            brevity_sum += weight * job_brevity
            run_sum += weight * run
            weight *= DECAY_FACTOR
        history_count, finished_job = history_count + 1, cluster.jobs[finished_job].previous_finished_job
    has_history = user.finished_count > 0
    features = (
        _scale_seconds(record.request),
        log2(get_job_size(cluster, job)) / log2(cluster.state[0].total_cpus + 1) * 2 - 1,
        1.0 if has_history else 0.0,
        _scale_seconds(user.last_run) if has_history else 0.0,
        _scale_seconds(user.run_before_last) if has_history else 0.0,
        2 * user.accuracy - 1 if has_history else 0.0,
        log2(user.brevity) / 4 + 1.5 if has_history else 0.0,
        _scale_seconds(1 + max(0, record.submit - user.last_end)) if has_history else 0.0,
        log2(recent_brevity / history_count) / 4 + 1.5 if history_count else 0.0,
        weight_sum / 3,
        _scale_seconds(last_run) if group_count else 0.0,
        log2(brevity_sum / weight_sum) / 4 + 1.5 if group_count else 0.0,
        log2(run_sum / weight_sum / record.request) / 4 + 1 if group_count else 0.0,
        1.0 if history_count and is_same_group(cluster, job, user.last_finished) else 0.0,
        1.0 if sibling_log_elapsed else 0.0,
        sibling_log_elapsed / 6,
    )
    store_features(features, inputs)


@inlined
def _scale_seconds(seconds: float) -> float:
    return log2(seconds) / 4 - 2.5
