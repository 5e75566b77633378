"""The result type of Cluster-v0 and Grid-v0."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.batch.metrics import (
    SCHEDULED_JOB_DTYPE,
    compute_batch_metrics,
    compute_job_bounded_slowdowns,
    compute_job_cost,
)
from queuegym.units import HOUR
from queuegym.workloads.grid import build_site_calendar
from queuegym.workloads.localtime import count_peak_seconds_between
from queuegym.workloads.snapshot import copy_workload
from queuegym.workloads.workload import GridWorkload, Workload


class BatchResult:
    """The schedule of a workload and its metrics. Tables and metrics are computed on first access.

    Attributes:
        workload: The simulated workload.
        sites: The sites of `workload`.
        partly_clairvoyant: Whether any request was derived from its job's run time.
    """

    def __init__(
        self, workload: Workload, start: NDArray[np.int64], site: NDArray[np.int32], counts: Mapping[str, float]
    ) -> None:
        self.workload, self.sites = copy_workload(workload), workload.sites
        self.partly_clairvoyant = workload.partly_clairvoyant
        self._input_jobs = workload.jobs.copy(deep=False)  # unaffected by later edits to self.workload
        self._start = start
        self._site = site
        self._counts = dict(counts)  # metrics that cannot be computed from the schedule

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """One row per job, in submit order, with times on the log's clock. `site` is an index into `sites`.

        On a grid, `home` is the index of the job's home site, and `cost` is the price of its CPU time.
        """
        input_columns = {
            name: self._input_jobs[name].to_numpy() for name in ("job_id", "submit", "cpus", "request", "user")
        }
        table = input_columns | {"start": self._start, "end": self._end, "site": self._site.astype(np.int64)}
        columns = ("job_id", "submit", "start", "end", "cpus", "site", "request", "user")
        jobs = pd.DataFrame({name: table[name] for name in columns})
        if isinstance(self.workload, GridWorkload):
            return jobs.assign(home=self._input_jobs["home"].to_numpy(), cost=self._compute_costs())
        return jobs

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The value of each metric, by name."""
        schedule, is_grid = np.zeros(len(self._start), SCHEDULED_JOB_DTYPE), isinstance(self.workload, GridWorkload)
        for name in ("submit", "request", "cpus"):
            schedule[name] = self._input_jobs[name].to_numpy()
        schedule["allocation_start"], schedule["start"], schedule["end"] = self._start, self._start, self._end
        schedule["user"], user_ids = pd.factorize(self._input_jobs["user"].to_numpy(), use_na_sentinel=False)
        if is_grid:
            is_moved = schedule["is_moved"] = self._site != self._input_jobs["home"].to_numpy()
            schedule["allocation_start"] -= is_moved * np.array([site.delay for site in self.sites])[self._site]
            schedule["cost"] = self._compute_costs()
        total_cpus = int(sum(site.cpus for site in self.sites))
        return compute_batch_metrics(schedule, total_cpus, len(user_ids), is_grid) | self._counts

    @cached_property
    def site_metrics(self) -> pd.DataFrame:
        """One row per site, for the jobs that ran there. `moved_share` is the fraction from other sites."""
        jobs, names = self.jobs, pd.Index([site.name for site in self.sites], name="site")
        work = (jobs["end"] - jobs["start"]).astype(float) * jobs["cpus"]
        by_site = jobs.assign(
            slowdown=compute_job_bounded_slowdowns(jobs),
            wait=jobs["start"] - jobs["submit"],
            work=work,
            cost=jobs.get("cost", work / HOUR),
            moved=jobs["site"] != jobs.get("home", 0),
        ).groupby(pd.Series(pd.Categorical.from_codes(self._site, names)), observed=False)
        table = by_site.agg(
            jobs=("wait", "size"),
            bounded_slowdown=("slowdown", "mean"),
            mean_wait=("wait", "mean"),
            max_wait=("wait", "max"),
            utilization=("work", "sum"),
            cost=("cost", "sum"),
            moved_share=("moved", "mean"),
        ).set_axis(names)
        table["utilization"] /= np.array([site.cpus for site in self.sites]) * self.metrics["makespan"]
        return table

    @cached_property
    def _end(self) -> NDArray[np.int64]:
        run = self._input_jobs["run"].to_numpy(np.int64, copy=True)
        for index, site in enumerate(self.sites):
            if site.speed != 1:
                run[self._site == index] = site.scale_durations(run[self._site == index])
        return np.asarray(self._start + run)

    def _compute_costs(self) -> NDArray[np.float64]:
        cpus, costs = self._input_jobs["cpus"].to_numpy(), np.empty(len(self._start))
        for index, site in enumerate(self.sites):
            is_at_site = self._site == index
            start, end = self._start[is_at_site], self._end[is_at_site]
            peak_seconds = count_peak_seconds_between(build_site_calendar(self.workload, site), start, end)
            costs[is_at_site] = compute_job_cost(*site.prices, peak_seconds, end - start, cpus[is_at_site])
        return costs

    def __repr__(self) -> str:
        label = ", partly clairvoyant" if self.partly_clairvoyant else ""
        slowdown = self.metrics["bounded_slowdown"]
        return f"<{len(self._start):,} jobs of {self.workload.name}: bounded slowdown {slowdown:.1f}{label}>"
