"""The resource model: each site is a pool of identical CPUs.

This is the only module that accesses `Cluster.profile` and the free CPU counts, so other kernels do not depend on
how resources are represented. `job` and `site` are indices into `cluster.jobs` and `cluster.sites`.
"""

import math
from typing import Protocol

import numpy as np

from queuegym.batch.profile import (
    add_change,
    apply_due_changes,
    find_earliest_gap,
    find_tightest_gap,
    is_free_until,
    subtract_cpus,
)
from queuegym.batch.state import NEVER, RELEASE_MODULUS, Cluster, ProfileStep, SiteState
from queuegym.jit import Int64, Records, Records2D, Struct, inlined
from queuegym.units import MAX_DURATION

type ProfileScan = tuple[int, int]  # the free CPU count, and the index of the next profile step
# A private copy of the sites and their profiles for planning, and a scratch profile.
type PlanResources = tuple[Records[SiteState], Records2D[ProfileStep], Records[ProfileStep]]


class PlannedJob(Struct, Protocol):
    job: Int64
    start: Int64


# Sizes and durations.


@inlined
def get_job_size(cluster: Cluster, job: int) -> int:
    """Return the number of CPUs that `job` requests."""
    return cluster.jobs[job].cpus


@inlined
def get_site_capacity(cluster: Cluster, site: int) -> int:
    """Return the total number of CPUs of `site`."""
    return cluster.sites[site].cpus


@inlined
def scale_duration(cluster: Cluster, site: int, seconds: int) -> int:
    """Convert a duration in the log to a duration at the speed of `site`."""
    speed = cluster.sites[site].speed
    return seconds if speed == 1.0 else min(math.ceil(seconds / speed), MAX_DURATION)


@inlined
def get_transfer_delay(cluster: Cluster, job: int, site: int) -> int:
    """Return the time from the start of the allocation at `site` to the start of execution; 0 at the home site."""
    return cluster.sites[site].delay * (site != cluster.jobs[job].home)


@inlined
def get_allocation_duration(cluster: Cluster, job: int, site: int) -> int:
    """Return the transfer delay plus the requested time at the speed of `site`."""
    return get_transfer_delay(cluster, job, site) + scale_duration(cluster, site, cluster.jobs[job].request)


# Free resources.


@inlined
def get_free_cpus(cluster: Cluster, site: int) -> int:
    """Return the number of CPUs of `site` that are not allocated at the current time."""
    return cluster.sites[site].free


@inlined
def get_max_free_cpus(cluster: Cluster) -> int:
    """Return the largest free CPU count of any site: an upper bound on the size of a job that can start now."""
    max_free = 0
    for site in range(len(cluster.sites)):
        max_free = max(max_free, cluster.sites[site].free)
    return max_free


@inlined
def get_free_cpus_at(cluster: Cluster, site: int, time: int) -> int:
    """Return the number of free CPUs of `site` at `time`, assuming that jobs run for their requested times."""
    return advance_profile_scan(cluster, site, start_profile_scan(cluster, site), time)[0]


@inlined
def start_profile_scan(cluster: Cluster, site: int) -> ProfileScan:
    """Return a scan at the current time. `advance_profile_scan` then reads several future times in one pass."""
    return cluster.sites[site].free, cluster.sites[site].step_count - 1


@inlined
def advance_profile_scan(cluster: Cluster, site: int, scan: ProfileScan, time: int) -> ProfileScan:
    """Return `scan` advanced to `time`. Its first element is the free CPU count at that time."""
    (free, index), steps = scan, cluster.profile[site]
    while index >= 0 and steps[index].time <= time:
        free += steps[index].change
        index -= 1
    return free, index


@inlined
def get_time_to_next_change(cluster: Cluster, site: int) -> int:
    """Return the seconds until the free CPU count of `site` next changes, or 0 if no change is scheduled."""
    step_count = cluster.sites[site].step_count
    return cluster.profile[site, step_count - 1].time - cluster.state[0].now if step_count else 0


# Searches.


@inlined
def has_free_resources(cluster: Cluster, job: int, site: int) -> bool:
    """Return whether `job` fits in the resources that are free now. Unlike `can_allocate`, ignore reservations."""
    return cluster.jobs[job].cpus <= cluster.sites[site].free


@inlined
def can_allocate(cluster: Cluster, job: int, site: int) -> bool:
    """Return whether an allocation for `job` can start now without overlapping another job's allocation."""
    record = cluster.jobs[job]
    end = cluster.state[0].now + get_allocation_duration(cluster, job, site)
    if record.site == site:  # the job's own reservation covers the remainder
        end = min(end, record.start)
    return is_free_until(cluster.sites[site], cluster.profile[site], end, record.cpus)


@inlined
def find_earliest_start(cluster: Cluster, job: int, site: int) -> int:
    """Return the earliest time at which `job` delays no other allocation; NEVER if `site` is too small."""
    record = cluster.jobs[job]
    return _find_start(cluster, job, site, record.start if record.site == site else NEVER)


@inlined
def find_first_fit_gap(cluster: Cluster, job: int, site: int) -> int:
    """Like `find_earliest_start`, but treat the job's own reservation, if it has one, as unavailable."""
    return _find_start(cluster, job, site, NEVER)


@inlined
def _find_start(cluster: Cluster, job: int, site: int, reserved_start: int) -> int:
    record, duration = cluster.jobs[job], get_allocation_duration(cluster, job, site)
    earliest = max(cluster.state[0].now, record.submit)
    return find_earliest_gap(
        cluster.sites[site], cluster.profile[site], earliest, duration, record.cpus, reserved_start
    )


@inlined
def find_best_fit_gap(cluster: Cluster, job: int, site: int) -> tuple[float, int]:
    """Return (unused CPU-seconds, start) of the gap at `site` that `job` leaves least unused."""
    duration, cpus = get_allocation_duration(cluster, job, site), cluster.jobs[job].cpus
    return find_tightest_gap(cluster.sites[site], cluster.profile[site], cluster.state[0].now, duration, cpus)


# Updates.


@inlined
def allocate_resources(cluster: Cluster, job: int, site: int, start: int) -> None:
    """Allocate resources at `site` for `job`, from `start` for its allocation duration. They must be free."""
    _subtract_allocation(cluster, job, site, start, cluster.jobs[job].cpus)


@inlined
def release_resources(cluster: Cluster, job: int) -> None:
    """Release the remainder of the allocation of a running, held or reserved `job`, and invalidate cached searches."""
    state, record = cluster.state[0], cluster.jobs[job]
    _subtract_allocation(cluster, job, record.site, record.start, -record.cpus)
    state.release_count = (state.release_count + 1) & (RELEASE_MODULUS - 1)
    state.first_start_candidate = state.oldest


@inlined
def _subtract_allocation(cluster: Cluster, job: int, site: int, start: int, cpus: int) -> None:
    end = start + get_allocation_duration(cluster, job, site)
    subtract_cpus(cluster.sites[site], cluster.profile[site], cluster.state[0].now, start, end, cpus)


@inlined
def advance_resources(cluster: Cluster, site: int) -> None:
    """Update the free resources of `site` after the simulation time has advanced."""
    apply_due_changes(cluster.sites[site], cluster.profile[site], cluster.state[0].now)


@inlined
def reset_resources(cluster: Cluster, site: int) -> None:
    """Remove all allocations from `site`."""
    record = cluster.sites[site]
    record.free, record.step_count, record.bottleneck_time = record.cpus, 0, NEVER


@inlined
def copy_site(source: Cluster, target: Cluster, site: int) -> None:
    """Overwrite the record and the free resources of `site` in `target` with those in `source`."""
    target.sites[site] = source.sites[site]
    for index in range(source.sites[site].step_count):
        target.profile[site, index] = source.profile[site, index]


# Private copies for policies.


def copy_resources(cluster: Cluster) -> Cluster:
    """Return `cluster` with its own resource arrays. The caller must call `reset_resources` for each site."""
    return cluster._replace(sites=cluster.sites.copy(), profile=np.empty_like(cluster.profile))


def make_plan_resources(cluster: Cluster) -> PlanResources:
    """Allocate the arrays for a plan. `allocate_in_order` initialises them."""
    planned = copy_resources(cluster)
    return planned.sites, planned.profile, np.empty_like(cluster.profile[0])


@inlined
def get_planned_cluster(cluster: Cluster, resources: PlanResources) -> Cluster:
    """Return a view of `cluster` in which this module's functions operate on `resources`."""
    sites, profile, _ = resources
    return Cluster(cluster.state, cluster.jobs, cluster.forecasts, sites, profile, cluster.users, cluster.start_order)


@inlined
def allocate_in_order(
    cluster: Cluster, resources: PlanResources, site: int, planned_jobs: Records[PlannedJob], job_count: int
) -> None:
    """Set `site` in `resources` to the allocations of `cluster` plus those of `planned_jobs[:job_count]`.

    Each planned job's `start` is set to the first time, not before its predecessor's, at which it fits.
    """
    sites, profile, pending_steps = resources
    planned_site, steps, now = sites[site], profile[site], cluster.state[0].now
    planned_site.step_count = cluster.sites[site].step_count
    for index in range(planned_site.step_count):
        pending_steps[index] = cluster.profile[site, index]

    # Process the pending steps in time order, start the jobs that fit, and record each net change.
    time, free, recorded_free, step_count, job_index = now, cluster.sites[site].free, 0, 0, 0
    while True:
        while job_index < job_count and cluster.jobs[planned_jobs[job_index].job].cpus <= free:
            job = planned_jobs[job_index].job
            planned_jobs[job_index].start = time
            end = time + get_allocation_duration(cluster, job, site)
            add_change(planned_site, pending_steps, end, cluster.jobs[job].cpus)
            free -= cluster.jobs[job].cpus
            job_index += 1
        if free != recorded_free:
            steps[step_count].time, steps[step_count].change = time, free - recorded_free
            step_count, recorded_free = step_count + 1, free
        if planned_site.step_count == 0:
            break
        planned_site.step_count -= 1
        step = pending_steps[planned_site.step_count]
        time, free = step.time, free + step.change

    for index in range(step_count // 2):  # a profile is in descending order of time
        early, late = steps[index], steps[step_count - 1 - index]
        early.time, early.change, late.time, late.change = late.time, late.change, early.time, early.change
    planned_site.free, planned_site.step_count = 0, step_count
    apply_due_changes(planned_site, steps, now)
