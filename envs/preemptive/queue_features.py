"""Features of the queue and of the recent arrivals. No function here reads `HiddenState`."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from queuegym.envs.layout import Observation, scale_logarithmically, write_features
from queuegym.jit import Float64, Int64, Records, Struct, inlined, make_record_dtype
from queuegym.preemptive.rules import PLAN_NAMES
from queuegym.preemptive.state import Machine, QueuedTask, allocate_scratch, get_machine

HORIZONS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)  # in mean requests, so that policies transfer between streams
HORIZON_COUNT = len(HORIZONS)
MOVING_AVERAGE_WINDOW = 200  # in arrivals

TASK_FEATURES = ("width", "log_width", "work", "limit", "relative_work", "relative_limit")
QUEUE_FEATURES = ("queue_length", "queued_width", "load", *(f"due_{horizon:g}" for horizon in HORIZONS))


class ArrivalStatistics(Struct, Protocol):
    arrival_count: Int64
    last_arrival: Int64
    # Moving averages over the arrivals.
    mean_request: Float64
    mean_work: Float64
    mean_interarrival_time: Float64
    # Used only with `assisted=True`.
    rule: Int64  # the rule of the active plan
    candidate_count: Int64


class CandidatePlan(Struct, Protocol):
    """A rule that serves the queue and the arriving task, and statistics of its first selection."""

    rule: Int64
    busy_cpus: Float64
    squared_widths: Float64
    interrupted_cpus: Float64
    min_slack: Float64  # of the unselected tasks


ARRIVAL_STATISTICS_DTYPE = make_record_dtype(ArrivalStatistics)
CANDIDATE_PLAN_DTYPE = make_record_dtype(CandidatePlan)


class FeatureState(NamedTuple):
    arrival_statistics: Records[ArrivalStatistics]  # length 1
    horizons: NDArray[np.float64]  # in seconds
    candidates: Records[CandidatePlan]
    # `planned` and `utilization` have one entry per candidate, and a last one for a refusal.
    planned: NDArray[np.float64]  # the work within each horizon
    utilization: NDArray[np.float64]  # the time-discounted fraction of busy CPUs
    scratch: Machine


def allocate_feature_states(machines: Machine) -> FeatureState:
    num_envs = len(machines.state)
    return FeatureState(
        np.zeros((num_envs, 1), ARRIVAL_STATISTICS_DTYPE),
        np.zeros((num_envs, HORIZON_COUNT)),
        np.zeros((num_envs, len(PLAN_NAMES)), CANDIDATE_PLAN_DTYPE),
        np.zeros((num_envs, len(PLAN_NAMES) + 1, HORIZON_COUNT)),
        np.zeros((num_envs, len(PLAN_NAMES) + 1)),
        allocate_scratch(machines),
    )


@inlined
def get_feature_state(feature_states: FeatureState, env_index: int) -> FeatureState:
    batched: Any = feature_states  # each array has a leading axis of sub-environments
    return FeatureState(
        batched.arrival_statistics[env_index],
        batched.horizons[env_index],
        batched.candidates[env_index],
        batched.planned[env_index],
        batched.utilization[env_index],
        get_machine(feature_states.scratch, env_index),
    )


@inlined
def record_arrival(machine: Machine, feature_state: FeatureState) -> None:
    state, arrival_statistics = machine.state[0], feature_state.arrival_statistics[0]
    task = machine.queue[state.queue_length]
    arrival_statistics.arrival_count += 1
    weight = 1 / min(arrival_statistics.arrival_count, MOVING_AVERAGE_WINDOW)
    arrival_statistics.mean_request += weight * (task.remaining_work - arrival_statistics.mean_request)
    arrival_statistics.mean_work += weight * (float(task.remaining_work) * task.width - arrival_statistics.mean_work)
    arrival_statistics.mean_interarrival_time += weight * (
        state.now - arrival_statistics.last_arrival - arrival_statistics.mean_interarrival_time
    )
    arrival_statistics.last_arrival = state.now
    for index in range(HORIZON_COUNT):
        feature_state.horizons[index] = HORIZONS[index] * arrival_statistics.mean_request


@inlined
def write_task(
    task: QueuedTask, cpus: int, arrival_statistics: ArrivalStatistics, observation: Observation, offset: int
) -> int:
    features = (
        task.width / cpus,
        scale_logarithmically(task.width) / scale_logarithmically(cpus),
        scale_logarithmically(task.remaining_work),
        scale_logarithmically(task.slack),
        task.remaining_work / (task.remaining_work + arrival_statistics.mean_request),
        task.slack / (task.slack + arrival_statistics.mean_request),
    )
    return write_features(observation, offset, features)


@inlined
def write_queue(machine: Machine, feature_state: FeatureState, observation: Observation, offset: int) -> int:
    state, arrival_statistics, requested_cpus = machine.state[0], feature_state.arrival_statistics[0], 0
    for queue_index in range(state.queue_length):
        requested_cpus += machine.queue[queue_index].width
    load = arrival_statistics.mean_work / max(
        arrival_statistics.mean_work + arrival_statistics.mean_interarrival_time * state.cpus, 1.0
    )
    offset = write_features(
        observation,
        offset,
        (scale_logarithmically(state.queue_length), requested_cpus / (requested_cpus + 2 * state.cpus), load),
    )
    for index in range(HORIZON_COUNT):
        horizon, required_work = feature_state.horizons[index], 0.0
        for queue_index in range(state.queue_length):
            task = machine.queue[queue_index]
            required_work += task.width * min(max(horizon - task.slack, 0.0), float(task.remaining_work))
        observation[offset + index] = min(required_work / max(state.cpus * horizon, 0.1), 1.0)
    return offset + HORIZON_COUNT
