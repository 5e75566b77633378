"""Each reward is the negated increase in an estimate of the objective. The estimate is exact at termination."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

from queuegym.envs.mapping.actions import Page
from queuegym.envs.mapping.observation import compute_excess_load
from queuegym.errors import make_unknown_name_error
from queuegym.jit import Bool, Float64, Int64, Records, Struct, inlined, make_record_dtype
from queuegym.mapping.instance import Floats
from queuegym.mapping.qos import meets_requirements
from queuegym.mapping.state import FINISHED, System

OBJECTIVES = ("makespan", "flow_time", "qos")
MAKESPAN, FLOW_TIME, QOS = range(3)
PAGING_PENALTY = 1.0  # shaped rewards only; without it, a discounting agent would use NEXT to defer its costs


class RewardTotals(Struct, Protocol):
    objective: Int64
    shaped: Bool
    scale: Float64  # multiplies every reward
    total_cost: Float64  # the sum of `RewardState.task_costs`
    last_estimate: Float64  # the objective's estimate at the previous step
    finalized_count: Int64  # finished tasks whose costs are final


REWARD_STATE_DTYPE = make_record_dtype(RewardTotals)


class RewardState(NamedTuple):
    totals: Records[RewardTotals]  # length 1
    task_costs: Floats  # per task, its contribution to the mean flow time or to the QoS violation rate


def get_objective_index(objective: str) -> int:
    if objective not in OBJECTIVES:
        raise make_unknown_name_error("objective", objective, OBJECTIVES)
    return OBJECTIVES.index(objective)


def compute_objective_value(objective: str, metrics: Mapping[str, float]) -> float:
    return 1 - metrics["requirements_met"] if get_objective_index(objective) == QOS else metrics[objective]


@inlined
def update_task_cost(reward_state: RewardState, system: System, task: int, completion: float) -> None:
    """Recompute the cost of the mapped `task` from its expected or actual `completion` time."""
    totals, task_state = reward_state.totals[0], system.tasks[task]
    task_cost = completion - task_state.arrival
    if totals.objective == QOS:
        cost = system.machines[task_state.machine].price * system.etc[task, task_state.machine]
        task_cost = 0.0 if meets_requirements(cost, task_state.budget, task_cost, task_state.deadline) else 1.0
    task_cost /= len(system.tasks)
    totals.total_cost += task_cost - reward_state.task_costs[task]
    reward_state.task_costs[task] = task_cost


@inlined
def collect_reward(reward_state: RewardState, system: System, page: Page) -> float:
    """Return the reward accrued since the previous call."""
    totals, state = reward_state.totals[0], system.state[0]
    for index in range(totals.finalized_count, state.finished_count):
        task = system.lists[FINISHED, index]
        update_task_cost(reward_state, system, task, system.tasks[task].end)
    totals.finalized_count = state.finished_count
    estimate = totals.total_cost
    if totals.objective == MAKESPAN:
        estimate = state.now + (_estimate_final_backlog(page) if totals.shaped else _compute_max_backlog(page))
    reward = (totals.last_estimate - estimate) * totals.scale
    totals.last_estimate = estimate
    return reward


@inlined
def _compute_max_backlog(page: Page) -> float:
    max_backlog = 0.0
    for machine in range(len(page.pricing)):
        max_backlog = max(max_backlog, page.pricing[machine].backlog)
    return max_backlog


@inlined
def _estimate_final_backlog(page: Page) -> float:
    """Estimate the maximum backlog once the batch is mapped. The weight of the maximum excess grows with progress."""
    paging_state, max_excess, variance = page.paging_state[0], 0.0, 0.0
    for machine in range(len(page.pricing)):
        machine_pricing = page.pricing[machine]
        max_excess = max(max_excess, compute_excess_load(machine_pricing, paging_state.balanced_backlog))
        variance += machine_pricing.price * compute_excess_load(machine_pricing, paging_state.balanced_backlog) ** 2
    progress = (
        (1 - paging_state.remaining_cost / paging_state.balanced_backlog) ** 4
        if paging_state.balanced_backlog > 0
        else 1.0
    )
    return float(paging_state.balanced_backlog + progress * max_excess + (1 - progress) * np.sqrt(variance))
