"""The simulator and environment classes of Preemptive-v0, which `docs/preemptive.md` specifies."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from queuegym.envs.config import PreemptiveOptions
from queuegym.envs.preemptive import assisted as assistance
from queuegym.envs.preemptive import plain
from queuegym.envs.preemptive.actions import PAGING_STATE_DTYPE
from queuegym.envs.preemptive.candidate_plans import ASSISTED_LAYOUT
from queuegym.envs.preemptive.config import PreemptiveConfig
from queuegym.envs.preemptive.episode import PreemptiveEpisode, get_episode, get_time, reset_episode
from queuegym.envs.preemptive.observation import make_preemptive_layout
from queuegym.envs.preemptive.public_state import StateBuilder
from queuegym.envs.preemptive.queue_features import allocate_feature_states
from queuegym.envs.preemptive.reward import REWARD_STATE_DTYPE
from queuegym.envs.preemptive.viewer import build_scene
from queuegym.envs.public_state import PublicState
from queuegym.envs.rendering.scene import Scene
from queuegym.envs.simulator import (
    PROGRESS_DTYPE,
    BatchedSimulator,
    StepFunction,
    StepKernels,
    parse_first_job,
)
from queuegym.envs.single import QueueEnv
from queuegym.envs.vector import QueueVectorEnv
from queuegym.errors import validate_integer
from queuegym.preemptive.events import INTERRUPTION
from queuegym.preemptive.replay import build_trace
from queuegym.preemptive.result import PreemptiveResult, compute_preemptive_metrics
from queuegym.preemptive.state import allocate_state
from queuegym.preemptive.streams import LimitRule, StreamSource, load_source
from queuegym.workloads.snapshot import snapshot_workload
from queuegym.workloads.workload import Workload

_PLAIN_KERNELS = StepKernels(
    get_episode, plain.step_episode, plain.get_fallback_action, plain.write_episode_observation, get_time, reset_episode
)
_ASSISTED_KERNELS = StepKernels(
    get_episode,
    assistance.step_episode,
    assistance.get_fallback_action,
    assistance.write_episode_observation,
    get_time,
    reset_episode,
)


class PreemptiveSimulator(BatchedSimulator):
    """Runs episodes of the preemptive simulator."""

    problem_name = "preemptive"
    config_class = PreemptiveConfig
    config: PreemptiveConfig

    def __init__(self, num_envs: int, workload: StreamSource, config: PreemptiveConfig) -> None:
        super().__init__(num_envs, workload, config)
        self.layout = ASSISTED_LAYOUT if config.assisted else make_preemptive_layout(config.window)
        source = snapshot_workload(load_source(workload, config.cpus).split(config.split))
        self.stream = LimitRule(config.limit_factor, config.limit_base).apply(source)
        self.episodes = self._allocate_episodes(num_envs, config.count_episode_jobs(len(self.stream)))
        self._reset_counts = np.zeros(num_envs, np.int64)

    @property
    def kernels(self) -> StepKernels:  # type: ignore[override]
        return _ASSISTED_KERNELS if self.config.assisted else _PLAIN_KERNELS

    def get_workloads(self) -> list[Workload]:
        return [self.stream]

    def build_scene(self, env_index: int) -> Scene:
        return build_scene(self.get_episode(env_index), self.stream)

    def get_state(self, env_index: int) -> PublicState:
        return self._state_builder.build_state(self.get_episode(env_index), int(self._reset_counts[env_index]))

    def compute_metrics(self, env_index: int) -> dict[str, float]:
        hidden_state = self.episode_views[env_index].hidden_state
        tasks = hidden_state.trace[hidden_state.counters[0]["first_task_index"] :][: len(hidden_state.outcomes)]
        return compute_preemptive_metrics(
            hidden_state.outcomes, tasks["submit"], tasks["width"], tasks["run"], self.stream.cpus
        )

    def reset_in_kernel(
        self,
        env_indices: NDArray[np.int64],
        rngs: Sequence[np.random.Generator],
        source: Any,
        first_job: int | None = None,
    ) -> None:
        self._reset_counts[env_indices] += 1
        super().reset_in_kernel(env_indices, rngs, source, first_job)

    @cached_property
    def _state_builder(self) -> StateBuilder:
        return StateBuilder(self.stream, 0 if self.config.assisted else self.layout.window)  # assisted slots are plans

    def _allocate_episodes(self, num_envs: int, task_count: int) -> PreemptiveEpisode:
        config, trace = self.config, build_trace(self.stream.jobs)
        machines, hidden_state = allocate_state(
            num_envs, trace, task_count, task_count * config.runs_per_task, self.stream.cpus, config.checkpoint_cost
        )
        paging_states = np.zeros((num_envs, 1), PAGING_STATE_DTYPE)
        paging_states["window"], paging_states["decision_type"] = self.layout.window, INTERRUPTION
        masks = np.zeros((num_envs, self.layout.action_count), np.bool_)
        masks[:, -1] = True
        progress, reward_states = np.zeros((num_envs, 1), PROGRESS_DTYPE), np.zeros((num_envs, 1), REWARD_STATE_DTYPE)
        # All episodes use the same scale. An episode's total work is hidden, so dividing by it would add reward noise.
        reward_states["per_task"] = (config.objective == "tasks") / task_count
        reward_states["loss_penalty"] = config.loss_penalty
        mean_work = np.mean(trace["width"] * trace["run"].astype(float))
        reward_states["per_work"] = (config.objective == "work") / (task_count * mean_work)
        return PreemptiveEpisode(
            machines, paging_states, allocate_feature_states(machines), masks, progress, hidden_state, reward_states
        )

    def get_reset_source(self) -> int:
        """Return the number of possible first tasks."""
        return len(self.stream) - self.episodes.hidden_state.outcomes.shape[1] + 1  # type: ignore[no-any-return]

    def _reset_episode(
        self, env_index: int, rng: np.random.Generator, options: Mapping[str, Any], step: StepFunction
    ) -> None:
        if (first_job := parse_first_job(options)) is not None:
            validate_integer("first_job", first_job, 0, self.get_reset_source() - 1)
        self.reset_in_kernel(np.array([env_index]), [rng], self.get_reset_source(), first_job)
        step(self.layout.action_count - 1)

    def _capture_result(self, env_index: int) -> Callable[[], PreemptiveResult]:
        episode: PreemptiveEpisode = self.episode_views[env_index]
        hidden_state = episode.hidden_state
        runs = hidden_state.runs[: hidden_state.counters["run_count"][0]].copy()
        hidden_state = hidden_state._replace(
            counters=hidden_state.counters.copy(), outcomes=hidden_state.outcomes.copy(), runs=runs
        )
        return partial(PreemptiveResult, self.stream, hidden_state)


class PreemptiveEnv(QueueEnv[PreemptiveConfig, PreemptiveResult]):
    """Admit and schedule preemptible tasks that have waiting limits: `queuegym/Preemptive-v0`.

    The agent admits or refuses each arriving task, and selects the tasks that run until the next interruption. A task
    that exceeds its waiting limit is lost. The rewards sum to the served fraction of the work or tasks, minus
    `loss_penalty` times the lost fraction.

    Args:
        workload: A task stream, a table of tasks or a cluster log, or a path. None gives the built-in stream.
        cpus: The machine's CPU count. None takes it from the workload; a table of tasks requires a value.
        split: The part of the workload to use: "all", "train", "fit", "validation" or "test".
        episode_jobs: The number of consecutive jobs per episode, or None for the whole split.
        window: The number of job slots per page, at most 4,096.
        objective: "work" or "tasks".
        loss_penalty: The positive weight of tasks that are admitted and then lost.
        checkpoint_cost: The cost of a preemption, in seconds or as a string such as "2min".
        limit_factor: For a cluster log, a job's waiting limit is `limit_base + limit_factor * request`.
        limit_base: See `limit_factor`. In seconds, or a duration string.
        assisted: Whether actions select among candidate plans instead of individual tasks.
        runs_per_task: The capacity of the buffer for `result().schedule`, in run intervals per task.
        render_mode: "human", "rgb_array", "ansi" or None.

    Raises:
        InputError: If the workload or an option is invalid.
    """

    simulator_class = PreemptiveSimulator
    simulator: PreemptiveSimulator

    def __init__(
        self,
        workload: StreamSource = None,
        *,
        cpus: int | None = PreemptiveConfig.cpus,
        split: str = PreemptiveConfig.split,
        episode_jobs: int | None = PreemptiveConfig.episode_jobs,
        window: int = PreemptiveConfig.window,
        objective: str = PreemptiveConfig.objective,
        loss_penalty: float = PreemptiveConfig.loss_penalty,
        checkpoint_cost: float | str = PreemptiveConfig.checkpoint_cost,
        limit_factor: float = PreemptiveConfig.limit_factor,
        limit_base: float | str = PreemptiveConfig.limit_base,
        assisted: bool = PreemptiveConfig.assisted,
        runs_per_task: int = PreemptiveConfig.runs_per_task,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(workload, render_mode=render_mode, **PreemptiveConfig.select_options(locals()))


class PreemptiveVectorEnv(QueueVectorEnv[PreemptiveConfig, PreemptiveResult]):
    """The vector form of `PreemptiveEnv`. `QueueVectorEnv` documents the additional arguments."""

    simulator_class = PreemptiveSimulator
    simulator: PreemptiveSimulator

    def __init__(
        self,
        num_envs: int = 1,
        *,
        workload: StreamSource = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **options: Unpack[PreemptiveOptions],
    ) -> None:
        super().__init__(num_envs, workload, autoreset_mode, max_episode_steps, render_mode, **options)
