"""The simulator of Cluster-v0, which the other batch environments extend."""

import gc
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.batch.episode_reset import ScenarioTable
from queuegym.batch.episode_sampler import EpisodeSampler
from queuegym.batch.result import BatchResult
from queuegym.batch.scenario import Scenario
from queuegym.batch.state import NEVER, NONE, Cluster, HiddenState, StateCapacity
from queuegym.envs.cluster import public_state
from queuegym.envs.cluster.actions import PAGING_STATE_DTYPE, Page
from queuegym.envs.cluster.components import PAGED_ACTIONS, ActionComponent, ObservationComponent, build_step_kernels
from queuegym.envs.cluster.config import ClusterConfig
from queuegym.envs.cluster.custom_reward import CUSTOM_REWARD, compute_mean_objective
from queuegym.envs.cluster.episode import ClusterEpisode
from queuegym.envs.cluster.linking import FunctionTable
from queuegym.envs.cluster.observation import make_cluster_layout, write_custom_observation, write_observation
from queuegym.envs.cluster.reward import BUILT_IN_REWARD, REWARD_STATE_DTYPE, RewardComponent
from queuegym.envs.cluster.viewer import build_scene
from queuegym.envs.job_functions import JobFunction
from queuegym.envs.layout import Layout
from queuegym.envs.public_state import PublicState
from queuegym.envs.rendering.scene import Scene
from queuegym.envs.simulator import (
    NOT_RESET,
    PROGRESS_DTYPE,
    BatchedSimulator,
    StepFunction,
    StepKernels,
    parse_first_job,
)
from queuegym.errors import InputError
from queuegym.jit import Records
from queuegym.workloads.forecasts import ForecastEvent, copy_forecaster, record_forecasts
from queuegym.workloads.generator import generate_workload
from queuegym.workloads.loading import load_workload
from queuegym.workloads.workload import Workload

_FORECAST_METRICS = ("forecasts_met", "forecasts_missed", "forecasts_unshown", "idle_for_forecasts")

type WorkloadSource = Workload | str | os.PathLike[str] | pd.DataFrame | None
type WorkloadDistribution = WorkloadSource | Sequence[WorkloadSource] | Callable[[np.random.Generator], WorkloadSource]


def resolve_workload(source: WorkloadSource, cpus: int | None = None) -> Workload:
    """Return `source` as a Workload. A path or DataFrame is loaded, and None gives the built-in workload."""
    if source is None:
        return generate_workload() if cpus is None else generate_workload(cpus=cpus)
    if not isinstance(source, Workload):
        return load_workload(source, cpus)
    if cpus not in (None, source.cpus):
        raise InputError(f"{source.name} was loaded for {source.cpus} CPUs, not {cpus}. Pass cpus= to load_workload.")
    return source


class ClusterSimulator(BatchedSimulator):
    """Runs episodes of the batch simulator on workloads with one site."""

    problem_name = "cluster"
    config_class = ClusterConfig
    config: ClusterConfig
    episodes: ClusterEpisode

    def __init__(self, num_envs: int, workload: WorkloadDistribution, config: ClusterConfig) -> None:
        super().__init__(num_envs, workload, config)
        self._generate_workload = workload if callable(workload) else None
        if self._generate_workload:
            sources = [self._call_workload_function(np.random.default_rng(0))]  # it determines the layout
        else:
            sources = list(workload) if isinstance(workload, list | tuple) else [cast(WorkloadSource, workload)]
        if not sources:
            raise InputError("workload is an empty list. Pass at least one workload.")
        self._scenarios = list(map(self._make_scenario, sources))
        self._sampler = self._make_sampler(self._scenarios, is_replaceable=self._generate_workload is not None)
        self._episode_samplers = np.full(num_envs, self._sampler, object)  # the sampler of each episode
        self._capacity, layout = self._sampler.capacity, self._make_layout(self._sampler.capacity.sites)
        features = cast(tuple[JobFunction, ...], config.job_features)
        self.layout = replace(layout, job_features=(*layout.job_features, *(feature.name for feature in features)))
        objective = config.objective if isinstance(config.objective, JobFunction) else None
        self._function_table = FunctionTable(objective, features, _abort_episode)
        self.episodes = self._allocate_episodes()
        self.has_forecaster, self.clairvoyant = config.forecaster is not None, False
        if config.forecaster is not None:
            self.set_forecast_events(record_forecasts(copy_forecaster(config.forecaster), self.scenario.workload))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._function_table.write_addresses(self.episodes)

    @cached_property
    def kernels(self) -> StepKernels:  # type: ignore[override]
        return build_step_kernels(*self._select_components())

    @property
    def scenario(self) -> Scenario:
        """The first of the scenarios that episodes are drawn from."""
        return self._sampler.scenarios[0]

    def get_scenario(self, env_index: int) -> Scenario:
        """Return the scenario of the current episode of sub-environment `env_index`."""
        sampler: EpisodeSampler = self._episode_samplers[env_index]
        return sampler.get_scenario(self.episode_views[env_index].hidden_state)

    def set_forecast_events(self, events: Records[ForecastEvent], clairvoyant: bool = False) -> None:
        """Replace the forecasts that episodes publish. `clairvoyant` marks the results as using future information."""
        if len(events) and (self._generate_workload or len(self._scenarios) > 1 or isinstance(self.config.load, tuple)):
            raise InputError("Forecasts need one workload at one load, not a list, a function or a range of loads.")
        self.clairvoyant = clairvoyant
        hidden_state = self.episodes.hidden_state._replace(
            forecast_events=self.scenario.prepare_forecast_events(events)
        )
        self.replace_episodes(self.episodes._replace(hidden_state=hidden_state))

    def set_load(self, load: float | Sequence[float] | None) -> None:
        with self.lock:
            config = replace(self.config, load=load)  # type: ignore[arg-type]
            if config.load == self.config.load:
                return
            if len(self.episodes.hidden_state.forecast_events):
                raise InputError("load cannot be changed in an environment with forecasts. Create a new environment.")
            sampler = self._make_sampler(self._scenarios, is_replaceable=True, config=config)
            self._reserve_capacity(sampler.capacity)
            self.config, self._sampler = config, sampler

    def get_workloads(self) -> list[Workload]:
        if self._generate_workload:
            return [self.get_scenario(env_index).workload for env_index in range(self.num_envs)]
        return [scenario.workload for scenario in self._scenarios]

    def build_scene(self, env_index: int) -> Scene:
        return build_scene(self.get_episode(env_index), self.get_scenario(env_index))

    def get_state(self, env_index: int) -> PublicState:
        return public_state.build_state(self.get_episode(env_index), self.get_scenario(env_index))

    def compute_metrics(self, env_index: int) -> dict[str, float]:
        metrics = public_state.compute_metrics(self.get_episode(env_index), self.get_scenario(env_index))
        return metrics | self.compute_extra_metrics(env_index)

    def compute_extra_metrics(self, env_index: int) -> dict[str, float]:
        """Return the metrics of a terminated episode that do not follow from its schedule and workload."""
        episode = self.episode_views[env_index]
        metrics = {}
        if callable(self.config.objective):
            metrics["objective"] = compute_mean_objective(episode.reward_state, episode.cluster, episode.hidden_state)
        if len(episode.hidden_state.forecast_events):
            metrics |= {name: float(episode.cluster.state[name][0]) for name in _FORECAST_METRICS}
        return metrics

    def get_job_id(self, env_index: int, job: int) -> object:
        """Return the ID in the log of an episode's job. Worker threads call this, so it does not take `lock`."""
        hidden_state, scenario = self.episode_views[env_index].hidden_state, self.get_scenario(env_index)
        row = hidden_state.trace["row"][hidden_state.cursor["first"][0] + job]
        if row < 0:  # a job that a fork sampled
            return row
        return scenario.workload.jobs["job_id"].iloc[row - scenario.history_count]

    def get_reset_source(self) -> ScenarioTable | None:
        return None if self._generate_workload else self._sampler.table

    def reset_in_kernel(
        self,
        env_indices: NDArray[np.int64],
        rngs: Sequence[np.random.Generator],
        source: Any,
        first_job: int | None = None,
    ) -> None:
        super().reset_in_kernel(env_indices, rngs, source, first_job)
        self._episode_samplers[env_indices] = self._sampler

    def start_episode(self, env_index: int, rng: np.random.Generator) -> tuple[Cluster, HiddenState]:
        """Draw an episode as a reset does, for a replay that needs neither actions nor rewards."""
        sampler = self._episode_samplers[env_index] = self._prepare_sampler(rng)
        episode = self.get_episode(env_index)
        sampler.start_episode(episode.cluster, episode.hidden_state, rng)
        return episode.cluster, episode.hidden_state

    def _reset_episode(
        self, env_index: int, rng: np.random.Generator, options: Mapping[str, Any], step: StepFunction
    ) -> None:
        first_job, sampler = parse_first_job(options), self._prepare_sampler(rng)
        self.reset_in_kernel(np.array([env_index]), [rng], sampler.table, sampler.validate_first_job(first_job))
        step(self.layout.action_count - 1)

    def _capture_result(self, env_index: int) -> Callable[[], BatchResult]:
        sampler: EpisodeSampler = self._episode_samplers[env_index]
        episode = self.episode_views[env_index]
        return sampler.capture_result(
            episode.cluster, episode.hidden_state, self.clairvoyant, self.compute_extra_metrics(env_index)
        )

    def _select_components(self) -> tuple[ActionComponent, RewardComponent, ObservationComponent]:
        reward = CUSTOM_REWARD if callable(self.config.objective) else BUILT_IN_REWARD
        return PAGED_ACTIONS, reward, write_custom_observation if self.config.job_features else write_observation

    def _make_layout(self, site_count: int) -> Layout:
        if site_count > 1:
            raise InputError(f"{self.scenario.workload.name} has several sites. Use queuegym/Grid-v0.")
        return make_cluster_layout(self.config.window, site_count, False)

    def _load_workload(self, source: WorkloadSource) -> Workload:
        return resolve_workload(source, self.config.cpus)

    def _make_scenario(self, source: WorkloadSource) -> Scenario:
        return Scenario(self._load_workload(source).split(self.config.split))

    def _make_sampler(
        self, scenarios: Sequence[Scenario], is_replaceable: bool, config: ClusterConfig | None = None
    ) -> EpisodeSampler:
        config = config or self.config
        return EpisodeSampler(scenarios, config.episode_jobs, config.load_range, config.warm_start, is_replaceable)

    def _call_workload_function(self, rng: np.random.Generator) -> WorkloadSource:
        assert self._generate_workload is not None
        source = self._generate_workload(rng)
        if not isinstance(source, Workload | pd.DataFrame | str | os.PathLike):
            name = getattr(self._generate_workload, "__name__", "function")
            raise InputError(f"The workload function {name} must return a Workload, got {type(source).__name__}.")
        return source

    def _prepare_sampler(self, rng: np.random.Generator) -> EpisodeSampler:
        """Return the sampler for the next episode. A workload function provides a new one each time."""
        if self._generate_workload:
            sampler = self._make_sampler([self._make_scenario(self._call_workload_function(rng))], is_replaceable=True)
            self._reserve_capacity(sampler.capacity)
            self._sampler = sampler
        return self._sampler

    def _reserve_capacity(self, capacity: StateCapacity) -> None:
        """Enlarge the arrays to at least `capacity`. Running episodes keep their state."""
        if capacity.sites != self._capacity.sites:
            raise InputError(f"Every workload must have {self._capacity.sites} sites, but one has {capacity.sites}.")
        old_episodes = self.episodes
        trace_rows = max(capacity.trace_rows, old_episodes.hidden_state.trace.shape[1])
        capacity = StateCapacity(*map(max, capacity, self._capacity, strict=True))._replace(trace_rows=trace_rows)
        if capacity != self._capacity:
            self._capacity = capacity
            new_episodes = self._allocate_episodes()
            _copy_arrays(old_episodes, new_episodes)
            self.replace_episodes(new_episodes)

    def _allocate_episodes(self) -> ClusterEpisode:
        layout, config, num_envs = self.layout, self.config, self.num_envs
        clusters, hidden_states = self._sampler.allocate_state(num_envs, self._capacity)
        paging_states = np.zeros((num_envs, 1), PAGING_STATE_DTYPE)
        paging_states["reservation_depth"] = NEVER if config.reservation_depth is None else config.reservation_depth
        paging_states["starvation_limit"] = NEVER if config.starvation_limit is None else config.starvation_limit
        paging_states["work_conserving"] = config.work_conserving
        slots = np.full((num_envs, layout.window), NONE, np.int64)
        pages = Page(paging_states, slots, np.zeros((num_envs, layout.window, layout.sites), np.int64))
        masks = np.zeros((num_envs, layout.action_count), np.bool_)
        masks[:, -1] = True
        reward_states = np.zeros((num_envs, 1), REWARD_STATE_DTYPE)
        for name, weight in config.objective_weights.items():
            reward_states[name] = weight
        episodes = ClusterEpisode(
            clusters, pages, masks, np.zeros((num_envs, 1), PROGRESS_DTYPE), hidden_states, reward_states
        )
        self._function_table.write_addresses(episodes)
        return episodes


def _abort_episode(address: int, job: int) -> object:
    """Require a reset of the episode whose `Cluster.start_order` is at `address`, and return the ID of its `job`.

    Copies and forks share a `FunctionTable`, and a kernel has only arrays. Searching the heap on this error path
    avoids a registry of simulators.
    """
    for simulator in gc.get_objects():
        if issubclass(type(simulator), ClusterSimulator) and "episodes" in vars(simulator):
            for env_index, episode in enumerate(simulator.episode_views):
                if episode.cluster.start_order.ctypes.data == address:
                    episode.progress["status"] = NOT_RESET
                    return simulator.get_job_id(env_index, job)
    return f"with index {job}"  # `gc.freeze` hides objects


def _copy_arrays(source: Any, target: Any) -> None:
    """Copy nested tuples of arrays into the start of larger ones. A shared trace is broadcast to every row."""
    if isinstance(source, tuple):
        for source_item, target_item in zip(source, target, strict=True):
            _copy_arrays(source_item, target_item)
    else:
        target[(slice(None), *map(slice, source.shape[1:]))] = source
