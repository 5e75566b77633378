"""Grid-v0: local time and prices in observations and rewards."""

import gymnasium as gym
import numpy as np
import pytest

import queuegym
from queuegym import InputError, Site
from queuegym.units import HOUR

from helpers import make_random_workload, record_episode
from problems.grid import SITES, make_grid


@pytest.mark.parametrize(
    ("zone", "day", "submit", "hours", "peak_hours"),
    [
        ("UTC", "2024-01-01", 7 * HOUR, 1, 0),
        ("UTC", "2024-01-01", 8 * HOUR, 15, 15),
        ("UTC", "2024-01-01", 23 * HOUR, 9, 0),
        ("Asia/Kolkata", "2024-01-01", 2 * HOUR, 1, 0.5),  # 07:30 to 08:30
        ("Europe/Berlin", "2024-03-30", 22 * HOUR, 9, 1),  # 23:00 to 09:00, across the start of daylight saving time
        ("Europe/Berlin", "2024-10-26", 21 * HOUR, 10, 0),  # 23:00 to 08:00, across its end
    ],
)
def test_cost_and_reward_use_local_peak_hours(zone, day, submit, hours, peak_hours):
    site = Site("a", 1, timezone=zone, peak_price=101, off_peak_price=1)
    env = gym.make(
        "queuegym/Grid-v0", workload=make_grid([site], (submit, hours * HOUR, 1, 0), day=day), objective="cost"
    )
    rewards = sum(step.reward for step in record_episode(env, queuegym.make_agent("fcfs", env)))
    assert -rewards == env.unwrapped.result().metrics["cost"] == hours + 100 * peak_hours


def test_observation_follows_the_daylight_saving_transition():
    site = Site("a", 1, timezone="Europe/Berlin", peak_price=4, off_peak_price=1)
    times = (7 * HOUR - 1, 7 * HOUR, 22 * HOUR - 1, 22 * HOUR, 30 * HOUR - 1, 30 * HOUR)
    env = gym.make("queuegym/Grid-v0", workload=make_grid([site], *((t, 1, 1, 0) for t in times), day="2024-03-30"))
    steps = record_episode(env, queuegym.make_agent("fcfs", env))
    site_features = env.unwrapped.layout.view(np.array([np.frombuffer(step.observation, "f4") for step in steps]))[
        "sites"
    ][:, 0]
    assert site_features["is_peak"].tolist() == [0, 1, 1, 0, 0, 1]
    assert site_features["price"].tolist() == [0.25, 1, 1, 0.25, 0.25, 1]


def test_cluster_env_rejects_a_grid_workload():
    with pytest.raises(InputError, match="Grid-v0"):
        gym.make("queuegym/Cluster-v0", workload=queuegym.load_grid(make_random_workload(0), SITES))
