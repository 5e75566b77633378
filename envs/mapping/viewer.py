"""The scene of Mapping-v0. It reads only the public state, so unfinished tasks have their expected durations."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from queuegym.envs.rendering.scene import MAX_LISTED_JOBS, Band, Box, JobState, JobTable, Scene, Ticks, build_job_table
from queuegym.io.formatting import format_column
from queuegym.mapping.state import FINISHED, NONE, UNMAPPABLE, UNMAPPED, System

_TICK_COUNT = 5
_SI_PREFIXES = ((1e9, "G"), (1e6, "M"), (1e3, "k"))


def build_scene(system: System) -> Scene:
    """Return the scene for the current state of `system`."""
    state, tasks, shares = system.state[0], system.tasks, system.machines["share"]
    now = float(state["now"])
    finished = system.lists[FINISHED, : state["finished_count"]]
    boxes = [
        Box(JobState.PAST, str(task), machine, start, end)
        for task, (machine, start, end) in zip(
            finished, np.asarray(tasks)[finished][["machine", "start", "end"]].tolist(), strict=True
        )
    ]
    boxes += [box for machine in range(len(shares)) for box in _build_machine_boxes(system, machine)]
    last_end = max([now, *(box.end for box in boxes)])
    ticks = _compute_ticks(last_end)
    boxes += [Box(JobState.OFFLINE, "", int(machine), now, ticks[-1][0]) for machine in np.flatnonzero(shares == 0)]

    unmapped = np.sort(
        np.r_[system.lists[UNMAPPED, : state["unmapped_count"]], system.lists[UNMAPPABLE, : state["unmappable_count"]]]
    )
    running = [box for box in boxes if box.state is JobState.RUNNING]
    listed_running = running[:MAX_LISTED_JOBS]
    running_columns = {
        "Task": [box.label for box in listed_running],
        "Machine": [str(box.band) for box in listed_running],
        "Expected end": _format_times([box.end for box in listed_running]),
    }
    return Scene(
        title=f"Time {now:,.7g}",
        summary=(
            f"{len(running):,} running, {state['queued_count']:,} queued, {len(unmapped):,} unmapped, "
            f"{len(finished):,} finished, last end {last_end:,.7g}"
        ),
        now=now,
        ticks=ticks,
        bands=[Band(f"machine {machine}", 1) for machine in range(len(shares))],
        boxes=boxes,
        running=build_job_table([JobState.RUNNING] * len(listed_running), running_columns, len(running)),
        waiting=_build_waiting_table(system, unmapped),
        legend=[JobState.PAST, JobState.RUNNING, JobState.QUEUED, JobState.OFFLINE, JobState.WAITING],
    )


def _build_waiting_table(system: System, unmapped: NDArray[np.integer]) -> JobTable:
    """Return the table of the tasks `unmapped`, each with its fastest online machine."""
    tasks, shares = unmapped[:MAX_LISTED_JOBS], system.machines["share"]
    run_times = np.divide(system.etc[tasks], shares, out=np.full((len(tasks), len(shares)), np.inf), where=shares > 0)
    is_mappable = np.isfinite(run_times.min(axis=1))
    best_times = _format_times(np.where(is_mappable, run_times.min(axis=1), np.nan).tolist())
    columns = {
        "Task": [str(task) for task in tasks],
        "Waited": _format_times((system.state["now"][0] - system.tasks["arrival"][tasks]).tolist()),
        "Best time": [cell or "none" for cell in best_times],
        "On machine": format_column(np.where(is_mappable, run_times.argmin(axis=1), np.nan), ".0f"),
    }
    return build_job_table([JobState.WAITING] * len(tasks), columns, len(unmapped))


def _build_machine_boxes(system: System, machine: int) -> Iterator[Box]:
    """Yield the boxes of the running task of `machine`, and then of its queued tasks."""
    machine_state, ready_time = system.machines[machine], system.state["now"][0]
    if machine_state["running"] != NONE:
        ready_time = max(ready_time, machine_state["expected_end"])
        yield Box(
            JobState.RUNNING,
            str(machine_state["running"]),
            machine,
            system.tasks["start"][machine_state["running"]],
            ready_time,
        )
    task = machine_state["queue_head"]
    while task != NONE:
        start, ready_time = ready_time, ready_time + system.etc[task, machine] / machine_state["share"]
        yield Box(JobState.QUEUED, str(task), machine, start, ready_time)
        task = system.tasks["next"][task]


def _compute_ticks(last_end: float) -> Ticks:
    """Return ticks from 0 to at least `last_end`, at a round interval. An instance's times have no unit."""
    min_interval = (last_end or 1) / _TICK_COUNT
    power = 10.0 ** np.floor(np.log10(min_interval))
    interval = next(factor * power for factor in (1, 2, 3, 4, 5, 6, 8, 10, 20) if factor * power >= min_interval)
    times = [float(index * interval) for index in range(_TICK_COUNT + 1)]
    return list(zip(times, _format_times(times), strict=True))


def _format_times(times: Sequence[float]) -> list[str]:
    """Format `times` with the SI prefix that suits the largest. NaN becomes an empty string."""
    maximum = np.nanmax([0.0, *times])
    scale, prefix = next(((scale, prefix) for scale, prefix in _SI_PREFIXES if maximum >= scale), (1, ""))
    return [cell and cell + prefix for cell in format_column([time / scale for time in times], ",.4g")]
