"""The base class of the single environments."""

import sys
from collections.abc import Sequence
from operator import index
from typing import Any, ClassVar, cast

import gymnasium as gym
import numba
import numpy as np
from numpy.typing import NDArray

from queuegym.envs.arguments import Seed, validate_action, validate_seed
from queuegym.envs.config import EnvConfig
from queuegym.envs.layout import Layout, Observation
from queuegym.envs.public_state import PublicState
from queuegym.envs.renderer import RENDER_METADATA, Renderer
from queuegym.envs.simulator import BatchedSimulator
from queuegym.errors import InputError
from queuegym.protocols import Result

_FLOAT32 = np.dtype(np.float32)
# A compiled step holds the GIL throughout, so no other thread can run during it.
_STEP_IS_ATOMIC = not numba.config.DISABLE_JIT and sys._is_gil_enabled()


class QueueEnv[ConfigT: EnvConfig = EnvConfig, ResultT: Result = Result](gym.Env[Observation, Any]):
    """The base class of the single environments. A subclass sets `simulator_class`.

    Args:
        workload: The source of the jobs or tasks, which is passed to `simulator_class`.
        render_mode: "human", "rgb_array", "ansi" or None.
        **options: The fields of `simulator_class.config_class`.
    """

    metadata: dict[str, Any] = RENDER_METADATA
    simulator_class: ClassVar[type[BatchedSimulator]]

    def __init__(self, workload: object = None, *, render_mode: str | None = None, **options: Any) -> None:
        self.simulator = self.simulator_class(1, workload, self.simulator_class.config_class(**options))
        self.observation_space, self.action_space = self.simulator.make_spaces()
        self.metadata, self.render_mode = dict(self.metadata), render_mode
        self._renderer = Renderer(self.simulator, render_mode, self.metadata)
        if render_mode == "human":
            self._renderer.attach_to_env(self)
        self._cache_attributes()

    @property
    def config(self) -> ConfigT:
        """The validated options."""
        return cast(ConfigT, self.simulator.config)

    @property
    def layout(self) -> Layout:
        """The names of the observation's features and of the actions."""
        return self.simulator.layout

    def reset(self, *, seed: Seed = None, options: dict[str, Any] | None = None) -> tuple[Observation, dict[str, Any]]:
        """Start a new episode.

        Args:
            seed: Seeds `np_random`, from which the episode is sampled.
            options: For environments on a log, `{"first_job": n}` starts the episode at the job with index n.

        Returns:
            The first observation, and an info dict with "time" and "masked_actions".

        Raises:
            InputError: If `seed` or `options` is invalid.
        """
        observation = np.empty(self._observation_size, np.float32)
        with self._lock:
            super().reset(seed=validate_seed(seed))
            time = self.simulator.reset(0, self.np_random, options, observation)
        return observation, {"time": time, "masked_actions": 0}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Apply `action`, and advance to the next decision point.

        Args:
            action: An integer in the action space. A masked action is replaced with a legal one, and counted.

        Returns:
            Gymnasium's observation, reward, terminated, truncated and info. info has "time" and "masked_actions",
            and at termination "metrics", which equals `result().metrics`.

        Raises:
            TypeError: If `action` is not an integer.
            ValueError: If `action` is outside the action space.
            gymnasium.error.ResetNeeded: If no episode is running.
        """
        observation = np.empty(self._observation_size, _FLOAT32)
        try:
            action = index(action)
            # CPython switches threads only at calls and loops, so none may come between this test and the kernel call.
            if _STEP_IS_ATOMIC and not self._lock.depth:
                reward, terminated, time, masked_actions = self._step.unchecked(self._views[0], action, observation)
            else:
                with self._lock:
                    reward, terminated, time, masked_actions = self._step.unchecked(self._views[0], action, observation)
        except TypeError, ValueError, OverflowError:
            validate_action(action, self.layout.action_count)  # formats the message, which the kernel cannot do
            raise
        info: dict[str, Any] = {"time": time, "masked_actions": masked_actions}
        if terminated:
            info["metrics"] = self.simulator.capture_metrics(0)
        return observation, reward, terminated, False, info

    def set_load(self, load: float | Sequence[float] | None) -> None:
        """Change the option `load`, from the next episode on.

        Args:
            load: A factor on the arrival rate, a range `(low, high)` from which each episode draws one, or None.

        Raises:
            InputError: If `load` is invalid, or the environment has no such option.
        """
        self.simulator.set_load(load)

    def action_masks(self) -> NDArray[np.bool_]:
        """Return a bool array that is true for each legal action."""
        episode = self.simulator.get_episode(0) if self._lock.depth else self._views[0]  # get_episode checks the lock
        mask: NDArray[np.bool_] = episode.mask.copy()
        return mask

    def get_state(self) -> PublicState:
        """Take a snapshot of the jobs and sites. It has no future arrival, and no run time of an unfinished job.

        Returns:
            Read-only tables that later steps and resets do not change.

        Raises:
            gymnasium.error.ResetNeeded: If the environment has not been reset.
        """
        return self.simulator.capture_state(0)

    def result(self) -> ResultT:
        """Build the result of the terminated episode.

        Returns:
            The schedule and its metrics.

        Raises:
            RuntimeError: If the episode has not terminated.
        """
        return cast(ResultT, self.simulator.get_result(0))

    def render(self) -> Any:
        """Return an RGB array for "rgb_array", a string for "ansi", and None for the other render modes."""
        return self._renderer.render_frames()[0]

    def close(self) -> None:
        """Close the window of the "human" render mode."""
        self._renderer.close()

    def _cache_attributes(self) -> None:
        """Cache the attributes that `step` reads. They are not pickled."""
        self._observation_size = self.simulator.layout.observation_size
        self._views, self._lock = self.simulator.episode_views, self.simulator.lock
        self._step = self.simulator.kernels.step

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_views", "_step", "_lock")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._cache_attributes()


def get_simulator(env: Any) -> BatchedSimulator:
    """Return the simulator of a single, vector or Stable-Baselines3 environment, which may be wrapped."""
    simulator = getattr(getattr(env, "unwrapped", None), "simulator", None)
    if not isinstance(simulator, BatchedSimulator):
        raise InputError(f"{env!r} is not a queuegym environment. Create one with gym.make or gym.make_vec.")
    return simulator
