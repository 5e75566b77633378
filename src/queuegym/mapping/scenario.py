"""Loading of instances into the simulator's arrays, and extraction of results from them."""

import os
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from queuegym.errors import InputError
from queuegym.mapping.generator import sample_etc
from queuegym.mapping.instance import Floats, Instance
from queuegym.mapping.loading import load_etc
from queuegym.mapping.result import MappingResult
from queuegym.mapping.state import (
    ARRIVAL_DTYPE,
    CHANGE_DTYPE,
    MACHINE_DTYPE,
    NONE,
    SYSTEM_STATE_DTYPE,
    TASK_DTYPE,
    HiddenState,
    System,
)

MAX_SAMPLED_CHANGES = 1024
MAX_TOTAL_CELLS = 500_000_000

type InstanceSampler = Callable[[np.random.Generator], Instance]
type InstanceSource = Instance | InstanceSampler | str | os.PathLike[str] | pd.DataFrame | Floats | None


class Scenario:
    """The instances of a simulator: one fixed instance, or a sampler that returns one of a fixed shape per episode."""

    def __init__(self, source: InstanceSource, num_envs: int) -> None:
        source = sample_etc if source is None else source
        self._sampler = source if callable(source) else None
        if callable(source):
            first_instance = _sample_instance(source, np.random.default_rng(0))
        else:
            first_instance = source if isinstance(source, Instance) else load_etc(source)
        if num_envs * first_instance.etc.size > MAX_TOTAL_CELLS:
            raise InputError(
                f"num_envs={num_envs:,} with {first_instance} exceeds {MAX_TOTAL_CELLS:,} ETC entries. Lower num_envs."
            )
        self.instances = [first_instance] * num_envs  # the current instance of each sub-environment

    def allocate_state(self, immediate: bool, interval: float) -> tuple[System, HiddenState]:
        """Allocate the state of all sub-environments. `get_system` and `get_hidden_state` select one."""
        num_envs, instance = len(self.instances), self.instances[0]
        task_count, machine_count = instance.etc.shape
        systems = System(
            np.zeros((num_envs, 1), SYSTEM_STATE_DTYPE),
            np.zeros((num_envs, task_count), TASK_DTYPE),
            np.zeros((num_envs, machine_count), MACHINE_DTYPE),
            np.zeros((num_envs, task_count, machine_count)),
            np.zeros((num_envs, 3, task_count), np.int32),
        )
        systems.state["immediate"], systems.state["interval"] = immediate, interval
        systems.state["env_index"][:, 0] = range(num_envs)
        instance_count, change_count = (num_envs, MAX_SAMPLED_CHANGES) if self._sampler else (1, len(instance.changes))
        etc = np.zeros((instance_count, task_count, machine_count))
        hidden_states = HiddenState(
            np.zeros((instance_count, task_count), ARRIVAL_DTYPE),
            etc,
            etc if instance.actual is None and not self._sampler else np.zeros_like(etc),
            np.zeros((instance_count, change_count + 1), CHANGE_DTYPE),
            np.zeros((num_envs, machine_count)),
        )
        if not self._sampler:
            _load_instance(instance, HiddenState._make(array[0] for array in hidden_states))
        return systems, hidden_states

    def reset_episode(self, system: System, hidden_state: HiddenState, rng: np.random.Generator) -> None:
        """Reset one sub-environment to time 0, before the first arrival."""
        previous_state = system.state.copy()[0]
        if self._sampler:
            instance = _sample_instance(self._sampler, rng)
            if instance.etc.shape != system.etc.shape or len(instance.changes) > MAX_SAMPLED_CHANGES:
                raise InputError(
                    f"Every sampled instance must have the shape {system.etc.shape} and at most "
                    f"{MAX_SAMPLED_CHANGES:,} changes, but one is {instance} with {len(instance.changes):,}."
                )
            self.instances[previous_state["env_index"]] = instance
            _load_instance(instance, hidden_state)
        qos = self.instances[previous_state["env_index"]].qos
        # Clear the previous episode's tasks, which would reveal future arrivals of the same instance.
        system.tasks[: previous_state["arrived_count"]] = system.etc[: previous_state["arrived_count"]] = 0
        system.state[0] = system.machines[:] = 0
        for name in ("env_index", "immediate", "interval"):
            system.state[name] = previous_state[name]
        system.state["episode"], system.state["has_qos"] = previous_state["episode"] + 1, qos is not None
        system.machines["running"] = system.machines["queue_head"] = NONE
        system.machines["share"] = 1.0
        system.machines["price"], system.machines["ram"] = (qos.price, qos.machine_ram) if qos else (1.0, 0.0)

    def build_result(self, system: System) -> MappingResult:
        return self.capture_result(system)()

    def capture_result(self, system: System) -> Callable[[], MappingResult]:
        """Copy a finished episode's schedule, and return a function that builds the result from the copy."""
        return partial(_build_result, self.instances[system.state["env_index"][0]], np.asarray(system.tasks).tobytes())


def _build_result(instance: Instance, task_bytes: bytes) -> MappingResult:
    tasks = np.empty(len(instance), TASK_DTYPE)
    tasks[instance.arrival_order] = np.frombuffer(task_bytes, TASK_DTYPE)
    return MappingResult(instance, tasks)


def _sample_instance(sampler: InstanceSampler, rng: np.random.Generator) -> Instance:
    instance = sampler(rng)
    if not isinstance(instance, Instance):
        raise InputError(f"A workload function must return an Instance, not a {type(instance).__name__}.")
    return instance


def _load_instance(instance: Instance, hidden_state: HiddenState) -> None:
    order, qos = instance.arrival_order, instance.qos
    instance.eligible_etc.take(order, axis=0, out=hidden_state.etc, mode="clip")
    if not np.may_share_memory(hidden_state.actual, hidden_state.etc):
        hidden_state.actual[:] = hidden_state.etc if instance.actual is None else instance.actual[order]
    hidden_state.arrivals["arrival"] = instance.arrivals[order]
    for name, default in (("budget", np.inf), ("ram", 0.0), ("deadline", np.inf)):
        hidden_state.arrivals[name] = getattr(qos, name)[order] if qos else default
    hidden_state.changes[: len(instance.changes) + 1] = [*map(tuple, instance.changes), (np.inf, 0, 0.0)]
