"""`GatedPolicy` and its kernel. `docs/learning.md` describes the method.

Waiting jobs with the same user, CPU count and request form a group, and only a group's oldest job is a candidate. A
linear score ranks the groups. The top-ranked candidate that fits starts if the gate network allows it. The gate keeps
CPUs free for future short jobs and for waiting jobs that do not fit yet. A job over the starvation limit has priority.
"""

import math
from typing import TYPE_CHECKING, Annotated, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from queuegym.agents.gate.layers import (
    Network,
    compute_hidden_layer,
    compute_output,
    log2,
    make_network_dtype,
    store_features,
)
from queuegym.agents.gate.predictor import (
    LOG_ACCURACY,
    LOG_BREVITY,
    PREDICTOR_DTYPE,
    PREDICTOR_INPUTS,
    compute_sibling_log_elapsed,
    is_same_group,
    write_predictor_inputs,
)
from queuegym.baselines.batch.heuristic import Heuristic
from queuegym.batch.actions import HOLD, START, Action, make_pass_action
from queuegym.batch.queries import find_best_start, find_oldest_startable_job, find_start_site
from queuegym.batch.resources import (
    get_allocation_duration,
    get_free_cpus,
    get_free_cpus_at,
    get_job_size,
    get_max_free_cpus,
    get_site_capacity,
    get_time_to_next_change,
)
from queuegym.batch.state import NEVER, NONE, RUNNING, Cluster
from queuegym.jit import Float64, Int32, Int64, Records, Struct, inlined, make_record_dtype
from queuegym.jit.interrupts import INITIAL_POLL_STATE, poll_interrupt
from queuegym.units import DAY, HOUR, WEEK

if TYPE_CHECKING:
    from queuegym.agents.gate.module import GatedPolicyModule

# These names are stored in agent.json.
RANK_INPUTS = ("brevity", "run", "width", "request", "group_size", "wait", "age", "age_squared")
GATE_INPUTS = (
    "brevity",
    "run",
    "width",
    "request",
    "wait",
    "age",
    "age_squared",
    "free_after",
    "shuts_out_now",
    "shuts_out_usually",
    "backlog",
    "daytime",
    "delays_best",
    "delay_to_best",
    "behind_best",
    "delays_oldest",
    "delay_to_oldest",
    "oldest_age",
    "next_release",
    "is_moved",
)
GATE_DTYPE = make_network_dtype(len(GATE_INPUTS), 8, 1)

DEMAND_HALF_LIVES = (HOUR, WEEK)  # of the two decayed sums of the arrivals' brevity
SIZE_CLASS_COUNT = 64  # two classes per power of two


class PolicyWeights(Struct, Protocol):
    predictor: Annotated[Network, PREDICTOR_DTYPE]
    gate: Annotated[Network, GATE_DTYPE]
    rank: Annotated[NDArray[np.float32], "f4", (len(RANK_INPUTS),)]
    # The starvation limit is 2**limit[0] days, plus 2**limit[1] times the peak backlog.
    limit: Annotated[NDArray[np.float32], "f4", (2,)]


class JobGroup(Struct, Protocol):
    first: Int32
    last: Int32
    size: Int32
    cpus: Int32
    # The cache key of the prediction.
    finished_count: Int64
    sibling_log_elapsed: Int64
    brevity: Float64  # log2 of the expected brevity
    run: Float64  # log2 of the expected run time
    work: Float64  # the expected CPU-seconds of one job
    fixed_score: Float64  # the terms of `score` that depend only on the prediction and the job
    score: Float64


class ShadowReservation(Struct, Protocol):
    """The earliest start of a waiting job. It is a feature only, and is not entered in the profile."""

    site: Int64
    time: Int64
    spare_cpus: Int64  # the CPUs that would be free after that start


class GateState(Struct, Protocol):
    group_count: Int64
    processed_arrival_count: Int64
    processed_start_count: Int64
    demand_origin: Int64  # the time at which `growth` is 1
    backlog: Float64  # the expected waiting work, in seconds of all CPUs
    peak_backlog: Float64
    starvation_limit: Float64
    demand: Annotated[NDArray[np.float64], "f8", (len(DEMAND_HALF_LIVES), SIZE_CLASS_COUNT)]
    # Forward decay: new arrivals are multiplied by this factor, so that old ones need no update.
    growth: Annotated[NDArray[np.float64], "f8", (len(DEMAND_HALF_LIVES),)]
    inputs: Annotated[NDArray[np.float32], "f4", (max(len(GATE_INPUTS), len(PREDICTOR_INPUTS)),)]
    hidden: Annotated[NDArray[np.float32], "f4", (16,)]


WEIGHTS_DTYPE = make_record_dtype(PolicyWeights)
JOB_GROUP_DTYPE = make_record_dtype(JobGroup)
SHADOW_RESERVATION_DTYPE = make_record_dtype(ShadowReservation)
GATE_STATE_DTYPE = make_record_dtype(GateState)


class GatedPolicyState(NamedTuple):
    weights: Records[PolicyWeights]  # one element
    gate_states: Records[GateState]  # one element
    groups: Records[JobGroup]
    shadows: Records[ShadowReservation]  # of the top-ranked job and of the oldest job
    next_in_group: NDArray[np.int32]  # per job
    last_started_job: NDArray[np.int32]  # per user
    examples: NDArray[np.float32]  # per job, the predictor's last inputs; it has rows only during training


@inlined
def select_gated_action(policy_state: GatedPolicyState, cluster: Cluster) -> Action:
    gate_state, state = policy_state.gate_states[0], cluster.state[0]
    if state.oldest == NONE or find_oldest_startable_job(cluster) == NONE:
        return make_pass_action()
    _process_new_events(policy_state, cluster)
    best_index = _rank_groups(policy_state, cluster)
    if state.first_held == NONE and state.now - cluster.jobs[state.oldest].submit >= gate_state.starvation_limit:
        site = find_start_site(cluster, state.oldest)
        if site != NONE:
            return Action(START, state.oldest, site, state.now)
        site, time = find_best_start(cluster, state.oldest)
        return Action(HOLD, state.oldest, site, time)
    _compute_shadow_reservation(policy_state.shadows[0], cluster, policy_state.groups[best_index].first)
    _compute_shadow_reservation(policy_state.shadows[1], cluster, state.oldest)
    selected_job, selected_site, max_score, max_free_cpus = NONE, NONE, -np.inf, get_max_free_cpus(cluster)
    for index in range(gate_state.group_count):
        group = policy_state.groups[index]
        if group.cpus <= max_free_cpus and group.score > max_score:
            site = find_start_site(cluster, group.first)
            # Bypass the gate if no job is running, because no completion would trigger another decision.
            if site != NONE and (
                state.running_count == 0 or _compute_gate_logit(policy_state, cluster, group, site, best_index) > 0
            ):
                selected_job, selected_site, max_score = group.first, site, group.score
    return make_pass_action() if selected_job == NONE else Action(START, selected_job, selected_site, state.now)


@inlined
def _process_new_events(policy_state: GatedPolicyState, cluster: Cluster) -> None:
    """Process the starts and arrivals since the last call."""
    gate_state, state, groups = policy_state.gate_states[0], cluster.state[0], policy_state.groups
    for start_index in range(gate_state.processed_start_count, state.started_count):
        job = cluster.start_order[start_index]
        policy_state.last_started_job[cluster.jobs[job].user] = job
    gate_state.processed_start_count = state.started_count
    _decay_demand(gate_state, state.now)
    poll_state = INITIAL_POLL_STATE
    for job in range(gate_state.processed_arrival_count, state.arrived_count):
        poll_state = poll_interrupt(poll_state, gate_state.group_count)
        cpus, index = get_job_size(cluster, job), 0
        while index < gate_state.group_count and not (
            groups[index].cpus == cpus and is_same_group(cluster, job, groups[index].first)
        ):
            index += 1
        group, policy_state.next_in_group[job] = groups[index], NONE
        if index == gate_state.group_count:
            gate_state.group_count += 1
            group.first, group.size, group.cpus, group.finished_count = job, 0, cpus, NONE
        else:
            policy_state.next_in_group[group.last] = job
        group.last = job
        group.size += 1
        _update_prediction(policy_state, cluster, group)
        brevity = np.exp2(group.brevity)
        for decay_index in range(len(DEMAND_HALF_LIVES)):
            gate_state.demand[decay_index, _get_size_class(cpus)] += brevity * gate_state.growth[decay_index]
        gate_state.processed_arrival_count = job + 1


@inlined
def _decay_demand(gate_state: GateState, now: int) -> None:
    should_rescale = now - gate_state.demand_origin > 100 * HOUR  # prevents overflow of `growth`
    for decay_index in range(len(DEMAND_HALF_LIVES)):
        exponent = (now - gate_state.demand_origin) / DEMAND_HALF_LIVES[decay_index]
        gate_state.growth[decay_index] = 1.0 if should_rescale else np.exp2(exponent)
        if should_rescale:
            for size_class in range(SIZE_CLASS_COUNT):
                gate_state.demand[decay_index, size_class] *= np.exp2(-exponent)
    if should_rescale:
        gate_state.demand_origin = now


@inlined
def _get_size_class(cpus: int) -> int:
    return 0 if cpus == 0 else 1 + math.ceil(2 * log2(cpus))


@inlined
def _update_prediction(policy_state: GatedPolicyState, cluster: Cluster, group: JobGroup) -> None:
    gate_state, weights, record = policy_state.gate_states[0], policy_state.weights[0], cluster.jobs[group.first]
    finished_count = cluster.users[record.user].finished_count
    sibling_log_elapsed = compute_sibling_log_elapsed(cluster, group.first, policy_state.last_started_job[record.user])
    if group.finished_count == finished_count and group.sibling_log_elapsed == sibling_log_elapsed:
        return
    group.finished_count, group.sibling_log_elapsed = finished_count, sibling_log_elapsed
    write_predictor_inputs(cluster, group.first, sibling_log_elapsed, gate_state.inputs)
    if len(policy_state.examples):
        for index in range(len(PREDICTOR_INPUTS)):
            policy_state.examples[group.first, index] = gate_state.inputs[index]
    compute_hidden_layer(weights.predictor, gate_state.inputs, gate_state.hidden)
    log_request = log2(record.request)
    group.brevity = min(0.0, compute_output(weights.predictor, gate_state.inputs, gate_state.hidden, LOG_BREVITY))
    group.run = log_request + min(
        0.0, compute_output(weights.predictor, gate_state.inputs, gate_state.hidden, LOG_ACCURACY)
    )
    group.work = np.exp2(group.run) * group.cpus
    rank = weights.rank
    group.fixed_score = (
        rank[0] * group.brevity + rank[1] * group.run + rank[2] * log2(group.cpus) + rank[3] * log_request
    ) / 4


@inlined
def _rank_groups(policy_state: GatedPolicyState, cluster: Cluster) -> int:
    """Remove started jobs from their groups, update the scores, and return the index of the top-ranked group."""
    gate_state, weights, state, groups = (
        policy_state.gate_states[0],
        policy_state.weights[0],
        cluster.state[0],
        policy_state.groups,
    )
    index, best_index, work, rank, inverse_limit = 0, 0, 0.0, weights.rank, 1 / gate_state.starvation_limit
    while index < gate_state.group_count:
        group = groups[index]
        if cluster.jobs[group.first].status >= RUNNING:
            group.first = policy_state.next_in_group[group.first]
            group.size -= 1
            if group.first == NONE:
                gate_state.group_count -= 1
                groups[index] = groups[gate_state.group_count]
            continue
        _update_prediction(policy_state, cluster, group)
        wait = state.now - cluster.jobs[group.first].submit
        age = min(wait * inverse_limit, 1.0)
        aging = (rank[5] * log2(wait + HOUR) + rank[4] * log2(group.size)) / 4 + (rank[6] + rank[7] * age) * 4 * age
        group.score = group.fixed_score + aging
        best_index = index if group.score > groups[best_index].score else best_index
        work += group.work * group.size
        index += 1
    gate_state.backlog = work / state.total_cpus
    if gate_state.backlog > gate_state.peak_backlog:
        gate_state.peak_backlog = gate_state.backlog
        gate_state.starvation_limit = DAY * np.exp2(weights.limit[0]) + gate_state.backlog * np.exp2(weights.limit[1])
    return best_index


@inlined
def _compute_shadow_reservation(shadow: ShadowReservation, cluster: Cluster, job: int) -> None:
    shadow.site, shadow.time = find_best_start(cluster, job)
    shadow.spare_cpus = get_free_cpus_at(cluster, shadow.site, shadow.time) - get_job_size(cluster, job)


@inlined
def _compute_delay_features(
    shadow: ShadowReservation, cluster: Cluster, group: JobGroup, site: int
) -> tuple[float, float]:
    """Return (1, scaled log of run time / time until `shadow`) if starting `group` could delay it, else (0, 0)."""
    time_until_shadow = shadow.time - cluster.state[0].now
    if (
        site != shadow.site
        or group.cpus <= shadow.spare_cpus
        or get_allocation_duration(cluster, group.first, site) <= time_until_shadow
    ):
        return 0.0, 0.0
    return 1.0, (group.run - log2(time_until_shadow + HOUR)) / 4


@inlined
def _compute_gate_logit(
    policy_state: GatedPolicyState, cluster: Cluster, group: JobGroup, site: int, best_index: int
) -> float:
    gate_state, gate, state = policy_state.gate_states[0], policy_state.weights[0].gate, cluster.state[0]
    record, free_cpus = cluster.jobs[group.first], get_free_cpus(cluster, site)
    wait, free_after = state.now - record.submit, free_cpus - group.cpus
    age = min(wait / gate_state.starvation_limit, 1.0)
    oldest_age = min((state.now - cluster.jobs[state.oldest].submit) / gate_state.starvation_limit, 1.0)
    # The brevity of recent arrivals that would fit now, but not once this job has started.
    hourly_blocked_demand = weekly_blocked_demand = 0.0
    for size_class in range(_get_size_class(free_after) + 1, _get_size_class(free_cpus) + 1):
        hourly_blocked_demand += gate_state.demand[0, size_class]
        weekly_blocked_demand += gate_state.demand[1, size_class]
    is_best, is_oldest = group.first == policy_state.groups[best_index].first, group.first == state.oldest
    delays_best, delay_to_best = (
        (0.0, 0.0) if is_best else _compute_delay_features(policy_state.shadows[0], cluster, group, site)
    )
    delays_oldest, delay_to_oldest = (
        (0.0, 0.0) if is_oldest else _compute_delay_features(policy_state.shadows[1], cluster, group, site)
    )
    time_of_week = (state.now + state.week_offset) % WEEK
    distance_from_noon = abs(time_of_week % DAY - 12 * HOUR) / (6 * HOUR)
    next_release = get_time_to_next_change(cluster, site)
    scale = 2 / log2(get_site_capacity(cluster, site) + 1)
    features = (
        group.brevity / 4 + 1.5,
        group.run / 4 - 2.75,
        log2(group.cpus) * scale - 1,
        log2(record.request) / 4 - 3.25,
        log2(wait + 60) / 4 - 2.5,
        2 * age,
        2 * age * age,
        log2(free_after + 1) * scale - 1,
        log2(hourly_blocked_demand / gate_state.growth[0] + 1 / 64) / 3 + 1.5,
        log2(weekly_blocked_demand / gate_state.growth[1] + 1 / 4) / 3 - 0.5,
        log2(gate_state.backlog + HOUR) / 2 - 7,
        1 - distance_from_noon if time_of_week < 5 * DAY else -1.0,
        delays_best,
        delay_to_best,
        delays_best * min(policy_state.groups[best_index].score - group.score, 4.0) / 2,
        2 * delays_oldest * oldest_age,
        2 * delay_to_oldest * oldest_age,
        2 * oldest_age,
        log2(next_release + 600) / 4 - 3,
        1.0 if site != record.home else 0.0,
    )
    store_features(features, gate_state.inputs)
    compute_hidden_layer(gate, gate_state.inputs, gate_state.hidden)
    return compute_output(gate, gate_state.inputs, gate_state.hidden, 0)


class GatedPolicy(Heuristic):
    """The policy that `es` trains. `weights` is one element of `WEIGHTS_DTYPE`."""

    select_action = staticmethod(select_gated_action)
    max_reservations = 1

    def __init__(self, weights: NDArray[np.void]) -> None:
        self.weights = weights

    def module(self) -> GatedPolicyModule:
        """Return a copy of the weights as a PyTorch module."""
        from queuegym.agents.gate.module import GatedPolicyModule

        return GatedPolicyModule(self.weights)

    def make_state(self, cluster: Cluster) -> GatedPolicyState:
        gate_states, job_count = np.zeros(1, GATE_STATE_DTYPE), len(cluster.start_order)
        gate_states["starvation_limit"] = DAY * 2.0 ** float(self.weights["limit"][0, 0])
        gate_states["demand_origin"] = cluster.state["origin"]
        return GatedPolicyState(
            self.weights,
            gate_states,
            np.empty(job_count, JOB_GROUP_DTYPE),
            np.full(2, NEVER, SHADOW_RESERVATION_DTYPE),
            np.empty(job_count, np.int32),
            np.full(len(cluster.users), NONE, np.int32),
            np.empty((0, len(PREDICTOR_INPUTS)), np.float32),
        )
