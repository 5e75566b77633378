"""The linear-programming relaxation, in which a task may be split between machines."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuegym.jit import Kernel, Records
from queuegym.jit.interrupts import call_interruptibly
from queuegym.mapping.instance import Floats, Instance
from queuegym.mapping.prices import (
    PRICING_DTYPE,
    MachinePricing,
    accumulate_relative_times,
    compute_initial_price,
    optimize_prices,
)

MAX_LP_TASKS = 10_000  # above this count, the prices are estimated and no LP is solved
_MIN_THREADED_TASKS = 2000  # a larger LP can take over a second, so it runs in a thread, with an interruptible wait
_PRICE_ROUND_COUNT = 60
_INITIAL_CANDIDATE_COUNT = 3
_TOLERANCE = 1e-9


class Relaxation(NamedTuple):
    bound: float
    prices: Floats  # the dual values of the machines, which sum to 1
    machines: NDArray[np.intp]  # per task, the machine that receives its largest fraction


def lower_bound(instance: Instance) -> float:
    """Compute a lower bound on the makespan of any schedule.

    The bound uses the actual run times, and assumes that every machine always runs at its full rate.

    Args:
        instance: The mapping problem.

    Returns:
        The optimum of the LP relaxation or the maximum of arrival plus minimum run time, whichever is larger.
        Above MAX_LP_TASKS tasks, the optimum is approximated from below.
    """
    times = instance.eligible_etc
    if instance.actual is not None:
        times = np.where(np.isfinite(times), instance.actual, np.inf)
    return max(
        solve_relaxation(times, np.zeros(instance.machines)).bound, float((instance.arrivals + times.min(axis=1)).max())
    )


def solve_relaxation(times: Floats, backlog: Floats) -> Relaxation:
    """Solve the relaxation by column generation, given each machine's initial `backlog`.

    The first LP has only each task's cheapest machines. A (task, machine) pair is added when its reduced cost is
    negative, so the result is the optimum of the full LP.
    """
    tasks = np.arange(len(times))
    pricing = np.zeros(len(backlog), PRICING_DTYPE)
    pricing["time_factor"], pricing["backlog"] = 1.0, backlog
    time_scale = _estimate_relaxation(
        pricing, np.zeros((2, len(pricing))), np.require(times, requirements=["C", "W"]), tasks.astype(np.int32)
    )
    prices = pricing["price"].copy()
    costs = compute_task_costs(times, prices)
    machines = costs.argmin(axis=1)
    if len(times) <= MAX_LP_TASKS and time_scale > 0:
        allowed = np.zeros(times.shape, np.bool_)
        allowed[tasks[:, None], costs.argsort(axis=1)[:, :_INITIAL_CANDIDATE_COUNT]] = True
        allowed &= np.isfinite(times)
        while True:
            solve = partial(_solve_lp, times / time_scale, backlog / time_scale, allowed)
            prices, machines = call_interruptibly(solve) if len(times) >= _MIN_THREADED_TASKS else solve()
            costs = compute_task_costs(times, prices)
            has_cheaper_machine = costs.min(axis=1) < np.where(allowed, costs, np.inf).min(axis=1) * (1 - _TOLERANCE)
            if not has_cheaper_machine.any():
                break
            allowed[has_cheaper_machine, costs[has_cheaper_machine].argmin(axis=1)] = True
    # The dual objective value is a valid bound regardless of the solver's tolerances.
    return Relaxation(float(prices @ backlog + costs.min(axis=1).sum()), prices, machines)


def compute_task_costs(times: Floats, prices: Floats) -> Floats:
    """Return `times * prices`, with infinity wherever the time is infinite, even at a price of 0."""
    return np.asarray(np.multiply(times, prices, out=np.full(times.shape, np.inf), where=np.isfinite(times)))


@Kernel
def _estimate_relaxation(
    pricing: Records[MachinePricing], relative_times: Floats, times: Floats, rows: NDArray[np.int32]
) -> float:
    for row in rows:
        accumulate_relative_times(relative_times, times[row])
    for machine in range(len(pricing)):
        pricing[machine].price = compute_initial_price(relative_times, machine)
    return optimize_prices(pricing, times, rows, _PRICE_ROUND_COUNT)


def _solve_lp(times: Floats, backlog: Floats, allowed: NDArray[np.bool_]) -> tuple[Floats, NDArray[np.intp]]:
    """Return the dual prices and a machine per task. The variables are the `allowed` fractions and the makespan."""
    from scipy import optimize, sparse  # imported lazily: it is slow, and most runs compute no bound

    (task_count, machine_count), (task, machine) = times.shape, allowed.nonzero()
    pair_indices = np.arange(len(task))
    loads = sparse.coo_array((times[task, machine], (machine, pair_indices)), (machine_count, len(pair_indices)))
    solution = optimize.linprog(
        np.append(np.zeros(len(pair_indices)), 1),
        A_ub=sparse.hstack([loads, sparse.coo_array(-np.ones((machine_count, 1)))]),
        b_ub=-backlog,
        A_eq=sparse.coo_array((np.ones(len(pair_indices)), (task, pair_indices)), (task_count, len(pair_indices) + 1)),
        b_eq=np.ones(task_count),
        method="highs-ipm",
    )
    if solution.x is None:
        raise RuntimeError(f"The linear programme was not solved: {solution.message}")
    fractions = np.zeros(times.shape)
    fractions[task, machine] = solution.x[:-1]
    prices = np.maximum(-solution["ineqlin"].marginals, 0)
    return prices / prices.sum(), fractions.argmax(axis=1)
