from dataclasses import replace

import pandas as pd

from queuegym import Site, load_workload
from queuegym.workloads.grid import assign_home_sites

from problems import cluster

SITES = [
    Site("slow", 8, 0.7, "Europe/Berlin", 2, 1, delay=300),
    Site("fast", 5, 1.5, "Asia/Kolkata", 3, 0.5, delay=600),
    Site("tiny", 2, 1, "America/Denver"),
]

check_result = cluster.check_result
perturb_future = cluster.perturb_future


def make_problem(seed):
    return assign_home_sites(cluster.make_problem(seed).scale_load(2), SITES)


def make_grid(sites, *jobs, day="2024-01-01"):
    """Return a grid with one job per tuple of (submit, run, cpus, home). Time 0 is 00:00 UTC on `day`."""
    table = pd.DataFrame(jobs, columns=["submit", "run", "cpus", "partition"])
    log = load_workload(table.assign(request=table["run"], partition=table["partition"] + 1), 100)
    return assign_home_sites(replace(log, unix_start=int(pd.Timestamp(day).timestamp())), sites, "partition")
