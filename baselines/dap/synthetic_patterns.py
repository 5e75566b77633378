"""A workload with known periodic patterns among unrelated jobs, which satisfies DAP's assumptions."""

from dataclasses import replace

import numpy as np
import pandas as pd

from queuegym.units import HOUR, MINUTE
from queuegym.workloads.generator import generate_workload
from queuegym.workloads.loading import load_workload
from queuegym.workloads.workload import Workload

PERIODS = (2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, 24 * HOUR)
JITTER = 2 * MINUTE
MISS_PROBABILITY = 0.01


def generate_pattern_workload(
    pattern_count: int = 400, background_job_count: int = 12_000, seed: int = 0
) -> tuple[Workload, pd.DataFrame]:
    """Return the workload, and a table of its periodic jobs with their `pattern` index and `period`.

    The patterns belong to the users who submit the background jobs. A pattern's length depends on its user's group.
    Patterns with at least 8 CPUs skip positions 10 to 12. Each job is omitted with `MISS_PROBABILITY`.
    """
    background = generate_workload(background_job_count, periodic_share=0, seed=seed)
    rng, tables = np.random.default_rng([seed, 1]), []
    for pattern in range(pattern_count):
        user, period, cpus = int(rng.integers(1, 61)), int(rng.choice(PERIODS)), 2 ** int(rng.integers(5))
        position = np.arange((16, 20, 24)[user % 3])
        is_skipped = (cpus >= 8) & (position >= 10) & (position < 13)
        position = position[~is_skipped & (rng.random(len(position)) >= MISS_PROBABILITY)]
        submit = rng.integers(background.span) + position * period + rng.integers(JITTER, size=len(position))
        run = (rng.lognormal(np.log(40), 0.7) * rng.lognormal(0, 0.03, len(position))).clip(1, 10 * MINUTE)
        table = {"submit": submit, "run": run, "request": 10 * MINUTE, "cpus": cpus, "user": user}
        tables.append(pd.DataFrame({**table, "pattern": pattern, "period": period}))
    ground_truth = pd.concat(tables, ignore_index=True).query(f"submit <= {background.span}")
    jobs = pd.concat([background.jobs, ground_truth])[["submit", "run", "request", "cpus", "user"]]
    jobs = jobs.sort_values("submit", kind="stable").assign(group=lambda table: table["user"] % 3)
    workload = load_workload(jobs, background.cpus)
    return replace(workload, name=f"synthetic patterns (seed {seed})", unix_start=background.unix_start), ground_truth


def compute_pattern_recall(ground_truth: pd.DataFrame, patterns: pd.DataFrame) -> float:
    """Return the fraction of `ground_truth` patterns that `patterns` matches in time, user, CPU count and period."""
    expected = (
        ground_truth.groupby(["pattern", "user", "cpus", "period"])["submit"]
        .agg(first_submit="min", last_submit="max")
        .reset_index()
    )
    pairs = expected.merge(patterns[patterns["steady"]], on=["user", "cpus"], suffixes=("", "_found"))
    is_same_period = (pairs["period_found"] / pairs["period"] - 1).abs() < 0.02
    matches = pairs[is_same_period & pairs["first"].between(pairs["first_submit"], pairs["last_submit"])]
    return matches["pattern"].nunique() / len(expected)
