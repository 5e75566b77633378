"""The cost of `info["metrics"]` in 256 vector envs: the step time with it, relative to the step time without it."""

import time
from typing import Any

import gymnasium as gym
import numpy as np

from common import load_headline_workload

ENV_COUNT, ROUND_COUNT, STEP_COUNT = 256, 5, 2000


def measure_step_seconds(variants: list[Any]) -> list[float]:
    """Return the process CPU time per step of each of `variants`, interleaved over the same episodes."""
    actions, seconds = np.zeros(ENV_COUNT, np.int64), [0.0] * len(variants)
    for envs in variants:
        envs.reset(seed=0)
    for _ in range(STEP_COUNT // 50):
        for index, envs in enumerate(variants):
            start_time = time.process_time()
            for _ in range(50):
                envs.step(actions)
            seconds[index] += (time.process_time() - start_time) / STEP_COUNT
    return seconds


def main() -> None:
    for name, workload in (("Cluster-v0", load_headline_workload()), ("Mapping-v0", None), ("Preemptive-v0", None)):
        variants: list[Any] = [gym.make_vec(f"queuegym/{name}", ENV_COUNT, workload=workload) for _ in range(2)]
        variants[0]._add_metrics = lambda infos, terminated: infos
        before, after = np.min([measure_step_seconds(variants) for _ in range(ROUND_COUNT)], axis=0) * 1e6
        print(
            f"{name}: {before:.0f} µs without metrics, {after:.0f} µs with them, {after / before - 1:+.1%}", flush=True
        )


if __name__ == "__main__":
    main()
