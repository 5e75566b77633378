"""Validation of a schedule against its workload, independent of the simulator's code."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from queuegym.workloads.machine_size import compute_busy_cpus
from queuegym.workloads.sites import Site
from queuegym.workloads.workload import Workload


class InvalidScheduleError(ValueError):
    """A schedule violates a constraint of its workload or sites."""


def validate_schedule(workload: Workload, schedule: pd.DataFrame, sites: Sequence[Site] | None = None) -> None:
    """Check that each job runs once, for its run time, after its submit time, and within its site's capacity.

    A job that runs outside its home site occupies its CPUs from `delay` seconds before its start.

    Args:
        workload: The scheduled workload.
        schedule: The columns `job_id`, `start` and `end`, and `site` if there are several sites.
        sites: The sites that `site` indexes. Defaults to `workload.sites`.

    Raises:
        InvalidScheduleError: A constraint is violated. The message names the first such job or site.
    """
    sites = sites or workload.sites
    if "home" not in workload.jobs and "home" in schedule and len(schedule) == len(workload):
        workload = replace(workload, jobs=workload.jobs.assign(home=schedule["home"].to_numpy()))
    placements = schedule.assign(site=schedule.get("site", 0))[["job_id", "start", "end", "site"]]
    jobs = pd.merge(
        _add_occurrence_index(workload.jobs),
        _add_occurrence_index(placements),
        on=["job_id", "occurrence"],
        how="outer",
        indicator="source",
    )

    def reject_jobs(is_invalid: pd.Series[bool], violation: str) -> None:
        if is_invalid.any():
            raise InvalidScheduleError(f"Job {jobs['job_id'][is_invalid].iloc[0]} {violation}.")

    reject_jobs(jobs["source"] == "left_only", "is missing from the schedule")
    reject_jobs(jobs["source"] == "right_only", "is scheduled twice, or is not in the workload")
    reject_jobs(~jobs["site"].isin(range(len(sites))), "runs at a site that does not exist")
    reject_jobs(~(jobs["start"] >= jobs["submit"]), "starts before it is submitted")
    delay = jobs["site"].map({index: site.delay for index, site in enumerate(sites)})
    jobs["allocation_time"] = jobs["start"] - delay * (jobs["site"] != jobs.get("home", jobs["site"]))
    reject_jobs(jobs["allocation_time"] < jobs["submit"], "starts before its transfer delay has elapsed")
    speed = jobs["site"].map({index: site.speed for index, site in enumerate(sites)})
    reject_jobs(jobs["end"] - jobs["start"] != np.ceil(jobs["run"] / speed), "does not run for its run time")
    for index, site in enumerate(sites):
        site_jobs = jobs[jobs["site"] == index]
        busy_cpus = compute_busy_cpus(site_jobs["allocation_time"], site_jobs["end"], site_jobs["cpus"])
        if (busy_cpus > site.cpus).any():
            raise InvalidScheduleError(
                f"Site '{site.name}' has {site.cpus} CPUs, but {busy_cpus.max()} are busy at time {busy_cpus.idxmax()}."
            )


def _add_occurrence_index(jobs: pd.DataFrame) -> pd.DataFrame:
    """Add the number of earlier rows with the same `job_id`, because some logs reuse ids."""
    return jobs.assign(occurrence=jobs.groupby("job_id").cumcount())
