"""State changes that a policy can make at a mapping event. No function here reads `HiddenState`."""

import numpy as np

from queuegym.jit import inlined
from queuegym.mapping.state import NONE, UNMAPPABLE, UNMAPPED, System, compute_expected_time


@inlined
def assign_task(system: System, task: int, machine: int) -> None:
    """Append the unmapped `task` to the queue of `machine`, which must be eligible."""
    state, task_state, machine_state = system.state[0], system.tasks[task], system.machines[machine]
    state.unmapped_count -= 1
    last_task = system.lists[UNMAPPED, state.unmapped_count]
    system.lists[UNMAPPED, task_state.list_index], system.tasks[last_task].list_index = last_task, task_state.list_index
    task_state.machine, task_state.next = machine, NONE
    if machine_state.queue_head == NONE:
        machine_state.queue_head = task
    else:
        system.tasks[machine_state.queue_tail].next = task
    machine_state.queue_tail = task
    machine_state.queued_work += system.etc[task, machine]
    machine_state.ready += compute_expected_time(system, task, machine)
    state.queued_count += 1
    state.may_remap = False


@inlined
def unmap_queued_tasks(system: System) -> None:
    """Unmap every task that is queued on a machine and has not started."""
    for machine in range(len(system.machines)):
        clear_queue(system, machine)
    estimate_ready_times(system)
    system.state[0].may_remap = False
    system.state[0].batch_count += 1


@inlined
def clear_queue(system: System, machine: int) -> None:
    """Unmap the tasks in the queue of `machine`."""
    machine_state = system.machines[machine]
    while machine_state.queue_head != NONE:
        release_task(system, machine_state.queue_head)
        machine_state.queue_head = system.tasks[machine_state.queue_head].next
        system.state[0].queued_count -= 1
    machine_state.queued_work = 0.0


@inlined
def release_task(system: System, task: int) -> None:
    """Append `task` to the UNMAPPED list, or to the UNMAPPABLE list if no eligible machine is online."""
    state, task_state = system.state[0], system.tasks[task]
    task_state.machine = NONE
    for machine in range(len(system.machines)):
        if compute_expected_time(system, task, machine) < np.inf:
            system.lists[UNMAPPED, state.unmapped_count], task_state.list_index = task, state.unmapped_count
            state.unmapped_count += 1
            return
    system.lists[UNMAPPABLE, state.unmappable_count] = task
    state.unmappable_count += 1


@inlined
def estimate_ready_times(system: System) -> None:
    """Update each machine's `ready` time. A task that has exceeded its expected time is assumed to end now."""
    now = system.state[0].now
    for machine in range(len(system.machines)):
        machine_state = system.machines[machine]
        machine_state.ready = now if machine_state.running == NONE else max(now, machine_state.expected_end)
        if machine_state.queue_head != NONE:
            machine_state.ready += max(0.0, machine_state.queued_work) / machine_state.share
