"""`local-search`: simulated annealing over ejection chains, starting from the rounded LP solution.

At the LP's dual prices, a schedule's priced load equals the lower bound plus the reduced costs of its assignments.
Each machine therefore considers only tasks with a low reduced cost on it. A chain moves one such task to the machine,
then moves a task to that task's previous machine, and so on.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuegym.baselines.mapping.greedy import MinMin
from queuegym.baselines.mapping.mapper import Batch, Indices, Mapper, Plan
from queuegym.jit import Kernel, inlined
from queuegym.jit.interrupts import INITIAL_POLL_STATE, poll_interrupt
from queuegym.mapping.bound import compute_task_costs, solve_relaxation
from queuegym.mapping.instance import Floats
from queuegym.rng import RngState, draw_integer, draw_uniform, make_rng_state

DEFAULT_CHAIN_COUNT = 100_000_000
FULL_BUDGET_TASKS = 512
MIN_LP_TASKS = 32  # smaller batches start from Min-min's plan, with equal prices
MAX_CHAIN_LENGTH = 4
MAX_ANNEALING_RUNS, MAX_STAGES = 16, 25
# These values were tuned on generated instances. Their unit is the best makespan minus the lower bound.
INITIAL_TEMPERATURE, FINAL_TEMPERATURE = 0.4, 0.04  # per machine
MAX_REDUCED_COST = 5.0  # the maximum reduced cost of a candidate, per machine
TARGET_MARGIN = 0.7  # loads above the bound plus this margin are penalised
FINE_GRAINED_TASKS_PER_MACHINE = 32  # with fewer, imbalance is weighted more than reduced cost
INITIAL_PENALTY = 0.5  # doubles over one annealing run


class AnnealingParameters(NamedTuple):
    temperature: float
    target: float
    penalty: float  # the weight of the priced load above `target`
    unpriced_penalty: float  # the weight of the unpriced load above `target`


class SearchState(NamedTuple):
    times: Floats
    prices: Floats
    candidates: NDArray[np.int32]  # per machine, task indices by increasing reduced cost
    candidate_counts: Indices  # per machine
    loads: Floats
    machines: Indices  # per task
    best: Indices
    chain: Indices  # the (task, source machine) pairs of the current chain


@inlined
def _update_load(search: SearchState, task: int, machine: int, sign: float, parameters: AnnealingParameters) -> float:
    """Add `task` to the load of `machine` (`sign` = 1) or subtract it (`sign` = -1). Return the energy change."""
    time, previous_load = sign * search.times[task, machine], search.loads[machine]
    search.loads[machine] = previous_load + time
    overload_change = max(previous_load + time, parameters.target) - max(previous_load, parameters.target)
    return float(
        search.prices[machine] * (time + parameters.penalty * overload_change)
        + parameters.unpriced_penalty * overload_change
    )


@partial(Kernel, threaded=True)
def _run_annealing_stage(
    search: SearchState, parameters: AnnealingParameters, chain_count: int, best_makespan: float, rng_state: RngState
) -> float:
    """Try `chain_count` chains at one temperature. Return the best makespan; its schedule is in `search.best`."""
    loads, machines, chain = search.loads, search.machines, search.chain
    poll_state = INITIAL_POLL_STATE
    for _ in range(chain_count):
        poll_state = poll_interrupt(poll_state, MAX_CHAIN_LENGTH)
        destination, energy_change, length = draw_integer(rng_state, len(loads)), 0.0, 0
        acceptance_threshold = -parameters.temperature * np.log(1 - draw_uniform(rng_state))
        for _ in range(MAX_CHAIN_LENGTH):
            if search.candidate_counts[destination] == 0:
                break
            task = search.candidates[
                destination, int(draw_uniform(rng_state) ** 2 * search.candidate_counts[destination])
            ]
            source = machines[task]
            if source == destination:
                continue
            energy_change += _update_load(search, task, destination, 1.0, parameters)
            energy_change += _update_load(search, task, source, -1.0, parameters)
            machines[task], chain[length, 0], chain[length, 1] = destination, task, source
            length, destination = length + 1, source
            if energy_change < acceptance_threshold:
                length, makespan = 0, 0.0
                for load in loads:
                    makespan = max(makespan, load)
                if makespan < best_makespan:
                    best_makespan = makespan
                    for task_index in range(len(machines)):
                        search.best[task_index] = machines[task_index]
                break
        for move_index in range(length - 1, -1, -1):
            task, source = chain[move_index, 0], chain[move_index, 1]
            loads[machines[task]] -= search.times[task, machines[task]]
            loads[source] += search.times[task, source]
            machines[task] = source
    return best_makespan


class LocalSearch(Mapper):
    """Minimises the expected makespan, and orders each machine's tasks by increasing run time."""

    def __init__(self, chains: int = DEFAULT_CHAIN_COUNT, seed: int = 0) -> None:
        self._chain_count, self._seed = chains, seed

    def plan(self, batch: Batch) -> Plan:
        state, (task_count, machine_count) = batch.system.state[0], batch.times.shape
        backlog = batch.ready - state["now"]
        # Scale the budget by the number of new tasks, so that the many small events of a stream share it.
        budget_fraction = min(1.0, max(state["new_arrival_count"], 1) * task_count / FULL_BUDGET_TASKS**2)
        rows, min_min_machines = MinMin().plan(batch)
        initial_assignments = [min_min_machines[rows.argsort()]]
        prices = np.full(machine_count, 1 / machine_count)
        if task_count >= MIN_LP_TASKS:
            _, prices, rounded_assignment = solve_relaxation(batch.times, backlog)
            initial_assignments.append(rounded_assignment)
        assignment = min(
            initial_assignments, key=lambda assignment: _compute_loads(batch.times, backlog, assignment).max()
        )
        best_assignment = _improve_assignment(
            batch.times,
            backlog,
            prices,
            assignment,
            int(self._chain_count * budget_fraction),
            make_rng_state(self._seed),
        )
        return Plan(np.arange(task_count), best_assignment).sort_shortest_first(batch.times)


def _compute_loads(times: Floats, backlog: Floats, machines: Indices) -> Floats:
    return backlog + np.bincount(machines, times[np.arange(len(times)), machines], len(backlog))


def _improve_assignment(
    times: Floats, backlog: Floats, prices: Floats, assignment: Indices, chain_count: int, rng_state: RngState
) -> Indices:
    """Anneal from `assignment`, and return each task's machine in the best schedule found."""
    machine_count = len(backlog)
    min_costs = compute_task_costs(times, prices).min(axis=1)
    bound = float(np.max([prices @ backlog + min_costs.sum(), (backlog + times).min(axis=1).max(), backlog.max()]))
    prices = np.maximum(prices, 0.01 / machine_count)  # overloading any machine must have a positive cost
    reduced_costs = compute_task_costs(times, prices)
    mean_cost = reduced_costs.min(axis=1).mean()
    reduced_costs -= reduced_costs.min(axis=1, keepdims=True)
    # Rank a task on its cheapest machine as on its second cheapest, so that both moves are equally likely.
    cheapest_machines = reduced_costs.argmin(axis=1)
    reduced_costs[np.arange(len(times)), cheapest_machines] = np.sort(reduced_costs, axis=1)[
        :, min(1, machine_count - 1)
    ]
    candidates = np.ascontiguousarray(reduced_costs.argsort(axis=0, kind="stable").T, np.int32)
    reduced_costs = np.take_along_axis(reduced_costs.T, candidates, axis=1)
    current_assignment, best_assignment, chain = (
        assignment.copy(),
        assignment.copy(),
        np.zeros((MAX_CHAIN_LENGTH, 2), np.intp),
    )
    best_makespan = float(_compute_loads(times, backlog, assignment).max())
    coarseness = max(1.0, FINE_GRAINED_TASKS_PER_MACHINE * machine_count / len(times))
    run_count = min(MAX_ANNEALING_RUNS, 1 + chain_count // (5000 * len(times)))
    stage_count = min(MAX_STAGES, 2 + chain_count // 2000)
    for progress in np.tile(np.linspace(0, 1, stage_count), run_count):
        gap = best_makespan - bound
        if gap <= 1e-9 * best_makespan:
            break
        candidate_counts = np.count_nonzero(reduced_costs <= MAX_REDUCED_COST * gap / machine_count, axis=1)
        search = SearchState(
            times,
            prices,
            candidates,
            candidate_counts,
            _compute_loads(times, backlog, current_assignment),
            current_assignment,
            best_assignment,
            chain,
        )
        # Cap the temperature: a poor initial assignment has a large gap, which would prevent convergence.
        temperature = (
            min(gap / machine_count, mean_cost / 2)
            * INITIAL_TEMPERATURE
            * (FINAL_TEMPERATURE / INITIAL_TEMPERATURE) ** progress
        )
        parameters = AnnealingParameters(
            temperature * coarseness,
            bound + TARGET_MARGIN * gap,
            INITIAL_PENALTY * 2**progress,
            (coarseness - 1) / machine_count,
        )
        best_makespan = _run_annealing_stage(
            search, parameters, chain_count // (run_count * stage_count), best_makespan, rng_state
        )
    return best_assignment
