"""Task streams: workloads whose jobs have an additional column, `limit` (the maximum total waiting time)."""

import numbers
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from queuegym.errors import InputError, validate_integer, validate_positive
from queuegym.preemptive.table import TaskSource, is_task_table, read_tasks
from queuegym.units import MAX_CPUS, MAX_DURATION, MAX_JOBS, MINUTE, parse_duration
from queuegym.workloads.loading import load_workload, reject_load_options
from queuegym.workloads.workload import Workload

MEDIAN_WORK = 30 * MINUTE
MAX_LIMIT_FACTOR = 10**6
MAX_SEED = 2**62

type StreamSource = Workload | str | os.PathLike[str] | pd.DataFrame | None


class LimitRule(NamedTuple):
    """The waiting limit of a job from a log: `base` seconds plus `factor` times its request, rounded down."""

    factor: float = 1.0
    base: int = 0

    @classmethod
    def from_options(cls, factor: float, base: float | str) -> Self:
        if isinstance(factor, bool) or not isinstance(factor, numbers.Real) or not 0 <= factor <= MAX_LIMIT_FACTOR:
            raise InputError(f"limit_factor must be a number from 0 to {MAX_LIMIT_FACTOR:,}, not {factor!r}.")
        return cls(float(factor), parse_duration("limit_base", base))

    def apply(self, workload: Workload) -> Workload:
        """Return `workload` with a `limit` column. Existing limits are kept."""
        if has_limits(workload):
            if self != LimitRule():
                raise InputError(f"{workload.name} has its own waiting limits. Omit limit_factor and limit_base.")
            return workload
        limits = (self.base + self.factor * workload.jobs["request"]).clip(upper=MAX_DURATION)
        return replace(workload, jobs=workload.jobs.assign(limit=limits.astype(np.int64)))


@dataclass(frozen=True, eq=False)
class TaskStream(Workload):
    """A workload whose `jobs` have a `limit` column. `generate_tasks` and `load_tasks` return one."""


@dataclass(frozen=True, eq=False)
class GeneratedTasks(TaskStream):
    """A generated stream, with the parameters that are needed to generate independent ones."""

    limit_factor: float = 1.0
    seed: int = 0

    def generate_independent_stream(self, stream_index: int, task_count: int) -> TaskStream:
        """Return a stream with the same distribution. For `stream_index` >= 1, its seed exceeds MAX_SEED."""
        seed = self.seed + stream_index * (MAX_SEED + 1)
        return _generate_stream(task_count, self.cpus, self.offered_load, self.limit_factor, seed)


def has_limits(workload: Workload) -> bool:
    return "limit" in workload.jobs


def generate_tasks(
    tasks: int = 100_000, *, cpus: int = 64, load: float = 1.5, limit_factor: float = 1.0, seed: int = 0
) -> TaskStream:
    """Generate a stream of tasks with Poisson arrivals and waiting limits.

    CPU counts are log-uniform from 1 to `cpus`, requests are lognormal, and run times equal requests.

    Args:
        tasks: The number of tasks.
        cpus: The machine's CPU count.
        load: The offered load, as a fraction of the machine's capacity.
        limit_factor: The mean ratio of waiting limit to request. Ratios are uniform from 0 to twice this value.
        seed: The random seed.

    Returns:
        The stream, in order of arrival.

    Raises:
        InputError: If an argument is out of range.
    """
    validate_integer("tasks", tasks, 1, MAX_JOBS)
    validate_integer("cpus", cpus, 1, MAX_CPUS)
    validate_positive("load", load)
    return _generate_stream(
        tasks, cpus, load, LimitRule.from_options(limit_factor, 0).factor, validate_integer("seed", seed, 0, MAX_SEED)
    )


def _generate_stream(task_count: int, cpus: int, load: float, limit_factor: float, seed: int) -> GeneratedTasks:
    rng = np.random.default_rng(seed)
    width = np.floor((cpus + 1) ** rng.random(task_count))
    work = np.ceil(rng.lognormal(np.log(MEDIAN_WORK), 1.0, task_count))
    limit = np.floor(work * rng.uniform(0, 2 * limit_factor, task_count)).clip(max=MAX_DURATION)
    interarrival_times = rng.exponential((width * work).mean() / (cpus * load), task_count)
    table = pd.DataFrame(
        {"submit": interarrival_times.cumsum(), "width": width, "work": work, "run": work, "limit": limit}
    )
    stream = _build_stream(table.clip(upper=2**62).astype(np.int64), cpus, f"generated tasks (seed {seed})")
    return GeneratedTasks(**vars(stream), limit_factor=limit_factor, seed=seed)


def load_tasks(source: TaskSource, cpus: int | None = None) -> TaskStream:
    """Load a stream of tasks with waiting limits from a table.

    Args:
        source: A path or a DataFrame with the columns `width`, `work` and `limit`, and optionally `submit`, `run`
            and `name`.
        cpus: The machine's CPU count. It is required, because a table does not contain it.

    Returns:
        The stream, in order of arrival.

    Raises:
        InputError: If `cpus` is missing, or the table is unreadable, is empty or has an invalid value.
    """
    if cpus is None:
        raise InputError("A table of tasks does not give the machine's size. Give it with --cpus N (cpus=N in Python).")
    cpus = validate_integer("cpus", cpus, 1, MAX_CPUS)
    table = read_tasks(source, cpus)
    name = Path(source).name if isinstance(source, str | os.PathLike) else "table"
    if table.empty:
        raise InputError(f"{name} contains no tasks. Add one row per task.")
    return _build_stream(table, cpus, name)


def load_source(source: StreamSource, cpus: int | None = None, **options: Any) -> Workload:
    """Load a stream or a log without limits; None selects the built-in stream. Pass `options` to `load_workload`."""
    if source is not None and not isinstance(source, Workload) and not is_task_table(source):
        return load_workload(source, cpus, **options)
    reject_load_options("a task table, a loaded workload or the built-in stream", options)
    if source is None:
        return generate_tasks() if cpus is None else generate_tasks(cpus=cpus)
    if isinstance(source, Workload):
        if cpus not in (None, source.cpus):
            raise InputError(
                f"{source.name} has {source.cpus} CPUs, but cpus={cpus}. Omit cpus, or reload the workload."
            )
        return source
    return load_tasks(source, cpus)


def _build_stream(table: pd.DataFrame, cpus: int, name: str) -> TaskStream:
    table = table.assign(job_id=np.arange(1, len(table) + 1)).sort_values("submit", kind="stable", ignore_index=True)
    # Every task has a request, so requests="rounded" substitutes nothing. It disables the scaling of requests.
    workload = load_workload(table.rename(columns={"width": "cpus", "work": "request"}), cpus, requests="rounded")
    jobs = workload.jobs.join(table.filter(["limit", "name"]))
    return TaskStream(**vars(replace(workload, name=name, jobs=jobs, history=jobs.iloc[:0])))
