"""Plain-Python reference implementations of the batch heuristics. They share no code with queuegym."""

import math

import numpy as np

SCORES = {
    "fcfs": lambda job, now, usage: 0,
    "lcfs": lambda job, now, usage: -job.submit,
    "sjf": lambda job, now, usage: job.request,
    "ljf": lambda job, now, usage: -job.request,
    "smallest-first": lambda job, now, usage: job.cpus,
    "edf": lambda job, now, usage: job.submit + 2 * job.request,
    "fairshare": lambda job, now, usage: usage,
    "pbs-pro": lambda job, now, usage: (-job.priority, usage),
    "saf": lambda job, now, usage: job.request * job.cpus,
    "wfp3": lambda job, now, usage: -(((now - job.submit) / job.request) ** 3) * job.cpus,
    "unicep": lambda job, now, usage: -(now - job.submit) / (math.log2(job.cpus + 1) * job.request),
    "f1": lambda job, now, usage: math.log10(job.request) * job.cpus + 870 * math.log10(max(job.elapsed, 1)),
    "f2": lambda job, now, usage: math.sqrt(job.request) * job.cpus + 25_600 * math.log10(max(job.elapsed, 1)),
    "f3": lambda job, now, usage: job.request * job.cpus + 6_860_000 * math.log10(max(job.elapsed, 1)),
    "f4": lambda job, now, usage: job.request * math.sqrt(job.cpus) + 530_000 * math.log10(max(job.elapsed, 1)),
}


class ReferenceSimulator:
    """Calls `policy(simulator)` at every arrival and completion."""

    def __init__(self, workload):
        origin = min([*workload.history["submit"], *workload.jobs["submit"]])
        self.cpus = workload.cpus
        self.jobs = list(workload.jobs.assign(elapsed=workload.jobs["submit"] - origin).itertuples())
        self.queue, self.running, self.finished, self.starts = [], [], [], {}
        self.now, self.arrivals = -1, []

    def run(self, policy):
        while len(self.starts) < len(self.jobs):
            times = [job.submit for job in self.jobs] + [self.get_end_time(job) for job in self.running]
            self.now = min(time for time in times if time > self.now)
            self.finished += [job for job in self.running if self.get_end_time(job) == self.now]
            self.running = [job for job in self.running if self.get_end_time(job) > self.now]
            self.arrivals = [job for job in self.jobs if job.submit == self.now]
            self.queue += self.arrivals
            policy(self)
        return [self.starts[job] for job in self.jobs]

    def get_end_time(self, job):
        return self.starts[job] + job.run

    @property
    def free_cpus(self):
        return self.cpus - sum(job.cpus for job in self.running)

    def start_job(self, job):
        self.queue.remove(job)
        self.running.append(job)
        self.starts[job] = self.now

    def compute_usage(self, user):
        user_jobs = (job for job in self.finished if job.user == user)
        return sum(job.run * job.cpus * 0.5 ** ((self.now - self.get_end_time(job)) / (72 * 3600)) for job in user_jobs)

    def sort_queue(self, order, limit):
        starving_jobs = [job for job in self.queue if self.now - job.submit > limit]
        other_jobs = [job for job in self.queue if job not in starving_jobs]
        return starving_jobs + sorted(
            other_jobs, key=lambda job: SCORES[order](job, self.now, self.compute_usage(job.user))
        )


def make_blocking_policy(order, limit=math.inf):
    def policy(simulator):
        for job in simulator.sort_queue(order, limit):
            if job.cpus > simulator.free_cpus:
                break
            simulator.start_job(job)

    return policy


def make_backfilling_policy(
    order, limit=math.inf, holds_head=lambda simulator, job: True, sjbf=False, get_duration=lambda job: job.request
):
    def policy(simulator):
        queue = simulator.sort_queue(order, limit)
        while queue and queue[0].cpus <= simulator.free_cpus:
            simulator.start_job(queue.pop(0))
        shadow_time, extra_cpus = math.inf, 0
        if queue and holds_head(simulator, queue[0]):
            ends = {job: simulator.starts[job] + get_duration(job) for job in simulator.running}
            free_cpus_by_time = {
                time: simulator.free_cpus + sum(job.cpus for job in ends if ends[job] <= time) for time in ends.values()
            }
            shadow_time = min(time for time, free_cpus in free_cpus_by_time.items() if free_cpus >= queue[0].cpus)
            extra_cpus = free_cpus_by_time[shadow_time] - queue[0].cpus
        for job in sorted(queue[1:], key=get_duration) if sjbf else queue[1:]:
            ends_after_shadow_time = simulator.now + get_duration(job) > shadow_time
            if job.cpus <= simulator.free_cpus and (not ends_after_shadow_time or job.cpus <= extra_cpus):
                extra_cpus -= job.cpus * ends_after_shadow_time
                simulator.start_job(job)

    return policy


def make_first_fit_policy(order, limit=math.inf):
    return make_backfilling_policy(order, limit, holds_head=lambda simulator, job: simulator.now - job.submit > limit)


def make_easy_plus_plus_policy():
    predictions = {}

    def policy(simulator):
        for job in simulator.arrivals:
            last_run_times = [finished_job.run for finished_job in simulator.finished if finished_job.user == job.user][
                -2:
            ]
            predictions[job] = min(job.request, sum(last_run_times) // 2) if len(last_run_times) == 2 else job.request
        for job in simulator.running:
            if simulator.starts[job] + predictions[job] <= simulator.now:
                predictions[job] = job.request
        make_backfilling_policy("fcfs", sjbf=True, get_duration=predictions.get)(simulator)

    return policy


def compress_plan(simulator, order):
    """Return the start time of each job in `order`, relative to now, and the free CPUs in each second."""
    free_cpus = np.full(sum(job.request for job in simulator.running + simulator.queue) + 1, simulator.cpus)
    for job in simulator.running:
        free_cpus[: simulator.starts[job] + job.request - simulator.now] -= job.cpus
    starts, start_time = {}, 0
    for job in order:
        while free_cpus[start_time : start_time + job.request].min() < job.cpus:
            start_time += 1
        free_cpus[start_time : start_time + job.request] -= job.cpus
        starts[job] = start_time
    return starts, free_cpus


def insert_job_in_gap(simulator, order, job, best_fit=False):
    starts, free_cpus = compress_plan(simulator, order)
    gaps = np.flatnonzero(np.diff(np.r_[False, free_cpus >= job.cpus, False])).reshape(-1, 2)
    *bounded_gaps, last_gap = [(gap_start, end) for gap_start, end in gaps if end - gap_start >= job.request]
    start_time, _ = min(bounded_gaps, key=lambda gap: free_cpus[slice(*gap)].sum() if best_fit else 0, default=last_gap)
    return sorted([*order, job], key=lambda planned: starts.get(planned, start_time))


def make_planning_policy(best_fit=False, draw_integer=None, max_draws=100):
    """Return a plan-based policy, with tabu search if `draw_integer` is given."""
    order, last_search_time = [], -math.inf

    def compute_costs(simulator, order):
        waits = [
            (simulator.now + start_time - job.submit, job.request)
            for job, start_time in compress_plan(simulator, order)[0].items()
        ]
        return np.sum([(wait, wait + request, (wait + request) / request) for wait, request in waits], axis=0)

    def policy(simulator):
        nonlocal order, last_search_time
        for job in simulator.arrivals:
            order = insert_job_in_gap(simulator, order, job, best_fit)
        if draw_integer and len(order) >= 2 and simulator.now - last_search_time >= 300:
            last_search_time, sampled_jobs = simulator.now, []
            while len(sampled_jobs) < min(4 * len(order), max_draws):
                job = order[draw_integer(len(order))]
                if job not in sampled_jobs[-min(10, len(order) - 1) :]:
                    sampled_jobs.append(job)
                    candidate_order = insert_job_in_gap(simulator, [other for other in order if other != job], job)
                    old_costs, new_costs = compute_costs(simulator, order), compute_costs(simulator, candidate_order)
                    order = (
                        candidate_order if ((old_costs - new_costs) / np.maximum(old_costs, 1)).sum() > 1e-9 else order
                    )
        while order and order[0].cpus <= simulator.free_cpus:
            simulator.start_job(order.pop(0))

    return policy
