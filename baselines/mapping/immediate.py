"""Heuristics that map tasks in arrival order."""

import numpy as np

from queuegym.baselines.mapping.mapper import Batch, Indices, Mapper, Plan
from queuegym.jit import Kernel
from queuegym.mapping.instance import Floats


@Kernel
def _map_sequentially(times: Floats, ready: Floats, ready_weight: float, time_weight: float, machines: Indices) -> None:
    for row in range(len(times)):
        best_machine, min_score = 0, np.inf
        for machine in range(len(ready)):
            score = ready_weight * ready[machine] + time_weight * times[row, machine]
            if times[row, machine] < np.inf and score < min_score:
                best_machine, min_score = machine, score
        machines[row] = best_machine
        ready[best_machine] += times[row, best_machine]


class SequentialMapper(Mapper):
    """Assigns each task to the machine that minimises the ready time, the run time or their sum."""

    def __init__(self, *, use_ready_time: bool, use_run_time: bool, remaps: bool = False) -> None:
        self._weights, self.remaps = (float(use_ready_time), float(use_run_time)), remaps

    def plan(self, batch: Batch) -> Plan:
        plan = Plan(np.arange(len(batch.times)), np.empty(len(batch.times), np.intp))
        _map_sequentially(batch.times, batch.ready.copy(), *self._weights, plan.machines)
        return plan
