"""The candidate plans of the assisted environment, and their features. No function here reads `HiddenState`."""

import numpy as np

from queuegym.envs.layout import Layout, Observation, write_features
from queuegym.envs.preemptive.queue_features import (
    HORIZON_COUNT,
    HORIZONS,
    QUEUE_FEATURES,
    TASK_FEATURES,
    CandidatePlan,
    FeatureState,
    write_queue,
    write_task,
)
from queuegym.jit import inlined
from queuegym.preemptive.rules import PLAN_NAMES, can_serve_queue, select_tasks
from queuegym.preemptive.state import INFINITE_TIME, Machine, copy_machine

DISCOUNT_TIME_CONSTANT = 1.2  # in mean requests; new arrivals invalidate a plan, so later work is discounted
GAIN_SCALE = 0.15  # the utilisation gain that is encoded as 0.75
SHORTFALL_SCALE = 0.01  # the utilisation shortfall that is encoded as 0.5

PLAN_FEATURES = (
    "present",
    "squared_widths",
    "interrupted",
    "least_limit",
    "shortfall",
    *(f"gain_{horizon:g}" for horizon in HORIZONS),
    *PLAN_NAMES,
)
SITE_FEATURES = ("shortfall", *(f"planned_{horizon:g}" for horizon in HORIZONS))
ASSISTED_LAYOUT = Layout(
    len(PLAN_NAMES), 1, ("admit",), ("refuse",), PLAN_FEATURES, ("busy",), SITE_FEATURES, TASK_FEATURES + QUEUE_FEATURES
)

_PLAN_COUNT, _PLAN_SIZE = len(PLAN_NAMES), len(PLAN_FEATURES)
# These weights of the per-horizon means approximate a discount of exp(-time / DISCOUNT_TIME_CONSTANT).
_HORIZON_WEIGHTS = np.square(HORIZONS) * np.exp(-np.array(HORIZONS) / DISCOUNT_TIME_CONSTANT)
_HORIZON_WEIGHTS /= _HORIZON_WEIGHTS.sum()


@inlined
def build_candidate_plans(machine: Machine, feature_state: FeatureState) -> None:
    """Store the distinct plans that serve the queue and the arrival, and then the plan for a refusal."""
    arrival_statistics, scratch = feature_state.arrival_statistics[0], feature_state.scratch
    arrival_statistics.candidate_count = 0
    for plan_index in range(_PLAN_COUNT + 1):
        is_refusal = plan_index == _PLAN_COUNT
        if is_refusal and arrival_statistics.candidate_count == 0:
            break
        rule = arrival_statistics.rule if is_refusal else plan_index
        slot = _PLAN_COUNT if is_refusal else arrival_statistics.candidate_count
        planned = feature_state.planned[slot]
        for index in range(HORIZON_COUNT):
            planned[index] = 0.0
        copy_machine(machine, scratch, not is_refusal)
        if not is_refusal:
            _initialize_candidate(scratch, rule, feature_state.candidates[slot])
        if (
            can_serve_queue(scratch, rule, feature_state.horizons, planned)
            and not is_refusal
            and _is_distinct_plan(feature_state, slot)
        ):
            arrival_statistics.candidate_count += 1
        mean_busy_cpus = 0.0
        for index in range(HORIZON_COUNT):
            mean_busy_cpus += _HORIZON_WEIGHTS[index] * planned[index] / feature_state.horizons[index]
        feature_state.utilization[slot] = mean_busy_cpus / machine.state[0].cpus


@inlined
def find_max_utilization_action(feature_state: FeatureState) -> int:
    """Return the action with the highest planned utilisation: a candidate's slot, or the refusal."""
    best_slot = 0
    for slot in range(feature_state.arrival_statistics[0].candidate_count):
        if feature_state.utilization[slot] > feature_state.utilization[best_slot]:
            best_slot = slot
    should_refuse = (
        feature_state.arrival_statistics[0].candidate_count == 0
        or feature_state.utilization[_PLAN_COUNT] > feature_state.utilization[best_slot]
    )
    return _PLAN_COUNT if should_refuse else best_slot


@inlined
def _compute_shortfall(feature_state: FeatureState, action: int, best_action: int) -> float:
    difference = feature_state.utilization[best_action] - feature_state.utilization[action]
    return float(difference / (difference + SHORTFALL_SCALE))


@inlined
def _initialize_candidate(scratch: Machine, rule: int, candidate: CandidatePlan) -> None:
    select_tasks(scratch, rule)
    candidate.rule = rule
    candidate.busy_cpus = 0
    candidate.squared_widths = 0
    candidate.interrupted_cpus = 0
    candidate.min_slack = INFINITE_TIME
    for index in range(scratch.state[0].queue_length):
        task = scratch.queue[index]
        if task.selected:
            candidate.busy_cpus += task.width
            candidate.squared_widths += float(task.width) * task.width
        else:
            candidate.interrupted_cpus += task.width * task.running
            candidate.min_slack = min(candidate.min_slack, task.slack)


@inlined
def _is_distinct_plan(feature_state: FeatureState, slot: int) -> bool:
    for earlier_slot in range(slot):
        is_duplicate = (
            feature_state.candidates[earlier_slot].squared_widths == feature_state.candidates[slot].squared_widths
        )
        for index in range(HORIZON_COUNT):
            is_duplicate &= abs(feature_state.planned[earlier_slot, index] - feature_state.planned[slot, index]) < 0.01
        if is_duplicate:
            return False
    return True


@inlined
def write_candidate_plans(machine: Machine, feature_state: FeatureState, observation: Observation) -> None:
    state, arrival_statistics, planned = machine.state[0], feature_state.arrival_statistics[0], feature_state.planned
    for index in range(len(observation)):
        observation[index] = 0.0
    if arrival_statistics.candidate_count == 0:  # no episode is running
        return
    cpus, best_action = float(state.cpus), find_max_utilization_action(feature_state)
    for slot in range(arrival_statistics.candidate_count):
        candidate = feature_state.candidates[slot]
        min_slack = candidate.min_slack / (candidate.min_slack + arrival_statistics.mean_request / 4)
        squared_widths = min(candidate.squared_widths / (cpus * cpus), 1.0)
        features = (
            1.0,
            squared_widths,
            candidate.interrupted_cpus / cpus,
            min_slack,
            _compute_shortfall(feature_state, slot, best_action),
        )
        offset = write_features(observation, slot * _PLAN_SIZE, features)
        for index in range(HORIZON_COUNT):
            gain = (planned[slot, index] - planned[_PLAN_COUNT, index]) / (cpus * feature_state.horizons[index])
            observation[offset + index] = 0.5 + 0.5 * gain / (abs(gain) + GAIN_SCALE)
        observation[offset + HORIZON_COUNT + candidate.rule] = 1.0
        observation[_PLAN_COUNT * _PLAN_SIZE + slot] = candidate.busy_cpus / cpus
    offset = write_features(
        observation, _PLAN_COUNT * (_PLAN_SIZE + 1), (_compute_shortfall(feature_state, _PLAN_COUNT, best_action),)
    )
    for index in range(HORIZON_COUNT):
        observation[offset + index] = min(planned[_PLAN_COUNT, index] / (cpus * feature_state.horizons[index]), 1.0)
    offset = write_task(
        machine.queue[state.queue_length], state.cpus, arrival_statistics, observation, offset + HORIZON_COUNT
    )
    write_queue(machine, feature_state, observation, offset)
