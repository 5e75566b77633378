"""Measure each batch heuristic's `simulate` rate, relative to the plain-Python baseline's rate on KTH-SP2.

usage: python benchmarks/replays.py [AGENT ...]
"""

import sys

import queuegym
from queuegym.evaluation.problems import get_problem_spec
from queuegym.evaluation.registry import get_agent_specs, make_policy

from common import find_log_path, measure_baseline_rate, measure_min_seconds

LOGS = ("KTH-SP2", "HPC2N")
PLANNING_AGENTS = ("conservative", "esg", "bsg", "best-gap", "tabu")  # compared with plain-Python conservative


def score_saf(job):
    return job.request * job.cpus


def score_wfp3(job):
    return -((job.wait / job.request) ** 3) * job.cpus


def main():
    problem_spec = get_problem_spec("cluster")
    queuegym.register_agent("custom-saf", score_saf)
    queuegym.register_agent("custom-wfp3", score_wfp3)
    names = sys.argv[1:] or [name for name, spec in get_agent_specs(problem_spec).items() if spec.is_heuristic]
    logs = [queuegym.load_workload(find_log_path(name)) for name in LOGS]
    baseline_rates = {policy: measure_baseline_rate(logs[0], policy) for policy in ("easy", "conservative")}
    print("plain Python on KTH-SP2, jobs/s:", *(f"{name} {rate:,.0f}" for name, rate in baseline_rates.items()))
    for name in names:
        policy = make_policy(name, problem_spec)
        queuegym.simulate(logs[0][:100], policy)  # excludes compilation from the timing
        print(f"{name:16}", end="")
        for log in logs:
            seconds = measure_min_seconds(lambda log=log, agent=policy: queuegym.simulate(log, agent), time_limit=1)
            ratio = len(log) / seconds / baseline_rates["conservative" if name in PLANNING_AGENTS else "easy"]
            print(f"{seconds:9.3f} s {ratio:6.1f}x", end="", flush=True)
        print()


if __name__ == "__main__":
    main()
