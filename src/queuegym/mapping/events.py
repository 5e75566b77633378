"""The event loop. The order at one timestamp is: completions and starts, rate changes, arrivals, mapping."""

import numpy as np

from queuegym.jit import inlined
from queuegym.mapping.actions import clear_queue, estimate_ready_times, release_task
from queuegym.mapping.state import FINISHED, NONE, UNMAPPABLE, UNMAPPED, HiddenState, RateChange, System, SystemState


@inlined
def advance_to_next_event(system: System, hidden_state: HiddenState) -> bool:
    """Advance to the next mapping event with a task to map or remap. Return False once all tasks have finished."""
    state, task_count = system.state[0], len(system.tasks)
    state.new_arrival_count = 0
    time, event_time = state.now, np.inf
    while True:
        for machine in range(len(system.machines)):
            _run_machine_until(system, hidden_state, machine, time)
        if state.finished_count == task_count:
            state.now = 0.0
            for task in range(task_count):
                state.now = max(state.now, system.tasks[task].end)
            return False
        state.now = time
        while hidden_state.changes[state.applied_change_count].time <= time:
            _apply_rate_change(system, hidden_state, hidden_state.changes[state.applied_change_count])
            event_time = min(event_time, _compute_event_time(state, time))
        while state.arrived_count < task_count and hidden_state.arrivals[state.arrived_count].arrival <= time:
            _process_arrival(system, hidden_state)
            event_time = min(event_time, _compute_event_time(state, time))
        if event_time <= time:
            state.may_remap = state.queued_count > 0 and not state.immediate
            if state.unmapped_count > 0 or state.may_remap:
                estimate_ready_times(system)
                state.batch_count += 1
                return True
            event_time = np.inf
        time = hidden_state.changes[state.applied_change_count].time
        if state.arrived_count < task_count:
            time = min(time, hidden_state.arrivals[state.arrived_count].arrival)
        if state.interval > 0 and state.queued_count > 0:
            # A periodic event is scheduled only after a state change, which bounds the event count.
            next_end = np.inf
            for machine in range(len(system.machines)):
                if system.machines[machine].running != NONE:
                    next_end = min(next_end, hidden_state.ends[machine])
            if next_end <= time:
                event_time = min(event_time, _compute_event_time(state, next_end))
        time = min(time, event_time)


@inlined
def _compute_event_time(state: SystemState, time: float) -> float:
    """Return the time of the first mapping event at or after `time`."""
    if state.interval == 0:
        return time
    return float(max(time, np.ceil(time / state.interval) * state.interval))


@inlined
def _run_machine_until(system: System, hidden_state: HiddenState, machine: int, time: float) -> None:
    """Finish and start the tasks of `machine` up to `time`. Machines are independent between events."""
    state, machine_state = system.state[0], system.machines[machine]
    free_time = state.now
    while True:
        if machine_state.running != NONE:
            free_time = hidden_state.ends[machine]
            if free_time > time:
                return
            system.tasks[machine_state.running].end = free_time
            system.lists[FINISHED, state.finished_count] = machine_state.running
            state.finished_count += 1
        task = machine_state.running = machine_state.queue_head
        if task == NONE:
            return
        machine_state.queue_head = system.tasks[task].next
        machine_state.queued_work = (
            0.0 if machine_state.queue_head == NONE else machine_state.queued_work - system.etc[task, machine]
        )
        state.queued_count -= 1
        system.tasks[task].start = free_time
        machine_state.expected_end = free_time + system.etc[task, machine] / machine_state.share
        hidden_state.ends[machine] = free_time + hidden_state.actual[task, machine] / machine_state.share


@inlined
def _process_arrival(system: System, hidden_state: HiddenState) -> None:
    state = system.state[0]
    task = state.arrived_count
    task_state, arrival = system.tasks[task], hidden_state.arrivals[task]
    task_state.arrival = arrival.arrival
    task_state.budget = arrival.budget
    task_state.ram = arrival.ram
    task_state.deadline = arrival.deadline
    task_state.restarts = 0
    for machine in range(len(system.machines)):
        system.etc[task, machine] = hidden_state.etc[task, machine]
    release_task(system, task)
    state.arrived_count += 1
    state.new_arrival_count += 1


@inlined
def _apply_rate_change(system: System, hidden_state: HiddenState, change: RateChange) -> None:
    state, machine_state = system.state[0], system.machines[change.machine]
    state.applied_change_count += 1
    old_share, machine_state.share = machine_state.share, change.share
    if machine_state.running != NONE and machine_state.share > 0:
        time_factor = old_share / machine_state.share
        machine_state.expected_end = state.now + max(0.0, machine_state.expected_end - state.now) * time_factor
        hidden_state.ends[change.machine] = state.now + (hidden_state.ends[change.machine] - state.now) * time_factor
    if (old_share > 0) == (machine_state.share > 0):
        return
    # Reclassify tasks as mappable or not. This is safe in place: the write index never passes the read index.
    unmapped_count, unmappable_count = state.unmapped_count, state.unmappable_count
    if machine_state.share > 0:
        row, count, state.unmappable_count = UNMAPPABLE, unmappable_count, 0
    else:
        row, count, state.unmapped_count = UNMAPPED, unmapped_count, 0
    for index in range(count):
        release_task(system, system.lists[row, index])
    if machine_state.running != NONE:  # the running task restarts from the beginning
        system.tasks[machine_state.running].restarts += system.tasks[machine_state.running].start < state.now
        release_task(system, machine_state.running)
        machine_state.running = NONE
    clear_queue(system, change.machine)
