"""The environment classes of Cluster-v0, which `docs/cluster.md` specifies."""

from collections.abc import Sequence
from typing import Unpack

from gymnasium.vector import AutoresetMode

from queuegym.batch.result import BatchResult
from queuegym.envs.cluster.base_env import BatchEnv
from queuegym.envs.cluster.config import ClusterConfig
from queuegym.envs.cluster.simulator import ClusterSimulator, WorkloadDistribution
from queuegym.envs.config import ClusterOptions, JobFeatures, Objective
from queuegym.envs.vector import QueueVectorEnv
from queuegym.workloads.forecasts import Forecaster


class ClusterEnv(BatchEnv[ClusterConfig]):
    """Schedule batch jobs on a cluster of identical CPUs: `queuegym/Cluster-v0`.

    The agent observes a page of `window` waiting jobs, with their sizes and requested times but not their run times.
    An action starts, holds or reserves one of them, or passes. The episode terminates when all its jobs have
    finished, and its rewards sum to minus the objective.

    Args:
        workload: A Workload, or a path or DataFrame that `load_workload` accepts. None gives the built-in workload.
            Each episode is drawn from one workload of a list, or from the result of a function of `np_random`.
        cpus: The cluster's CPU count. None takes it from the workload.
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

    simulator_class = ClusterSimulator
    simulator: ClusterSimulator

    def __init__(
        self,
        workload: WorkloadDistribution = None,
        *,
        cpus: int | None = ClusterConfig.cpus,
        split: str = ClusterConfig.split,
        episode_jobs: int | None = ClusterConfig.episode_jobs,
        load: float | Sequence[float] | None = ClusterConfig.load,
        warm_start: bool = ClusterConfig.warm_start,
        window: int = ClusterConfig.window,
        objective: Objective = ClusterConfig.objective,
        job_features: JobFeatures = ClusterConfig.job_features,
        reservation_depth: int | None = ClusterConfig.reservation_depth,
        work_conserving: bool = ClusterConfig.work_conserving,
        starvation_limit: float | str | None = ClusterConfig.starvation_limit,
        forecaster: Forecaster | None = ClusterConfig.forecaster,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(workload, render_mode=render_mode, **ClusterConfig.select_options(locals()))


class ClusterVectorEnv(QueueVectorEnv[ClusterConfig, BatchResult]):
    """The vector form of `ClusterEnv`. `QueueVectorEnv` documents the additional arguments."""

    simulator_class = ClusterSimulator
    simulator: ClusterSimulator

    def __init__(
        self,
        num_envs: int = 1,
        *,
        workload: WorkloadDistribution = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        **options: Unpack[ClusterOptions],
    ) -> None:
        super().__init__(num_envs, workload, autoreset_mode, max_episode_steps, render_mode, **options)
