"""The simulator's state: `Machine`, which agents may read, and `HiddenState`, which they may not."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from queuegym.jit import Bool, Float64, Int64, Records, Struct, inlined, make_record_dtype

INFINITE_TIME = 2**62

OUTCOMES = ("served", "refused", "lost")
SERVED, REFUSED, LOST = range(3)


class QueuedTask(Struct, Protocol):
    task_index: Int64  # in arrival order, from 0 in each episode
    width: Int64  # its CPU count
    remaining_work: Int64  # in seconds, based on the request
    slack: Int64  # its remaining waiting limit
    rank: Float64  # the key of the last sort
    running: Bool
    selected: Bool  # whether it runs after this decision point; equals `running` between decision points
    tentative: Bool  # whether it is in the knapsack search's current subset


class MachineState(Struct, Protocol):
    now: Int64
    cpus: Int64
    checkpoint_cost: Int64
    queue_length: Int64  # admitted tasks, running or waiting
    needs_selection: Bool  # whether the running tasks must be selected again at this timestamp


class TraceEntry(Struct, Protocol):
    submit: Int64
    width: Int64
    request: Int64
    run: Int64
    limit: Int64


class TaskOutcome(Struct, Protocol):
    outcome: Int64  # an index into OUTCOMES
    start: Int64
    resumed: Int64  # the start time of its latest execution interval
    end: Int64
    busy_seconds: Int64
    interruption_count: Int64


class ExecutionInterval(Struct, Protocol):
    task: Int64
    start: Int64
    end: Int64


class Counters(Struct, Protocol):
    first_task_index: Int64  # the trace index of the episode's first task
    arrived_count: Int64  # tasks that were admitted or refused
    run_count: Int64  # can exceed the length of `HiddenState.runs`
    served_tasks: Int64
    lost_tasks: Int64
    lost_work: Float64
    useful_work: Float64  # executed CPU-seconds, excluding checkpoints and lost tasks


TASK_DTYPE = make_record_dtype(QueuedTask)
MACHINE_STATE_DTYPE = make_record_dtype(MachineState)
TRACE_DTYPE = make_record_dtype(TraceEntry)
TASK_OUTCOME_DTYPE = make_record_dtype(TaskOutcome)
RUN_DTYPE = make_record_dtype(ExecutionInterval)
COUNTERS_DTYPE = make_record_dtype(Counters)


class Machine(NamedTuple):
    """The state that a policy may read."""

    state: Records[MachineState]  # length 1
    queue: Records[QueuedTask]  # the admitted tasks, the arriving task, and a temporary entry for sorting


class HiddenState(NamedTuple):
    """Future arrivals, true run times, and the recorded outcomes."""

    trace: Records[TraceEntry]
    counters: Records[Counters]  # length 1
    outcomes: Records[TaskOutcome]  # per task of the episode
    runs: Records[ExecutionInterval]  # execution intervals; those beyond the array's length are only counted


def allocate_state(
    num_envs: int, trace: Records[TraceEntry], task_count: int, run_capacity: int, cpus: int, checkpoint_cost: int
) -> tuple[Machine, HiddenState]:
    """Allocate the state of `num_envs` sub-environments. `get_machine` and `get_hidden_state` select one."""
    machines = Machine(np.zeros((num_envs, 1), MACHINE_STATE_DTYPE), np.zeros((num_envs, task_count + 1), TASK_DTYPE))
    machines.state["cpus"], machines.state["checkpoint_cost"] = cpus, checkpoint_cost
    records = (
        np.zeros((num_envs, 1), COUNTERS_DTYPE),
        np.zeros((num_envs, task_count), TASK_OUTCOME_DTYPE),
        np.zeros((num_envs, run_capacity), RUN_DTYPE),
    )
    return machines, HiddenState(trace, *records)


@inlined
def reset_state(machine: Machine, hidden_state: HiddenState, first_index: int) -> None:
    """Clear the queue and the counters, and set the time to the submit time of `trace[first_index]`."""
    state, counters = machine.state[0], hidden_state.counters[0]
    state.now, state.queue_length, state.needs_selection = hidden_state.trace[first_index].submit, 0, False
    counters.first_task_index, counters.lost_work, counters.useful_work = first_index, 0.0, 0.0
    counters.arrived_count = counters.run_count = counters.served_tasks = counters.lost_tasks = 0


def allocate_scratch(machine: Machine) -> Machine:
    """Allocate a buffer with the shape of `machine`, for lookahead simulations."""
    return Machine(np.zeros(machine.state.shape, MACHINE_STATE_DTYPE), np.zeros(machine.queue.shape, TASK_DTYPE))


@inlined
def copy_machine(machine: Machine, scratch: Machine, with_arrival: bool) -> None:
    scratch.state[0] = machine.state[0]
    scratch.state[0].queue_length += with_arrival
    for index in range(scratch.state[0].queue_length):
        scratch.queue[index] = machine.queue[index]


@inlined
def get_machine(machines: Machine, env_index: int) -> Machine:
    batched: Any = machines  # each array has a leading axis of sub-environments
    return Machine(batched.state[env_index], batched.queue[env_index])


@inlined
def get_hidden_state(hidden_state: HiddenState, env_index: int) -> HiddenState:
    batched: Any = hidden_state  # each array except `trace` has a leading axis of sub-environments
    return HiddenState(
        batched.trace,
        batched.counters[env_index],
        batched.outcomes[env_index],
        batched.runs[env_index],
    )
