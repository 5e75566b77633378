"""An exact feasibility test for a queue, as an integer program.

Between two consecutive deadlines, only the total run time of each set of tasks matters. The program has one variable
per such period and maximal set of tasks that fits on the machine, so its size is independent of the time values.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

MAX_GUARANTEED_TASKS = 16  # this many tasks never exceed MAX_SETS
MAX_SETS = 2**MAX_GUARANTEED_TASKS  # the limit on the number of task sets that fit on the machine
MAX_TASKS = 60  # a set is stored as an int64 bitmask
MAX_NODES = 5000
_SOLVED, _INFEASIBLE = 0, 2

type Integers = NDArray[np.int64]
type Runs = list[tuple[int, int, int]]  # task, start, end


class UndecidedError(Exception):
    """The queue exceeds a limit of the exact method, which the message names."""


class _IntegerProgram(NamedTuple):
    sets: NDArray[np.bool_]  # per variable, which tasks run
    periods: Integers  # per variable
    starts: Integers  # per period
    # `matrix @ seconds >= lower_bounds`: each task receives its work, and no period exceeds its length.
    matrix: Integers
    lower_bounds: Integers


def find_exact_schedule(cpus: int, width: Integers, work: Integers, limit: Integers) -> Runs | None:
    """Return a schedule in integer seconds that serves every task, or None if none exists."""
    program = _build_program(cpus, width, work, work + limit)
    seconds = _solve_program(program.matrix, program.lower_bounds)
    if seconds is None:
        return None
    runs: Runs = []
    remaining_work, period_times, last_run_indices = work.copy(), program.starts.copy(), dict[int, int]()
    for variable in np.flatnonzero(seconds):
        start = int(period_times[program.periods[variable]])
        period_times[program.periods[variable]] += seconds[variable]
        for task in np.flatnonzero(program.sets[variable] & (remaining_work > 0)).tolist():
            length = int(min(remaining_work[task], seconds[variable]))
            remaining_work[task] -= length
            if task in last_run_indices and runs[last_run_indices[task]][2] == start:
                runs[last_run_indices[task]] = task, runs[last_run_indices[task]][1], start + length
            else:
                last_run_indices[task] = len(runs)
                runs.append((task, start, start + length))
    return runs


def _build_program(cpus: int, width: Integers, work: Integers, deadline: Integers) -> _IntegerProgram:
    if len(width) > MAX_TASKS:
        raise UndecidedError(f"the exact method takes at most {MAX_TASKS} tasks")
    ends = np.unique(deadline)
    # Enumerate the sets that fit, adding tasks by decreasing deadline. Per set, store its bitmask, its free CPU
    # count, and the minimum CPU count of the tasks that it excludes.
    bitmasks, free_cpus, min_excluded_width = np.zeros(1, np.int64), np.array([cpus]), np.array([cpus + 1])
    maximal_sets: list[Integers] = []
    for end in ends[::-1]:
        for task in np.flatnonzero(deadline == end):
            fits = free_cpus >= width[task]
            bitmasks = np.r_[bitmasks, bitmasks[fits] | 1 << task]
            free_cpus = np.r_[free_cpus, free_cpus[fits] - width[task]]
            min_excluded_width = np.r_[np.minimum(min_excluded_width, width[task]), min_excluded_width[fits]]
            if len(bitmasks) > MAX_SETS:
                raise UndecidedError(f"over {MAX_SETS:,} sets of tasks fit together, which is the exact method's limit")
        maximal_sets.insert(0, bitmasks[free_cpus < min_excluded_width])
    sets = np.concatenate(maximal_sets)[:, None] >> np.arange(len(width)) & 1
    periods = np.repeat(np.arange(len(ends)), [len(period_sets) for period_sets in maximal_sets])
    starts = np.r_[0, ends[:-1]]
    matrix = np.vstack([sets.T, -1 * (periods == np.arange(len(ends))[:, None])])
    return _IntegerProgram(sets.astype(bool), periods, starts, matrix, np.r_[work, starts - ends])


def _solve_program(matrix: Integers, lower_bounds: Integers) -> Integers | None:
    """Return non-negative integers `x` with `matrix @ x >= lower_bounds`, or None if none exist."""
    # The integer search is relative to the rounded-down LP solution with the minimum constraint violation.
    # The solver's values are then small, so its tolerances stay far below one second for any input times.
    row_count, column_count = matrix.shape
    scale = float(np.abs(lower_bounds).max())
    relaxed_matrix = np.c_[matrix, np.ones(row_count)]
    relaxed = linprog(np.r_[np.zeros(column_count), 1], -relaxed_matrix, -lower_bounds / scale, method="highs-ds")
    if relaxed.x is None:
        raise UndecidedError(f"the solver failed: {relaxed.message}")
    origin = np.floor(relaxed.x[:column_count].clip(0) * scale).astype(np.int64)
    residual_constraint = LinearConstraint(matrix, lb=lower_bounds - matrix @ origin)
    # Try non-negative offsets first, which is fast and usually succeeds. Only the full range proves infeasibility.
    for min_values in (np.zeros(column_count), -origin):
        solution = milp(
            np.zeros(column_count),
            integrality=np.ones(column_count, np.int64),
            bounds=Bounds(min_values, np.inf),
            constraints=residual_constraint,
            options={"node_limit": MAX_NODES, "presolve": False},
        )
        if solution.status == _SOLVED and solution.x is not None:
            seconds: Integers = origin + np.round(solution.x).astype(np.int64)
            if (seconds >= 0).all() and (matrix @ seconds >= lower_bounds).all():
                return seconds
    if solution.status != _INFEASIBLE:
        raise UndecidedError(f"the exact method's search ended at its limit of {MAX_NODES:,} nodes")
    return None
