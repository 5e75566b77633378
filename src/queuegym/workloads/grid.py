"""Assignment of jobs to home sites, and derivation of sites from partitions."""

import logging
from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.errors import InputError, make_unknown_name_error
from queuegym.jit import Records
from queuegym.workloads.localtime import NO_TRANSITIONS, YEAR, Transition, compute_transitions
from queuegym.workloads.sites import Site, validate_sites
from queuegym.workloads.workload import GridWorkload, Workload

HOME_RULES = ("user", "partition")
_GOLDEN_RATIO_CONJUGATE = (5**0.5 - 1) / 2  # its multiples modulo 1 are a low-discrepancy sequence


def build_site_calendar(workload: Workload, site: Site) -> Records[Transition]:
    """Return the UTC offset transitions of `site`. A cluster has a constant price, so it needs none."""
    if not isinstance(workload, GridWorkload):
        return NO_TRANSITIONS
    first_time, last_time = (int(workload.jobs["submit"].iloc[row]) // YEAR * YEAR for row in (0, -1))
    return compute_transitions(site.timezone or workload.timezone, workload.unix_start, first_time, last_time + YEAR)


def assign_home_sites(workload: Workload, sites: Sequence[Site], homes: str | None = None) -> GridWorkload:
    """Return `workload` on `sites`, with a `home` column assigned by the rule `homes`: "partition" or "user".

    The default is "partition" if any site has a partition. Users are assigned to sites in proportion to the sites' CPU
    counts.
    """
    sites = tuple(sites)
    validate_sites(sites)
    homes = homes or ("partition" if any(site.partition is not None for site in sites) else "user")
    if homes.lower() not in HOME_RULES:
        raise make_unknown_name_error("value of homes", homes, HOME_RULES)
    jobs = pd.concat([workload.history, workload.jobs], ignore_index=True)
    site_cpus, job_sizes = np.array([site.cpus for site in sites]), jobs["cpus"].to_numpy()
    home, changed = _assign_users_to_sites(jobs["user"].to_numpy(), site_cpus), {}
    if homes.lower() == "partition":
        partition_site = _map_partitions_to_sites(workload, jobs["partition"], sites)
        changed["partition matches no site, so home assigned by user"] = int((partition_site < 0).sum())
        home = np.where(partition_site < 0, home, partition_site)
    fits, exceeds_home = job_sizes <= site_cpus.max(), job_sizes > site_cpus[home]
    changed["exceeds its home site's CPU count, so assigned to the largest site"] = int((fits & exceeds_home).sum())
    jobs["home"] = np.where(exceeds_home, site_cpus.argmax(), home)

    is_history, dropped = jobs.index < len(workload.history), dict(workload.summary.dropped)
    if not fits[~is_history].any():
        raise InputError(f"No job of {workload.name} fits the largest site, which has {site_cpus.max():,} CPUs.")
    if oversized_count := int((~fits).sum()):
        dropped["wider than every site"] = oversized_count
        logging.getLogger("queuegym").warning(
            "Dropped %d jobs that exceed the CPU count of every site.", oversized_count
        )
    changed = workload.summary.changed | {reason: count for reason, count in changed.items() if count}
    return replace(
        GridWorkload(
            **{attribute.name: getattr(workload, attribute.name) for attribute in fields(Workload)}, sites=sites
        ),
        cpus=int(site_cpus.sum()),
        jobs=jobs[fits & ~is_history].reset_index(drop=True),
        history=jobs[fits & is_history].reset_index(drop=True),
        summary=replace(workload.summary, dropped=dropped, changed=changed),
    )


def make_partition_sites(workload: Workload) -> list[Site]:
    """Return one site per partition, dividing `workload.cpus` in proportion to requested work.

    Each site fits its largest job. Agents observe site sizes, so these must not depend on run times. A job without a
    request counts as the median request.
    """
    jobs = pd.concat([workload.history, workload.jobs], ignore_index=True).query("partition >= 0")
    if jobs.empty:
        raise InputError(f"{workload.name} has no partitions. Pass a sites file instead.")
    logged_requests = jobs["request"].astype(float).mask(jobs["request_guessed"].to_numpy(bool))
    requests = logged_requests.fillna(logged_requests.median() if logged_requests.notna().any() else 1)
    work = (requests * jobs["cpus"]).groupby(jobs["partition"]).sum()
    site_cpus = np.maximum((workload.cpus * work / work.sum()).round(), jobs.groupby("partition")["cpus"].max())
    labels = [_get_partition_label(workload, number) for number in work.index]
    return [Site(label, int(cpus), partition=label) for label, cpus in zip(labels, site_cpus, strict=True)]


def _assign_users_to_sites(users: NDArray[np.int64], site_cpus: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return each job's site index. Users are assigned in order of first appearance.

    Later jobs therefore do not affect earlier ones. Each job without a user is treated as a separate user.
    """
    user_index = pd.factorize(np.where(users < 0, -1 - np.arange(len(users)), users))[0]
    return np.asarray(
        np.searchsorted(site_cpus.cumsum() / site_cpus.sum(), user_index * _GOLDEN_RATIO_CONJUGATE % 1, "right")
    )


def _get_partition_label(workload: Workload, partition: int) -> str:
    names = workload.names.get("partition")
    return str(names[partition] if names and partition >= 0 else partition)


def _map_partitions_to_sites(
    workload: Workload, partitions: pd.Series[int], sites: tuple[Site, ...]
) -> NDArray[np.int64]:
    """Return the site index of each partition, or -1.

    If no site has a `partition`, sites are matched by name or by 1-based index.
    """
    if any(site.partition is not None for site in sites):
        site_indices = {str(site.partition): index for index, site in enumerate(sites) if site.partition is not None}
    else:
        site_indices = {key: index for index, site in enumerate(sites) for key in (site.name, str(index + 1))}
    labels = {number: _get_partition_label(workload, number) for number in partitions.unique()}
    if site_indices.keys().isdisjoint(labels.values()):
        available = ", ".join(sorted(labels.values()))
        raise InputError(f"No site matches a partition of {workload.name}. Set `partition` to one of: {available}.")
    return partitions.map({number: site_indices.get(label, -1) for number, label in labels.items()}).to_numpy(np.int64)
