"""The time of `fork` with 100 jobs present, early in a short log and late in a long one."""

import time

import numpy as np

import queuegym

PRESENT_JOB_COUNT = 100
ROUND_COUNT = 30
FORK_COUNT = 1000


def make_parent(job_count: int) -> queuegym.ClusterEnv:
    """Return an environment in the second half of its log, with PRESENT_JOB_COUNT running and waiting jobs."""
    env = queuegym.ClusterEnv(queuegym.generate_workload(job_count), episode_jobs=None)
    observation, _ = env.reset(seed=0)
    agent, middle_time = queuegym.make_agent("easy", env), env.simulator.scenario.trace["submit"][job_count // 2]
    while True:
        observation, _, _, _, info = env.step(agent.act(observation))
        if info["time"] >= middle_time:
            break
    while len((state := env.get_state()).waiting) + len(state.running) < PRESENT_JOB_COUNT:
        env.step(len(env.action_masks()) - 1)  # pass, so that the queue grows
    return env


def measure_fork_seconds(env: queuegym.ClusterEnv) -> float:
    """Return the process CPU time per fork, including its deallocation."""
    start_time = time.process_time()
    for seed in range(FORK_COUNT):
        env.fork(seed)
    return (time.process_time() - start_time) / FORK_COUNT


def main() -> None:
    envs = {job_count: make_parent(job_count) for job_count in (1_000, 200_000)}
    rounds = [[measure_fork_seconds(env) for env in envs.values()] for _ in range(ROUND_COUNT)]
    for (job_count, env), seconds in zip(envs.items(), np.transpose(rounds), strict=True):
        state = env.get_state()
        print(
            f"{job_count:,} jobs in the log, {len(state.waiting) + len(state.running)} present: "
            f"minimum {seconds.min() * 1e6:.1f} µs, median {np.median(seconds) * 1e6:.1f} µs"
        )


if __name__ == "__main__":
    main()
