"""The simulator and environment classes of ClusterSelect-v0, which `docs/select.md` specifies."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from gymnasium.vector import AutoresetMode

from queuegym.batch.result import BatchResult
from queuegym.envs.cluster.base_env import BatchEnv
from queuegym.envs.cluster.components import ActionComponent, ObservationComponent
from queuegym.envs.cluster.episode import ClusterEpisode
from queuegym.envs.cluster.reward import RewardComponent
from queuegym.envs.cluster.simulator import ClusterSimulator, WorkloadDistribution
from queuegym.envs.config import JobFeatures, Objective
from queuegym.envs.layout import Layout
from queuegym.envs.select.actions import SELECT_ACTIONS
from queuegym.envs.select.config import SelectConfig, SelectOptions
from queuegym.envs.vector import QueueVectorEnv


class SelectSimulator(ClusterSimulator):
    """Runs episodes of the batch simulator in which an action selects the next job to start."""

    problem_name = "select"
    config_class = SelectConfig
    config: SelectConfig

    def _select_components(self) -> tuple[ActionComponent, RewardComponent, ObservationComponent]:
        _, reward, observation = super()._select_components()
        return SELECT_ACTIONS, reward, observation

    def _make_layout(self, site_count: int) -> Layout:
        return replace(super()._make_layout(site_count), verbs=("select",), plain_actions=())

    def _allocate_episodes(self) -> ClusterEpisode:
        episodes = super()._allocate_episodes()
        episodes.page.paging_state["reservation_depth"][:] = self.config.backfill  # EASY holds one job
        return episodes


class ClusterSelectEnv(BatchEnv[SelectConfig]):
    """Select the next job to start on a cluster of identical CPUs: `queuegym/ClusterSelect-v0`.

    Action i selects the i-th oldest waiting job, which starts as soon as it fits. The next decision point is the first
    time, from then on, at which a job waits. Observations and rewards are those of `ClusterEnv`.

    Args:
        workload: A Workload, or a path or DataFrame that `load_workload` accepts. None gives the built-in workload.
            Each episode is drawn from one workload of a list, or from the result of a function of `np_random`.
        backfill: Whether other jobs start, oldest first, while the selected job waits, if they do not delay it (EASY).
        cpus: The cluster's CPU count. None takes it from the workload.
        split: The part of the workload to use: "all", "train", "fit", "validation" or "test".
        episode_jobs: The number of consecutive jobs per episode, or None for the whole split.
        load: A factor on the arrival rate, or a range `(low, high)` from which each episode draws one.
        warm_start: Whether an episode starts with the running and waiting jobs of EASY's replay of the workload.
        window: The number of oldest waiting jobs that can be observed and selected, at most 4,096.
        objective: Any objective of `ClusterEnv`.
        job_features: Functions from a `WaitingJob` to a number in [0, 1]. Each adds one feature per slot.
        render_mode: "human", "rgb_array", "ansi" or None.

    Raises:
        InputError: If the workload or an option is invalid.
    """

    simulator_class = SelectSimulator
    simulator: SelectSimulator

    def __init__(
        self,
        workload: WorkloadDistribution = None,
        *,
        backfill: bool = SelectConfig.backfill,
        cpus: int | None = SelectConfig.cpus,
        split: str = SelectConfig.split,
        episode_jobs: int | None = SelectConfig.episode_jobs,
        load: float | Sequence[float] | None = SelectConfig.load,
        warm_start: bool = SelectConfig.warm_start,
        window: int = SelectConfig.window,
        objective: Objective = SelectConfig.objective,
        job_features: JobFeatures = SelectConfig.job_features,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(workload, render_mode=render_mode, **SelectConfig.select_options(locals()))


class ClusterSelectVectorEnv(QueueVectorEnv[SelectConfig, BatchResult]):
    """The vector form of `ClusterSelectEnv`. `QueueVectorEnv` documents the additional arguments."""

    simulator_class = SelectSimulator
    simulator: SelectSimulator

    def __init__(
        self,
        num_envs: int = 1,
        *,
        workload: WorkloadDistribution = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **options: Unpack[SelectOptions],
    ) -> None:
        super().__init__(num_envs, workload, autoreset_mode, max_episode_steps, render_mode, **options)
