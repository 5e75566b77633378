"""The number of busy CPUs over time, and the machine size estimated from it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

SUSTAINED_QUANTILE = 0.98  # of the time in which any job ran
MAX_PEAK_RATIO = 1.1  # a peak further above the sustained usage is attributed to overlapping records


class SizeEstimate(NamedTuple):
    cpus: int
    peak_cpus: int


def compute_busy_cpus(start: ArrayLike, end: ArrayLike, cpus: ArrayLike) -> pd.Series[int]:
    """Return the busy CPU count from each event time on, indexed by time. Job i runs in [start[i], end[i])."""
    changes: NDArray[np.int64] = np.r_[cpus, np.negative(cpus)]
    return pd.Series(changes).groupby(np.r_[start, end]).sum().cumsum()


def compute_peak_cpus(start: ArrayLike, end: ArrayLike, cpus: ArrayLike) -> int:
    """Return the maximum of `compute_busy_cpus`, or 0 if there are no jobs."""
    return int(compute_busy_cpus(start, end, cpus).to_numpy().max(initial=0))


def estimate_machine_size(jobs: pd.DataFrame) -> SizeEstimate:
    """Estimate the CPU count from the logged start times. `jobs` has at least one row, and positive `run` and `cpus`.

    Records of suspended, requeued or lost jobs overlap others, which raises the peak far above the machine size.
    """
    start = jobs["submit"] + jobs["wait"].clip(lower=0)
    usage = compute_busy_cpus(start, start + jobs["run"], jobs["cpus"])
    busy_cpus, durations = usage.to_numpy()[:-1], np.diff(usage.index.to_numpy(float))
    sustained = np.quantile(busy_cpus, SUSTAINED_QUANTILE, weights=durations * (busy_cpus > 0), method="inverted_cdf")
    cpus, peak_cpus = max(int(sustained), int(jobs["cpus"].max())), int(busy_cpus.max())
    return SizeEstimate(peak_cpus if peak_cpus <= MAX_PEAK_RATIO * cpus else cpus, peak_cpus)
