"""Dense rewards whose sum is the negated mean of a user's objective function.

As for the built-in objectives, a waiting job accrues cost at a constant rate, which is corrected when it starts. If all
cost came at the start, a discounting learner would gain by postponing jobs.
"""

import math

from queuegym.batch.events import get_actual_run_time
from queuegym.batch.state import NONE, Cluster, HiddenState
from queuegym.batch.user_functions import FinishedJob, call_finished_job_function, make_finished_job
from queuegym.envs.cluster.reward import RewardComponent, RewardState, advance_and_accrue_cost
from queuegym.jit import Kernel, Records, inlined
from queuegym.jit.addresses import call_python_object
from queuegym.units import HOUR

RATE_INTERVAL = HOUR  # a job's cost rate is the objective's mean slope over this much waiting


@inlined
def _make_job(cluster: Cluster, job: int, wait: int, run: int) -> FinishedJob:
    record = cluster.jobs[job]
    return make_finished_job(record, cluster.users[record.user], cluster.state[0], wait, run)


@inlined
def _compute_cost_rate(reward_state: RewardState, cluster: Cluster, hidden_state: HiddenState, job: int) -> float:
    """Return the cost per second of waiting, or 0 if the objective is undefined at the waits that estimate it."""
    function, is_python = reward_state.function, reward_state.is_python
    run = hidden_state.trace[hidden_state.cursor[0].first + job].run
    increase = call_finished_job_function(function, is_python, _make_job(cluster, job, RATE_INTERVAL, run))
    increase -= call_finished_job_function(function, is_python, _make_job(cluster, job, 0, run))
    return increase / (RATE_INTERVAL * reward_state.scored_count) if math.isfinite(increase) else 0.0


@inlined
def _compute_job_cost(reward_state: RewardState, cluster: Cluster, hidden_state: HiddenState, job: int) -> float:
    """Return the objective's value for a started `job`. Raise InputError unless it is finite."""
    record = cluster.jobs[job]
    run = get_actual_run_time(cluster, hidden_state, job)
    finished_job = _make_job(cluster, job, record.execution_start - record.submit, run)
    cost = call_finished_job_function(reward_state.function, reward_state.is_python, finished_job)
    if not math.isfinite(cost):
        failure = (float(NONE), float(cluster.start_order.ctypes.data), float(job), cost)
        call_python_object(reward_state.error_handler, failure + finished_job[:])  # Numba cannot add a NamedTuple
    return cost


@inlined
def update_custom_reward(reward_state: RewardState, cluster: Cluster, hidden_state: HiddenState) -> None:
    """Account for the jobs that have arrived or started since the last call."""
    state = cluster.state[0]
    while reward_state.processed_arrival_count < state.arrived_count:
        job = reward_state.processed_arrival_count
        rate = _compute_cost_rate(reward_state, cluster, hidden_state, job)
        reward_state.rate += rate
        reward_state.pending_cost += rate * (state.now - cluster.jobs[job].submit)  # 0 unless the job is inherited
        reward_state.processed_arrival_count += 1
    while reward_state.processed_start_count < state.started_count:
        job = cluster.start_order[reward_state.processed_start_count]
        cost = _compute_job_cost(reward_state, cluster, hidden_state, job) / reward_state.scored_count
        rate = _compute_cost_rate(reward_state, cluster, hidden_state, job)
        reward_state.pending_cost += cost - rate * (cluster.jobs[job].start - cluster.jobs[job].submit)
        reward_state.rate -= rate
        reward_state.processed_start_count += 1
    if state.oldest == NONE:
        reward_state.rate = 0.0  # discard accumulated rounding errors


@Kernel
def compute_mean_objective(reward_states: Records[RewardState], cluster: Cluster, hidden_state: HiddenState) -> float:
    """Return the objective's mean over the scored jobs of a terminated episode."""
    first_job, job_count, mean = hidden_state.cursor[0].unscored_count, cluster.state[0].job_count, 0.0
    for job in range(first_job, job_count):
        mean += _compute_job_cost(reward_states[0], cluster, hidden_state, job) / (job_count - first_job)
    return mean


CUSTOM_REWARD = RewardComponent(update_custom_reward, advance_and_accrue_cost)
