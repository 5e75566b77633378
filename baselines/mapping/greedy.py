"""Sahoo and Ekka's Algorithm 1, of which Min-min, Max-min and Sufferage are special cases."""

from collections.abc import Callable
from functools import cache
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from queuegym.baselines.mapping.mapper import Batch, Mapper, Plan
from queuegym.errors import InputError
from queuegym.jit import Float64, Int64, Kernel, Records, Struct, inlined, make_record_dtype
from queuegym.jit.interrupts import INITIAL_POLL_STATE, poll_interrupt
from queuegym.mapping.instance import Floats

# Scores a task from its best, second-best and per-machine completion times. The lowest score is mapped first.
type Metric = Callable[[float, float, Floats], float]
type Loop = Callable[[Floats, Floats, int, Records[TaskScore], Floats, Plan], None]


class TaskScore(Struct, Protocol):
    row: Int64
    best_machine: Int64
    second_machine: Int64
    metric: Float64


_TASK_SCORE_DTYPE = make_record_dtype(TaskScore)
_READS_ALL = 0
MIN_TASKS_TO_SORT = 64  # for smaller batches, sorting costs Min-min more time than it saves


@inlined
def score_min_min(best: float, second: float, completions: Floats) -> float:
    return best


@inlined
def score_max_min(best: float, second: float, completions: Floats) -> float:
    return -best


@inlined
def score_sufferage(best: float, second: float, completions: Floats) -> float:
    return best - second


def build_greedy_loop(metric: Metric) -> Loop:
    """Return the uncompiled loop of Algorithm 1, specialised for `metric`."""

    def run_greedy_loop(
        times: Floats, ready: Floats, reads: int, scores: Records[TaskScore], completions: Floats, plan: Plan
    ) -> None:
        for row in range(len(times)):
            scores[row].row = row
        last_machine = -1  # the machine of the previous assignment
        poll_state = INITIAL_POLL_STATE
        for step in range(len(times)):
            unmapped_count, selected = len(times) - step, 0
            poll_state = poll_interrupt(poll_state, unmapped_count)
            for index in range(unmapped_count):
                task = scores[index]
                # Ready times only increase, so a task's best machines change only if one is `last_machine`.
                if (
                    step == 0
                    or reads == _READS_ALL
                    or task.best_machine == last_machine
                    or (reads == 2 and task.second_machine == last_machine)
                ):
                    best = second = np.inf
                    for machine in range(len(ready)):
                        completion = completions[machine] = ready[machine] + times[task.row, machine]
                        if completion < best:
                            second = best
                            task.second_machine = task.best_machine
                            best = completion
                            task.best_machine = machine
                        elif completion < second:
                            second, task.second_machine = completion, machine
                    task.metric = metric(best, second, completions)
                incumbent = scores[selected]
                if task.metric < incumbent.metric or (task.metric == incumbent.metric and task.row < incumbent.row):
                    selected = index
            row, last_machine = scores[selected].row, scores[selected].best_machine
            plan.rows[step], plan.machines[step] = row, last_machine
            ready[last_machine] += times[row, last_machine]
            scores[selected] = scores[unmapped_count - 1]

    return run_greedy_loop


@cache
def _get_kernel(metric: Metric) -> Loop:
    return Kernel(build_greedy_loop(metric))


class BatchRule(Mapper):
    """Repeatedly assigns the task with the lowest metric to the machine with its minimum completion time.

    Ties are broken by arrival order, then by machine index. If `reads` is 1 or 2, the metric is recomputed only when
    that many best completion times change. `metric` must be `inlined`; `CustomRule` accepts any function.
    """

    def __init__(self, metric: Metric, reads: int | None = None) -> None:
        if reads not in (1, 2, None):
            raise InputError(f"reads must be 1, 2 or None, not {reads!r}.")
        self._metric, self._reads = metric, reads or _READS_ALL

    def plan(self, batch: Batch) -> Plan:
        task_count, machine_count = batch.times.shape
        plan, scores = Plan.allocate(task_count), np.zeros(task_count, _TASK_SCORE_DTYPE)
        self._get_loop()(batch.times, batch.ready.copy(), self._reads, scores, np.empty(machine_count), plan)
        return plan

    def _get_loop(self) -> Loop:
        return _get_kernel(self._metric)


class MinMin(BatchRule):
    """Min-min by merging sorted columns: the pair with the minimum completion time is some machine's shortest task."""

    def __init__(self) -> None:
        super().__init__(score_min_min, reads=1)

    def plan(self, batch: Batch) -> Plan:
        task_count, machine_count = batch.times.shape
        if task_count < MIN_TASKS_TO_SORT:
            return super().plan(batch)
        columns = np.ascontiguousarray(batch.times.T)
        orders = np.empty((machine_count, task_count), np.int32)
        for column, order in zip(columns, orders, strict=True):
            order[:] = column.argsort()
            if _has_ties.unchecked(column, order):  # the stable sort is several times slower
                order[:] = column.argsort(kind="stable")
        plan = Plan.allocate(task_count)
        heads, mapped = np.zeros(machine_count, np.int64), np.zeros(task_count, np.bool_)
        _merge_columns(columns, orders, batch.ready.copy(), heads, mapped, plan)
        return plan


@Kernel
def _has_ties(column: Floats, order: NDArray[np.int32]) -> bool:
    for index in range(1, len(order)):  # noqa: SIM110 (Numba compiles no generators here)
        if column[order[index - 1]] == column[order[index]] < np.inf:
            return True
    return False


@Kernel
def _merge_columns(
    columns: Floats,
    orders: NDArray[np.int32],
    ready: Floats,
    heads: NDArray[np.int64],
    mapped: NDArray[np.bool_],
    plan: Plan,
) -> None:
    for step in range(len(mapped)):
        selected_row, selected_machine, min_completion = 0, 0, np.inf
        for machine in range(len(ready)):
            while mapped[orders[machine, heads[machine]]]:
                heads[machine] += 1
            row = orders[machine, heads[machine]]
            completion = ready[machine] + columns[machine, row]
            if completion < min_completion or (completion == min_completion and row < selected_row):
                selected_row, selected_machine, min_completion = row, machine, completion
        plan.rows[step], plan.machines[step] = selected_row, selected_machine
        mapped[selected_row], ready[selected_machine] = True, min_completion
