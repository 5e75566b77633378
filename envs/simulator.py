"""The base class of the environments' simulators, and the compiled kernels that step them.

A simulator stores any number of independent episodes: one for a single environment, and `num_envs` for a vector
environment. Both therefore run the same kernels.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from queuegym.envs.config import EnvConfig
from queuegym.envs.layout import Layout, Observation
from queuegym.envs.lock import SimulatorLock
from queuegym.envs.public_state import PublicState
from queuegym.envs.rendering.scene import Scene
from queuegym.errors import InputError, make_unknown_name_error, validate_integer
from queuegym.jit import Int64, Kernel, Struct, inlined, make_record_dtype
from queuegym.jit.numpy_generator import GeneratorHandle, draw_index, get_generator_handle
from queuegym.protocols import Result

# An environment's NamedTuple of arrays. It has at least the fields `mask`, the legal actions, and `progress`, one
# Progress record. In `BatchedSimulator.episodes`, these two have a leading axis of length `num_envs`.
type Episode = Any
type StepFunction = Callable[[int], object]  # applies an action to a bound episode

NOT_RESET, RUNNING, TERMINATED = range(3)


class Progress(Struct, Protocol):
    """The state that the shared kernels store for every episode."""

    status: Int64  # NOT_RESET, RUNNING or TERMINATED
    masked_actions: Int64  # the number of masked actions that were replaced


PROGRESS_DTYPE = make_record_dtype(Progress)


def draw_first_job(rng: np.random.Generator, job_count: int, episode_jobs: int) -> int:
    """Return the index of the first job that a reset with `rng` draws from a single workload."""
    return draw_index(get_generator_handle(rng), max(0, job_count - episode_jobs) + 1)


def parse_first_job(options: Mapping[str, Any]) -> int | None:
    """Return the reset option `first_job`, and reject any other."""
    for name in options.keys() - {"first_job"}:
        raise make_unknown_name_error("reset option", name, ["first_job"])
    return validate_integer("first_job", options["first_job"], 0) if options else None


class StepKernels:
    """The kernels that Python calls, built from an environment's `inlined` functions.

    Args:
        get_episode: Returns the episode at `env_index` of the batched arrays, as views.
        step_episode: Applies a legal action, advances to the next decision point, and returns the reward. It updates
            `mask`, which must never be all false, and sets `progress[0].status` to TERMINATED at the end.
        get_fallback_action: Returns the legal action that replaces a masked action.
        observe: Writes every element of `observation`.
        get_time: Returns the simulation time.
        reset_episode: Optional. Takes an episode, the result of `get_reset_source`, a `GeneratorHandle` and the index
            of the first job or -1. It initialises the episode so that the last action advances to the first decision
            point.
    """

    def __init__(
        self,
        get_episode: Callable[[Episode, int], Episode],
        step_episode: Callable[[Episode, int], float],
        get_fallback_action: Callable[[Episode], int],
        observe: Callable[[Episode, Observation], None],
        get_time: Callable[[Episode], float],
        reset_episode: Callable[[Episode, Any, GeneratorHandle, int], None] | None = None,
    ) -> None:
        def step(episode: Episode, action: int, observation: Observation) -> tuple[float, bool, float, int]:
            progress = episode.progress[0]
            if progress.status != RUNNING:
                raise ResetNeeded("No episode is running. Call reset() first.")
            if not 0 <= action < len(episode.mask):
                raise ValueError("action is out of range.")
            reward = step_episode(episode, _replace_masked_action(episode, action, get_fallback_action))
            observe(episode, observation)
            return reward, progress.status == TERMINATED, get_time(episode), progress.masked_actions

        def step_all(
            episodes: Episode,
            env_indices: NDArray[np.int64],
            actions: NDArray[np.int64],
            observations: Observation,
            rewards: NDArray[np.float64],
            times: NDArray[Any],
            start: int,
            stop: int,
        ) -> None:
            for index in range(start, stop):
                env_index = env_indices[index]
                episode = get_episode(episodes, env_index)
                if episode.progress[0].status == RUNNING:
                    rewards[env_index] = step_episode(
                        episode, _replace_masked_action(episode, actions[env_index], get_fallback_action)
                    )
                observe(episode, observations[env_index])
                times[env_index] = get_time(episode)

        def reset_all(
            episodes: Episode, source: Any, env_indices: NDArray[np.int64], handles: NDArray[np.int64], first_job: int
        ) -> None:
            for index in range(len(env_indices)):
                episode = get_episode(episodes, env_indices[index])
                reset_episode(episode, source, (handles[index, 0], handles[index, 1]), first_job)  # type: ignore[misc]
                episode.mask[len(episode.mask) - 1], episode.progress[0].status = True, RUNNING

        def observe_and_get_time(episode: Episode, observation: Observation) -> float:
            observe(episode, observation)
            return get_time(episode)

        self.get_episode, self.step_episode = get_episode, step_episode
        self.step = Kernel(step)
        self.step_all = Kernel(step_all, threaded=True)
        self.reset_all = Kernel(reset_all)
        self.observe = Kernel(observe_and_get_time)


@inlined
def _replace_masked_action(episode: Episode, action: int, get_fallback_action: Callable[[Episode], int]) -> int:
    if episode.mask[action]:
        return action
    episode.progress[0].masked_actions += 1
    return get_fallback_action(episode)


class BatchedSimulator(ABC):
    """The state of `num_envs` independent episodes of one problem.

    A subclass defines `problem_name`, `config_class`, `kernels` and the abstract methods. Its constructor loads
    `workload`, and sets `layout` and `episodes`.
    """

    problem_name: ClassVar[str]
    config_class: ClassVar[type[EnvConfig]]
    kernels: StepKernels
    time_dtype: ClassVar[type] = np.int64
    layout: Layout
    episodes: Episode

    def __init__(self, num_envs: int, workload: Any, config: EnvConfig) -> None:
        self.num_envs, self.config = num_envs, config
        # Held by every operation that changes `episodes` in several calls or without the GIL.
        self.lock = SimulatorLock()

    @abstractmethod
    def _reset_episode(
        self, env_index: int, rng: np.random.Generator, options: Mapping[str, Any], step: StepFunction
    ) -> None:
        """Initialise an episode, set its status to RUNNING, and call `step` to advance to the first decision point."""

    @abstractmethod
    def _capture_result(self, env_index: int) -> Callable[[], Result]:
        """Copy the state of a terminated episode, and return a picklable function that builds its result."""

    @abstractmethod
    def get_workloads(self) -> Sequence[Any]:
        """Return the workloads or instances that episodes are currently sampled from."""

    @abstractmethod
    def build_scene(self, env_index: int) -> Scene:
        """Return the scene to render for episode `env_index`. It must not depend on hidden state."""

    @abstractmethod
    def get_state(self, env_index: int) -> PublicState:
        """Return a snapshot of episode `env_index`, which has been reset. It must not depend on hidden state."""

    @abstractmethod
    def compute_metrics(self, env_index: int) -> dict[str, float]:
        """Return the metrics of the result of the terminated episode `env_index`, without building the result."""

    def get_reset_source(self) -> Any:
        """Return the arrays from which `kernels.reset_all` draws episodes, or None if a reset needs Python."""
        return None

    def set_load(self, load: float | Sequence[float] | None) -> None:
        """Change the option `load` for the episodes that start from now on."""
        raise InputError(f"The {self.problem_name} environment has no option load.")

    def reset_in_kernel(
        self,
        env_indices: NDArray[np.int64],
        rngs: Sequence[np.random.Generator],
        source: Any,
        first_job: int | None = None,
    ) -> None:
        """Initialise the episodes `env_indices` in one call. Their last action then completes the reset."""
        handles = np.array([get_generator_handle(rng) for rng in rngs], np.int64)
        self.kernels.reset_all.unchecked(
            self.episodes, source, env_indices, handles, -1 if first_job is None else first_job
        )

    def get_episode(self, env_index: int) -> Episode:
        """Return the arrays of episode `env_index`. Do not store them: they are views, and pickling copies them."""
        if self.lock.depth:
            with self.lock:  # raises if the holder is another thread
                return self.episode_views[env_index]
        return self.episode_views[env_index]

    @cached_property
    def episode_views(self) -> list[Episode]:
        return [self.kernels.get_episode(self.episodes, env_index) for env_index in range(self.num_envs)]

    def replace_episodes(self, episodes: Episode) -> None:
        """Replace `self.episodes`, and update `episode_views` in place because environments reference that list."""
        with self.lock:
            self.episodes = episodes
            self.episode_views[:] = [
                self.kernels.get_episode(episodes, env_index) for env_index in range(self.num_envs)
            ]

    def __getstate__(self) -> dict[str, Any]:
        with self.lock:
            return {name: value for name, value in vars(self).items() if name not in ("episode_views", "kernels")}

    def make_spaces(self) -> tuple[spaces.Space[Any], spaces.Discrete[np.int64]]:
        """Return new observation and action spaces for one sub-environment."""
        observation_space = spaces.Box(0.0, 1.0, (self.layout.observation_size,), np.float32)
        return observation_space, spaces.Discrete(self.layout.action_count)

    def begin_episode(
        self, env_index: int, rng: np.random.Generator, options: Mapping[str, Any], step: StepFunction
    ) -> None:
        """Reset an episode. A replay can pass its own kernel as `step`, which avoids compiling `kernels.step`."""
        try:
            self._reset_episode(env_index, rng, options, step)
        except BaseException as error:
            # A partially reset episode must not be stepped. InputError is raised before the episode is modified.
            if not isinstance(error, InputError):
                self.episodes.progress["status"][env_index] = NOT_RESET
            raise
        self.episodes.progress[env_index] = (RUNNING, 0)

    def reset(
        self, env_index: int, rng: np.random.Generator, options: Mapping[str, Any] | None, observation: Observation
    ) -> float:
        """Reset episode `env_index`, write `observation` and return the time. The caller must hold `lock`."""
        views, kernels = self.episode_views, self.kernels
        self.begin_episode(
            env_index, rng, options or {}, lambda action: kernels.step(views[env_index], action, observation)
        )
        return kernels.observe(views[env_index], observation)

    @contextmanager
    def lock_for_replay(self) -> Iterator[None]:
        """Hold `lock` while the caller runs episode 0 to its end without `step`. If that fails, require a reset."""
        with self.lock:
            try:
                yield
            except BaseException:
                self.episodes.progress["status"][0] = NOT_RESET
                raise
            self.episodes.progress["status"][0] = TERMINATED

    def get_result(self, env_index: int) -> Result:
        """Return the result of episode `env_index`, which must have terminated."""
        return self.capture_result(env_index)()

    def capture_result(self, env_index: int) -> Callable[[], Result]:
        """Return a function that builds the result of a terminated episode, and stays valid after a reset."""
        with self.lock:
            self._check_terminated(env_index)
            return self._capture_result(env_index)

    def capture_metrics(self, env_index: int) -> dict[str, float]:
        """Return `compute_metrics(env_index)` under `lock`. Raise RuntimeError if the episode has not terminated."""
        with self.lock:
            self._check_terminated(env_index)
            return self.compute_metrics(env_index)

    def capture_state(self, env_index: int) -> PublicState:
        """Return `get_state(env_index)` under `lock`. Raise ResetNeeded if there is no episode."""
        with self.lock:
            if self.episode_views[env_index].progress["status"][0] == NOT_RESET:
                raise ResetNeeded("There is no state yet. Call reset() first.")
            return self.get_state(env_index)

    def _check_terminated(self, env_index: int) -> None:
        if self.episode_views[env_index].progress["status"][0] != TERMINATED:
            raise RuntimeError("There is no result yet. Step until the episode has terminated.")
