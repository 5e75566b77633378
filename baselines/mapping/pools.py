"""`pools`: a global scheduler assigns each task to a pool of machines, and the pool's local scheduler maps it."""

import numpy as np

from queuegym.baselines.mapping.mapper import Batch, Mapper, Plan
from queuegym.baselines.mapping.strategies import STRATEGIES
from queuegym.errors import validate_integer


class PoolMapper(Mapper):
    """Groups `size` consecutive machines into a pool, which the `top` strategy treats as one with the summed rate."""

    def __init__(self, size: int = 4, top: str = "earliest-first", local: str = "min-min") -> None:
        self._size = validate_integer("size", size, 1)
        self._top, self._local = STRATEGIES[top](), STRATEGIES[local]()
        self.remaps = self._top.remaps or self._local.remaps

    def plan(self, batch: Batch) -> Plan:
        pool_starts = np.arange(0, len(batch.ready), self._size)
        is_online = batch.system.machines["share"] > 0
        ready = np.add.reduceat(batch.ready * is_online, pool_starts) / np.maximum(
            np.add.reduceat(1 * is_online, pool_starts), 1
        )
        with np.errstate(divide="ignore", over="ignore"):
            times = 1 / np.add.reduceat(1 / batch.times, pool_starts, axis=1)
        global_plan = self._top.plan(batch._replace(times=times, ready=ready))
        rows, machines = [], []
        for pool in np.unique(global_plan.machines):
            pool_rows = np.sort(global_plan.rows[global_plan.machines == pool])
            pool_machines = slice(pool_starts[pool], pool_starts[pool] + self._size)
            pool_batch = batch._replace(
                times=batch.times[pool_rows, pool_machines],
                ready=batch.ready[pool_machines],
                tasks=batch.tasks[pool_rows],
            )
            local_plan = self._local.plan(pool_batch)
            rows.append(pool_rows[local_plan.rows])
            machines.append(pool_starts[pool] + local_plan.machines)
        if not self.remaps:  # immediate mode requires the tasks in arrival order
            order = np.concatenate(rows).argsort()
            return Plan(np.arange(len(order)), np.concatenate(machines)[order])
        return Plan(np.concatenate(rows), np.concatenate(machines))
