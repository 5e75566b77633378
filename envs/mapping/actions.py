"""The paged order of the unmapped tasks, the machine prices, and the action mask."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from queuegym.jit import Bool, Float64, Int64, Records, Struct, inlined, make_record_dtype
from queuegym.mapping.instance import Floats
from queuegym.mapping.prices import (
    EPSILON,
    MachinePricing,
    accumulate_relative_times,
    compute_initial_price,
    find_cheapest_machine,
    optimize_prices,
)
from queuegym.mapping.qos import compute_satisfaction
from queuegym.mapping.state import UNMAPPED, System, compute_expected_time

REMAP, NEXT = -2, -1  # negative indices into the action mask
PRICE_ROUND_COUNT = 12
MIN_PRICING_TASKS_PER_MACHINE = 4  # smaller batches use the initial prices


class PagingState(Struct, Protocol):
    window: Int64
    longest_first: Bool
    require_qos: Bool
    # The unmapped tasks are `Page.order[unmapped_start:unmapped_stop]`, and the page begins at `page_start`.
    unmapped_start: Int64
    page_start: Int64
    unmapped_stop: Int64
    measured_count: Int64  # tasks that are included in `Page.relative_times`
    remaining_cost: Float64  # the sum of the unmapped tasks' minimum priced times
    balanced_backlog: Float64  # the backlog of every machine after a perfectly balanced mapping
    time_scale: Float64  # the typical run time of a task in this batch


PAGING_STATE_DTYPE = make_record_dtype(PagingState)


class Page(NamedTuple):
    paging_state: Records[PagingState]  # length 1
    order: NDArray[np.int32]
    keys: Floats  # per task, the sort key of `order`
    pricing: Records[MachinePricing]  # per machine
    relative_times: Floats  # see `accumulate_relative_times`


@inlined
def prepare_batch(system: System, page: Page) -> None:
    """Compute the machine prices and sort the unmapped tasks, at a mapping event or after a remap."""
    state, paging_state, pricing = system.state[0], page.paging_state[0], page.pricing
    task_count, machine_count = state.unmapped_count, len(pricing)
    for task in range(paging_state.measured_count, state.arrived_count):
        accumulate_relative_times(page.relative_times, system.etc[task])
    paging_state.measured_count = state.arrived_count
    for machine in range(machine_count):
        machine_state, machine_pricing = system.machines[machine], pricing[machine]
        machine_pricing.time_factor = 1 / machine_state.share if machine_state.share > 0 else 0.0
        machine_pricing.price = machine_state.share * compute_initial_price(page.relative_times, machine)
        machine_pricing.backlog = machine_state.ready - state.now
    round_count = PRICE_ROUND_COUNT if task_count >= MIN_PRICING_TASKS_PER_MACHINE * machine_count else 0
    paging_state.balanced_backlog = optimize_prices(
        pricing, system.etc, system.lists[UNMAPPED, :task_count], round_count
    )
    paging_state.unmapped_start = 0
    paging_state.page_start = 0
    paging_state.unmapped_stop = task_count
    paging_state.remaining_cost = 0.0
    for index in range(task_count):
        task = page.order[index] = system.lists[UNMAPPED, index]
        cost = find_cheapest_machine(pricing, system.etc[task])[1]
        page.keys[task] = 0.0 if state.immediate else -cost if paging_state.longest_first else cost
        paging_state.remaining_cost += cost
    paging_state.time_scale = max(
        paging_state.remaining_cost * machine_count / task_count if task_count else paging_state.balanced_backlog,
        EPSILON,
    )
    _sort_by_key(page.order[:task_count], page.keys)


@inlined
def _sort_by_key(order: NDArray[np.int32], keys: Floats) -> None:
    """Shellsort `order` in place, by key and then by task index. NumPy's sorts allocate, which kernels cannot."""
    gap = len(order)
    while gap > 1:
        gap = max(1, gap * 5 // 11)
        for index in range(gap, len(order)):
            task, target = order[index], index
            while target >= gap and (keys[task], task) < (keys[order[target - gap]], order[target - gap]):
                order[target] = order[target - gap]
                target -= gap
            order[target] = task


@inlined
def remove_task(system: System, page: Page, index: int, machine: int) -> None:
    """Remove `page.order[index]` after its assignment to `machine`, and reset to the first page."""
    paging_state, pricing, task = page.paging_state[0], page.pricing, page.order[index]
    cheapest_machine, cost = find_cheapest_machine(pricing, system.etc[task])
    pricing[cheapest_machine].demand -= compute_expected_time(system, task, cheapest_machine)
    pricing[machine].backlog = system.machines[machine].ready - system.state[0].now
    paging_state.remaining_cost = max(0.0, paging_state.remaining_cost - cost)
    paging_state.balanced_backlog += pricing[machine].price * compute_expected_time(system, task, machine) - cost
    for shifted_index in range(index, paging_state.unmapped_start, -1):
        page.order[shifted_index] = page.order[shifted_index - 1]
    paging_state.unmapped_start += 1
    paging_state.page_start = paging_state.unmapped_start


@inlined
def count_filled_slots(system: System, page: Page) -> int:
    """Return the number of tasks on the current page."""
    paging_state = page.paging_state[0]
    return int(
        min(
            1 if system.state[0].immediate else paging_state.window,
            paging_state.unmapped_stop - paging_state.page_start,
        )
    )


@inlined
def write_mask(system: System, page: Page, mask: NDArray[np.bool_]) -> None:
    state, paging_state, machine_count = system.state[0], page.paging_state[0], len(system.machines)
    slot_count = count_filled_slots(system, page)
    for action in range(slot_count * machine_count, len(mask)):
        mask[action] = False
    for slot in range(slot_count):
        task = page.order[paging_state.page_start + slot]
        legal = mask[slot * machine_count : (slot + 1) * machine_count]
        for machine in range(machine_count):
            legal[machine] = (system.etc[task, machine] < np.inf) & (system.machines[machine].share > 0)
        if paging_state.require_qos:
            _mask_unsatisfying_machines(system, task, legal)
    mask[REMAP] = state.may_remap
    mask[NEXT] = slot_count == 0 or (
        paging_state.page_start + slot_count < paging_state.unmapped_stop and not state.immediate
    )


@inlined
def _mask_unsatisfying_machines(system: System, task: int, legal: NDArray[np.bool_]) -> None:
    """Clear `legal` for each machine that fails WQACO's Equation 1, unless all legal machines fail it."""
    has_satisfying_machine = False
    for machine in range(len(legal)):
        machine_state = system.machines[machine]
        completion = machine_state.ready + compute_expected_time(system, task, machine)
        if (
            legal[machine]
            and compute_satisfaction(system.tasks[task], machine_state, system.etc[task, machine], completion) >= 1
        ):
            if not has_satisfying_machine:
                for earlier_machine in range(machine):
                    legal[earlier_machine] = False
            has_satisfying_machine = True
        elif has_satisfying_machine:
            legal[machine] = False
