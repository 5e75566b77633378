"""The stepping speed with a custom objective and two custom features, relative to the built-in environment."""

import time
from typing import Any

import gymnasium as gym
import numpy as np

import queuegym

from common import load_headline_workload

ROUND_COUNT = 15


def get_weighted_wait(job: queuegym.FinishedJob) -> float:
    return job.wait * job.cpus / max(job.run, 10.0)


def is_serial(job: queuegym.WaitingJob) -> float:
    return float(job.cpus == 1)


def get_urgency(job: queuegym.WaitingJob) -> float:
    return job.wait / (job.wait + job.request)


def measure_step_seconds(env: Any, action: Any, step_count: int) -> float:
    """Return the process CPU time per call of `env.step`, in the same episodes each time."""
    env.reset(seed=0)
    start_time = time.process_time()
    for _ in range(step_count):
        if env.step(action)[2] is True:  # a vector environment resets itself
            env.reset()
    return (time.process_time() - start_time) / step_count


def main() -> None:
    workload = load_headline_workload()
    variants: list[dict[str, Any]] = [{}, {"objective": get_weighted_wait, "job_features": [is_serial, get_urgency]}]
    single_envs = [queuegym.ClusterEnv(workload, **options) for options in variants]
    vector_envs = [gym.make_vec("queuegym/Cluster-v0", 256, workload=workload, **options) for options in variants]
    cases: list[tuple[str, list[Any], Any, int]] = [
        ("env.step", single_envs, 0, 20_000),
        ("256 vector envs", vector_envs, np.zeros(256, np.int64), 500),
    ]
    for name, envs, action, step_count in cases:
        rounds = [[measure_step_seconds(env, action, step_count) for env in envs] for _ in range(ROUND_COUNT)]
        built_in, custom = np.min(rounds, axis=0) * 1e6
        print(f"{name}: {built_in:.2f} µs built in, {custom:.2f} µs custom, {built_in / custom:.0%} of the speed")


if __name__ == "__main__":
    main()
