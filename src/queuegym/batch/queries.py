"""Queries for policies. They may update caches, but never change the schedule."""

from queuegym.batch.resources import (
    can_allocate,
    find_earliest_start,
    get_job_size,
    get_max_free_cpus,
    get_transfer_delay,
    has_free_resources,
)
from queuegym.batch.state import NEVER, NONE, Cluster
from queuegym.jit import inlined
from queuegym.workloads.localtime import is_peak


@inlined
def get_eligible_sites(cluster: Cluster, job: int) -> range:
    """Return the indices of the sites at which `job` may run."""
    confined, home = cluster.state[0].confined, cluster.jobs[job].home
    return range(home if confined else 0, home + 1 if confined else len(cluster.sites))


@inlined
def get_site_sort_key(cluster: Cluster, job: int, site: int, time: int) -> tuple[int, float]:
    """Return a key that orders sites by the execution start of an allocation at `time`, then by descending speed."""
    return time + get_transfer_delay(cluster, job, site), -cluster.sites[site].speed


@inlined
def find_best_start(cluster: Cluster, job: int) -> tuple[int, int]:
    """Return (site, allocation start) with the lowest `get_site_sort_key` for a waiting `job`."""
    best_site, best_time = NONE, NEVER
    for site in get_eligible_sites(cluster, job):
        time = find_earliest_start(cluster, job, site)
        key = get_site_sort_key(cluster, job, site, time)
        if best_site == NONE or key < get_site_sort_key(cluster, job, best_site, best_time):
            best_site, best_time = site, time
    return best_site, best_time


@inlined
def is_earlier_start(cluster: Cluster, job: int, site: int, time: int) -> bool:
    """Return whether an allocation at `time` would execute `job` before its hold or reservation, if any, does."""
    return time + get_transfer_delay(cluster, job, site) < cluster.jobs[job].execution_start


@inlined
def find_earlier_start(cluster: Cluster, job: int) -> tuple[int, int]:
    """Return the result of `find_best_start` if `is_earlier_start` accepts it, else (NONE, NEVER)."""
    record, state = cluster.jobs[job], cluster.state[0]
    if record.checked_release_count != state.release_count:  # only a release can make an earlier start possible
        site, time = find_best_start(cluster, job)
        if is_earlier_start(cluster, job, site, time):
            return site, time
        record.checked_release_count = state.release_count
    return NONE, NEVER


@inlined
def can_start_now(cluster: Cluster, job: int, site: int) -> bool:
    """Return whether starting `job` at `site` is legal at the current time."""
    if not has_free_resources(cluster, job, site) or not is_earlier_start(cluster, job, site, cluster.state[0].now):
        return False
    return can_allocate(cluster, job, site)


@inlined
def find_start_site(cluster: Cluster, job: int) -> int:
    """Return the site with the lowest `get_site_sort_key` at which `job` can start now, or NONE."""
    best_site = NONE
    for site in get_eligible_sites(cluster, job):
        key = get_site_sort_key(cluster, job, site, 0)
        is_better = best_site == NONE or key < get_site_sort_key(cluster, job, best_site, 0)
        if is_better and can_start_now(cluster, job, site):
            best_site = site
    return best_site


@inlined
def find_next_startable_job(cluster: Cluster, job: int) -> int:
    """Return the first job in the queue, from `job` on, that can start now, or NONE."""
    max_free_cpus = get_max_free_cpus(cluster)
    if max_free_cpus == 0:
        return NONE
    while job != NONE and (get_job_size(cluster, job) > max_free_cpus or find_start_site(cluster, job) == NONE):
        job = cluster.jobs[job].next
    return job


@inlined
def find_oldest_startable_job(cluster: Cluster) -> int:
    """Return the oldest job that can start now, or NONE."""
    state = cluster.state[0]
    job = state.first_start_candidate
    if job != NONE:
        state.first_start_candidate = job = find_next_startable_job(cluster, job)
    return job


@inlined
def is_forecast(cluster: Cluster, job: int) -> bool:
    return job >= cluster.state[0].job_count


@inlined
def get_current_price(cluster: Cluster, site: int) -> float:
    """Return the price of a CPU-hour at `site` at the current time."""
    record = cluster.sites[site]
    return float(record.peak_price if is_peak(cluster.state[0].now + record.offset) else record.off_peak_price)


@inlined
def find_oldest_job_since(cluster: Cluster, min_job: int, min_submit: int) -> int:
    """Return the oldest waiting job with an index >= `min_job` and a submit time >= `min_submit`, or NONE."""
    oldest, job = NONE, cluster.state[0].newest
    while job >= min_job and cluster.jobs[job].submit >= min_submit:
        oldest, job = job, cluster.jobs[job].previous
    return oldest
