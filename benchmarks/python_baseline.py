"""EASY and conservative backfilling in plain Python: the denominator of the speed ratios.

Both return the same start times as `queuegym.simulate`. They use only the standard library.
"""

from bisect import bisect_left, insort
from heapq import heappop, heappush
from math import inf
from typing import NamedTuple


class Job(NamedTuple):
    submit: int
    run: int
    request: int
    cpus: int


def find_reservation(running, free_cpus, required_cpus):
    """Return the earliest time with `required_cpus` free CPUs, and the number of further CPUs that are free then.

    `running` is a sorted list of (requested end time, CPU count).
    """
    start_time = None
    for end_time, cpus in running:
        if free_cpus >= required_cpus and end_time > start_time:
            break
        start_time = end_time
        free_cpus += cpus
    return start_time, free_cpus - required_cpus


def simulate_easy(cpu_count, jobs):
    """Return the start time of each of `jobs`, which are in submit order, under EASY backfilling."""
    submit_times = [job.submit for job in jobs] + [inf]
    start_times = [None] * len(jobs)
    waiting, running, completions = [], [], [(inf, None)]
    free_cpus, next_index = cpu_count, 0
    while waiting or next_index < len(jobs):
        now = min(submit_times[next_index], completions[0][0])
        while completions[0][0] == now:
            allocation = heappop(completions)[1]
            running.remove(allocation)
            free_cpus += allocation[1]
        while submit_times[next_index] == now:
            waiting.append((next_index, *jobs[next_index][1:]))
            next_index += 1

        reserved_time, spare_cpus = None, 0
        for entry in waiting.copy():
            index, run, request, cpus = entry
            if cpus > free_cpus:
                if reserved_time is None:
                    reserved_time, spare_cpus = find_reservation(running, free_cpus, cpus)
                continue
            if reserved_time is not None and now + request > reserved_time:
                if cpus > spare_cpus:
                    continue
                spare_cpus -= cpus
            waiting.remove(entry)
            start_times[index] = now
            free_cpus -= cpus
            insort(running, allocation := (now + request, cpus))
            heappush(completions, (now + run, allocation))
    return start_times


class Profile:
    """The free CPU count as a step function: `free_cpus[i]` applies from `times[i]` until `times[i + 1]`."""

    def __init__(self, cpu_count):
        self.times, self.free_cpus = [-inf, inf], [cpu_count, 0]

    def insert_breakpoint(self, time):
        """Return the index of `time`, inserting it if it is absent."""
        index = bisect_left(self.times, time)
        if self.times[index] != time:
            self.times.insert(index, time)
            self.free_cpus.insert(index, self.free_cpus[index - 1])
        return index

    def advance_to(self, now):
        index = self.insert_breakpoint(now)
        del self.times[:index], self.free_cpus[:index]

    def add_cpus(self, start_time, end_time, cpus):
        """Add `cpus`, which may be negative, to the free CPUs in [`start_time`, `end_time`)."""
        first_index, last_index = self.insert_breakpoint(start_time), self.insert_breakpoint(end_time)
        free_cpus = self.free_cpus
        for index in range(first_index, last_index):
            free_cpus[index] += cpus
        for index in (last_index, first_index):
            if index and free_cpus[index] == free_cpus[index - 1]:
                del self.times[index], free_cpus[index]

    def find_earliest_start(self, duration, cpus):
        end_time = inf
        for time, free_cpus in zip(self.times, self.free_cpus, strict=True):
            if time >= end_time:
                break
            if free_cpus < cpus:
                end_time = inf
            elif end_time == inf:
                end_time = time + duration
        return end_time - duration


def simulate_conservative(cpu_count, jobs):
    """Return the start time of each of `jobs`, which are in submit order, under conservative backfilling."""
    submit_times = [job.submit for job in jobs] + [inf]
    start_times = [None] * len(jobs)
    profile, completions, next_index = Profile(cpu_count), [(inf, None)], 0
    reservations = {}  # job index -> start time, in submit order

    def reserve_job(index):
        _, _, request, cpus = jobs[index]
        reservations[index] = start_time = profile.find_earliest_start(request, cpus)
        profile.add_cpus(start_time, start_time + request, -cpus)

    while reservations or next_index < len(jobs):
        now = min(submit_times[next_index], completions[0][0], *reservations.values())
        profile.advance_to(now)
        if completions[0][0] == now:
            while completions[0][0] == now:
                index = heappop(completions)[1]
                if (requested_end := start_times[index] + jobs[index].request) > now:
                    profile.add_cpus(now, requested_end, jobs[index].cpus)
            for index, start_time in reservations.items():
                profile.add_cpus(start_time, start_time + jobs[index].request, jobs[index].cpus)
                reserve_job(index)
        while submit_times[next_index] == now:
            reserve_job(next_index)
            next_index += 1
        for index in [index for index, start_time in reservations.items() if start_time == now]:
            start_times[index] = reservations.pop(index)
            heappush(completions, (now + jobs[index].run, index))
    return start_times


def convert_jobs(workload):
    """Return the jobs of a `queuegym.Workload` as a list of `Job`."""
    return [Job(*row) for row in workload.jobs[list(Job._fields)].to_numpy().tolist()]


SIMULATORS = {"easy": simulate_easy, "conservative": simulate_conservative}
