"""The result of a preemptive episode."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.errors import InputError
from queuegym.jit import Records
from queuegym.preemptive.events import NOT_STARTED
from queuegym.preemptive.state import OUTCOMES, HiddenState, TaskOutcome
from queuegym.workloads.workload import Workload


class PreemptiveResult:
    """The outcomes, schedule and metrics of a preemptive episode. Each is computed on first access.

    Attributes:
        name: The name of the stream.
        cpus: The machine's CPU count.
        partly_clairvoyant: Whether any request was derived from a true run time.
    """

    def __init__(self, stream: Workload, hidden_state: HiddenState) -> None:
        first_index, self._run_count = (
            int(hidden_state.counters["first_task_index"][0]),
            int(hidden_state.counters["run_count"][0]),
        )
        self.name, self.cpus = stream.name, stream.cpus
        self.partly_clairvoyant = stream.partly_clairvoyant
        self._tasks = stream.jobs.iloc[first_index : first_index + len(hidden_state.outcomes)].copy(deep=False)
        self._outcomes, self._runs = hidden_state.outcomes.copy(), hidden_state.runs[: self._run_count].copy()

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """One row per task, in arrival order. `start` is its first start, if any, and `end` its departure time."""
        input_columns = ("job_id", "name", "submit", "cpus", "request", "run", "limit")
        table = self._tasks[[name for name in input_columns if name in self._tasks]].reset_index(drop=True)
        outcomes = self._outcomes
        return table.assign(
            outcome=pd.Categorical.from_codes(outcomes["outcome"], pd.Index(OUTCOMES)),
            start=pd.Series(outcomes["start"], dtype="Int64").mask(outcomes["start"] == NOT_STARTED),
            end=outcomes["end"],
            wait=outcomes["end"] - table["submit"] - outcomes["busy_seconds"],
            interruptions=outcomes["interruption_count"],
        )

    @cached_property
    def schedule(self) -> pd.DataFrame:
        """One row per execution interval, ordered by `start`. `task` is the row index in `jobs`.

        Raises:
            InputError: If the episode had more intervals than the environment's `runs_per_task` can record.
        """
        if self._run_count > len(self._runs):
            required_runs_per_task = -(-self._run_count // len(self._outcomes))
            raise InputError(
                f"The episode had {self._run_count:,} runs, but only {len(self._runs):,} were recorded. "
                f"jobs and metrics are complete. For the schedule, rerun with runs_per_task={required_runs_per_task}."
            )
        runs = pd.DataFrame(np.asarray(self._runs)).sort_values(["start", "task"], ignore_index=True)
        return runs.assign(**{name: self._tasks[name].to_numpy()[runs["task"]] for name in ("job_id", "cpus")})

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The episode's metrics by name. Work is in CPU-seconds of true run time."""
        submit, cpus, run = (self._tasks[name].to_numpy() for name in ("submit", "cpus", "run"))
        return compute_preemptive_metrics(self._outcomes, submit, cpus, run, self.cpus)

    def __repr__(self) -> str:
        label = ", partly clairvoyant" if self.partly_clairvoyant else ""
        share = self.metrics["served_work_share"]
        return f"<{len(self._outcomes):,} tasks of {self.name}: {share:.1%} of the work served in time{label}>"


def compute_preemptive_metrics(
    outcomes: Records[TaskOutcome],
    submit: NDArray[np.int64],
    cpus: NDArray[np.int64],
    run: NDArray[np.int64],
    total_cpus: int,
) -> dict[str, float]:
    """Return the metrics of an episode. `outcomes`, `submit`, `cpus` and `run` have one element per task."""
    sizes, codes = cpus.astype(float), outcomes["outcome"]
    task_counts = np.bincount(codes, minlength=len(OUTCOMES)).tolist()
    work_totals = np.bincount(codes, sizes * run, len(OUTCOMES)).tolist()
    makespan = int(outcomes["end"].max() - submit[0])
    metrics: dict[str, float] = {}
    for outcome, task_count, work in zip(OUTCOMES, task_counts, work_totals, strict=True):
        metrics |= {f"{outcome}_tasks": task_count, f"{outcome}_work": work}
    return metrics | {
        "served_task_share": metrics["served_tasks"] / len(outcomes),
        "served_work_share": metrics["served_work"] / sum(work_totals),
        "interruptions": int(outcomes["interruption_count"].sum()),
        "utilization": float((sizes * outcomes["busy_seconds"]).sum()) / (int(total_cpus) * max(makespan, 1)),
        "makespan": makespan,
    }
