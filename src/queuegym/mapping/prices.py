"""Approximate dual prices of machine time, at which assigning each task to its cheapest machine balances the load.

For any prices that sum to 1, the price-weighted sum of those loads is a lower bound on the makespan.
"""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from queuegym.jit import Float64, Records, Struct, inlined, make_record_dtype
from queuegym.mapping.instance import Floats


class MachinePricing(Struct, Protocol):
    price: Float64  # 0 while the machine is offline
    time_factor: Float64  # converts an ETC entry to a run time at the current rate
    backlog: Float64
    demand: Float64  # the total run time of the tasks for which this machine is the cheapest
    step: Float64  # the previous change in log(price)


PRICING_DTYPE = make_record_dtype(MachinePricing)

EPSILON = 1e-200  # prevents division by zero for tasks with zero run time
_INITIAL_STEP, _STEP_DECREASE, _STEP_INCREASE = 0.1, 0.5, 1.2


@inlined
def accumulate_relative_times(relative_times: Floats, times: Floats) -> None:
    """Add one task's finite `times`, divided by their mean, to row 0 of `relative_times`. Row 1 counts them."""
    total, count = EPSILON, 0
    for time in times:
        if time < np.inf:
            total, count = total + time, count + 1
    for machine in range(len(times)):
        if times[machine] < np.inf:
            relative_times[0, machine] += times[machine] * (count / total)
            relative_times[1, machine] += 1


@inlined
def compute_initial_price(relative_times: Floats, machine: int) -> float:
    """Return a price proportional to speed. Equal initial prices do not converge on many heterogeneous machines."""
    return float((relative_times[1, machine] + 1) / (relative_times[0, machine] + 1))


@inlined
def find_cheapest_machine(pricing: Records[MachinePricing], times: Floats) -> tuple[int, float]:
    """Return the index of the machine with the minimum priced time for a task, and that priced time."""
    cheapest_machine, min_cost = 0, np.inf
    for machine in range(len(pricing)):
        cost = pricing[machine].price * pricing[machine].time_factor * times[machine]
        if cost < min_cost and pricing[machine].price > 0:
            cheapest_machine, min_cost = machine, cost
    return cheapest_machine, min_cost


@inlined
def optimize_prices(pricing: Records[MachinePricing], etc: Floats, rows: NDArray[np.int32], round_count: int) -> float:
    """Raise the prices of overloaded machines and lower the others, `round_count` times. Return the lower bound."""
    bound = 0.0
    for machine in range(len(pricing)):
        pricing[machine].step = 0.0
    for round_index in range(round_count + 1):
        total = 0.0
        for machine in range(len(pricing)):
            if round_index > 0:
                _adjust_price(pricing, machine, bound)
            total += pricing[machine].price
        bound = 0.0
        for machine in range(len(pricing)):
            pricing[machine].price /= max(total, 1e-300)
            pricing[machine].demand = 0.0
            bound += pricing[machine].price * pricing[machine].backlog
        for row in rows:
            cheapest_machine, cost = find_cheapest_machine(pricing, etc[row])
            pricing[cheapest_machine].demand += pricing[cheapest_machine].time_factor * etc[row, cheapest_machine]
            bound += cost
    return bound


@inlined
def _adjust_price(pricing: Records[MachinePricing], machine: int, balanced_backlog: float) -> None:
    """Apply an Rprop update: the step grows while its sign is unchanged, and shrinks when its sign flips."""
    machine_pricing = pricing[machine]
    direction = 1.0 if machine_pricing.backlog + machine_pricing.demand > balanced_backlog else -1.0
    step_size = (
        _INITIAL_STEP
        if machine_pricing.step == 0
        else abs(machine_pricing.step) * (_STEP_INCREASE if machine_pricing.step * direction > 0 else _STEP_DECREASE)
    )
    machine_pricing.step = direction * min(step_size, 0.5)
    machine_pricing.price *= np.exp(machine_pricing.step)
