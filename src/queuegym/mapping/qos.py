"""Quality-of-service tests and scores for a task on a machine."""

import numpy as np
from numpy.typing import NDArray

from queuegym.jit import inlined
from queuegym.mapping.instance import Floats
from queuegym.mapping.state import MachineState, TaskState

COST_WEIGHT, RAM_WEIGHT, DEADLINE_WEIGHT = 0.5, 0.25, 0.25
_MAX_RATIO = 1e9  # replaces the result of a division by zero


@inlined
def meets_requirements(
    cost: float | Floats, budget: float | Floats, flow_time: float | Floats, deadline: float | Floats
) -> bool | NDArray[np.bool_]:
    """Return whether `budget` and `deadline` are met. A machine with too little RAM is never eligible."""
    return (cost <= budget) & (flow_time <= deadline)


@inlined
def compute_satisfaction(task: TaskState, machine: MachineState, etc: float, completion: float) -> float:
    """Return the weighted sum of WQACO's Equations 1 and 2. Higher is better, and 1 or more satisfies the task."""
    return (
        COST_WEIGHT * _compute_ratio(task.budget, machine.price * etc)
        + RAM_WEIGHT * _compute_ratio(machine.ram, task.ram)
        + DEADLINE_WEIGHT * _compute_ratio(task.deadline, completion - task.arrival)
    )


@inlined
def _compute_ratio(available: float, required: float) -> float:
    if available == required or available == np.inf:  # infinity means no requirement
        return 1.0
    return min(available / required, _MAX_RATIO) if required > 0 else _MAX_RATIO
