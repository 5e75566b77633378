"""The episode statistics of Stable-Baselines3's `Monitor`, for all the environments of a native vector environment."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from queuegym.envs.arguments import Seed
from queuegym.envs.layout import Observation
from queuegym.envs.sub_env import SubEnv
from queuegym.envs.vector import QueueVectorEnv


class EpisodeStatistics:
    """Per environment: the return and length of the current episode, and the records of the finished ones."""

    def __init__(self, num_envs: int) -> None:
        self.start_time = time.time()
        self.total_steps = np.zeros(num_envs, np.int64)
        self.episode_returns: list[list[float]] = [[] for _ in range(num_envs)]
        self.episode_lengths: list[list[int]] = [[] for _ in range(num_envs)]
        self.episode_times: list[list[float]] = [[] for _ in range(num_envs)]
        self._returns = np.zeros(num_envs)
        self._first_steps = np.zeros(num_envs, np.int64)  # total_steps when the current episode began

    def begin_episode(self, env_index: int) -> None:
        self._returns[env_index], self._first_steps[env_index] = 0.0, self.total_steps[env_index]

    def add_rewards(self, env_indices: int | slice, rewards: float | NDArray[np.float64]) -> None:
        """Count one step in each of the environments `env_indices`."""
        self._returns[env_indices] += rewards
        self.total_steps[env_indices] += 1

    def end_episode(self, env_index: int) -> dict[str, float]:
        """Record the current episode, and return the value of `info["episode"]`."""
        episode_return, elapsed = float(self._returns[env_index]), time.time() - self.start_time
        length = int(self.total_steps[env_index] - self._first_steps[env_index])
        self.episode_returns[env_index].append(episode_return)
        self.episode_lengths[env_index].append(length)
        self.episode_times[env_index].append(elapsed)
        return {"r": round(episode_return, 6), "l": length, "t": round(elapsed, 6)}


class MonitoredSubEnv(SubEnv):
    """One sub-environment, with the interface of a single environment inside a `Monitor`."""

    __slots__ = ("_statistics",)

    def __init__(self, vector_env: QueueVectorEnv, index: int, statistics: EpisodeStatistics) -> None:
        super().__init__(vector_env, index)
        self._statistics = statistics

    def reset(self, *, seed: Seed = None, options: dict[str, Any] | None = None) -> tuple[Observation, dict[str, Any]]:
        with self.simulator.lock:
            observation, info = super().reset(seed=seed, options=options)
            self._statistics.begin_episode(self._index)
        return observation, info

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        with self.simulator.lock:
            observation, reward, terminated, truncated, info = super().step(action)
            self._statistics.add_rewards(self._index, reward)
            if terminated or truncated:
                info["episode"] = self._statistics.end_episode(self._index)
        return observation, reward, terminated, truncated, info

    def get_total_steps(self) -> int:
        return int(self._statistics.total_steps[self._index])

    def get_episode_rewards(self) -> list[float]:
        return self._statistics.episode_returns[self._index]

    def get_episode_lengths(self) -> list[int]:
        return self._statistics.episode_lengths[self._index]

    def get_episode_times(self) -> list[float]:
        return self._statistics.episode_times[self._index]

    total_steps = property(get_total_steps)
    episode_returns = property(get_episode_rewards)
    episode_lengths = property(get_episode_lengths)
    episode_times = property(get_episode_times)
