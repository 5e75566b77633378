"""A site's availability profile: its free CPUs over time, computed from requested times. Private to `resources`.

It is stored as the current free count (`site.free`) and the future changes. The changes are in descending order of
time, so that the nearest ones, which are inserted and removed most often, are at the end of the array.
"""

import numpy as np

from queuegym.batch.sorted_records import find_insertion_index
from queuegym.batch.state import NEVER, ProfileStep, SiteState
from queuegym.jit import Records, inlined


@inlined
def add_change(site: SiteState, steps: Records[ProfileStep], time: int, change: int) -> None:
    """Add `change` to the free CPU count from `time` on. `time` must be in the future."""
    count = site.step_count
    target_index = find_insertion_index(steps, count, time)
    if target_index < count and steps[target_index].time == time:
        steps[target_index].change += change
        if steps[target_index].change == 0:
            for index in range(target_index, count - 1):
                steps[np.uint64(index)] = steps[np.uint64(index + 1)]
            site.step_count = count - 1
        return
    for index in range(count, target_index, -1):
        steps[np.uint64(index)] = steps[np.uint64(index - 1)]
    steps[target_index].time = time
    steps[target_index].change = change
    site.step_count = count + 1


@inlined
def subtract_cpus(site: SiteState, steps: Records[ProfileStep], now: int, start: int, end: int, cpus: int) -> None:
    """Subtract `cpus`, which is negative for a release, from the free CPU count in [start, end)."""
    if cpus < 0:
        site.bottleneck_time = NEVER
    if end <= now:  # `apply_due_changes` has already applied both changes
        return
    if start <= now:
        site.free -= cpus
    else:
        add_change(site, steps, start, -cpus)
    add_change(site, steps, end, cpus)


@inlined
def apply_due_changes(site: SiteState, steps: Records[ProfileStep], now: int) -> None:
    """Remove the changes with time <= `now`, and add them to `site.free`."""
    while site.step_count > 0 and steps[site.step_count - 1].time <= now:
        site.step_count -= 1
        site.free += steps[site.step_count].change


@inlined
def is_free_until(site: SiteState, steps: Records[ProfileStep], end: int, cpus: int) -> bool:
    """Return whether at least `cpus` CPUs are free from the current time until `end`."""
    free = site.free
    if cpus > free or (cpus > site.bottleneck_free_cpus and end > site.bottleneck_time):
        return False
    for index in range(site.step_count - 1, -1, -1):
        if steps[index].time >= end:
            break
        free += steps[index].change
        if free < cpus:
            site.bottleneck_time, site.bottleneck_free_cpus = steps[index].time, free
            return False
    return True


@inlined
def find_earliest_gap(
    site: SiteState, steps: Records[ProfileStep], earliest: int, duration: int, cpus: int, reserved_start: int
) -> int:
    """Return the first time >= `earliest` from which `cpus` CPUs are free for `duration`, or NEVER.

    `reserved_start` is the start of the job's own reservation at this site, or NEVER. That reservation covers the
    job's CPUs from then on, so the search stops there and the caller need not release it first.
    """
    free, remaining, start = site.free, site.step_count, earliest
    while True:
        while free < cpus:
            if remaining == 0 or steps[np.uint64(remaining - 1)].time >= reserved_start:
                return reserved_start
            remaining -= 1
            free += steps[np.uint64(remaining)].change
            start = max(steps[np.uint64(remaining)].time, earliest)
        end = min(start + duration, reserved_start)
        while free >= cpus:
            if remaining == 0 or steps[np.uint64(remaining - 1)].time >= end:
                return min(start, reserved_start)
            remaining -= 1
            free += steps[np.uint64(remaining)].change


@inlined
def find_tightest_gap(
    site: SiteState, steps: Records[ProfileStep], now: int, duration: int, cpus: int
) -> tuple[float, int]:
    """Return (unused CPU-seconds, start) of the best-fit gap for `cpus` CPUs and `duration` seconds.

    A gap is a maximal interval with at least `cpus` free CPUs. The last gap is unbounded, so its waste is infinite.
    """
    time, free = now, site.free
    min_waste, best_start = np.inf, NEVER
    start, free_cpu_seconds = time if free >= cpus else NEVER, 0.0
    for index in range(site.step_count - 1, -1, -1):
        free_cpu_seconds += float(free) * (steps[index].time - time)
        time, free = steps[index].time, free + steps[index].change
        if free < cpus:
            waste = free_cpu_seconds - float(cpus) * duration
            if time - start >= duration and waste < min_waste:
                min_waste, best_start = waste, start
            start = NEVER
        elif start == NEVER:
            start, free_cpu_seconds = time, 0.0
    return min_waste, start if best_start == NEVER else best_start
