"""A plan: for each site, the waiting jobs in their intended start order.

A job's planned start is the earliest time, not before its predecessor's, at which enough resources are free. So early
completions shift the start times but preserve the order. Start times are computed lazily.
"""

from typing import NamedTuple, Protocol

import numpy as np

from queuegym.batch.queries import can_start_now
from queuegym.batch.resources import (
    PlannedJob,
    PlanResources,
    advance_resources,
    allocate_in_order,
    allocate_resources,
    get_allocation_duration,
    get_planned_cluster,
    get_transfer_delay,
    make_plan_resources,
)
from queuegym.batch.state import NONE, RUNNING, Cluster
from queuegym.jit import Float64, Int64, Records, Records2D, Struct, inlined, make_record_dtype

type Costs = tuple[float, float, float]  # wait, response time, slowdown


class SitePlan(Struct, Protocol):
    job_count: Int64
    computed_release_count: Int64  # `ClusterState.release_count` when the start times were computed; NONE if stale
    # Sums over the planned jobs, computed from their requests.
    wait: Float64
    response: Float64
    slowdown: Float64


PLANNED_JOB_DTYPE = make_record_dtype(PlannedJob)
SITE_PLAN_DTYPE = make_record_dtype(SitePlan)


class Plan(NamedTuple):
    site_plans: Records[SitePlan]
    jobs: Records2D[PlannedJob]  # one row per site, in start order
    resources: PlanResources  # include the allocations of the planned jobs


def make_empty_plan(cluster: Cluster) -> Plan:
    site_plans = np.zeros(len(cluster.sites), SITE_PLAN_DTYPE)
    site_plans["computed_release_count"] = NONE
    jobs = np.empty((len(cluster.sites), len(cluster.jobs)), PLANNED_JOB_DTYPE)
    return Plan(site_plans, jobs, make_plan_resources(cluster))


@inlined
def compute_job_costs(cluster: Cluster, job: int, site: int, start: int) -> Costs:
    """Return the costs of starting `job` at `site` at time `start`, assuming that it runs for its request."""
    submit = cluster.jobs[job].submit
    wait = float(start + get_transfer_delay(cluster, job, site) - submit)
    response = float(start + get_allocation_duration(cluster, job, site) - submit)
    return wait, response, response / (response - wait)


@inlined
def _accumulate_costs(plan: Plan, cluster: Cluster, job: int, site: int, start: int, sign: int) -> None:
    site_plan = plan.site_plans[site]
    wait, response, slowdown = compute_job_costs(cluster, job, site, start)
    site_plan.wait += sign * wait
    site_plan.response += sign * response
    site_plan.slowdown += sign * slowdown


@inlined
def update_site_plan(plan: Plan, cluster: Cluster, site: int) -> None:
    """Update the planned start times, costs and resources of `site`."""
    site_plan, jobs, release_count = plan.site_plans[site], plan.jobs[site], cluster.state[0].release_count
    if site_plan.computed_release_count == release_count:
        advance_resources(get_planned_cluster(cluster, plan.resources), site)
        return
    site_plan.computed_release_count = release_count
    site_plan.wait = site_plan.response = site_plan.slowdown = 0.0
    allocate_in_order(cluster, plan.resources, site, jobs, site_plan.job_count)
    for index in range(site_plan.job_count):
        _accumulate_costs(plan, cluster, jobs[index].job, site, jobs[index].start, 1)


@inlined
def insert_job(plan: Plan, site: int, position: int, job: int) -> None:
    """Insert `job` at `position` in the order of `site`, without updating start times."""
    site_plan, jobs = plan.site_plans[site], plan.jobs[site]
    for index in range(site_plan.job_count, position, -1):
        jobs[np.uint64(index)] = jobs[np.uint64(index - 1)]
    jobs[position].job = job
    site_plan.job_count += 1


@inlined
def remove_job(plan: Plan, site: int, position: int) -> int:
    """Remove and return the job at `position` in the order of `site`, without updating start times."""
    site_plan, jobs = plan.site_plans[site], plan.jobs[site]
    job = jobs[position].job
    site_plan.job_count -= 1
    for index in range(position, site_plan.job_count):
        jobs[np.uint64(index)] = jobs[np.uint64(index + 1)]
    return job


@inlined
def fill_gap(plan: Plan, cluster: Cluster, job: int, site: int, start: int) -> None:
    """Plan `job` at `start`, the start of a gap in the up-to-date plan of `site`. No other start time changes."""
    index = plan.site_plans[site].job_count
    while index > 0 and plan.jobs[site, index - 1].start > start:
        index -= 1
    insert_job(plan, site, index, job)
    plan.jobs[site, index].start = start
    allocate_resources(get_planned_cluster(cluster, plan.resources), job, site, start)
    _accumulate_costs(plan, cluster, job, site, start, 1)


@inlined
def pop_startable_job(plan: Plan, cluster: Cluster, site: int) -> int:
    """Remove and return the first planned job of `site` if it can start now, else return NONE."""
    site_plan = plan.site_plans[site]
    # Skip jobs that another agent has started in the same environment.
    while site_plan.job_count > 0 and cluster.jobs[plan.jobs[site, 0].job].status >= RUNNING:
        remove_job(plan, site, 0)
        site_plan.computed_release_count = NONE
    if site_plan.job_count == 0 or not can_start_now(cluster, plan.jobs[site, 0].job, site):
        return NONE
    _accumulate_costs(plan, cluster, plan.jobs[site, 0].job, site, cluster.state[0].now, -1)
    return remove_job(plan, site, 0)
