"""Dense rewards whose sum is the negated objective.

A waiting job accrues cost at the rate at which its term of the objective grows. When it starts, the accrued cost is
corrected to the exact term. Rewards use actual run times; observations do not.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from queuegym.batch.events import advance_time, find_transition_index, get_actual_run_time
from queuegym.batch.metrics import SLOWDOWN_RUN_TIME_BOUND
from queuegym.batch.resources import get_job_size
from queuegym.batch.state import NONE, Cluster, HiddenState, SiteState
from queuegym.errors import InputError, make_unknown_name_error, validate_positive
from queuegym.jit import Bool, Float64, Int64, Struct, inlined, make_record_dtype
from queuegym.units import HOUR
from queuegym.workloads.localtime import count_peak_seconds

OBJECTIVES = ("bounded_slowdown", "slowdown", "mean_wait", "max_wait", "makespan", "resource_usage", "cost")


class RewardState(Struct, Protocol):
    # The weight of each of OBJECTIVES.
    bounded_slowdown: Float64
    slowdown: Float64
    mean_wait: Float64
    max_wait: Float64
    makespan: Float64
    resource_usage: Float64
    cost: Float64

    # A user's objective function. `FunctionTable` writes these.
    function: Int64  # its address
    is_python: Bool  # whether it is a Python callable, not a C function
    error_handler: Int64  # the address of the `FunctionTable`

    scored_count: Int64  # the number of jobs that the objective averages over
    is_resetting: Bool  # whether the step in progress is part of the reset, and so returns no reward
    pending_cost: Float64  # accrued since the last reward
    rate: Float64  # the cost per second of the waiting jobs
    processed_arrival_count: Int64
    processed_start_count: Int64
    longest_wait: Int64
    time_with_jobs: Float64
    time_unused: Float64  # `time_with_jobs`, weighted by the idle fraction of the CPU demand
    percent_unused: Float64


REWARD_STATE_DTYPE = make_record_dtype(RewardState)


def parse_objective_weights(objective: str | Mapping[str, float]) -> dict[str, float]:
    """Validate `objective`, a name or a mapping of names to weights, and return the weights by name."""
    weights = dict(objective) if isinstance(objective, Mapping) else {objective: 1.0}
    weights = {"mean_wait" if name == "wait" else name: weight for name, weight in weights.items()}
    if not weights:
        raise InputError(f"The objective is empty. Choose from: {', '.join(OBJECTIVES)}.")
    for name in weights.keys() - OBJECTIVES:
        raise make_unknown_name_error("objective", name, OBJECTIVES)
    return {name: validate_positive(f"The weight of {name}", weight) for name, weight in weights.items()}


def compute_objective_value(weights: Mapping[str, float], metrics: Mapping[str, float]) -> float:
    """Return the negated sum of an episode's rewards. `resource_usage` contributes the unused percentage."""
    losses = {**metrics, "resource_usage": 100 - metrics["resource_usage"]}
    return sum(weight * losses[name] for name, weight in weights.items())


@inlined
def reset_reward_state(reward_state: RewardState, cluster: Cluster) -> None:
    """Clear the accumulators, and exclude the jobs that are already running. The weights are kept."""
    state = cluster.state[0]
    reward_state.scored_count, reward_state.is_resetting = state.job_count - state.started_count, True
    reward_state.processed_arrival_count = reward_state.processed_start_count = state.started_count
    reward_state.pending_cost = reward_state.rate = reward_state.longest_wait = 0
    reward_state.time_with_jobs = reward_state.time_unused = reward_state.percent_unused = 0.0


@inlined
def collect_reward(reward_state: RewardState) -> float:
    """Return the negated cost since the last reward. Cost that accrues during the reset goes to the first step."""
    if reward_state.is_resetting:
        reward_state.is_resetting = False
        return 0.0
    cost, reward_state.pending_cost = reward_state.pending_cost, 0.0
    return -cost


@inlined
def _compute_cost_rate(reward_state: RewardState, run: int, job_count: int) -> float:
    """Return the cost per second of waiting for a job with run time `run`."""
    slowdown_rate = reward_state.bounded_slowdown / max(run, SLOWDOWN_RUN_TIME_BOUND) + reward_state.slowdown / run
    return (slowdown_rate + reward_state.mean_wait) / job_count


@inlined
def _compute_cpu_cost(site: SiteState, hidden_state: HiddenState, start: int, run: int) -> float:
    """Return the price of one CPU at `site` for `run` seconds from `start`."""
    end = start + run
    peak_seconds = count_peak_seconds(hidden_state.transitions, find_transition_index(hidden_state, site, end), end)
    peak_seconds -= count_peak_seconds(
        hidden_state.transitions, find_transition_index(hidden_state, site, start), start
    )
    return float(site.peak_price * peak_seconds + site.off_peak_price * (run - peak_seconds)) / HOUR


@inlined
def _update_max_wait(reward_state: RewardState, wait: int) -> None:
    if wait > reward_state.longest_wait:
        reward_state.pending_cost += reward_state.max_wait * (wait - reward_state.longest_wait)
        reward_state.longest_wait = wait


@inlined
def update_reward_state(reward_state: RewardState, cluster: Cluster, hidden_state: HiddenState) -> None:
    """Account for the jobs that have arrived or started since the last call."""
    state, first_index = cluster.state[0], hidden_state.cursor[0].first
    while reward_state.processed_arrival_count < state.arrived_count:
        arrival = hidden_state.trace[first_index + reward_state.processed_arrival_count]
        rate = _compute_cost_rate(reward_state, arrival.run, reward_state.scored_count)
        reward_state.rate += rate
        reward_state.pending_cost += rate * (state.now - arrival.submit)  # 0 unless a warm start inherited the job
        reward_state.processed_arrival_count += 1
    while reward_state.processed_start_count < state.started_count:
        job = cluster.start_order[reward_state.processed_start_count]
        record = cluster.jobs[job]
        wait, run = record.execution_start - record.submit, get_actual_run_time(cluster, hidden_state, job)
        job_cost = (
            reward_state.bounded_slowdown * max(1.0, (wait + run) / max(run, SLOWDOWN_RUN_TIME_BOUND))
            + reward_state.slowdown * (wait + run) / run
            + reward_state.mean_wait * wait
        )
        cost = 0.0
        if reward_state.cost > 0:
            cpu_cost = _compute_cpu_cost(cluster.sites[record.site], hidden_state, record.execution_start, run)
            cost = cpu_cost * get_job_size(cluster, job)
        rate = _compute_cost_rate(reward_state, hidden_state.trace[first_index + job].run, reward_state.scored_count)
        reward_state.pending_cost += (
            job_cost / reward_state.scored_count + reward_state.cost * cost - rate * (record.start - record.submit)
        )
        _update_max_wait(reward_state, wait)
        reward_state.rate -= rate
        reward_state.processed_start_count += 1
    if state.oldest == NONE:
        reward_state.rate = 0.0  # discard accumulated rounding errors


@inlined
def advance_and_accrue_cost(reward_state: RewardState, cluster: Cluster, hidden_state: HiddenState) -> bool:
    """Call `advance_time` and return its result, adding the cost of the elapsed time to `pending_cost`."""
    state = cluster.state[0]
    previous_time, oldest, busy_cpus = state.now, state.oldest, state.busy_cpus
    demanded_cpus = min(busy_cpus + state.queued_cpus, state.total_cpus)
    if not advance_time(cluster, hidden_state):
        return False
    elapsed = state.now - previous_time
    reward_state.pending_cost += (reward_state.rate + reward_state.makespan) * elapsed
    if oldest != NONE:
        _update_max_wait(reward_state, state.now - cluster.jobs[oldest].submit)
    if reward_state.resource_usage > 0 and demanded_cpus > 0:
        reward_state.time_with_jobs += elapsed
        reward_state.time_unused += elapsed * (1 - busy_cpus / demanded_cpus)
        percent_unused = 100 * reward_state.time_unused / reward_state.time_with_jobs
        reward_state.pending_cost += reward_state.resource_usage * (percent_unused - reward_state.percent_unused)
        reward_state.percent_unused = percent_unused
    return True


type UpdateReward = Callable[[RewardState, Cluster, HiddenState], None]
type AdvanceTime = Callable[[RewardState, Cluster, HiddenState], bool]


class RewardComponent(NamedTuple):
    """The `inlined` functions that add an objective's cost to `RewardState.pending_cost`."""

    update: UpdateReward  # called after jobs have arrived or started
    advance: AdvanceTime  # calls `advance_time`, and returns its result


BUILT_IN_REWARD = RewardComponent(update_reward_state, advance_and_accrue_cost)
