"""The action encoding, the paging state and the action mask of Preemptive-v0."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from queuegym.jit import Bool, Int64, Struct, inlined, make_record_dtype
from queuegym.preemptive.state import Machine

SLOT_ACTIONS = ("start", "interrupt")
START, INTERRUPT = range(2)
# The actions without a slot follow the per-slot actions. Their constants are negative indices into the mask.
PLAIN_ACTIONS = ("admit", "refuse", "pass")
ADMIT, REFUSE, PASS = -3, -2, -1


class PagingState(Struct, Protocol):
    window: Int64
    decision_type: Int64  # ARRIVAL, INTERRUPTION or FINISHED
    page_start: Int64  # the queue index of slot 0
    servable: Bool  # whether the paper's algorithm would serve the queue and the arriving task


PAGING_STATE_DTYPE = make_record_dtype(PagingState)


@inlined
def count_free_cpus(machine: Machine) -> int:
    """Return the number of CPUs that no selected task uses."""
    free_cpus = int(machine.state[0].cpus)
    for index in range(machine.state[0].queue_length):
        free_cpus -= machine.queue[index].width * machine.queue[index].selected
    return free_cpus


@inlined
def restrict_mask(mask: NDArray[np.bool_], first: int, last: int) -> None:
    """Allow only the actions from `first` to `last` inclusive, both of which are negative indices."""
    for action in range(len(mask)):
        mask[action] = first <= action - len(mask) <= last


@inlined
def find_next_legal_page(
    machine: Machine, paging_state: PagingState, mask: NDArray[np.bool_], start_index: int
) -> bool:
    """Switch to the first page at or after queue index `start_index` that has a legal action. Return False if none has.

    A task can be started or interrupted only once per timestamp, which guarantees that time advances.
    """
    queue_length = machine.state[0].queue_length
    if start_index >= queue_length:
        return False
    free_cpus, has_legal_action = count_free_cpus(machine), False
    restrict_mask(mask, PASS, PASS)
    for page_start in range(start_index, queue_length, paging_state.window):
        for slot in range(min(paging_state.window, queue_length - page_start)):
            task = machine.queue[page_start + slot]
            if task.selected == task.running and (task.running or task.width <= free_cpus):
                action_type = INTERRUPT if task.running else START
                has_legal_action = mask[action_type * paging_state.window + slot] = True
        if has_legal_action:
            paging_state.page_start = page_start
            break
    return has_legal_action
