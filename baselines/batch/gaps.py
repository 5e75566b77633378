"""Plan-based heuristics: gap selection for arriving jobs, and a tabu search that improves the plan."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from queuegym.baselines.batch.heuristic import Heuristic
from queuegym.baselines.batch.plan import (
    Costs,
    Plan,
    compute_job_costs,
    fill_gap,
    insert_job,
    make_empty_plan,
    pop_startable_job,
    remove_job,
    update_site_plan,
)
from queuegym.batch.actions import START, Action, make_pass_action
from queuegym.batch.queries import get_eligible_sites, get_site_sort_key
from queuegym.batch.resources import find_best_fit_gap, find_first_fit_gap, get_planned_cluster
from queuegym.batch.state import NEVER, NONE, RESERVED, Cluster
from queuegym.jit import Int64, Records, Struct, inlined, make_record_dtype
from queuegym.jit.interrupts import INITIAL_POLL_STATE, poll_interrupt
from queuegym.rng import RngState, draw_integer, make_rng_state

EARLIEST, BEST_FIT, BEST_SCORE = range(3)  # gap policies: how the gap for an arriving job is selected
SEARCH_INTERVAL = 300
SAMPLES_PER_JOB = 4
TABU_LENGTH = 10
MIN_GAIN = 1e-9  # smaller gains are rounding errors


class PlannerSettings(Struct, Protocol):
    gap_policy: Int64
    max_draws: Int64  # per tabu search; 0 disables the search
    processed_arrival_count: Int64
    last_search_time: Int64


PLANNER_SETTINGS_DTYPE = make_record_dtype(PlannerSettings)


class PlannerState(NamedTuple):
    settings: Records[PlannerSettings]  # length 1
    plan: Plan
    rng_state: RngState
    tabu: NDArray[np.int64]  # the most recently sampled jobs


@inlined
def select_planned_action(planner: PlannerState, cluster: Cluster) -> Action:
    """Add new arrivals to the plan, run the tabu search if it is due, and start a job whose planned start is now."""
    settings, state = planner.settings[0], cluster.state[0]
    poll_state = INITIAL_POLL_STATE
    for job in range(settings.processed_arrival_count, state.arrived_count):
        poll_state = poll_interrupt(poll_state, job - state.started_count)
        if cluster.jobs[job].status < RESERVED:  # an inherited job may have started, or have a reservation
            _plan_job(planner.plan, cluster, job, settings.gap_policy)
        settings.processed_arrival_count = job + 1
    if settings.max_draws > 0 and state.now - settings.last_search_time >= SEARCH_INTERVAL:
        _run_tabu_search(planner, cluster)
    for site in range(len(cluster.sites)):
        job = pop_startable_job(planner.plan, cluster, site)
        if job != NONE:
            return Action(START, job, site, state.now)
    return make_pass_action()


@inlined
def _plan_job(plan: Plan, cluster: Cluster, job: int, gap_policy: int) -> None:
    other_costs, planned_cluster = _compute_plan_costs(plan, cluster), get_planned_cluster(cluster, plan.resources)
    best_site, best_start, min_waste = NONE, NEVER, np.inf
    for site in get_eligible_sites(cluster, job):
        if gap_policy == BEST_FIT:
            waste, start = find_best_fit_gap(planned_cluster, job, site)
        else:
            waste, start = 0.0, find_first_fit_gap(planned_cluster, job, site)
        if start == NEVER:
            continue
        if best_site == NONE:
            is_better = True
        elif gap_policy == BEST_SCORE:
            costs = _add_costs(other_costs, compute_job_costs(cluster, job, site, start))
            best_costs = _add_costs(other_costs, compute_job_costs(cluster, job, best_site, best_start))
            is_better = _compute_gain(costs, best_costs) > 0
        else:
            key = get_site_sort_key(cluster, job, site, start)
            is_earlier = key < get_site_sort_key(cluster, job, best_site, best_start)
            is_better = waste < min_waste or (waste == min_waste and is_earlier)
        if is_better:
            best_site, best_start, min_waste = site, start, waste
    fill_gap(plan, cluster, job, best_site, best_start)


@inlined
def _run_tabu_search(planner: PlannerState, cluster: Cluster) -> None:
    """Try to move random jobs to their earliest gaps, and keep each change that improves the plan's costs."""
    settings, plan, waiting_count = planner.settings[0], planner.plan, 0
    for site in range(len(plan.site_plans)):
        waiting_count += plan.site_plans[site].job_count
    if waiting_count < 2:
        return
    settings.last_search_time = cluster.state[0].now
    tabu = planner.tabu[: min(TABU_LENGTH, waiting_count - 1)]  # at least one job must not be tabu
    for index in range(len(tabu)):
        tabu[index] = NONE
    best_costs, poll_state = _compute_plan_costs(plan, cluster), INITIAL_POLL_STATE
    for sample_index in range(min(SAMPLES_PER_JOB * waiting_count, settings.max_draws)):
        poll_state = poll_interrupt(poll_state, waiting_count)
        source_site, index = _sample_job(plan, planner.rng_state, tabu, waiting_count)
        job = tabu[sample_index % len(tabu)] = remove_job(plan, source_site, index)
        plan.site_plans[source_site].computed_release_count = NONE
        other_costs, is_moved = _compute_plan_costs(plan, cluster), False
        for site in get_eligible_sites(cluster, job):
            start = find_first_fit_gap(get_planned_cluster(cluster, plan.resources), job, site)
            costs = _add_costs(other_costs, compute_job_costs(cluster, job, site, start))
            if start != NEVER and _compute_gain(costs, best_costs) > MIN_GAIN:
                fill_gap(plan, cluster, job, site, start)
                best_costs, is_moved = costs, True
                break
        if not is_moved:
            insert_job(plan, source_site, index, job)
            plan.site_plans[source_site].computed_release_count = NONE


@inlined
def _sample_job(plan: Plan, rng_state: RngState, tabu: NDArray[np.int64], waiting_count: int) -> tuple[int, int]:
    """Return the (site, plan index) of a random planned job that is not in `tabu`."""
    while True:
        site, index = 0, draw_integer(rng_state, waiting_count)
        while index >= plan.site_plans[site].job_count:
            site, index = site + 1, index - plan.site_plans[site].job_count
        if plan.jobs[site, index].job not in tabu:
            return site, index


@inlined
def _compute_plan_costs(plan: Plan, cluster: Cluster) -> Costs:
    costs = 0.0, 0.0, 0.0
    for site in range(len(plan.site_plans)):
        update_site_plan(plan, cluster, site)
        site_plan = plan.site_plans[site]
        costs = _add_costs(costs, (site_plan.wait, site_plan.response, site_plan.slowdown))
    return costs


@inlined
def _add_costs(left: Costs, right: Costs) -> Costs:
    return left[0] + right[0], left[1] + right[1], left[2] + right[2]


@inlined
def _compute_gain(new_costs: Costs, old_costs: Costs) -> float:
    """Return the sum of the relative cost reductions from `old_costs` to `new_costs`, for the same jobs."""
    return (
        (old_costs[0] - new_costs[0]) / max(old_costs[0], 1.0)
        + (old_costs[1] - new_costs[1]) / old_costs[1]
        + (old_costs[2] - new_costs[2]) / old_costs[2]
    )


class PlanningHeuristic(Heuristic):
    select_action = staticmethod(select_planned_action)
    work_per_job = 32
    # It makes no reservations, but with reservation_depth=0 the environment skips arrivals that it must plan.
    max_reservations = 1

    def __init__(self, gap_policy: int, draws: int = 0, seed: int = 0) -> None:
        self.gap_policy, self.draws, self.seed = gap_policy, draws, seed

    def make_state(self, cluster: Cluster) -> PlannerState:
        settings = np.array([(self.gap_policy, self.draws, 0, -NEVER)], PLANNER_SETTINGS_DTYPE)
        return PlannerState(
            settings, make_empty_plan(cluster), make_rng_state(self.seed), np.empty(TABU_LENGTH, np.int64)
        )
