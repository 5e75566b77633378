"""The result of a mapping episode."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.jit import Records
from queuegym.mapping.instance import Floats, Instance
from queuegym.mapping.qos import meets_requirements
from queuegym.mapping.state import TaskState


class MappingResult:
    """The schedule and metrics of a mapping episode. Both are computed on first access.

    Attributes:
        instance: The instance that was simulated.
    """

    partly_clairvoyant = False

    def __init__(self, instance: Instance, tasks: Records[TaskState]) -> None:
        self.instance = instance
        self._tasks = tasks

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """One row per task, in the instance's order. After a restart, `start` is the start of the last run."""
        tasks = self._tasks
        table = {"job_id": np.arange(len(tasks)), "submit": tasks["arrival"]}
        table |= {name: tasks[name] for name in ("start", "end", "machine", "restarts")}
        return pd.DataFrame(table | _compute_qos_columns(self.instance, tasks, np.arange(len(tasks))))

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The episode's metrics by name. `cost` and `requirements_met` are present only if the instance has `qos`."""
        return compute_mapping_metrics(self.instance, np.take(self._tasks, self.instance.arrival_order))

    def __repr__(self) -> str:
        return f"<{len(self._tasks):,} tasks of {self.instance.name}: makespan {self.metrics['makespan']:,.6g}>"


def compute_mapping_metrics(instance: Instance, tasks: Records[TaskState]) -> dict[str, float]:
    """Return the metrics of the finished `tasks` of `instance`, which are in arrival order."""
    arrival, start, end = tasks["arrival"], tasks["start"], tasks["end"]
    flow_times, makespan, task_count = end - arrival, float(end.max()), len(tasks)
    metrics = {
        "makespan": makespan,
        "flow_time": float(flow_times.sum()) / task_count,
        "max_flow_time": float(flow_times.max()),
        "mean_wait": float((start - arrival).sum()) / task_count,
        "utilization": float((end - start).sum()) / (makespan * instance.machines) if makespan else 0.0,
        "restarts": float(tasks["restarts"].sum()),
    }
    if columns := _compute_qos_columns(instance, tasks, instance.arrival_order):
        metrics |= {"cost": float(columns["cost"].sum()), "requirements_met": float(columns["met"].sum()) / task_count}
    return metrics


def _compute_qos_columns(instance: Instance, tasks: Records[TaskState], rows: NDArray[np.intp]) -> dict[str, Floats]:
    """Return the columns `cost` and `met` for `tasks`, which are the tasks `rows` of `instance`."""
    if (qos := instance.qos) is None:
        return {}
    cost = qos.price[tasks["machine"]] * instance.etc[rows, tasks["machine"]]
    is_met = meets_requirements(cost, qos.budget[rows], tasks["end"] - tasks["arrival"], qos.deadline[rows])
    return {"cost": cost, "met": np.asarray(is_met)}
