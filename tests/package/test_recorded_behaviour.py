"""Every agent's schedule and every environment's seeded episodes match the recorded hashes.

After an intended change, record them again: `python tests/package/test_recorded_behaviour.py`.
"""

import hashlib
import json
from functools import cache, partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import queuegym

RECORD_FILE = Path(__file__).parents[1] / "data" / "recorded_behaviour.json"
GENERATORS = {
    "cluster": partial(queuegym.generate_workload, 400, load=1.1, seed=3),
    "grid": partial(queuegym.generate_grid, 400, seed=3),
    "mapping": partial(queuegym.generate_etc, "s_hihi", 48, 4, seed=3),
    "preemptive": partial(queuegym.generate_tasks, 300, seed=3),
}
ENV_CASES = [
    ("Cluster-v0", {"episode_jobs": 100}),
    ("Cluster-v0", {"episode_jobs": 100, "window": 2, "reservation_depth": 1, "objective": "resource_usage"}),
    ("Cluster-v0", {"episode_jobs": 100, "split": "test", "objective": {"slowdown": 1, "max_wait": 0.01}}),
    ("ClusterAssisted-v0", {}),
    ("Grid-v0", {"episode_jobs": 100, "objective": "cost"}),
    ("Grid-v0", {"episode_jobs": 100, "confined": True}),
    ("Mapping-v0", {}),
    ("Mapping-v0", {"mode": "immediate", "objective": "flow_time", "shaped": True}),
    ("Preemptive-v0", {"episode_jobs": 100, "checkpoint_cost": 30}),
    ("Preemptive-v0", {"episode_jobs": 100, "assisted": True}),
]


def hash_values(values):
    """Round to five decimals or float32, so that last-bit differences between math libraries do not change the hash."""
    return hashlib.sha256((np.round(np.asarray(values, float), 5).astype(np.float32) + 0).tobytes()).hexdigest()[:16]


@cache
def generate_problem(problem_name):
    return GENERATORS[problem_name]()


def hash_schedule(problem_name, agent):
    jobs = queuegym.simulate(generate_problem(problem_name), agent, env=problem_name).jobs
    return hash_values(jobs.filter(["start", "end", "site", "machine"]).astype(float).fillna(-1))


def hash_episodes(env_name, options):
    """Hash 1,500 steps of seeded random legal actions, with the resets between them."""
    env, rng, values = gym.make(f"queuegym/{env_name}", **options), np.random.default_rng(0), []
    observation, info = env.reset(seed=1)
    for _ in range(1500):
        mask = env.unwrapped.action_masks()
        values += [observation, mask, [info["time"]]]
        observation, reward, terminated, _, info = env.step(rng.choice(mask.nonzero()[0]))
        values.append([reward, terminated])
        if terminated:
            observation, info = env.reset()
    return hash_values(np.concatenate(values))


def list_cases():
    schedules = {
        f"{name} {agent}": partial(hash_schedule, name, str(agent))
        for name in GENERATORS
        for agent in queuegym.list_agents(name)
    }
    return schedules | {f"{name} {options}": partial(hash_episodes, name, options) for name, options in ENV_CASES}


@pytest.mark.parametrize("case", json.loads(RECORD_FILE.read_text()) if RECORD_FILE.exists() else ["missing file"])
def test_hash_equals_recorded_hash(case):
    assert list_cases()[case]() == json.loads(RECORD_FILE.read_text())[case]


if __name__ == "__main__":
    RECORD_FILE.write_text(json.dumps({case: compute() for case, compute in list_cases().items()}, indent=2) + "\n")
