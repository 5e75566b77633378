"""The scene of Cluster-v0 and Grid-v0. The only true run times that it reads are those of finished jobs."""

import numpy as np
from numpy.typing import NDArray

from queuegym.batch.scenario import Scenario
from queuegym.batch.state import FINISHED, HELD, NONE, RESERVED, RUNNING, WAITING, Cluster
from queuegym.envs.cluster.episode import ClusterEpisode
from queuegym.envs.rendering.scene import (
    MAX_LISTED_JOBS,
    Band,
    Box,
    JobState,
    JobTable,
    Scene,
    build_job_table,
    compute_ticks,
    compute_visible_ranges,
    format_timestamp,
)
from queuegym.io.formatting import format_column

_JOB_STATES = {
    WAITING: JobState.WAITING,
    HELD: JobState.HELD,
    RESERVED: JobState.RESERVED,
    RUNNING: JobState.RUNNING,
    FINISHED: JobState.PAST,
}


def build_scene(episode: ClusterEpisode, scenario: Scenario) -> Scene:
    """Return the scene for the current state of `episode`."""
    cluster, sites, workload = episode.cluster, scenario.sites, scenario.workload
    state, jobs, first_job = cluster.state[0], cluster.jobs, int(episode.hidden_state.cursor["first"][0])
    now, arrived = int(state["now"]), jobs[: state["arrived_count"]]
    rows = episode.hidden_state.trace["row"][first_job : first_job + len(arrived)]
    job_ids = workload.jobs["job_id"].to_numpy().take(rows - scenario.history_count, mode="clip")

    def get_job_state(job: int) -> JobState:
        return JobState.FORECAST if job >= state["job_count"] else _JOB_STATES[jobs["status"][job]]

    def format_label(job: int) -> str:
        if job >= state["job_count"]:
            return f"{cluster.forecasts['probability'][job - state['job_count']]:.0%}"
        return str(job_ids[job] if rows[job] >= 0 else rows[job])  # a fork's sampled jobs have negative rows

    def get_wait_status(job: int) -> tuple[str, int]:
        """Return the text and the duration for the last column of the table of waiting jobs."""
        if jobs["status"][job] != WAITING:
            return "starts in", max(0, jobs["start"][job] - now)
        if get_job_state(job) is JobState.FORECAST:
            return "due in", max(0, jobs["submit"][job] - now)
        return "waited", now - jobs["submit"][job]

    def build_table(indices: NDArray[np.int64], extra_columns: dict[str, list[str]], total: int) -> JobTable:
        columns = {
            "Job": [format_label(job) for job in indices],
            "CPUs": format_column(jobs["cpus"][indices], ",.0f"),
            "Request": format_column(jobs["request"][indices], "duration"),
        }
        return build_job_table([get_job_state(job) for job in indices], columns | extra_columns, total)

    started = cluster.start_order[: state["started_count"]].astype(np.int64)
    waiting = np.concatenate([np.flatnonzero(arrived["status"] < RUNNING), _find_visible_forecasts(cluster)])
    waiting = waiting[np.argsort(jobs["start"][waiting], kind="stable")]  # holds and reservations first
    scheduled = np.concatenate([started, waiting[jobs["status"][waiting] != WAITING]])
    durations = jobs["request"].copy()
    finished = np.flatnonzero(arrived["status"] == FINISHED)
    durations[finished] = episode.hidden_state.trace["run"][first_job + finished]

    ticks, boxes, ends = compute_ticks(now, arrived["request"], arrived["cpus"]), [], np.zeros_like(durations)
    for site_index, site in enumerate(sites):
        site_jobs = scheduled[jobs["site"][scheduled] == site_index]
        ends[site_jobs] = jobs["execution_start"][site_jobs] + site.scale_durations(durations[site_jobs])
        starts, sizes = jobs["start"][site_jobs], jobs["cpus"][site_jobs]
        for index, first_cpu, size in compute_visible_ranges(starts, ends[site_jobs], sizes, site.cpus, ticks):
            job = site_jobs[index]
            label = format_label(job)
            boxes.append(Box(get_job_state(job), label, site_index, starts[index], ends[job], first_cpu, size))

    running = started[jobs["status"][started] == RUNNING]
    listed_running, listed_waiting = running[:MAX_LISTED_JOBS], waiting[:MAX_LISTED_JOBS]
    running_columns = {
        "Ends within": format_column(ends[listed_running] - now, "duration"),
        "Site": [sites[site_index].name for site_index in jobs["site"][listed_running]],
    }
    statuses = [get_wait_status(job) for job in listed_waiting]
    status_durations = format_column([duration for _, duration in statuses], "duration")
    status_cells = [f"{text} {duration}" for (text, _), duration in zip(statuses, status_durations, strict=True)]
    forecast_legend = [JobState.FORECAST] if len(episode.hidden_state.forecast_events) else []
    return Scene(
        title=format_timestamp(now),
        summary=(
            f"{state['busy_cpus']:,} of {state['total_cpus']:,} CPUs busy, {len(running):,} running, "
            f"{state['arrived_count'] - state['started_count']:,} waiting, {len(finished):,} finished"
        ),
        now=now,
        ticks=ticks,
        bands=[Band(site.name, site.cpus) for site in sites],
        boxes=boxes,
        running=build_table(listed_running, running_columns, len(running)),
        waiting=build_table(listed_waiting, {"": status_cells}, len(waiting)),
        legend=[JobState.PAST, JobState.RUNNING, JobState.RESERVED, JobState.HELD, *forecast_legend, JobState.WAITING],
    )


def _find_visible_forecasts(cluster: Cluster) -> NDArray[np.int64]:
    """Return the indices in `cluster.jobs` of the active forecast jobs."""
    indices, job = [], cluster.state["first_forecast"][0]
    while job != NONE:
        indices.append(job)
        job = cluster.jobs["next"][job]
    return np.array(indices, np.int64)
