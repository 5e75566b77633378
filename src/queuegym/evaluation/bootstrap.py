"""Bootstrap confidence intervals for the ratio between two policies' mean metrics."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

BLOCK_COUNT = 40
RESAMPLE_COUNT = 4000


class RatioEstimate(NamedTuple):
    value: float
    low: float
    high: float


def estimate_paired_ratio(
    values: NDArray[np.float64], baseline: NDArray[np.float64], block_count: int = BLOCK_COUNT
) -> RatioEstimate:
    """Return the ratio of the means of two paired series, with its 95% confidence interval.

    Consecutive jobs are autocorrelated, so this is a paired block bootstrap with `block_count` blocks.
    Independently sampled episodes have one block each.
    """
    block_count = min(block_count, len(values))
    offsets = np.arange(block_count) * len(values) // block_count
    samples = np.random.default_rng(0).integers(block_count, size=(RESAMPLE_COUNT, block_count))
    sums, baseline_sums = (np.add.reduceat(series, offsets)[samples].sum(axis=1) for series in (values, baseline))
    low, high = np.percentile(sums / baseline_sums, [2.5, 97.5])
    return RatioEstimate(float(values.sum() / baseline.sum()), float(low), float(high))
