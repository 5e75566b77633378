"""The base class of the vector environments, which step all sub-environments in one compiled call."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, cast

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from queuegym.envs.arguments import Seeds, validate_actions, validate_reset_mask, validate_seeds
from queuegym.envs.config import EnvConfig
from queuegym.envs.layout import Layout, Observation
from queuegym.envs.public_state import PublicState
from queuegym.envs.renderer import RENDER_METADATA, Renderer
from queuegym.envs.simulator import NOT_RESET, RUNNING, TERMINATED, BatchedSimulator
from queuegym.envs.sub_env import SubEnv
from queuegym.envs.threads import run_in_threads
from queuegym.errors import validate_integer
from queuegym.protocols import Result

MAX_ENVS = 65_536

type BoolArray = NDArray[np.bool_]


class QueueVectorEnv[ConfigT: EnvConfig = EnvConfig, ResultT: Result = Result](
    VectorEnv[Observation, NDArray[np.int64], NDArray[Any]]
):
    """The base class of the vector environments, equivalent to a `SyncVectorEnv` of single environments.

    A subclass sets `simulator_class`.

    Args:
        num_envs: The number of sub-environments, at most 65,536.
        workload: The source of the jobs or tasks, as for the single environment.
        autoreset_mode: When a sub-environment is reset after its episode ends.
        max_episode_steps: The step count at which an episode is truncated, or None for no limit.
        render_mode: "human", "rgb_array", "ansi" or None.
        **options: The options of the single environment.

    Raises:
        InputError: If the workload or an option is invalid.
    """

    simulator_class: ClassVar[type[BatchedSimulator]]
    # True until __init__ completes, so that Gymnasium 1.2 does not call close() on an instance whose __init__ raised.
    closed = True

    def __init__(
        self,
        num_envs: int = 1,
        workload: object = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        self.num_envs = validate_integer("num_envs", num_envs, 1, MAX_ENVS)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.single_metadata = dict(RENDER_METADATA)
        self.metadata = {**RENDER_METADATA, "autoreset_mode": self.autoreset_mode}
        self.simulator = self.simulator_class(self.num_envs, workload, self.simulator_class.config_class(**options))
        self.single_observation_space, self.single_action_space = self.simulator.make_spaces()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.max_episode_steps = (
            None if max_episode_steps is None else validate_integer("max_episode_steps", max_episode_steps, 1)
        )
        self._step_counts = np.zeros(num_envs, np.int64)
        self._env_indices = np.arange(self.num_envs)
        self._ended = np.zeros(num_envs, np.bool_)
        self._final_results: dict[int, Callable[[], Result]] = {}  # of the episodes that the last step autoreset
        self.sub_env_attributes: list[dict[str, Any]] = [{} for _ in range(num_envs)]  # each SubEnv's __dict__
        self.render_mode, self.renderer = render_mode, Renderer(self.simulator, render_mode, self.metadata)
        if render_mode == "human":
            self.renderer.attach_to_env(self)
        self.closed = False

    @property
    def config(self) -> ConfigT:
        """The validated options."""
        return cast(ConfigT, self.simulator.config)

    @property
    def layout(self) -> Layout:
        """The names of the observation's features and of the actions."""
        return self.simulator.layout

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[np.random.Generator, ...]:  # type: ignore[override]
        """The random number generator of each environment."""
        return self.get_attr("np_random")

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        """The seed of each environment."""
        return self.get_attr("np_random_seed")

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Observation, dict[str, Any]]:
        """Start new episodes.

        Args:
            seed: One seed per sub-environment, or an integer, which gives sub-environment i the seed `seed + i`.
            options: The reset options of the single environment. The bool array `options["reset_mask"]` selects the
                sub-environments to reset; the default is all.

        Returns:
            The observations and the infos.

        Raises:
            InputError: If `seed` or `options` is invalid.
        """
        seeds, options = validate_seeds(seed, self.num_envs), dict(options or {})
        reset_mask = validate_reset_mask(options.pop("reset_mask", np.ones(self.num_envs, np.bool_)), self.num_envs)
        observations, times = self._allocate_outputs()
        with self.simulator.lock:
            if (self.simulator.episodes.progress["status"][~reset_mask] == NOT_RESET).any():
                raise ResetNeeded("reset_mask excludes an environment that was never reset. Call reset() first.")
            for env_index, observation in enumerate(observations):
                if reset_mask[env_index]:
                    times[env_index] = self.reset_sub_env(env_index, observation, seeds[env_index], options)
                else:
                    times[env_index] = self.simulator.kernels.observe(
                        self.simulator.get_episode(env_index), observation
                    )
            return observations, _mask_infos(self._build_infos(times), reset_mask)

    def reset_sub_env(
        self, env_index: int, observation: Observation, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> float:
        """Reset one environment, write `observation` and return the time. The caller must hold `simulator.lock`."""
        sub_env = SubEnv(self, env_index)
        gym.Env.reset(sub_env, seed=seed)  # seeds np_random
        time = self.simulator.reset(env_index, sub_env.np_random, options, observation)
        self._step_counts[env_index], self._ended[env_index] = 0, False
        self._final_results.pop(env_index, None)
        return time

    def autoreset(self, observations: Observation, times: NDArray[Any], keep_results: bool) -> None:
        """Reset the sub-environments whose episodes have ended, and write their observations and times.

        With `keep_results`, `result` returns those of the terminated episodes until the next step.
        """
        simulator, env_indices = self.simulator, self._ended.nonzero()[0]
        has_result = (simulator.episodes.progress["status"][env_indices, 0] == TERMINATED) & keep_results
        results = {index: simulator.capture_result(index) for index in env_indices[has_result].tolist()}
        if (source := simulator.get_reset_source()) is None:
            for env_index in env_indices.tolist():
                times[env_index] = self.reset_sub_env(env_index, observations[env_index])
        else:
            rngs = [SubEnv(self, env_index).np_random for env_index in env_indices.tolist()]
            simulator.reset_in_kernel(env_indices, rngs, source)
            actions, rewards = np.full(self.num_envs, self.layout.action_count - 1), np.empty(self.num_envs)
            simulator.kernels.step_all.unchecked(
                simulator.episodes, env_indices, actions, observations, rewards, times, 0, len(env_indices)
            )
            simulator.episodes.progress[env_indices] = (RUNNING, 0)
            self._step_counts[env_indices], self._ended[env_indices] = 0, False
        self._final_results |= results

    def set_load(self, load: float | Sequence[float] | None) -> None:
        """Change the option `load` of all sub-environments, from their next episodes on."""
        self.simulator.set_load(load)

    def step(self, actions: Any) -> tuple[Observation, NDArray[np.float64], BoolArray, BoolArray, dict[str, Any]]:
        """Apply one action per sub-environment.

        Args:
            actions: An integer array of shape (num_envs,).

        Returns:
            Gymnasium's observations, rewards, terminations, truncations and infos.

        Raises:
            TypeError: If `actions` does not have an integer dtype.
            ValueError: If its shape is wrong, or an action is outside the action space.
            gymnasium.error.ResetNeeded: If a sub-environment needs a reset.
        """
        actions = validate_actions(actions, self.num_envs, self.layout.action_count)
        with self.simulator.lock:
            return self._step_all(actions)

    def step_sub_env(self, env_index: int, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Step one environment as a single environment would, without autoreset."""
        observation = np.empty(self.layout.observation_size, np.float32)
        with self.simulator.lock:
            episode = self.simulator.get_episode(env_index)
            reward, terminated, time, masked_actions = self.simulator.kernels.step(episode, action, observation)
            self._final_results.pop(env_index, None)
            self._step_counts[env_index] += 1
            truncated = bool(self._find_truncated()[env_index])
            self._ended[env_index] = terminated or truncated
            info: dict[str, Any] = {"time": time, "masked_actions": masked_actions}
            if terminated:
                info["metrics"] = self.simulator.compute_metrics(env_index)
        return observation, reward, terminated, truncated, info

    def action_masks(self) -> BoolArray:
        """Return a bool array of shape (num_envs, action_count) that is true for each legal action."""
        with self.simulator.lock:
            masks: BoolArray = self.simulator.episodes.mask.copy()
        return masks

    def get_state(self, index: int) -> PublicState:
        """Take a snapshot of the jobs and sites of one sub-environment, which matches its latest observation.

        Args:
            index: The index of the sub-environment.

        Returns:
            Read-only tables that later steps and resets do not change.

        Raises:
            IndexError: If `index` is out of range.
            gymnasium.error.ResetNeeded: If the sub-environment has not been reset.
        """
        return self.simulator.capture_state(self.validate_index(index))

    def result(self, index: int) -> ResultT:
        """Build the result of the episode that the last step terminated in one sub-environment.

        Args:
            index: The index of the sub-environment.

        Returns:
            The schedule and its metrics.

        Raises:
            IndexError: If `index` is out of range.
            RuntimeError: If the episode has not terminated.
        """
        env_index = self.validate_index(index)
        with self.simulator.lock:
            build_result = self._final_results.get(env_index) or self.simulator.capture_result(env_index)
        return cast(ResultT, build_result())

    def validate_index(self, index: int) -> int:
        """Return `index` in [0, num_envs). A negative index counts from the end."""
        if not -self.num_envs <= index < self.num_envs:
            raise IndexError(f"index must be in [{-self.num_envs}, {self.num_envs}), got {index}.")
        return range(self.num_envs)[index]

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Return the attribute `name` of each environment, or the result of calling it if it is callable."""
        attributes = (getattr(SubEnv(self, env_index), name) for env_index in range(self.num_envs))
        return tuple(attribute(*args, **kwargs) if callable(attribute) else attribute for attribute in attributes)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Return `call(name)`, as `SyncVectorEnv` does."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set the attribute `name` of each environment, from a list or tuple of values or to one common value."""
        if not isinstance(values, list | tuple):
            values = [values] * self.num_envs
        if len(values) != self.num_envs:
            raise ValueError(f"values must have num_envs={self.num_envs} entries, got {len(values)}.")
        for env_index, value in enumerate(values):
            SubEnv(self, env_index).set_attribute(name, value)

    def render(self) -> tuple[Any, ...]:
        return self.renderer.render_frames()

    def render_sub_env(self, env_index: int) -> Any:
        """Render one environment as a single environment would."""
        return self.renderer.render_frames([env_index])[0]

    def close_extras(self, **kwargs: Any) -> None:
        self.renderer.close()

    def _step_all(
        self, actions: NDArray[np.int64]
    ) -> tuple[Observation, NDArray[np.float64], BoolArray, BoolArray, dict[str, Any]]:
        statuses = self.simulator.episodes.progress["status"][:, 0]
        reset_indices = self._ended.nonzero()[0]
        all_reset = np.count_nonzero(statuses) == self.num_envs  # NOT_RESET is 0
        if not all_reset or (len(reset_indices) and self.autoreset_mode is AutoresetMode.DISABLED):
            raise ResetNeeded("A sub-environment has no running episode. Call reset() first.")

        observations, times = self._allocate_outputs()
        rewards = np.zeros(self.num_envs)
        self._final_results.clear()
        statuses[reset_indices] = TERMINATED  # so that the kernel also skips truncated episodes
        step_all = self.simulator.kernels.step_all.unchecked
        run_in_threads(
            partial(step_all, self.simulator.episodes, self._env_indices, actions, observations, rewards, times),
            self.num_envs,
        )
        self._step_counts += 1
        if len(reset_indices):
            self.autoreset(observations, times, keep_results=False)
            statuses = self.simulator.episodes.progress["status"][:, 0]  # a reset can reallocate the arrays
        terminated, truncated = statuses != RUNNING, self._find_truncated()
        self._ended = terminated | truncated
        infos = self._build_infos(times)
        if self.autoreset_mode is AutoresetMode.SAME_STEP and self._ended.any():
            infos = self._autoreset_ended_envs(observations, infos, terminated)
        else:
            self._add_metrics(infos, terminated)
        return observations, rewards, terminated, truncated, infos

    def _add_metrics(self, infos: dict[str, Any], terminated: BoolArray) -> dict[str, Any]:
        """Add "metrics" to `infos` for the `terminated` sub-environments, and return `infos`."""
        for env_index in terminated.nonzero()[0].tolist():
            self._add_info(infos, {"metrics": self.simulator.compute_metrics(env_index)}, env_index)
        return infos

    def _find_truncated(self) -> BoolArray:
        return (
            self._step_counts >= self.max_episode_steps if self.max_episode_steps else np.zeros(self.num_envs, np.bool_)
        )

    def _autoreset_ended_envs(
        self, observations: Observation, infos: dict[str, Any], terminated: BoolArray
    ) -> dict[str, Any]:
        ended, times = self._ended.copy(), infos["time"].copy()
        final_observations = np.full(self.num_envs, None, object)
        for env_index in ended.nonzero()[0].tolist():
            final_observations[env_index] = observations[env_index].copy()
        final_info = self._add_metrics(_mask_infos(infos, ended), terminated)
        self.autoreset(observations, times, keep_results=True)
        final_infos = {"final_obs": final_observations, "_final_obs": ended, "final_info": final_info}
        return self._build_infos(times) | final_infos | {"_final_info": ended.copy()}

    def _allocate_outputs(self) -> tuple[Observation, NDArray[Any]]:
        observations = np.empty((self.num_envs, self.layout.observation_size), np.float32)
        return observations, np.empty(self.num_envs, self.simulator.time_dtype)

    def _build_infos(self, times: NDArray[Any]) -> dict[str, Any]:
        all_true = np.ones(self.num_envs, np.bool_)
        masked_actions = self.simulator.episodes.progress["masked_actions"][:, 0].copy()
        return {
            "time": times,
            "_time": all_true,
            "masked_actions": masked_actions,
            "_masked_actions": all_true.copy(),
        }


def _mask_infos(infos: dict[str, Any], mask: BoolArray) -> dict[str, Any]:
    """Return `infos` for the environments in `mask`: the others have the value 0, and False under `_key`."""
    return {key: mask.copy() if key[0] == "_" else value * mask for key, value in infos.items()}
