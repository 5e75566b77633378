"""Grids that combine one log per site, including the built-in grid."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from queuegym.errors import InputError, validate_integer
from queuegym.units import DAY, MINUTE, WEEK
from queuegym.workloads.generator import MONDAY_UNIX_TIME, generate_workload
from queuegym.workloads.load_summary import LoadSummary
from queuegym.workloads.localtime import compute_utc_offsets
from queuegym.workloads.sites import Site, validate_sites
from queuegym.workloads.workload import GridWorkload, Workload

BUILT_IN_SITES = (
    Site("tokyo", 128, 1.0, "Asia/Tokyo", 1.2, 0.6, 10 * MINUTE),
    Site("bengaluru", 64, 0.8, "Asia/Kolkata", 0.8, 0.4, 15 * MINUTE),
    Site("berlin", 96, 1.25, "Europe/Berlin", 1.4, 0.7, 5 * MINUTE),
    Site("denver", 128, 1.0, "America/Denver", 1.0, 0.5, 10 * MINUTE),
)
USERS_PER_SITE = 30


def combine_logs(logs: Mapping[Site, Workload]) -> GridWorkload:
    """Combine one workload per site into a grid workload.

    Each job keeps its local weekday and time of day, in the time zone of its site. All logs are shifted to start in the
    same week.

    Args:
        logs: The workload that is submitted at each site.

    Returns:
        The merged jobs, with renumbered job and user ids and a `home` column.

    Raises:
        InputError: The sites are invalid, or a job exceeds the CPU count of its site.
    """
    validate_sites(tuple(logs))
    sites = tuple(replace(site, timezone=site.timezone or log.timezone) for site, log in logs.items())
    tables, user_offset = [], 0
    for home, (site, log) in enumerate(zip(sites, logs.values(), strict=True)):
        if log.jobs["cpus"].max() > site.cpus:
            raise InputError(f"{log.name} has jobs larger than site '{site.name}'. Load it with cpus={site.cpus}.")
        unix_times = log.jobs["submit"].to_numpy() + log.unix_start
        local_times = unix_times + compute_utc_offsets(log.timezone, unix_times)
        local_times -= (local_times[0] - MONDAY_UNIX_TIME) // WEEK * WEEK
        zone = str(site.timezone)
        unix_times = local_times - compute_utc_offsets(zone, local_times - compute_utc_offsets(zone, local_times))
        user, unique_users = pd.factorize(log.jobs["user"])
        tables.append(log.jobs.assign(submit=unix_times - (MONDAY_UNIX_TIME - DAY), user=user + user_offset, home=home))
        user_offset += len(unique_users)
    jobs = pd.concat(tables).sort_values("submit", kind="stable", ignore_index=True)
    jobs["job_id"] = np.arange(1, len(jobs) + 1)
    dropped = sum((Counter(log.summary.dropped) for log in logs.values()), Counter[str]())
    changed = sum((Counter(log.summary.changed) for log in logs.values()), Counter[str]())
    resource_columns = (column for log in logs.values() for column in log.summary.ignored_resource_columns)
    summary = LoadSummary(
        len(jobs) + dropped.total(),
        dict(dropped),
        dict(changed),
        ignored_resource_columns=tuple(dict.fromkeys(resource_columns)),
        site_summaries={site.name: log.summary for site, log in logs.items()},
    )
    request_mode = next((log.request_mode for log in logs.values() if log.partly_clairvoyant), "logged")
    name, cpus = " + ".join(log.name for log in logs.values()), sum(site.cpus for site in sites)
    return GridWorkload(
        name, cpus, jobs, jobs.iloc[:0], summary, MONDAY_UNIX_TIME - DAY, sites=sites, request_mode=request_mode
    )


def generate_grid(jobs: int = 20_000, *, load: float = 0.85, seed: int = 0) -> GridWorkload:
    """Generate the built-in grid: four sites in different time zones, each with its own users.

    Args:
        jobs: The total number of jobs.
        load: The approximate offered load of each site's users on that site.
        seed: The random seed.

    Returns:
        A grid workload that is identical for identical arguments.

    Raises:
        InputError: An argument is out of range.
    """
    seeds = np.random.default_rng(validate_integer("seed", seed, 0)).integers(2**62, size=len(BUILT_IN_SITES)).tolist()
    # Each log has at least `jobs` jobs, so no site's arrivals end before the merged log is truncated.
    logs = {
        site: generate_workload(max(jobs, 5000), cpus=site.cpus, load=load, users=USERS_PER_SITE, seed=site_seed)
        for site, site_seed in zip(BUILT_IN_SITES, seeds, strict=True)
    }
    grid = combine_logs(logs)[: validate_integer("jobs", jobs, 1)]
    return replace(grid, name=f"world grid (seed {seed})", summary=LoadSummary(jobs, {}, {}))
