"""Functions shared by all test packages."""

import os
import subprocess
import sys
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pandas as pd

import queuegym


def make_workload(cpus, *jobs):
    """Return a workload with one job per tuple of (submit, run, request, cpus[, user[, priority]])."""
    columns = ["submit", "run", "request", "cpus", "user", "priority"][: len(jobs[0])]
    return queuegym.load_workload(pd.DataFrame(jobs, columns=columns), cpus)


def write_swf(path, *jobs, header=""):
    """Write an SWF log for 8 CPUs with one 60-second job per tuple of (submit, cpus, partition)."""
    rows = (
        f"{job_id} {submit} 0 60 {cpus} -1 -1 {cpus} 60 -1 1 7 1 -1 1 {partition} -1 -1"
        for job_id, (submit, cpus, partition) in enumerate(jobs)
    )
    path.write_text(f"; MaxProcs: 8\n{header}" + "\n".join(rows))
    return path


def make_random_workload(seed, job_count=60, cpus=8, unit=1):
    """Return a small, heavily loaded workload with simultaneous events, and some jobs with run == request."""
    rng = np.random.default_rng(seed)
    request = rng.integers(1, 40, job_count)
    table = {
        "submit": rng.integers(0, 9, job_count).cumsum() * unit,
        "run": np.minimum(request, rng.integers(1, 40, job_count)) * unit,
        "request": request * unit,
        "cpus": np.minimum(cpus, rng.geometric(2.5 / max(cpus, 3), job_count)),
        "user": rng.integers(0, 4, job_count),
        "priority": rng.integers(0, 2, job_count),
    }
    return queuegym.load_workload(pd.DataFrame(table), cpus)


def simulate_start_times(workload, agent, **options):
    return queuegym.simulate(workload, agent, **options).jobs["start"].tolist()


def make_evaluation_env(workload, **options):
    """Return a reset Cluster-v0 or Grid-v0 whose episode is the entire workload."""
    name = "Grid" if "sites" in options or "home" in workload.jobs else "Cluster"
    env = gym.make(f"queuegym/{name}-v0", workload=workload, episode_jobs=None, **options)
    env.reset(seed=0)
    return env


class Step(NamedTuple):
    time: float
    observation: bytes
    mask: bytes
    action: int
    reward: float


def record_episode(env, agent, seed=0):
    """Run one episode through `env.step`, assert that every action is legal, and return the steps."""
    observation, info = env.reset(seed=seed)
    steps, terminated = [], False
    while not terminated:
        mask, action = env.unwrapped.action_masks(), agent.act(observation)
        assert mask[action]
        decision = info["time"], observation.tobytes(), mask.tobytes(), action
        observation, reward, terminated, truncated, info = env.step(action)
        assert not truncated
        steps.append(Step(*decision, reward))
        assert len(steps) < 2_000_000, "the episode did not terminate"
    return steps


def run_python(*arguments, **options):
    """Run Python in a subprocess. It inherits the environment, so it reuses this process's kernel cache."""
    environment = os.environ | options.pop("env", {})
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False, **options)


def run_command(*arguments, **options):
    return run_python("-m", "queuegym.scripts.main", *arguments, **options)


def assert_input_error(process, *fragments):
    """Assert that `process` exited with status 2 and wrote one error with all `fragments`, to stderr only."""
    assert process.returncode == 2, process.stderr
    assert "Traceback" not in process.stderr
    assert process.stderr.count("Error") == 1
    assert process.stdout == ""
    for fragment in fragments:
        assert fragment in process.stderr
