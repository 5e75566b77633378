"""`wqaco`: Manoranjitham's weighted quality-of-service ant colony. See `docs/mapping-papers.md`."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from queuegym.baselines.mapping.mapper import Batch, Mapper, Plan
from queuegym.baselines.mapping.strategies import STRATEGIES
from queuegym.errors import InputError
from queuegym.jit import Float64, Int64, Kernel, Records, Struct, inlined, make_record_dtype
from queuegym.jit.interrupts import INITIAL_POLL_STATE, poll_interrupt
from queuegym.mapping.instance import Floats
from queuegym.mapping.qos import compute_satisfaction
from queuegym.mapping.state import NONE, MachineState, TaskState

_MIN_AVAILABILITY = 1e-9  # replaces 0 for an idle machine, to prevent division by zero


class Trail(Struct, Protocol):
    """One machine's column of the pheromone matrix. Both updates are monotonic, so only the maximum is stored."""

    ready: Float64
    row: Int64  # the row of the maximum, or NONE if the machine satisfies no task
    initial: Float64  # the maximum before any update (Equation 2); negative if it must be recomputed
    availability: Float64  # the value at the last global update; 0 before the first
    local_update_count: Int64  # since the last global update


TRAIL_DTYPE = make_record_dtype(Trail)


class Colony(NamedTuple):
    times: Floats
    tasks: Records[TaskState]
    machines: Records[MachineState]
    trails: Records[Trail]
    ends: Floats  # per task, its planned completion; infinite until it is mapped
    mapped: NDArray[np.bool_]


@inlined
def apply_local_update(pheromone: float, evaporation: float, machine_count: int) -> float:
    """Return `pheromone` after the local update (Equation 3)."""
    return (1 - evaporation) * pheromone + evaporation / machine_count


@inlined
def apply_global_update(initial: float, evaporation: float, availability: float) -> float:
    """Return the pheromone `initial` after the global update (Equation 4)."""
    return (1 - evaporation) * initial / availability


@inlined
def _compute_initial_pheromone(colony: Colony, row: int, machine: int) -> float:
    """Return the value of Equation 2, or 0 if `machine` is not eligible or fails Equation 1."""
    time, machine_state = colony.times[row, machine], colony.machines[machine]
    if time == np.inf:
        return 0.0
    value = compute_satisfaction(
        colony.tasks[row], machine_state, time * machine_state.share, colony.trails[machine].ready + time
    )
    return value if value >= 1 else 0.0


@inlined
def _compute_updated_pheromone(colony: Colony, machine: int, pheromone: float, evaporation: float) -> float:
    trail = colony.trails[machine]
    if trail.availability > 0:
        pheromone = apply_global_update(pheromone, evaporation, trail.availability)
    for _ in range(trail.local_update_count):
        pheromone = apply_local_update(pheromone, evaporation, len(colony.trails))
    return pheromone


@inlined
def _find_max_pheromone_machine(colony: Colony, evaporation: float) -> int:
    """Return the machine with the maximum entry of the pheromone matrix, or NONE if no task is satisfiable."""
    best_machine, max_pheromone = NONE, 0.0
    for machine in range(len(colony.trails)):
        trail = colony.trails[machine]
        if trail.initial < 0 or (trail.row != NONE and colony.mapped[trail.row]):
            trail.row, trail.initial = NONE, 0.0
            for row in range(len(colony.mapped)):
                value = 0.0 if colony.mapped[row] else _compute_initial_pheromone(colony, row, machine)
                if value > trail.initial:
                    trail.row, trail.initial = row, value
        pheromone = _compute_updated_pheromone(colony, machine, trail.initial, evaporation)
        if trail.row != NONE and pheromone > max_pheromone:
            best_machine, max_pheromone = machine, pheromone
    return best_machine


@inlined
def _find_diversion_machine(colony: Colony, row: int, best_machine: int, plan_time: float, evaporation: float) -> int:
    """Return the idle machine with the maximum pheromone for `row`, or `best_machine` if none satisfies it."""
    max_pheromone = 0.0
    for machine in range(len(colony.trails)):
        initial = _compute_initial_pheromone(colony, row, machine) if colony.trails[machine].ready <= plan_time else 0.0
        pheromone = _compute_updated_pheromone(colony, machine, initial, evaporation)
        if initial > 0 and pheromone > max_pheromone:
            best_machine, max_pheromone = machine, pheromone
    return best_machine


@inlined
def _advance_to_next_completion(colony: Colony, now: float, plan_time: float) -> float:
    """Apply the global update, and return the first planned completion time after `plan_time`."""
    next_completion, total_backlog = np.inf, 0.0
    for end in colony.ends:
        next_completion = min(next_completion, end if end > plan_time else np.inf)
    for trail in colony.trails:
        next_completion = min(next_completion, trail.ready if trail.ready > plan_time else np.inf)
        total_backlog += trail.ready - now
    if next_completion == np.inf:
        return plan_time
    for trail in colony.trails:
        trail.availability = max((trail.ready - now) * len(colony.trails) / total_backlog, _MIN_AVAILABILITY)
        trail.local_update_count = 0
    return next_completion


@Kernel
def _map_satisfiable_tasks(colony: Colony, now: float, evaporation: float, divert: bool, plan: Plan) -> int:
    """Append assignments to `plan` until no machine satisfies a remaining task. Return their count."""
    plan_time, poll_state = now, INITIAL_POLL_STATE
    for step in range(len(plan.rows)):
        poll_state = poll_interrupt(poll_state, len(plan.rows))
        machine = _find_max_pheromone_machine(colony, evaporation)
        if machine == NONE:
            return step
        row = colony.trails[machine].row
        if divert and colony.trails[machine].ready > plan_time:
            machine = _find_diversion_machine(colony, row, machine, plan_time, evaporation)
        trail = colony.trails[machine]
        is_queued = trail.ready > plan_time
        trail.ready += colony.times[row, machine]
        plan.rows[step], plan.machines[step], colony.ends[row], colony.mapped[row] = row, machine, trail.ready, True
        trail.initial = -1.0  # invalidate the entry, because the machine's ready time changed
        trail.local_update_count += 1
        has_idle_machine = False
        for other in range(len(colony.trails)):
            has_idle_machine |= colony.trails[other].ready <= plan_time and colony.machines[other].share > 0
        if is_queued or not has_idle_machine:
            plan_time = _advance_to_next_completion(colony, now, plan_time)
    return len(plan.rows)


class Wqaco(Mapper):
    def __init__(self, evaporation: float = 0.1, divert: bool = True) -> None:
        if not 0 < evaporation < 1:
            raise InputError(f"wqaco's evaporation must be above 0 and below 1, got {evaporation}.")
        self._evaporation, self._divert = float(evaporation), bool(divert)
        self._fallback = STRATEGIES["earliest-first"]()

    def plan(self, batch: Batch) -> Plan:
        system, task_count = batch.system, len(batch.tasks)
        tasks, trails = system.tasks[batch.tasks], np.zeros(len(batch.ready), TRAIL_DTYPE)
        trails["ready"], trails["initial"] = batch.ready, -1.0
        if not system.state["has_qos"][0]:  # without QoS data, use each task's mean expected time as its budget
            etc = system.etc[batch.tasks]
            tasks["budget"] = etc.mean(axis=1, where=np.isfinite(etc))
        colony = Colony(
            batch.times, tasks, system.machines, trails, np.full(task_count, np.inf), np.zeros(task_count, np.bool_)
        )
        plan = Plan.allocate(task_count)
        satisfied_count = _map_satisfiable_tasks(
            colony, float(system.state["now"][0]), self._evaporation, self._divert, plan
        )
        if satisfied_count < task_count:
            rows = np.flatnonzero(~colony.mapped)
            remaining_batch = batch._replace(
                times=batch.times[rows], ready=trails["ready"].copy(), tasks=batch.tasks[rows]
            )
            plan.rows[satisfied_count:] = rows
            plan.machines[satisfied_count:] = self._fallback.plan(remaining_batch).machines
        return plan
