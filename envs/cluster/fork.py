"""`ForkedSimulator`: one episode that continues a parent's, with no reference to the parent or its workload."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, NoReturn, cast
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from queuegym.batch.resampling import Samples
from queuegym.batch.result import BatchResult
from queuegym.batch.scenario import Scenario
from queuegym.envs.cluster import public_state
from queuegym.envs.cluster.episode import ClusterEpisode
from queuegym.envs.cluster.fork_state import allocate_fork, copy_episode, refill_page
from queuegym.envs.cluster.simulator import ClusterSimulator
from queuegym.envs.lock import SimulatorLock
from queuegym.envs.simulator import RUNNING
from queuegym.errors import InputError
from queuegym.workloads.load_summary import LoadSummary
from queuegym.workloads.workload import GridWorkload, Workload

# The attributes of a `ClusterSimulator` that depend on its workloads.
_WORKLOAD_ATTRIBUTES = ("_generate_workload", "_scenarios", "_sampler", "_episode_samplers", "_capacity")


class JobLabels(NamedTuple):
    """The data that a result needs in addition to the kernels' arrays."""

    empty_workload: Workload  # the machine and the clock
    # These two are indexed by `TraceJob.row`.
    job_ids: NDArray[Any]
    request_guessed: NDArray[np.bool_]


class ForkOrigin(NamedTuple):
    """The samples that a fork shares with its nested forks."""

    samples: Samples
    sample_count: int  # of `samples.arrivals`
    observed_count: int  # the number of jobs that had arrived in the original episode


_labels_by_scenario: WeakKeyDictionary[Scenario, JobLabels] = WeakKeyDictionary()


class ForkScenario(Scenario):
    """A fork's own jobs: running, waiting, then sampled, and so not in submit order. Its table is built on demand."""

    def __init__(self, labels: JobLabels, episode: ClusterEpisode) -> None:
        self.sites, self.history_count = labels.empty_workload.sites, 0
        self.trace, self.user_ids = np.asarray(episode.hidden_state.trace), episode.cluster.users["id"]
        self._labels = labels

    @cached_property
    def workload(self) -> Workload:  # type: ignore[override]
        return self.build_workload(0)

    def build_workload(self, first_job: int) -> Workload:
        """Return the jobs from index `first_job` on. A sampled job's id is its negative `row`."""
        labels, trace = self._labels, self.trace[first_job:]
        rows, missing_values = trace["row"].astype(np.int64), np.full(len(trace), -1)
        job_ids = labels.job_ids.take(rows, mode="clip")
        job_ids = job_ids.astype(np.int64 if np.can_cast(job_ids.dtype, np.int64) else object)
        job_ids[rows < 0] = rows[rows < 0]
        names = ("submit", "run", "request", "cpus", "priority")
        columns: dict[str, NDArray[Any]] = {name: trace[name].astype(np.int64) for name in names}
        columns |= {"user": self.user_ids[trace["user"]]}
        columns |= dict.fromkeys(("wait", "group", "queue", "partition"), missing_values)
        columns |= {"request_guessed": labels.request_guessed.take(rows, mode="clip") & (rows >= 0)}
        if isinstance(labels.empty_workload, GridWorkload):
            columns["home"] = trace["home"].astype(np.int64)
        jobs = pd.DataFrame({"job_id": job_ids, **columns})
        return replace(labels.empty_workload, jobs=jobs, history=jobs.iloc[:0], summary=LoadSummary(len(jobs), {}, {}))


class ForkedSimulator(ClusterSimulator):
    """A mixin that overrides the simulator's methods that use its workloads. `fork_simulator` creates instances."""

    _parent_class: type[ClusterSimulator]
    _labels: JobLabels
    _origin: ForkOrigin

    @property
    def episodes(self) -> ClusterEpisode:  # type: ignore[override]
        """Views of the episode with a leading axis of length 1. They are built on demand: `step` does not use them."""
        attributes = vars(self)
        if attributes["episodes"] is None:
            episode = self.episode_views[0]
            episodes = _add_leading_axis(episode)
            hidden_state = episodes.hidden_state._replace(forecast_events=episode.hidden_state.forecast_events)
            attributes["episodes"] = episodes._replace(hidden_state=hidden_state)
        return cast(ClusterEpisode, attributes["episodes"])

    @cached_property
    def scenario(self) -> ForkScenario:
        return ForkScenario(self._labels, self.episode_views[0])

    def get_scenario(self, env_index: int) -> Scenario:
        return self.scenario

    def get_workloads(self) -> list[Workload]:
        return [self.scenario.build_workload(self._get_unscored_count())]

    def compute_metrics(self, env_index: int) -> dict[str, float]:
        # The metrics need only the workload's type, and building its table would take longer than a short rollout.
        scenario = ForkScenario(self._labels, self.episode_views[0])
        scenario.workload = self._labels.empty_workload
        return public_state.compute_metrics(self.episode_views[0], scenario) | self.compute_extra_metrics(0)

    def set_forecast_events(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise InputError("A fork publishes no new forecasts. Use an agent that has no forecaster, such as easy.")

    def _reject_new_episode(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError("A fork has one episode, and cannot be reset. Call fork() on its parent again.")

    begin_episode = start_episode = set_load = _reject_new_episode

    def _get_unscored_count(self) -> int:
        return int(self.episode_views[0].hidden_state.cursor["unscored_count"][0])

    def _capture_result(self, env_index: int) -> Callable[[], BatchResult]:
        cluster = self.episode_views[0].cluster
        jobs = cluster.jobs[self._get_unscored_count() : len(cluster.start_order)]
        schedule = jobs["execution_start"].copy(), jobs["site"].astype(np.int32), self.compute_extra_metrics(0)
        return partial(_build_result, self.get_workloads()[0], schedule, self.clairvoyant)

    def __reduce__(self) -> tuple[Any, ...]:
        state = self.__getstate__() | {"episodes": self.episodes}
        state.pop("scenario", None)
        return _create_empty_fork, (self._parent_class,), state


def fork_simulator(parent: ClusterSimulator, seed: int, max_arrivals: int) -> ForkedSimulator:
    """Return a simulator at the decision point of the only episode of `parent`, with a sampled hidden state."""
    with parent.lock:
        episode = parent.episode_views[0]
        if episode.progress["status"].item() != RUNNING:
            raise ResetNeeded("There is no running episode to fork. Call reset() first.")
        state = episode.cluster.state
        observed_count, running_count = state["arrived_count"].item(), state["running_count"].item()
        waiting_count = observed_count - state["started_count"].item()
        if not waiting_count and not max_arrivals:
            raise InputError("No job is waiting, so a fork with max_arrivals=0 has none to schedule. Pass at least 1.")
        attributes, samples = vars(parent).copy(), None
        if isinstance(parent, ForkedSimulator):
            parent_class, labels = parent._parent_class, parent._labels
            samples, sample_count, observed_count = parent._origin
            attributes.pop("scenario", None)
        else:
            parent_class, labels, sample_count = type(parent), _get_job_labels(parent.get_scenario(0)), 0
            for name in _WORKLOAD_ATTRIBUTES:
                del attributes[name]
            if parent.config.forecaster is not None:  # it may reference the log
                attributes["config"] = copy.copy(parent.config)
                vars(attributes["config"])["forecaster"] = None
        arrival_count = min(max_arrivals, observed_count)
        view, samples, buffers = allocate_fork(episode, running_count + waiting_count, arrival_count, seed, samples)
        sample_count = copy_episode.unchecked(episode, view, samples, sample_count, buffers)
    if not arrival_count and not running_count and "pass" in parent.layout.plain_actions:
        refill_page(view)

    rows = buffers.parent_rows
    job_ids, request_guessed = labels.job_ids.take(rows, mode="clip"), labels.request_guessed.take(rows, mode="clip")
    fork = _create_empty_fork(parent_class)
    fork.__dict__, attributes["episodes"] = attributes, None
    fork.episode_views, fork.lock = [view], SimulatorLock()
    fork._labels = JobLabels(labels.empty_workload, job_ids, request_guessed)
    fork._origin = ForkOrigin(samples, sample_count, observed_count)
    return fork


def _add_leading_axis(arrays: Any) -> Any:
    return type(arrays)(*map(_add_leading_axis, arrays)) if isinstance(arrays, tuple) else arrays[None]


def _get_job_labels(scenario: Scenario) -> JobLabels:
    labels = _labels_by_scenario.get(scenario)
    if labels is None:
        workload, empty_table = scenario.workload, pd.DataFrame()
        indices = np.arange(-scenario.history_count, len(workload)).clip(min=0)  # no episode has a history job
        labels = _labels_by_scenario[scenario] = JobLabels(
            replace(workload, jobs=empty_table, history=empty_table, summary=LoadSummary(0, {}, {}), names={}),
            workload.jobs["job_id"].to_numpy()[indices],
            workload.jobs["request_guessed"].to_numpy(bool)[indices],
        )
    return labels


@cache
def _make_fork_class(parent_class: type[ClusterSimulator]) -> type[ForkedSimulator]:
    bases, namespace = (ForkedSimulator, parent_class), {"_parent_class": parent_class}
    return cast(type[ForkedSimulator], type(f"Forked{parent_class.__name__}", bases, namespace))


def _create_empty_fork(parent_class: type[ClusterSimulator]) -> ForkedSimulator:
    return object.__new__(_make_fork_class(parent_class))


def _build_result(workload: Workload, schedule: tuple[Any, ...], clairvoyant: bool) -> BatchResult:
    result = BatchResult(workload, *schedule)
    result.partly_clairvoyant |= clairvoyant
    return result
