"""Assignment of jobs to CPU ranges, for charts only: the simulators track CPU counts, not individual CPUs."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from queuegym.jit import Int64, Kernel, Records, Struct, inlined, make_record_dtype

type Integers = NDArray[np.int64]


class CpuRange(Struct, Protocol):
    """Consecutive CPUs that are assigned to a job."""

    job: Int64
    first_cpu: Int64
    size: Int64


class _Gap(Struct, Protocol):
    """Consecutive free CPUs."""

    first_cpu: Int64
    size: Int64


CPU_RANGE_DTYPE = make_record_dtype(CpuRange)
_GAP_DTYPE = make_record_dtype(_Gap)
_CAPACITY_EXCEEDED = -1


def assign_cpu_ranges(start: ArrayLike, end: ArrayLike, job_sizes: ArrayLike, cpus: int) -> NDArray[np.void]:
    """Return non-overlapping `CpuRange` records, sorted by job.

    A job gets the smallest gap that fits it, or else is split across the largest gaps. Its ranges depend only on the
    jobs that start earlier, or at the same time with a lower index. Each job must have `end > start`. If the peak
    usage exceeds `cpus`, as it does in some logs, the peak is used as the CPU count.
    """
    sizes = np.array(job_sizes, np.int64)
    # Event i is the end of job i, and event len(sizes) + i is its start. At equal times, ends sort first.
    events = np.argsort(np.concatenate([np.asarray(end), np.asarray(start)]), kind="stable")
    cpus = int(np.concatenate([-sizes, sizes])[events].cumsum().max(initial=cpus))
    capacity, range_count = 2 * len(sizes) + 1, _CAPACITY_EXCEEDED
    while range_count == _CAPACITY_EXCEEDED:  # kernels cannot grow an array
        ranges, gaps = np.empty(capacity, CPU_RANGE_DTYPE), np.empty(capacity + 1, _GAP_DTYPE)
        range_count = _assign_ranges(events, sizes, cpus, gaps, np.empty_like(sizes), ranges)
        capacity *= 4
    return ranges[np.argsort(ranges["job"][:range_count], kind="stable")]


@Kernel
def _assign_ranges(
    events: Integers, sizes: Integers, cpus: int, gaps: Records[_Gap], first_ranges: Integers, ranges: Records[CpuRange]
) -> int:
    """Fill `ranges`, and return their count or _CAPACITY_EXCEEDED. `gaps` and `first_ranges` are scratch arrays."""
    gaps[0].first_cpu, gaps[0].size = 0, cpus
    gap_count, range_count = 1, 0
    for event in events:
        if event < len(sizes):
            index = int(first_ranges[event])
            while index < range_count and ranges[index].job == event:
                gap_count = _release_range(gaps, gap_count, ranges[index].first_cpu, ranges[index].size)
                index += 1
            continue
        job = event - len(sizes)
        first_ranges[job], required_cpus = range_count, sizes[job]
        while required_cpus > 0:
            if range_count == len(ranges):
                return _CAPACITY_EXCEEDED
            best_index = _find_best_gap(gaps, gap_count, required_cpus)
            size, cpu_range = min(required_cpus, gaps[best_index].size), ranges[range_count]
            cpu_range.job, cpu_range.first_cpu, cpu_range.size = job, gaps[best_index].first_cpu, size
            gaps[best_index].first_cpu += size
            gaps[best_index].size -= size
            if gaps[best_index].size == 0:
                gap_count -= 1
                gaps[best_index] = gaps[gap_count]
            required_cpus -= size
            range_count += 1
    return range_count


@inlined
def _find_best_gap(gaps: Records[_Gap], gap_count: int, required_cpus: int) -> int:
    best_index = 0
    for index in range(1, gap_count):
        size, best_size = gaps[index].size, gaps[best_index].size
        is_better = required_cpus <= size < best_size if best_size >= required_cpus else size > best_size
        if is_better or (size == best_size and gaps[index].first_cpu < gaps[best_index].first_cpu):
            best_index = index
    return best_index


@inlined
def _release_range(gaps: Records[_Gap], gap_count: int, first_cpu: int, size: int) -> int:
    """Add a gap, merge it with adjacent gaps, and return the new `gap_count`."""
    for index in range(gap_count - 1, -1, -1):
        if gaps[index].first_cpu + gaps[index].size == first_cpu or gaps[index].first_cpu == first_cpu + size:
            first_cpu, size = min(first_cpu, gaps[index].first_cpu), size + gaps[index].size
            gap_count -= 1
            gaps[index] = gaps[gap_count]
    gaps[gap_count].first_cpu, gaps[gap_count].size = first_cpu, size
    return gap_count + 1
