"""The schedule that a site recorded, from the start times in its log."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from queuegym.batch.result import BatchResult
from queuegym.protocols import Result
from queuegym.units import MAX_DURATION
from queuegym.workloads.machine_size import compute_peak_cpus
from queuegym.workloads.workload import GridWorkload

SITE_ROW = "site (as logged)"
MIN_KNOWN_FRACTION = 0.9  # of the start times; below it, the row is not comparable with the others

_LIMITATIONS_NOTE = (
    f"{SITE_ROW} is the real schedule, from the log's start times, and is not ranked. The replay does not model "
    "nodes, memory, GPUs, partitions, limits, fair share, dependencies, outages or administrators' reservations. "
    "It excludes dropped and earlier jobs, and its users do not react to their waits. "
    "An improvement over this row therefore does not predict an improvement at the site."
)


class RecordedSchedule(NamedTuple):
    """The recorded and the simulated schedule of the jobs whose start time is in the log."""

    recorded: BatchResult
    simulated: BatchResult


def build_recorded_schedule(result: Result) -> tuple[RecordedSchedule | None, list[str]]:
    """Return the recorded schedule of the jobs in `result`, if there is one, and the notes to print with it.

    A grid has none, because its sites are not the machine that the log was recorded on.
    """
    if not isinstance(result, BatchResult) or isinstance(result.workload, GridWorkload):
        return None, []
    workload = result.workload
    has_start = workload.jobs["wait"].between(0, MAX_DURATION).to_numpy()
    if not has_start.any():
        return None, []
    if workload.load_factor != 1:
        return None, ["The site's own schedule is not shown: it was for another load."]
    coverage = f"the log has start times for {has_start.sum():,} of these {len(has_start):,} jobs"
    if has_start.mean() < MIN_KNOWN_FRACTION:
        return None, [f"The site's own schedule is not shown: {coverage}."]

    jobs = workload.jobs[has_start].reset_index(drop=True)
    recorded, simulated = (
        BatchResult(replace(workload, jobs=jobs), start.to_numpy(), np.zeros(len(jobs), np.int32), {})
        for start in (jobs["submit"] + jobs["wait"], result.jobs["start"][has_start])
    )
    recorded.partly_clairvoyant = False  # substituted requests do not affect it
    notes = [_LIMITATIONS_NOTE]
    if not has_start.all():
        notes.append(f"{SITE_ROW} leaves some jobs out: {coverage}.")
    peak_cpus = compute_peak_cpus(*(recorded.jobs[name].to_numpy() for name in ("start", "end", "cpus")))
    if peak_cpus > workload.cpus:
        notes.append(f"{SITE_ROW} has up to {peak_cpus:,} CPUs busy, where the replay has {workload.cpus:,}.")
    return RecordedSchedule(recorded, simulated), notes
