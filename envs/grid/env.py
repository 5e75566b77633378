"""The simulator and environment classes of Grid-v0, which `docs/grid.md` specifies."""

from collections.abc import Sequence
from typing import Unpack

from gymnasium.vector import AutoresetMode

from queuegym.batch.result import BatchResult
from queuegym.envs.cluster.base_env import BatchEnv
from queuegym.envs.cluster.episode import ClusterEpisode
from queuegym.envs.cluster.observation import make_cluster_layout
from queuegym.envs.cluster.simulator import ClusterSimulator, WorkloadDistribution, WorkloadSource
from queuegym.envs.config import GridOptions, JobFeatures, Objective
from queuegym.envs.grid.config import GridConfig
from queuegym.envs.layout import Layout
from queuegym.envs.vector import QueueVectorEnv
from queuegym.workloads.forecasts import Forecaster
from queuegym.workloads.grid_loading import SitesSource, load_grid
from queuegym.workloads.workload import Workload


class GridSimulator(ClusterSimulator):
    """Runs episodes of the batch simulator on a workload with any number of sites."""

    problem_name = "grid"
    config_class = GridConfig
    config: GridConfig

    def _make_layout(self, site_count: int) -> Layout:
        return make_cluster_layout(self.config.window, site_count, True)

    def _allocate_episodes(self) -> ClusterEpisode:
        episodes = super()._allocate_episodes()
        episodes.cluster.state["confined"][:], episodes.page.paging_state["is_grid"][:] = self.config.confined, True
        return episodes

    def _load_workload(self, source: WorkloadSource) -> Workload:
        return load_grid(source, self.config.sites, self.config.homes, cpus=self.config.cpus)


class GridEnv(BatchEnv[GridConfig]):
    """Schedule batch jobs on several sites: `queuegym/Grid-v0`.

    The task is that of `ClusterEnv`, except that an action also selects the site at which the job starts, is held or
    is reserved. Sites differ in CPU count, speed, price and transfer delay.

    Args:
        workload: A Workload, or a path or DataFrame that `load_grid` accepts. None gives the built-in workload.
            Each episode is drawn from one workload of a list, or from the result of a function of `np_random`.
        sites: A list of Site, the path of a TOML or `.machines` file, or "partitions" for one site per partition.
            None keeps the workload's sites.
        homes: How jobs are assigned a home site: "user" or "partition".
        confined: Whether a job may run only at its home site.
        cpus: The CPU count with which the log is loaded. None takes it from the log.
        split: The part of the workload to use: "all", "train", "fit", "validation" or "test".
        episode_jobs: The number of consecutive jobs per episode, or None for the whole split.
        load: A factor on the arrival rate, or a range `(low, high)` from which each episode draws one.
        warm_start: Whether an episode starts with the running and waiting jobs of EASY's replay of the workload.
        window: The number of job slots per page, at most 4,096.
        objective: "bounded_slowdown", "slowdown", "mean_wait", "max_wait", "makespan", "resource_usage" or "cost",
            a mapping from these names to weights, or a function of a `FinishedJob`, whose mean is minimised.
        job_features: Functions from a `WaitingJob` to a number in [0, 1]. Each adds one feature per slot.
        reservation_depth: The maximum number of simultaneous holds and reservations, or None for no limit.
        work_conserving: Whether to mask a `pass` that would advance time while a job can start.
        starvation_limit: The wait, in seconds or as a string such as "24h", after which a job is started or held
            automatically. None disables this.
        forecaster: Supplies forecast jobs, which follow the waiting jobs on the pages.
        render_mode: "human", "rgb_array", "ansi" or None.

    Raises:
        InputError: If the workload or an option is invalid.
    """

    simulator_class = GridSimulator
    simulator: GridSimulator

    def __init__(
        self,
        workload: WorkloadDistribution = None,
        *,
        sites: SitesSource = GridConfig.sites,
        homes: str | None = GridConfig.homes,
        confined: bool = GridConfig.confined,
        cpus: int | None = GridConfig.cpus,
        split: str = GridConfig.split,
        episode_jobs: int | None = GridConfig.episode_jobs,
        load: float | Sequence[float] | None = GridConfig.load,
        warm_start: bool = GridConfig.warm_start,
        window: int = GridConfig.window,
        objective: Objective = GridConfig.objective,
        job_features: JobFeatures = GridConfig.job_features,
        reservation_depth: int | None = GridConfig.reservation_depth,
        work_conserving: bool = GridConfig.work_conserving,
        starvation_limit: float | str | None = GridConfig.starvation_limit,
        forecaster: Forecaster | None = GridConfig.forecaster,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(workload, render_mode=render_mode, **GridConfig.select_options(locals()))


class GridVectorEnv(QueueVectorEnv[GridConfig, BatchResult]):
    """The vector form of `GridEnv`. `QueueVectorEnv` documents the additional arguments."""

    simulator_class = GridSimulator
    simulator: GridSimulator

    def __init__(
        self,
        num_envs: int = 1,
        *,
        workload: WorkloadDistribution = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **options: Unpack[GridOptions],
    ) -> None:
        super().__init__(num_envs, workload, autoreset_mode, max_episode_steps, render_mode, **options)
