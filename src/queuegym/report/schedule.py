"""A common representation of the results of all problems, for plotting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.batch.result import BatchResult
from queuegym.envs.rendering.placement import CPU_RANGE_DTYPE, assign_cpu_ranges
from queuegym.envs.rendering.scene import Band
from queuegym.errors import InputError
from queuegym.evaluation.comparison import Comparison
from queuegym.mapping.result import MappingResult
from queuegym.preemptive.result import PreemptiveResult
from queuegym.protocols import Result


@dataclass(frozen=True)
class Schedule:
    """The jobs of a simulation, and the intervals in which they ran.

    `jobs` has `label`, `submit`, `end`, `wait` and `length`, and optionally `cpus`, `user`, `home` and `served`.
    `runs` has `job` (a row index of `jobs`), `band`, `start`, `end` and `cpus` for each interval, sorted by job.
    It is None if some intervals were not recorded.
    """

    jobs: pd.DataFrame
    runs: pd.DataFrame | None
    bands: Sequence[Band]

    @cached_property
    def span(self) -> tuple[float, float]:
        """The first submit time and the last end time. The range always has a positive length."""
        start_time, end_time = float(self.jobs["submit"].min()), float(self.jobs["end"].max())
        return start_time, end_time if end_time > start_time else start_time + 1

    @cached_property
    def cpu_ranges(self) -> NDArray[np.void]:
        """The CPU ranges on which the runs are drawn, relative to their band. The `job` field indexes `runs`."""
        assert self.runs is not None
        parts: list[NDArray[np.void]] = [np.empty(0, CPU_RANGE_DTYPE)]
        for _, runs in self.runs[self.runs["end"] > self.runs["start"]].groupby("band"):
            band = self.bands[runs["band"].iloc[0]]
            band_ranges = np.asarray(assign_cpu_ranges(runs["start"], runs["end"], runs["cpus"], band.cpus))
            band_ranges["job"] = runs.index.to_numpy()[band_ranges["job"]]
            parts.append(band_ranges)
        cpu_ranges = np.concatenate(parts)
        return cpu_ranges[np.argsort(cpu_ranges["job"], kind="stable")]


def build_schedule(comparison: Comparison, result: Result) -> Schedule:
    table = comparison.build_named_jobs(result)
    jobs = table[["submit", "end"]].assign(label=_get_labels(table, "job_id"))
    if isinstance(result, PreemptiveResult):
        jobs = jobs.assign(
            cpus=table["cpus"], wait=table["wait"], length=table["run"], served=table["outcome"] == "served"
        )
        jobs["label"] = table.get("name", jobs["label"])
        return Schedule(jobs, _get_run_intervals(result), [Band("machine", result.cpus)])

    jobs["wait"] = table["start"] - table["submit"]
    runs = table[["start", "end"]].assign(job=table.index)
    if isinstance(result, MappingResult):
        bands = [Band(f"machine {machine}", 1) for machine in range(result.instance.machines)]
        jobs["length"] = result.instance.eligible_etc.min(axis=1)
        return Schedule(jobs, runs.assign(band=table["machine"], cpus=1), bands)

    assert isinstance(result, BatchResult)
    # Use the logged run time, so that a job's group does not depend on the speed of its site.
    jobs = jobs.assign(cpus=table["cpus"], length=result.workload.jobs["run"], user=_get_labels(table, "user"))
    if len(result.sites) > 1:
        jobs["home"] = table["home_name"]
    bands = [Band(site.name, site.cpus) for site in result.sites]
    return Schedule(jobs, runs.assign(band=table["site"], cpus=table["cpus"]), bands)


def pool_episodes(comparison: Comparison, first: Schedule, results: Sequence[Result]) -> Schedule:
    """Return the jobs of all episodes, without runs. `first` is the schedule of `results[0]`."""
    if len(results) == 1:
        return first
    tables = [first.jobs, *(build_schedule(comparison, result).jobs for result in results[1:])]
    return Schedule(pd.concat(tables, ignore_index=True), None, first.bands)


def _get_labels(table: pd.DataFrame, column: str) -> pd.Series[str]:
    return table.get(f"{column}_name", table[column])


def _get_run_intervals(result: PreemptiveResult) -> pd.DataFrame | None:
    try:
        runs = result.schedule
    except InputError:  # the number of runs exceeded the capacity set by `runs_per_task`
        return None
    return runs.rename(columns={"task": "job"}).assign(band=0).sort_values(["job", "start"], ignore_index=True)
