"""Search in arrays of records that are in descending order of `time`."""

import numpy as np

from queuegym.batch.state import Completion, ProfileStep
from queuegym.jit import Records, inlined

_MAX_LINEAR_SCAN_LENGTH = 32  # up to this length, a linear scan is faster than binary search


@inlined
def find_insertion_index(records: Records[ProfileStep] | Records[Completion], count: int, time: int) -> int:
    """Return the index of the first of `records[:count]` with a time <= `time`, or `count` if there is none."""
    low, high = 0, count
    while high - low > _MAX_LINEAR_SCAN_LENGTH:
        middle = (low + high) // 2
        low, high = (low, middle) if records[np.uint64(middle)].time <= time else (middle, high)
    while high > 0 and records[np.uint64(high - 1)].time <= time:
        high -= 1
    return high
