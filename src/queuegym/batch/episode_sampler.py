"""`EpisodeSampler`: a distribution of episodes over scenarios, first jobs and loads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.batch.backfilling import replay_easy
from queuegym.batch.episode_reset import (
    PAST_COMPLETION_DTYPE,
    SAMPLING_SETTINGS_DTYPE,
    SCENARIO_ENTRY_DTYPE,
    WARM_START_JOB_DTYPE,
    ScenarioTable,
    start_episode_kernel,
)
from queuegym.batch.result import BatchResult
from queuegym.batch.scenario import Scenario, sort_completions
from queuegym.batch.state import (
    NEVER,
    NONE,
    Cluster,
    HiddenState,
    StateCapacity,
    allocate_state,
    get_cluster,
    get_hidden_state,
)
from queuegym.errors import InputError, validate_integer
from queuegym.jit.numpy_generator import get_generator_handle
from queuegym.workloads.grid import build_site_calendar

WARM_START_LOAD_COUNT = 9  # a warm start needs one EASY replay per load, so a range is sampled at this many values


class EpisodeSampler:
    """Each episode is `episode_jobs` consecutive jobs of one of `scenarios`, which are equally likely.

    Args:
        scenarios: They must have the same number of sites.
        episode_jobs: None for all the jobs of the scenario.
        load_range: The bounds of a uniformly drawn factor on the arrival rate.
        warm_start: Whether an episode inherits the unfinished jobs of EASY's replay of the whole scenario.
        is_replaceable: Whether the state may later be used with another sampler, so that it cannot share this trace.
    """

    def __init__(
        self,
        scenarios: Sequence[Scenario],
        episode_jobs: int | None,
        load_range: tuple[float, float] = (1.0, 1.0),
        warm_start: bool = False,
        is_replaceable: bool = False,
    ) -> None:
        if len(site_counts := {len(scenario.sites) for scenario in scenarios}) > 1:
            raise InputError(f"The workloads must have the same number of sites, but have {sorted(site_counts)}.")
        if load_range != (1.0, 1.0) and (warm_start or load_range[0] == load_range[1]):
            loads = np.unique(np.linspace(*load_range, WARM_START_LOAD_COUNT)).tolist()
            scenarios = [Scenario(scenario.workload.scale_load(load)) for scenario in scenarios for load in loads]
            load_range = (1.0, 1.0)
        self.scenarios, self.episode_jobs = scenarios, episode_jobs or NEVER
        job_counts = [min(self.episode_jobs, len(scenario.workload)) for scenario in scenarios]
        self._max_first_job = min(
            len(scenario.workload) - count for scenario, count in zip(scenarios, job_counts, strict=True)
        )
        copies_jobs = is_replaceable or warm_start or len(scenarios) > 1 or load_range != (1.0, 1.0)

        warm_start_jobs = [_replay_for_warm_start(scenario) for scenario in scenarios] if warm_start else []
        inherited_counts = (
            list(map(_count_max_inherited_jobs, scenarios, warm_start_jobs, strict=True)) if warm_start else []
        )
        if warm_start:
            completions = [sort_completions(jobs["end"]) for jobs in warm_start_jobs]
        elif any(len(scenario.trace) > count for scenario, count in zip(scenarios, job_counts, strict=True)):
            completions = [scenario.logged_completions for scenario in scenarios]
        else:
            completions = []
        sites, transitions = zip(*(_build_sites(scenario, load_range) for scenario in scenarios), strict=True)
        self.table = ScenarioTable(
            np.array([(self.episode_jobs, *load_range, warm_start, copies_jobs)], SAMPLING_SETTINGS_DTYPE),
            _build_entries(scenarios, transitions),
            np.array(sites),
            _concatenate(transitions),
            _concatenate([scenario.user_ids for scenario in scenarios]),
            _concatenate([scenario.trace for scenario in scenarios]),
            _concatenate(completions) if completions else np.empty(0, PAST_COMPLETION_DTYPE),
            _concatenate(warm_start_jobs) if warm_start else np.empty(0, WARM_START_JOB_DTYPE),
        )
        job_capacity = max(job_counts) + max(inherited_counts, default=0)
        self.capacity = StateCapacity(
            jobs=job_capacity,
            running_jobs=min(job_capacity, int(self.table.entries["total_cpus"].max())),
            users=int(self.table.entries["user_count"].max()),
            sites=site_counts.pop(),
            transitions=max(map(len, transitions)),
            trace_rows=job_capacity if copies_jobs else 0,
        )

    def allocate_state(self, num_envs: int, capacity: StateCapacity | None = None) -> tuple[Cluster, HiddenState]:
        """Allocate the state of `num_envs` sub-environments, with at least `self.capacity`."""
        clusters, hidden_states = allocate_state(num_envs, capacity or self.capacity, self.table.trace)
        clusters.sites[:], clusters.state["total_cpus"] = self.table.sites[0], self.table.entries["total_cpus"][0]
        return clusters, hidden_states

    def allocate_episode(self) -> tuple[Cluster, HiddenState]:
        """Allocate the state of one episode, without the axis of sub-environments."""
        clusters, hidden_states = self.allocate_state(1)
        return get_cluster(clusters, 0), get_hidden_state(hidden_states, 0)

    def start_episode(
        self, cluster: Cluster, hidden_state: HiddenState, rng: np.random.Generator, first_job: int | None = None
    ) -> None:
        """Reset the state for an episode drawn with `rng`. `first_job` replaces the draw of its first job."""
        start_episode_kernel(
            self.table, cluster, hidden_state, get_generator_handle(rng), self.validate_first_job(first_job)
        )

    def validate_first_job(self, first_job: int | None) -> int:
        """Return `first_job` if it is valid in every scenario, or NONE for None."""
        return NONE if first_job is None else validate_integer("first_job", first_job, 0, self._max_first_job)

    def get_scenario(self, hidden_state: HiddenState) -> Scenario:
        """Return the scenario of the episode that this sampler last started in `hidden_state`."""
        return self.scenarios[int(hidden_state.cursor["scenario_index"][0])]

    def capture_result(
        self,
        cluster: Cluster,
        hidden_state: HiddenState,
        clairvoyant: bool = False,
        extra_metrics: Mapping[str, float] | None = None,
    ) -> Callable[[], BatchResult]:
        """Copy a finished episode's schedule, and return a function that builds the result from the copy."""
        cursor, state = hidden_state.cursor[0].copy(), cluster.state[0].copy()  # type: ignore[attr-defined]
        scored_slice = slice(cursor["unscored_count"], state["job_count"])
        jobs, rows = cluster.jobs[scored_slice], hidden_state.trace["row"][cursor["first"] :][scored_slice].copy()
        schedule = jobs["execution_start"].copy(), jobs["site"].astype(np.int32), extra_metrics or {}
        return partial(
            _build_result, self.get_scenario(hidden_state), rows, float(cursor["load"]), schedule, clairvoyant
        )


def _build_result(
    scenario: Scenario, rows: NDArray[np.int32], load: float, schedule: tuple[Any, ...], clairvoyant: bool
) -> BatchResult:
    workload, first_job = scenario.workload, int(rows[0]) - scenario.history_count
    if len(rows) < len(workload):
        workload = workload[first_job : int(rows[-1]) - scenario.history_count + 1]
    if len(rows) < len(workload):  # the jobs that a warm start inherits are not consecutive
        workload = replace(workload, jobs=workload.jobs.iloc[rows - rows[0]].reset_index(drop=True))
    result = BatchResult(workload if load == 1 else workload.scale_load(load), *schedule)
    result.partly_clairvoyant |= clairvoyant
    return result


def _concatenate(arrays: Sequence[Any]) -> Any:
    """Concatenate without copying a single array, and without removing the padding of a structured dtype."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, dtype=arrays[0].dtype)


def _build_sites(scenario: Scenario, load_range: tuple[float, float]) -> tuple[NDArray[np.void], NDArray[np.void]]:
    """Return the site records and their concatenated UTC offset transitions."""
    workload = scenario.workload
    if load_range != (1.0, 1.0):  # the calendars must cover the submit times at every load
        last_job, first_job = workload.scale_load(load_range[0]).jobs[-1:], workload.scale_load(load_range[1]).jobs[:1]
        workload = replace(workload, jobs=pd.concat([first_job, last_job]))
    calendars = [build_site_calendar(workload, site) for site in scenario.sites]
    records = scenario.make_site_records()
    records["first_transition_index"] = np.cumsum([0, *map(len, calendars[:-1])])
    return records, _concatenate(calendars)


def _build_entries(scenarios: Sequence[Scenario], transitions: Sequence[NDArray[np.void]]) -> NDArray[np.void]:
    entries, trace_offset, user_offset, transition_offset = [], 0, 0, 0
    for scenario, site_transitions in zip(scenarios, transitions, strict=True):
        workload, sites = scenario.workload, scenario.sites
        entries.append(
            (
                *(trace_offset, scenario.history_count, len(workload)),
                *(user_offset, len(scenario.user_ids), transition_offset, len(site_transitions)),
                workload.week_offset,
                sum(site.cpus for site in sites),
                max(max(site.prices) for site in sites) or 1,
            )
        )
        trace_offset += len(scenario.trace)
        user_offset += len(scenario.user_ids)
        transition_offset += len(site_transitions)
    return np.array(entries, SCENARIO_ENTRY_DTYPE)


def _replay_for_warm_start(scenario: Scenario) -> NDArray[np.void]:
    """Return a `WarmStartJob` for each row of the trace. History rows have only their logged end time."""
    sampler = EpisodeSampler([scenario], None)
    cluster, hidden_state = sampler.allocate_episode()
    sampler.start_episode(cluster, hidden_state, np.random.default_rng(0))
    replay_easy(cluster, hidden_state)
    schedule = sampler.capture_result(cluster, hidden_state)().jobs
    records = np.zeros(len(scenario.trace), WARM_START_JOB_DTYPE)
    records["end"] = scenario.get_logged_end_times()
    replayed = records[scenario.history_count :]
    replayed["start"], replayed["site"], replayed["end"] = (
        cluster.jobs["start"][: len(schedule)],
        schedule["site"],
        schedule["end"],
    )
    first_active_jobs = np.searchsorted(np.maximum.accumulate(replayed["end"]), schedule["submit"], side="right")
    replayed["first_active_row"] = scenario.history_count + first_active_jobs
    return records


def _count_max_inherited_jobs(scenario: Scenario, warm_start_jobs: NDArray[np.void]) -> int:
    end_times, submit_times = (
        np.sort(warm_start_jobs["end"][scenario.history_count :]),
        scenario.workload.jobs["submit"],
    )
    return int((np.arange(len(end_times)) - np.searchsorted(end_times, submit_times, side="right")).max())
