"""The simulator's state: `System`, which agents may read, and `HiddenState`, which they may not."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from queuegym.jit import Bool, Float64, Int32, Int64, Records, Struct, inlined, make_record_dtype
from queuegym.mapping.instance import Floats

NONE = -1  # no task, or no machine

# The rows of `System.lists`. A task is unmappable while none of its eligible machines is online.
UNMAPPED, UNMAPPABLE, FINISHED = range(3)


class TaskState(Struct, Protocol):
    arrival: Float64
    budget: Float64  # infinite without quality-of-service data, as is `deadline`
    ram: Float64
    deadline: Float64
    start: Float64
    end: Float64  # valid once the task has finished
    machine: Int32
    next: Int32  # the next task in its machine's queue
    list_index: Int32  # its index in the UNMAPPED list
    restarts: Int32


class MachineState(Struct, Protocol):
    share: Float64  # the fraction of its full rate; 0 while it is offline
    price: Float64
    ram: Float64
    ready: Float64  # the expected completion time of its last assigned task
    expected_end: Float64  # the expected completion time of its running task
    queued_work: Float64  # the total expected time of its queue, at the full rate
    running: Int32  # a task index, or NONE
    queue_head: Int32  # the first queued task, or NONE
    queue_tail: Int32


class SystemState(Struct, Protocol):
    now: Float64
    interval: Float64  # the period of mapping events; 0 means one event per arrival and rate change
    immediate: Bool
    has_qos: Bool
    may_remap: Bool
    env_index: Int64
    episode: Int64  # incremented by each reset
    batch_count: Int64  # incremented by each mapping event and remap
    arrived_count: Int64
    new_arrival_count: Int64  # arrivals since the previous mapping event
    applied_change_count: Int64
    unmapped_count: Int64
    unmappable_count: Int64
    queued_count: Int64  # tasks that are mapped and have not started
    finished_count: Int64


class TaskArrival(Struct, Protocol):
    arrival: Float64
    budget: Float64
    ram: Float64
    deadline: Float64


class RateChange(Struct, Protocol):
    time: Float64
    machine: Int64
    share: Float64


TASK_DTYPE = make_record_dtype(TaskState)
MACHINE_DTYPE = make_record_dtype(MachineState)
SYSTEM_STATE_DTYPE = make_record_dtype(SystemState)
ARRIVAL_DTYPE = make_record_dtype(TaskArrival)
CHANGE_DTYPE = make_record_dtype(RateChange)


class System(NamedTuple):
    """The state that a policy may read. Tasks are indexed in arrival order, and each is written when it arrives."""

    state: Records[SystemState]  # length 1
    tasks: Records[TaskState]
    machines: Records[MachineState]
    etc: Floats  # infinite where the task cannot run
    lists: NDArray[np.int32]  # task indices; `state` holds the length of each row


class HiddenState(NamedTuple):
    """Future arrivals, future rate changes and actual run times."""

    arrivals: Records[TaskArrival]
    etc: Floats
    actual: Floats
    changes: Records[RateChange]  # terminated by a sentinel at time infinity
    ends: Floats  # per machine, the actual end time of its running task


@inlined
def get_system(systems: System, env_index: int) -> System:
    batched: Any = systems  # each array has a leading axis of sub-environments
    return System(
        batched.state[env_index],
        batched.tasks[env_index],
        batched.machines[env_index],
        batched.etc[env_index],
        batched.lists[env_index],
    )


@inlined
def get_hidden_state(hidden_states: HiddenState, env_index: int) -> HiddenState:
    batched: Any = hidden_states  # each array has a leading axis of instances or sub-environments
    instance_index = min(env_index, len(hidden_states.etc) - 1)  # sub-environments share a fixed instance
    return HiddenState(
        batched.arrivals[instance_index],
        batched.etc[instance_index],
        batched.actual[instance_index],
        batched.changes[instance_index],
        batched.ends[env_index],
    )


@inlined
def compute_expected_time(system: System, task: int, machine: int) -> float:
    """Return the expected run time of `task` at the current rate of `machine`, or infinity if it is not eligible."""
    share = system.machines[machine].share
    return float(system.etc[task, machine] / share) if share > 0 else np.inf
