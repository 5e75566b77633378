"""The event loop. The order at one timestamp is: completions, admission decisions, selection of the running tasks."""

from queuegym.jit import inlined
from queuegym.preemptive.rules import advance_task, apply_selection, is_lost
from queuegym.preemptive.state import INFINITE_TIME, LOST, REFUSED, SERVED, HiddenState, Machine, QueuedTask

# The types of decision point. An INTERRUPTION (the paper's term) is a selection of the running tasks.
ARRIVAL, INTERRUPTION, FINISHED = range(3)
NOT_STARTED = -1


@inlined
def advance_to_next_decision(machine: Machine, hidden_state: HiddenState) -> int:
    """Advance to the next decision point and return its type.

    The caller resolves an ARRIVAL with `apply_admission`, and an INTERRUPTION with `dispatch_tasks`.
    """
    state, counters = machine.state[0], hidden_state.counters[0]
    next_arrival_time = (
        INFINITE_TIME
        if counters.arrived_count == len(hidden_state.outcomes)
        else hidden_state.trace[counters.first_task_index + counters.arrived_count].submit
    )
    while next_arrival_time > state.now:
        if state.queue_length == 0 and next_arrival_time == INFINITE_TIME:
            return FINISHED
        if state.queue_length > 0 and state.needs_selection:
            return INTERRUPTION
        _advance_time(machine, hidden_state, next_arrival_time - state.now)
    trace_entry, task = (
        hidden_state.trace[counters.first_task_index + counters.arrived_count],
        machine.queue[state.queue_length],
    )
    task.task_index = counters.arrived_count
    task.width = trace_entry.width
    task.remaining_work = trace_entry.request
    task.slack = trace_entry.limit
    task.running = task.selected = False
    return ARRIVAL


@inlined
def apply_admission(machine: Machine, hidden_state: HiddenState, admit: bool) -> None:
    state, counters = machine.state[0], hidden_state.counters[0]
    outcome = hidden_state.outcomes[counters.arrived_count]
    outcome.outcome = REFUSED
    outcome.start = NOT_STARTED
    outcome.end = state.now
    outcome.busy_seconds = 0
    outcome.interruption_count = 0
    counters.arrived_count += 1
    if admit:
        state.queue_length += 1
        state.needs_selection = True


@inlined
def dispatch_tasks(machine: Machine, hidden_state: HiddenState) -> None:
    """Run the selected tasks, interrupt the others, and remove the unselected tasks that have no slack."""
    state, counters, retained_count = machine.state[0], hidden_state.counters[0], 0
    for index in range(state.queue_length):
        task = machine.queue[index]
        outcome = hidden_state.outcomes[task.task_index]
        if task.selected and not task.running:
            outcome.resumed = state.now
            if outcome.start == NOT_STARTED:
                outcome.start = state.now
        elif task.running and not task.selected:
            _end_run(hidden_state, task, state.now)
            outcome.interruption_count += 1
            counters.useful_work -= float(task.width) * state.checkpoint_cost
        apply_selection(task, state.checkpoint_cost)
        if is_lost(task):
            trace_entry = hidden_state.trace[counters.first_task_index + task.task_index]
            outcome.outcome, outcome.end = LOST, state.now
            counters.lost_tasks += 1
            counters.lost_work += float(task.width) * trace_entry.run
            counters.useful_work -= float(task.width) * (trace_entry.request - task.remaining_work)
        else:
            retained_count = _retain_task(machine, index, retained_count)
    state.queue_length, state.needs_selection = retained_count, False


@inlined
def _advance_time(machine: Machine, hidden_state: HiddenState, seconds: int) -> None:
    """Advance by `seconds`, or until a task finishes or reaches its waiting limit if that is earlier."""
    state, counters, retained_count = machine.state[0], hidden_state.counters[0], 0
    for index in range(state.queue_length):
        task = machine.queue[index]
        seconds = min(seconds, _get_actual_remaining_time(hidden_state, task) if task.running else task.slack)
    state.now += seconds
    state.needs_selection, busy_cpus = False, 0
    for index in range(state.queue_length):
        task = machine.queue[index]
        advance_task(task, seconds)
        busy_cpus += task.width * task.running
        if task.running and _get_actual_remaining_time(hidden_state, task) == 0:
            _end_run(hidden_state, task, state.now)
            outcome = hidden_state.outcomes[task.task_index]
            outcome.outcome, outcome.end = SERVED, state.now
            counters.served_tasks += 1
            state.needs_selection = True
        else:
            state.needs_selection |= is_lost(task)  # it is lost unless it is selected at this timestamp
            retained_count = _retain_task(machine, index, retained_count)
    counters.useful_work += float(busy_cpus) * seconds
    state.queue_length = retained_count


@inlined
def _get_actual_remaining_time(hidden_state: HiddenState, task: QueuedTask) -> int:
    trace_entry = hidden_state.trace[hidden_state.counters[0].first_task_index + task.task_index]
    return int(task.remaining_work - (trace_entry.request - trace_entry.run))


@inlined
def _retain_task(machine: Machine, index: int, retained_count: int) -> int:
    if retained_count != index:
        machine.queue[retained_count] = machine.queue[index]
    return retained_count + 1


@inlined
def _end_run(hidden_state: HiddenState, task: QueuedTask, now: int) -> None:
    counters, outcome = hidden_state.counters[0], hidden_state.outcomes[task.task_index]
    outcome.busy_seconds += now - outcome.resumed
    if counters.run_count < len(hidden_state.runs):
        run = hidden_state.runs[counters.run_count]
        run.task, run.start, run.end = task.task_index, outcome.resumed, now
    counters.run_count += 1
