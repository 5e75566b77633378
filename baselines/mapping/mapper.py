"""The base class of mapping heuristics, with a replay loop and an agent that both use its `plan` method.

A replay applies the plan of a mapping event in one call. The agent applies it through `env.step`, one task at a time.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from gymnasium.utils import seeding
from numpy.typing import NDArray

from queuegym.baselines.policy import EnvAgent, Policy
from queuegym.envs.layout import Observation
from queuegym.envs.mapping.actions import NEXT, REMAP, Page, count_filled_slots
from queuegym.envs.mapping.env import MappingSimulator
from queuegym.envs.single import QueueEnv, get_simulator
from queuegym.errors import InputError
from queuegym.jit import Kernel
from queuegym.mapping.actions import assign_task, unmap_queued_tasks
from queuegym.mapping.events import advance_to_next_event
from queuegym.mapping.instance import Floats
from queuegym.mapping.result import MappingResult
from queuegym.mapping.state import NONE, UNMAPPED, HiddenState, System, compute_expected_time

type Indices = NDArray[np.intp]


class Batch(NamedTuple):
    """The unmapped tasks of one mapping event, in arrival order.

    Attributes:
        times: The expected run time per task and machine, or infinity where the machine is not eligible.
            Each row has a finite entry.
        ready: Per machine, the time at which it is expected to become idle.
        tasks: The index of each task in `system`.
        system: The observable state of the simulator.
        objective: The environment's `objective` option.
    """

    times: Floats
    ready: Floats
    tasks: Indices
    system: System
    objective: str


class Plan(NamedTuple):
    """An ordered list of assignments.

    Attributes:
        rows: The row indices of the batch, in the order in which they are mapped.
        machines: `machines[k]` is the machine of `rows[k]`.
    """

    rows: Indices
    machines: Indices

    @classmethod
    def allocate(cls, task_count: int) -> Self:
        return cls(np.empty(task_count, np.intp), np.empty(task_count, np.intp))

    def sort_shortest_first(self, times: Floats) -> Plan:
        """Return the same assignments ordered by run time, which minimises the flow time and keeps the makespan."""
        order = times[self.rows, self.machines].argsort(kind="stable")
        return Plan(self.rows[order], self.machines[order])


class Mapper(Policy):
    """The base class of mapping heuristics. A subclass implements `plan`.

    Attributes:
        remaps: Whether queued tasks are unmapped and planned again at each mapping event.
    """

    remaps = True

    @abstractmethod
    def plan(self, batch: Batch) -> Plan:
        """Assign each task of a batch to a machine.

        Args:
            batch: The tasks to map. Its arrays must not be modified.

        Returns:
            A plan that assigns each row once, to a machine on which its time is finite.
        """

    def make_agent(self, env: object) -> MapperAgent:
        return MapperAgent(self, env, self._get_validated_simulator(env).config.objective)

    def replay(self, env: QueueEnv, episode_seed: int = 0) -> MappingResult:
        simulator = self._get_validated_simulator(env)
        with simulator.lock_for_replay():
            episode = simulator.get_episode(0)
            system, hidden_state = episode.system, episode.hidden_state
            simulator.scenario.reset_episode(system, hidden_state, seeding.np_random(episode_seed)[0])
            tasks, machines = Plan.allocate(0)
            while _apply_and_advance.unchecked(system, hidden_state, tasks, machines, bool(self.remaps)):
                tasks, machines = self.plan_assignments(system, simulator.config.objective)
            return simulator.scenario.build_result(system)

    def plan_assignments(self, system: System, objective: str) -> tuple[Indices, Indices]:
        """Return the indices of the unmapped tasks in the planned order, and their machines."""
        tasks = system.lists[UNMAPPED, : system.state["unmapped_count"][0]].astype(np.intp)
        tasks.sort()
        times, ready = np.empty((len(tasks), len(system.machines))), np.empty(len(system.machines))
        _fill_batch.unchecked(system, tasks, times, ready)
        rows, machines = self.plan(Batch(times, ready, tasks, system, objective))
        rows, machines = np.array(rows, np.intp), np.array(machines, np.intp)
        # Validate the plan: it may come from user code, and the kernels do not check bounds.
        if not (
            rows.shape == machines.shape == tasks.shape and _is_valid_plan.unchecked(times, rows, machines, tasks * 0)
        ):
            raise InputError(
                f"{type(self).__name__}'s plan must assign each task once, to a machine with a finite time."
            )
        return tasks[rows], machines

    def _get_validated_simulator(self, env: object) -> MappingSimulator:
        simulator = get_simulator(env)
        if not isinstance(simulator, MappingSimulator):
            raise InputError(f"{type(self).__name__} supports only queuegym/Mapping-v0.")
        if simulator.config.require_qos or (self.remaps and simulator.config.mode == "immediate"):
            option = "require_qos" if simulator.config.require_qos else "immediate mode"
            raise InputError(
                f"This environment's {option} would change the heuristic's schedule. Use the default value."
            )
        return simulator


@Kernel
def _fill_batch(system: System, tasks: Indices, times: Floats, ready: Floats) -> None:
    for machine in range(len(ready)):
        ready[machine] = system.machines[machine].ready
    for row in range(len(tasks)):
        for machine in range(len(ready)):
            times[row, machine] = compute_expected_time(system, tasks[row], machine)


@Kernel
def _is_valid_plan(times: Floats, rows: Indices, machines: Indices, is_assigned: Indices) -> bool:
    for step in range(len(rows)):
        row, machine = rows[step], machines[step]
        if (
            not (0 <= row < len(rows) and 0 <= machine < times.shape[1])
            or is_assigned[row]
            or times[row, machine] == np.inf
        ):
            return False
        is_assigned[row] = 1
    return True


@Kernel
def _apply_and_advance(
    system: System, hidden_state: HiddenState, tasks: Indices, machines: Indices, remaps: bool
) -> bool:
    """Apply the assignments and advance to the next batch. Return False once all tasks have finished."""
    for step in range(len(tasks)):
        assign_task(system, tasks[step], machines[step])
    while advance_to_next_event(system, hidden_state):
        if remaps and system.state[0].may_remap:
            unmap_queued_tasks(system)
        if system.state[0].unmapped_count > 0:
            return True
    return False


@dataclass
class _CachedPlan:
    batch: tuple[int, int]  # the `episode` and `batch_count` at which it was computed
    tasks: Indices
    machines: Indices
    mapped_count: Indices  # length 1: the length of the prefix of `tasks` that is known to be mapped


class MapperAgent(EnvAgent):
    def __init__(self, mapper: Mapper, env: object, objective: str) -> None:
        super().__init__(mapper, env)
        self.mapper, self._objective = mapper, objective
        self._plans: dict[int, _CachedPlan] = {}

    def select_action(self, env_index: int, observation: Observation) -> int:
        episode = self.simulator.get_episode(env_index)
        state, action_count = episode.system.state[0], len(episode.mask)
        if self.mapper.remaps and episode.mask[REMAP]:
            return action_count + REMAP
        if state["unmapped_count"] == 0:
            return action_count + NEXT
        plan, batch_key = self._plans.get(env_index), (state["episode"], state["batch_count"])
        if plan is None or plan.batch != batch_key:
            assignments = self.mapper.plan_assignments(episode.system, self._objective)
            plan = self._plans[env_index] = _CachedPlan(batch_key, *assignments, np.zeros(1, np.intp))
        return _find_next_action.unchecked(
            episode.system, episode.page, episode.mask, plan.tasks, plan.machines, plan.mapped_count
        )


@Kernel
def _find_next_action(
    system: System, page: Page, mask: NDArray[np.bool_], tasks: Indices, machines: Indices, mapped_count: Indices
) -> int:
    """Return the action for the plan's next assignment, or NEXT if its task is on a later page."""
    while system.tasks[tasks[mapped_count[0]]].machine != NONE:
        mapped_count[0] += 1
    for step in range(mapped_count[0], len(tasks)):
        for slot in range(count_filled_slots(system, page)):
            if page.order[page.paging_state[0].page_start + slot] == tasks[step]:
                return int(slot * len(system.machines) + machines[step])
        if mask[NEXT]:  # otherwise the task is on an earlier page, so try the plan's next assignment
            break
    return len(mask) + NEXT
