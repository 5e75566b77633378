"""The observation of Mapping-v0. Every feature is a ratio or a count, so it is independent of the time unit."""

import numpy as np

from queuegym.envs.layout import Layout, Observation, scale_logarithmically, write_features
from queuegym.envs.mapping.actions import Page, count_filled_slots
from queuegym.jit import inlined
from queuegym.mapping.prices import EPSILON, MachinePricing, find_cheapest_machine
from queuegym.mapping.qos import meets_requirements
from queuegym.mapping.state import System

TASK_FEATURES = ("present", "size", "wait", "slack", "favourite_excess")
PLACEMENT_FEATURES = ("speed", "promptness", "thrift", "overshoot", "meets")
MACHINE_FEATURES = ("share", "price", "backlog", "excess")
GLOBAL_FEATURES = ("unmapped", "queued", "tasks_before_page", "remaining", "imbalance")

_TASK_SIZE, _PLACEMENT_SIZE = len(TASK_FEATURES), len(PLACEMENT_FEATURES)


def make_mapping_layout(window: int, machine_count: int) -> Layout:
    features = TASK_FEATURES, PLACEMENT_FEATURES, MACHINE_FEATURES, GLOBAL_FEATURES
    return Layout(window, machine_count, ("map",), ("remap", "next"), *features)


@inlined
def compute_excess_load(machine_pricing: MachinePricing, balanced_backlog: float) -> float:
    """Return a machine's load minus `balanced_backlog`, if each unmapped task is assigned to its cheapest machine."""
    return float(machine_pricing.backlog + machine_pricing.demand - balanced_backlog)


@inlined
def _squash_value(value: float, scale: float) -> float:
    """Map `value` into (0, 1): -`scale` gives 0.25, 0 gives 0.5 and `scale` gives 0.75."""
    return 0.5 + 0.5 * value / (abs(value) + scale)


@inlined
def write_observation(system: System, page: Page, observation: Observation) -> None:
    state, paging_state, machine_count = system.state[0], page.paging_state[0], len(page.pricing)
    for index in range(len(observation)):
        observation[index] = 0.0
    # The scale shrinks with the unmapped work, which limits how much imbalance can still be corrected.
    imbalance_scale = 0.05 * paging_state.remaining_cost + 0.1 * paging_state.time_scale
    for slot in range(count_filled_slots(system, page)):
        _write_task(system, page, slot, imbalance_scale, observation)
    offset, max_excess = paging_state.window * (_TASK_SIZE + machine_count * _PLACEMENT_SIZE), 0.0
    for machine in range(machine_count):
        machine_pricing, share = page.pricing[machine], system.machines[machine].share
        excess = compute_excess_load(machine_pricing, paging_state.balanced_backlog) if share > 0 else 0.0
        price, backlog = machine_pricing.price * machine_count, machine_pricing.backlog
        features = (
            share,
            price / (price + 1),
            backlog / (backlog + paging_state.balanced_backlog + EPSILON),
            _squash_value(excess, imbalance_scale),
        )
        offset, max_excess = write_features(observation, offset, features), max(max_excess, excess)
    global_features = (
        scale_logarithmically(paging_state.unmapped_stop - paging_state.unmapped_start),
        scale_logarithmically(state.queued_count),
        scale_logarithmically(paging_state.page_start - paging_state.unmapped_start),
        min(1.0, paging_state.remaining_cost / max(paging_state.balanced_backlog, EPSILON)),
        max_excess / (max_excess + imbalance_scale),
    )
    write_features(observation, offset, global_features)


@inlined
def _write_task(system: System, page: Page, slot: int, imbalance_scale: float, observation: Observation) -> None:
    state, paging_state, pricing = system.state[0], page.paging_state[0], page.pricing
    task = page.order[paging_state.page_start + slot]
    task_state, times = system.tasks[task], system.etc[task]
    cheapest_machine, min_cost = find_cheapest_machine(pricing, times)
    min_time = min_completion = np.inf
    for machine in range(len(pricing)):
        time = times[machine] * pricing[machine].time_factor if pricing[machine].price > 0 else np.inf
        min_time, min_completion = min(min_time, time), min(min_completion, pricing[machine].backlog + time)
    size, wait = min_cost * len(pricing), state.now - task_state.arrival
    features = (
        1.0,
        size / (size + paging_state.time_scale),
        wait / (wait + paging_state.balanced_backlog + EPSILON),
        _squash_value(task_state.deadline - wait - min_completion, paging_state.balanced_backlog + EPSILON)
        if task_state.deadline < np.inf
        else 1.0,
        _squash_value(compute_excess_load(pricing[cheapest_machine], paging_state.balanced_backlog), imbalance_scale),
    )
    write_features(observation, slot * _TASK_SIZE, features)
    offset = paging_state.window * _TASK_SIZE + slot * len(pricing) * _PLACEMENT_SIZE
    for machine in range(len(pricing)):
        machine_pricing = pricing[machine]
        if machine_pricing.price > 0 and times[machine] < np.inf:
            time = times[machine] * machine_pricing.time_factor
            completion, reduced_cost = machine_pricing.backlog + time, max(0.0, machine_pricing.price * time - min_cost)
            qos_cost = system.machines[machine].price * times[machine]
            placement = (
                (min_time + EPSILON) / (time + EPSILON),
                (min_completion + EPSILON) / (completion + EPSILON),
                (min_cost + EPSILON) / (min_cost + 4 * reduced_cost + EPSILON),
                _squash_value(completion - paging_state.balanced_backlog, imbalance_scale),
                1.0 if meets_requirements(qos_cost, task_state.budget, wait + completion, task_state.deadline) else 0.0,
            )
            write_features(observation, offset + machine * _PLACEMENT_SIZE, placement)
