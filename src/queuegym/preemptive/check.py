"""`check_queue`: decide whether a feasible preemptive schedule exists for a set of tasks, and return one."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.errors import InputError, make_unknown_name_error, validate_integer
from queuegym.preemptive.replay import build_trace, replay_trace
from queuegym.preemptive.rules import EDF, PLAN_NAMES, WAITING_LIMIT
from queuegym.preemptive.state import LOST
from queuegym.preemptive.table import TaskSource, read_tasks
from queuegym.units import MAX_CPUS

METHODS = ("exact", "paper")
MAX_QUEUE_LENGTH = 5000  # the run time and the schedule's length can be quadratic in the task count
_FALLBACK_RULES = (EDF, *range(WAITING_LIMIT + 1, len(PLAN_NAMES)))


@dataclass(frozen=True, eq=False)
class QueueCheck:
    """The result of `check_queue`.

    Attributes:
        servable: Whether every task can be served, or None if the queue exceeds a limit of the method.
        reason: An explanation of `servable`.
        schedule: One row per execution interval, or None unless `servable` is True. `task` is the task's 0-based
            index. `name` is its name in the table, or else its 1-based index.
    """

    servable: bool | None
    reason: str
    schedule: pd.DataFrame | None = field(default=None, repr=False)

    def __bool__(self) -> bool:
        raise TypeError("A QueueCheck has no truth value. Use .servable, which is True, False or None.")


def check_queue(processors: int, tasks: TaskSource, method: str = "exact") -> QueueCheck:
    """Decide whether every task of a queue can be served within its waiting limit.

    All tasks are present at time 0, and can be interrupted at any integer time at no cost.

    Args:
        processors: The machine's CPU count.
        tasks: A (width, work, limit) tuple per task, a DataFrame with those columns, or the path of such a table.
        method: "exact", or "paper" for Sahakyan and Vardanyan's algorithm alone, which rejects some feasible queues.

    Returns:
        The decision, its reason and, if the queue is servable, a schedule.

    Raises:
        InputError: If `method` is unknown, a value is invalid, or the tasks have different submit times.
    """
    processors = validate_integer("processors", processors, 1, MAX_CPUS)
    if method not in METHODS:
        raise make_unknown_name_error("method", method, METHODS)
    queue = read_tasks(tasks, processors)
    if "name" not in queue:
        queue["name"] = (queue.index + 1).astype(str)
    if queue["submit"].nunique() > 1:
        raise InputError(
            "These tasks have different submit times, but check_queue requires all tasks to be present at time 0. "
            "Remove the submit column, or replay the stream with `queuegym compare --env preemptive`."
        )
    if queue.empty:
        return _make_servable_result(queue, np.zeros((0, 3), np.int64), "The queue is empty.")
    if len(queue) > MAX_QUEUE_LENGTH:
        return QueueCheck(None, f"The queue has {len(queue):,} tasks, and at most {MAX_QUEUE_LENGTH:,} are checked.")

    paper_result = _simulate_rule(WAITING_LIMIT, processors, queue)
    if paper_result.servable or method == "paper":
        return paper_result
    if infeasibility_reason := _find_infeasibility_reason(processors, queue):
        return QueueCheck(False, infeasibility_reason)
    for rule in _FALLBACK_RULES:
        if (rule_result := _simulate_rule(rule, processors, queue)).servable:
            return rule_result
    return _check_exactly(processors, queue)


def _simulate_rule(rule: int, cpus: int, queue: pd.DataFrame) -> QueueCheck:
    trace = build_trace(queue.assign(submit=0, cpus=queue["width"], request=queue["work"], run=queue["work"]))
    hidden_state = replay_trace(trace, cpus, rule, admit_all=True)
    lost = np.flatnonzero(hidden_state.outcomes["outcome"] == LOST)
    if len(lost):
        task = lost[hidden_state.outcomes["end"][lost].argmin()]
        return QueueCheck(
            False,
            f"At {hidden_state.outcomes['end'][task]:,} s, task {queue['name'][task]} reaches its waiting limit "
            "while other tasks at their limits occupy the CPUs. The algorithm rejects the queue, "
            "which does not prove that it is infeasible.",
        )
    runs = np.asarray(hidden_state.runs[: hidden_state.counters["run_count"][0]]).view(np.int64).reshape(-1, 3)
    if rule == WAITING_LIMIT:
        return _make_servable_result(queue, runs, "The paper's algorithm serves it.")
    return _make_servable_result(queue, runs, "The paper's algorithm rejects it, but another rule serves it.")


def _find_infeasibility_reason(cpus: int, queue: pd.DataFrame) -> str | None:
    """Return a description of a necessary condition that the queue violates, or None."""
    width, work, limit = (queue[name].to_numpy() for name in ("width", "work", "limit"))
    if (urgent_cpus := width[limit == 0].sum()) > cpus:
        return f"The tasks with a waiting limit of 0 need {urgent_cpus:,} CPUs, but the machine has {cpus:,}."
    is_over_half = 2 * width > cpus
    for time in np.unique(work + limit).tolist():
        required_seconds = (time - limit).clip(0, work)  # the run time that each task needs before `time`
        if required_seconds[is_over_half].sum() > time:
            return (
                f"The tasks that need over half the CPUs must run sequentially, but within {time:,} s "
                f"they must run for {required_seconds[is_over_half].sum():,} s in all."
            )
        # Filter with floats, then confirm with Python integers, which cannot overflow.
        if np.sum(required_seconds * width.astype(float)) > cpus * time * (1 - 1e-9):
            required_work = (required_seconds.astype(object) * width.astype(object)).sum()
            if required_work > cpus * time:
                return f"Within {time:,} s the tasks need {required_work:,} of {cpus * time:,} CPU-seconds."
    return None


def _check_exactly(cpus: int, queue: pd.DataFrame) -> QueueCheck:
    from queuegym.preemptive.exact import UndecidedError, find_exact_schedule  # SciPy's solvers are slow to import

    try:
        runs = find_exact_schedule(cpus, *(queue[name].to_numpy() for name in ("width", "work", "limit")))
    except UndecidedError as error:
        return QueueCheck(None, f"No heuristic serves it, and it meets the necessary conditions; {error}.")
    if runs is None:
        return QueueCheck(False, "An exact search shows that no schedule in integer seconds serves every task.")
    return _make_servable_result(
        queue, np.array(runs), "The paper's algorithm rejects it, but an exact search found a schedule."
    )


def _make_servable_result(queue: pd.DataFrame, runs: NDArray[np.int64], reason: str) -> QueueCheck:
    schedule = pd.DataFrame(runs, columns=["task", "start", "end"]).join(queue[["name", "width"]], on="task")
    schedule = schedule.sort_values(["start", "task"], ignore_index=True)
    return QueueCheck(True, reason, schedule[["task", "name", "start", "end", "width"]])
