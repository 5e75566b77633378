"""Stable-Baselines3's `VecEnv` on the native vector environment."""

from collections.abc import Iterable, Sequence
from typing import Any, Unpack

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import TimeLimit
from numpy.typing import NDArray
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from queuegym.envs.arguments import validate_seeds
from queuegym.envs.config import EnvOptions
from queuegym.envs.layout import Observation
from queuegym.envs.public_state import PublicState
from queuegym.envs.sb3_monitor import EpisodeStatistics, MonitoredSubEnv
from queuegym.envs.vector import QueueVectorEnv
from queuegym.errors import InputError


class Sb3VecEnvOptions(EnvOptions, total=False):
    """The keyword arguments of `make_sb3_vec_env`."""

    workload: object  # the accepted types depend on the environment
    max_episode_steps: int | None
    render_mode: str | None


def make_sb3_vec_env(
    env_id: str = "queuegym/Cluster-v0", num_envs: int = 64, **options: Unpack[Sb3VecEnvOptions]
) -> Sb3VecEnv:
    """Create a Stable-Baselines3 `VecEnv` that steps all its sub-environments in one compiled call.

    Args:
        env_id: The id of a queuegym environment.
        num_envs: The number of sub-environments.
        **options: The environment's arguments, such as `workload` and `window`, and `max_episode_steps`.

    Returns:
        The equivalent of a `DummyVecEnv` with a `Monitor` on each sub-environment.

    Raises:
        InputError: If `env_id` is not a queuegym environment, or the workload or an option is invalid.
    """
    envs = gym.make_vec(env_id, num_envs, autoreset_mode=AutoresetMode.DISABLED, **options)
    if not isinstance(envs, QueueVectorEnv):
        raise InputError(f"{env_id} is not a queuegym environment.")
    return Sb3VecEnv(envs)


class Sb3VecEnv(VecEnv):
    """The equivalent of a `DummyVecEnv` with a `Monitor` on each sub-environment."""

    def __init__(self, envs: QueueVectorEnv) -> None:
        self.envs, self.simulator = envs, envs.simulator
        self._statistics = EpisodeStatistics(envs.num_envs)
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)
        self.metadata = envs.single_metadata

    def reset(self) -> Observation:
        observations = np.empty((self.num_envs, self.envs.layout.observation_size), np.float32)
        with self.simulator.lock:
            for env_index, seed in enumerate(validate_seeds(self._seeds, self.num_envs)):
                env = self._get_sub_env(env_index)
                observations[env_index], self.reset_infos[env_index] = env.reset(
                    seed=seed, options=self._options[env_index]
                )
            self._reset_seeds()
            self._reset_options()
        if self.render_mode == "human":
            self.envs.render()
        return observations

    def step(self, actions: NDArray[Any]) -> VecEnvStepReturn:
        with self.simulator.lock:  # so that another thread cannot replace the actions between the two calls
            return super().step(actions)

    def step_async(self, actions: NDArray[Any]) -> None:
        with self.simulator.lock:
            self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        with self.simulator.lock:
            observations, rewards, terminated, truncated, vector_infos = self.envs.step(self._actions)
            self._statistics.add_rewards(slice(None), rewards)
            infos: list[dict[str, Any]] = [
                {"time": time, "masked_actions": masked_count, "TimeLimit.truncated": False}
                for time, masked_count in zip(
                    vector_infos["time"].tolist(), vector_infos["masked_actions"].tolist(), strict=True
                )
            ]
            dones = terminated | truncated
            done_indices = dones.nonzero()[0].tolist()
            for env_index in done_indices:
                infos[env_index]["episode"] = self._statistics.end_episode(env_index)
                infos[env_index]["terminal_observation"] = observations[env_index].copy()
                infos[env_index]["TimeLimit.truncated"] = not terminated[env_index]
                if terminated[env_index]:
                    infos[env_index]["metrics"] = _select_metrics(vector_infos["metrics"], env_index)
            if len(done_indices):
                times = vector_infos["time"]
                self.envs.autoreset(observations, times, keep_results=True)
            for env_index in done_indices:
                self.reset_infos[env_index] = {"time": times[env_index].item(), "masked_actions": 0}
                self._statistics.begin_episode(env_index)
        return observations, rewards.astype(np.float32), dones, infos

    def set_load(self, load: float | Sequence[float] | None) -> None:
        """Change the option `load` of all sub-environments, from their next episodes on."""
        self.envs.set_load(load)

    def action_masks(self) -> NDArray[np.bool_]:
        return self.envs.action_masks()

    def get_state(self, index: int) -> PublicState:
        """Return a snapshot of the jobs and sites of sub-environment `index`."""
        return self.envs.get_state(index)

    def close(self) -> None:
        self.envs.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self._get_sub_env(env_index), attr_name) for env_index in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        for env_index in self._get_indices(indices):
            self._get_sub_env(env_index).set_attribute(attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        if method_name in ("action_masks", "render") and indices is None and not args and not kwargs:
            return list(getattr(self.envs, method_name)())  # batched: MaskablePPO requests the masks at every step
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        """Return True for the wrappers emulated here: `Monitor`, and `TimeLimit` if there is a step limit."""
        emulated_classes = (Monitor, TimeLimit) if self.envs.max_episode_steps else (Monitor,)
        return [
            any(issubclass(wrapper, wrapper_class) for wrapper in emulated_classes) for _ in self._get_indices(indices)
        ]

    def get_images(self) -> Sequence[NDArray[np.uint8] | None]:
        return self.envs.render() if self.render_mode == "rgb_array" else [None] * self.num_envs

    def _get_indices(self, indices: VecEnvIndices) -> Iterable[int]:
        indices = int(indices) if isinstance(indices, np.integer) else indices
        return [self.envs.validate_index(index) for index in super()._get_indices(indices)]

    def _get_sub_env(self, env_index: int) -> MonitoredSubEnv:
        return MonitoredSubEnv(self.envs, env_index, self._statistics)


def _select_metrics(batched: dict[str, NDArray[Any]], env_index: int) -> dict[str, float]:
    """Return one sub-environment's metrics from Gymnasium's arrays, in which each name has a mask `_name`."""
    masks = {name: batched[f"_{name}"] for name in batched if f"_{name}" in batched}
    return {name: batched[name].item(env_index) for name, mask in masks.items() if mask[env_index]}
