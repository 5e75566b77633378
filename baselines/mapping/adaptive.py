"""`adaptive`: at each mapping event, select the strategy with the best estimated objective at the current load."""

import numpy as np

from queuegym.baselines.mapping.mapper import Batch, Mapper, Plan
from queuegym.baselines.mapping.strategies import STRATEGIES
from queuegym.jit import Kernel
from queuegym.mapping.instance import Floats

CANDIDATE_STRATEGIES = ("min-min", "sufferage", "max-min", "earliest-first", "met", "lightest-loaded")
RECENT_ARRIVALS_PER_MACHINE = 4  # the length of the window over which the load is estimated
# These weights were tuned on generated instances with seeds below 100.
WORK_WEIGHT = 2.0  # of the mean backlog relative to the maximum, since future tasks balance the backlogs
# Weights of the delay to future tasks, which is quadratic in the backlog. Under FIFO the weight would be 0.5.
MEAN_BACKLOG_DELAY = 0.1  # applied to the mean backlog
MACHINE_BACKLOG_DELAY = 0.25  # applied per machine, when the batch is too small for remapping to balance the queues


class AdaptiveMapper(Mapper):
    """Plans the batch with each candidate strategy, and applies the plan with the best estimated objective.

    While tasks are arriving, the estimate includes the delay that the plan's backlog causes to future tasks. This
    favours minimum completion time under light load, and minimum total work under heavy load.
    """

    def __init__(self) -> None:
        self._strategies = [STRATEGIES[name]() for name in CANDIDATE_STRATEGIES]

    def plan(self, batch: Batch) -> Plan:
        arrival_rate, speeds = _estimate_recent_load(batch)
        plans = [strategy.plan(batch).sort_shortest_first(batch.times) for strategy in self._strategies]
        backlogs = np.tile(batch.ready - batch.system.state["now"][0], (len(plans), 1))
        flow_times = [
            _simulate_plan(batch.times, plan_backlogs, plan)
            for plan_backlogs, plan in zip(backlogs, plans, strict=True)
        ]
        if batch.objective == "makespan":
            scores = backlogs.max(axis=1) + WORK_WEIGHT * (arrival_rate > 0) * (backlogs @ speeds)
        else:
            delays = MEAN_BACKLOG_DELAY * (backlogs @ speeds) ** 2
            if len(batch.tasks) <= len(speeds):
                delays += MACHINE_BACKLOG_DELAY * backlogs**2 @ speeds
            scores = flow_times + arrival_rate * delays
        return plans[int(scores.argmin())]


def _estimate_recent_load(batch: Batch) -> tuple[float, Floats]:
    """Return the arrival rate (0 if most arrivals are simultaneous) and each machine's fraction of the total speed."""
    system, state = batch.system, batch.system.state[0]
    recent_tasks = slice(
        max(0, state["arrived_count"] - RECENT_ARRIVALS_PER_MACHINE * len(batch.ready)), state["arrived_count"]
    )
    arrivals, etc = system.tasks["arrival"][recent_tasks], system.etc[recent_tasks]
    distinct_gap_count = np.count_nonzero(np.diff(arrivals))
    arrival_rate = (
        float(distinct_gap_count / (state["now"] - arrivals[0])) if 2 * distinct_gap_count >= len(arrivals) else 0.0
    )
    is_eligible = np.isfinite(etc)
    speeds = system.machines["share"] * is_eligible.sum(axis=0) / np.maximum(etc.sum(axis=0, where=is_eligible), 1e-200)
    return arrival_rate, speeds / max(speeds.sum(), 1e-200)


@Kernel
def _simulate_plan(times: Floats, backlogs: Floats, plan: Plan) -> float:
    """Add the tasks of `plan` to `backlogs` in place, and return the sum of their times to completion."""
    total = 0.0
    for step in range(len(plan.rows)):
        machine = plan.machines[step]
        backlogs[machine] += times[plan.rows[step], machine]
        total += backlogs[machine]
    return total
