"""The rules that select the running tasks, and the lookahead simulation that tests whether a rule serves a queue.

`WAITING_LIMIT` is the algorithm of Sahakyan and Vardanyan; "Step N" refers to their paper.
No function here reads `HiddenState`.
"""

import numpy as np
from numpy.typing import NDArray

from queuegym.jit import inlined
from queuegym.preemptive.state import INFINITE_TIME, Machine, MachineState, QueuedTask

WAITING_LIMIT, PACKED_SHORT, PACKED_EVEN, PACKED_LONG, EDF, FCFS = range(6)
# The names of the first four rules. Each selects the tasks without slack first; they differ in the other tasks.
PLAN_NAMES = ("paper", "packed_short", "packed_even", "packed_long")
MAX_PACKING_STEPS = 256  # the branch-and-bound steps allowed after the initial greedy solution
# Per packed rule, the weights of urgency, job size, tightness and shortness in a task's value per CPU.
_PACKING_WEIGHTS = ((0.6, 0.3, 0.0, 0.3), (0.2, 0.1, 0.2, 0.0), (0.5, 0.3, 0.4, -0.5))


@inlined
def compute_max_wait(task: QueuedTask, checkpoint_cost: int) -> int:
    """Return the seconds that `task` can still wait. If this is 0 or less, the task is lost unless it is selected."""
    return int(task.slack - checkpoint_cost * task.running)


@inlined
def sort_queue(machine: Machine, rule: int) -> None:
    """Sort the queue by rank, then by arrival (Step 1). Insertion sort is fast because the queue is nearly sorted."""
    state, queue, temporary_index = machine.state[0], machine.queue, len(machine.queue) - 1
    mean_remaining_work = 0.0
    if _is_packed(rule):
        for index in range(state.queue_length):
            mean_remaining_work += queue[index].remaining_work
        mean_remaining_work /= max(state.queue_length, 1)
    for index in range(state.queue_length):
        task = queue[index]
        task.rank = _compute_rank(task, state, rule, mean_remaining_work)
        if index > 0 and _is_ordered_before(task, queue[index - 1]):
            queue[temporary_index], insertion_index = task, index
            while insertion_index > 0 and _is_ordered_before(queue[temporary_index], queue[insertion_index - 1]):
                queue[insertion_index] = queue[insertion_index - 1]
                insertion_index -= 1
            queue[insertion_index] = queue[temporary_index]


@inlined
def _is_packed(rule: int) -> bool:
    return PACKED_SHORT <= rule <= PACKED_LONG


@inlined
def _compute_rank(task: QueuedTask, state: MachineState, rule: int, mean_remaining_work: float) -> float:
    """Return the ascending sort key of `task`. For a packed rule and a task with slack, it is 1 / value per CPU."""
    if rule == FCFS:
        return 0.0 if task.running else 1.0
    if rule == EDF:
        return float(task.remaining_work + task.slack)
    max_wait = compute_max_wait(task, state.checkpoint_cost)
    if rule == WAITING_LIMIT or max_wait <= 0:
        return float(max_wait)
    urgency_weight, size_weight, tightness_weight, shortness_weight = _PACKING_WEIGHTS[rule - PACKED_SHORT]
    urgency_term = urgency_weight * mean_remaining_work / (mean_remaining_work + max_wait)
    size_term = size_weight * task.width / state.cpus
    tightness_term = tightness_weight * task.remaining_work / (task.remaining_work + 2 * max_wait)
    shortness_term = shortness_weight * mean_remaining_work / (mean_remaining_work + task.remaining_work)
    return float(1 / (1 + urgency_term + size_term + (tightness_term + shortness_term)))


@inlined
def _is_ordered_before(task: QueuedTask, other: QueuedTask) -> bool:
    return bool(task.rank < other.rank or (task.rank == other.rank and task.task_index < other.task_index))


@inlined
def select_tasks(machine: Machine, rule: int) -> None:
    """Sort the queue by `rule`, and select each task that fits in the remaining CPUs (Steps 1 and 2)."""
    sort_queue(machine, rule)
    free_cpus = machine.state[0].cpus
    for index in range(machine.state[0].queue_length):
        task = machine.queue[index]
        if _is_packed(rule) and task.rank > 0:
            _solve_knapsack(machine, index, free_cpus)
            return
        task.selected = task.width <= free_cpus
        if task.selected:
            free_cpus -= task.width
        elif rule == FCFS and task.slack > 0:  # a task without slack is lost, so it does not block the queue
            free_cpus = 0


@inlined
def _solve_knapsack(machine: Machine, first_index: int, free_cpus: int) -> None:
    """Select the most valuable subset of the tasks from `first_index` on that fits, by branch and bound."""
    queue_length, queue = machine.state[0].queue_length, machine.queue
    index, value, best_value = first_index, 0.0, -1.0
    for _ in range(queue_length - first_index + 1 + MAX_PACKING_STEPS):
        # Tasks are sorted by decreasing value per CPU, so this task bounds the value that the free CPUs can add.
        if index < queue_length and free_cpus > 0 and value + free_cpus / queue[index].rank > best_value:
            task = queue[index]
            task.tentative = task.width <= free_cpus
            if task.tentative:
                free_cpus, value = free_cpus - task.width, value + task.width / task.rank
        else:
            if value > best_value:
                best_value = value
                for other_index in range(first_index, queue_length):
                    queue[other_index].selected = other_index < index and queue[other_index].tentative
            index -= 1
            while index >= first_index and not queue[index].tentative:
                index -= 1
            if index < first_index:
                return
            task = queue[index]
            task.tentative, free_cpus, value = False, free_cpus + task.width, value - task.width / task.rank
        index += 1


@inlined
def apply_selection(task: QueuedTask, checkpoint_cost: int) -> None:
    """Set `running` to `selected`. An interruption adds `checkpoint_cost` to the work and keeps the deadline."""
    if task.running and not task.selected:
        task.remaining_work += checkpoint_cost
        task.slack -= checkpoint_cost
    task.running = task.selected


@inlined
def is_lost(task: QueuedTask) -> bool:
    return bool(not task.running and task.slack <= 0)


@inlined
def advance_task(task: QueuedTask, seconds: int) -> None:
    """Subtract `seconds` from a running task's work, or from a waiting task's slack (Step 4)."""
    task.remaining_work -= seconds * task.running
    task.slack -= seconds * (not task.running)


@inlined
def can_serve_queue(scratch: Machine, rule: int, horizons: NDArray[np.float64], planned: NDArray[np.float64]) -> bool:
    """Return whether `rule` serves every queued task, assuming no arrivals and run times equal to requests.

    This overwrites `scratch`, and adds to `planned` the CPU-seconds of work within each of the `horizons`.
    """
    state, queue, elapsed_time = scratch.state[0], scratch.queue, 0
    requested_cpus = 0
    for index in range(state.queue_length):
        requested_cpus += queue[index].width
    while requested_cpus > state.cpus:
        select_tasks(scratch, rule)
        interval, busy_cpus = INFINITE_TIME, 0
        for index in range(state.queue_length):
            task = queue[index]
            apply_selection(task, state.checkpoint_cost)
            if is_lost(task):
                return False
            interval = min(interval, task.remaining_work if task.running else task.slack)  # Step 3
            busy_cpus += task.width * task.running
        _add_planned_work(horizons, planned, elapsed_time, interval, busy_cpus)
        elapsed_time += interval
        retained_count = 0
        for index in range(state.queue_length):
            advance_task(queue[index], interval)
            if queue[index].remaining_work == 0:
                requested_cpus -= queue[index].width
            else:
                if retained_count != index:
                    queue[retained_count] = queue[index]
                retained_count += 1
        state.queue_length = retained_count
    for index in range(state.queue_length):  # the paper's case k = n: all remaining tasks run concurrently
        _add_planned_work(horizons, planned, elapsed_time, queue[index].remaining_work, queue[index].width)
    return True


@inlined
def _add_planned_work(
    horizons: NDArray[np.float64], planned: NDArray[np.float64], start: int, seconds: int, width: int
) -> None:
    for index in range(len(horizons)):
        planned[index] += width * min(max(horizons[index] - start, 0.0), seconds)
