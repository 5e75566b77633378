"""The time of `reset` with a warm start, relative to a cold one. The two alternate in one run."""

import time

import queuegym

from common import load_headline_workload

RESET_COUNT, ROUND_COUNT = 1000, 7


def measure_reset_seconds(env: queuegym.ClusterEnv) -> float:
    env.reset(seed=0)
    start_time = time.process_time()
    for _ in range(RESET_COUNT):
        env.reset()
    return (time.process_time() - start_time) / RESET_COUNT


if __name__ == "__main__":
    for workload in (load_headline_workload(), queuegym.generate_workload(200_000, load=0.9)):
        for episode_jobs in (128, 1024):
            envs = [queuegym.ClusterEnv(workload, episode_jobs=episode_jobs, warm_start=warm) for warm in (False, True)]
            rounds = [list(map(measure_reset_seconds, envs)) for _ in range(ROUND_COUNT)]
            cold_seconds, warm_seconds = map(min, zip(*rounds, strict=True))
            print(
                f"{workload.name}, {len(workload):,} jobs, episode_jobs={episode_jobs}: "
                f"cold {cold_seconds * 1e6:.0f} µs, warm {warm_seconds * 1e6:.0f} µs, "
                f"ratio {warm_seconds / cold_seconds:.2f}"
            )
