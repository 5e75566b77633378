"""The scene of Preemptive-v0. From the hidden state, it reads only past events."""

import numpy as np
from numpy.typing import NDArray

from queuegym.envs.preemptive.episode import PreemptiveEpisode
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
from queuegym.preemptive.events import ARRIVAL
from queuegym.workloads.workload import Workload


def build_scene(episode: PreemptiveEpisode, stream: Workload) -> Scene:
    """Return the scene for the current state of `episode`."""
    state, hidden_state, counters = episode.machine.state[0], episode.hidden_state, episode.hidden_state.counters[0]
    now, arrival_count = int(state["now"]), int(episode.paging_state["decision_type"][0] == ARRIVAL)
    queue, arrival = np.split(
        np.asarray(episode.machine.queue)[: state["queue_length"] + arrival_count], [state["queue_length"]]
    )
    arrived = slice(
        counters["first_task_index"], counters["first_task_index"] + counters["arrived_count"] + arrival_count
    )
    job_sizes, job_ids = hidden_state.trace["width"][arrived], stream.jobs["job_id"].to_numpy()[arrived]

    # The completed run intervals, then those of the tasks being preempted, then those of the selected tasks.
    runs, selected = hidden_state.runs[: counters["run_count"]], queue[queue["selected"]]
    preempted = queue[queue["running"] & ~queue["selected"]]
    resume_times = hidden_state.outcomes["resumed"]
    task_indices = np.r_[runs["task"], preempted["task_index"], selected["task_index"]]
    start = np.r_[
        runs["start"],
        resume_times[preempted["task_index"]],
        np.where(selected["running"], resume_times[selected["task_index"]], now),
    ]
    end = np.r_[runs["end"], np.full(len(preempted), now), now + selected["remaining_work"]]
    selected_states = [JobState.RUNNING if is_running else JobState.STARTING for is_running in selected["running"]]
    run_states = [JobState.PAST] * (len(runs) + len(preempted)) + selected_states
    order = np.argsort(task_indices, kind="stable")  # keeps the CPU ranges stable when the queue order changes
    order = order[end[order] > start[order]]
    ticks, boxes = compute_ticks(now, hidden_state.trace["request"][arrived], job_sizes), []
    for index, first_cpu, size in compute_visible_ranges(
        start[order], end[order], job_sizes[task_indices[order]], int(state["cpus"]), ticks
    ):
        run = order[index]
        boxes.append(Box(run_states[run], str(job_ids[task_indices[run]]), 0, start[run], end[run], first_cpu, size))

    def build_table(tasks: NDArray[np.void], job_states: list[JobState]) -> JobTable:
        listed_tasks = tasks[:MAX_LISTED_JOBS]
        columns = {
            "Task": [str(job_id) for job_id in job_ids[listed_tasks["task_index"]]],
            "CPUs": format_column(listed_tasks["width"], ",.0f"),
            "Work left": format_column(listed_tasks["remaining_work"], "duration"),
            "Slack": format_column(listed_tasks["slack"], "duration"),
        }
        return build_job_table(job_states[:MAX_LISTED_JOBS], columns, len(tasks))

    waiting = np.sort(queue[~queue["selected"]], order=("slack", "task_index"))
    waiting_states = [JobState.ARRIVING] * arrival_count + [JobState.WAITING] * len(waiting)
    refused_count = counters["arrived_count"] - len(queue) - counters["served_tasks"] - counters["lost_tasks"]
    return Scene(
        title=format_timestamp(now),
        summary=(
            f"{selected['width'].sum():,} of {state['cpus']:,} CPUs busy, {len(waiting):,} waiting, "
            f"{counters['served_tasks']:,} served, {refused_count:,} refused, {counters['lost_tasks']:,} lost"
        ),
        now=now,
        ticks=ticks,
        bands=[Band("machine", int(state["cpus"]))],
        boxes=boxes,
        running=build_table(selected, selected_states),
        waiting=build_table(np.concatenate([arrival, waiting]), waiting_states),
        legend=[JobState.PAST, JobState.RUNNING, JobState.STARTING, JobState.ARRIVING, JobState.WAITING],
    )
