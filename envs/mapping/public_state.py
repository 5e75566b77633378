"""The public state of a mapping episode. No function here reads `HiddenState`."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from queuegym.envs.mapping.episode import MappingEpisode
from queuegym.envs.public_state import MISSING, JobTracker, PublicState, Table, freeze_table, get_tracker
from queuegym.jit import Kernel
from queuegym.mapping.instance import Instance
from queuegym.mapping.state import FINISHED, NONE, UNMAPPABLE, UNMAPPED, System

_MACHINE_FIELDS = ("share", "price", "ram", "ready")
_PUBLIC_MACHINE_DTYPE = np.dtype([(name, np.float64) for name in _MACHINE_FIELDS])
_TASK_FIELDS = [
    ("job_id", np.int64),
    ("user", np.int64),
    *((name, np.float64) for name in ("submit", "budget", "ram", "deadline", "start")),
    ("machine", np.int64),
    ("restarts", np.int64),
]
_ACTIVE_FIELDS = (("queue_index", "i8"), ("expected_end", "f8"), ("slot", "i8"))
_FINISHED_FIELDS = (("end", "f8"), ("run", "f8"))


def build_state(episode: MappingEpisode, instance: Instance) -> PublicState:
    """Return a snapshot of `episode`, in time linear in the tasks present and those finished since the last call."""
    system, state, paging_state = episode.system, episode.system.state[0], episode.page.paging_state[0]
    tracker = get_tracker(
        system.state,
        int(state["episode"]),
        lambda: JobTracker(np.empty(0, _make_task_dtype(instance.machines, _FINISHED_FIELDS)), len(instance)),
    )
    if len(new_tasks := system.lists[FINISHED, len(tracker.finished) : state["finished_count"]]):
        finished = _build_table(system, instance, new_tasks, _FINISHED_FIELDS)
        finished["end"] = system.tasks["end"][new_tasks]
        finished["run"] = finished["end"] - finished["start"]
        tracker.update(finished, tracker.active_jobs, state["finished_count"])

    waiting_count = state["unmapped_count"] + state["unmappable_count"] + state["queued_count"]
    tasks, queue_indices = np.empty((2, waiting_count), np.int64)
    _list_waiting_tasks_kernel.unchecked(system, tasks, queue_indices)
    order = tasks.argsort()
    busy_machines = (system.machines["running"] != NONE).nonzero()[0]
    tasks = np.concatenate([tasks[order], system.machines["running"][busy_machines]])
    table = _build_table(system, instance, tasks, _ACTIVE_FIELDS)
    waiting, running = table[:waiting_count], table[waiting_count:]
    waiting["start"] = waiting["expected_end"] = running["queue_index"] = table["slot"] = MISSING
    waiting["queue_index"], running["expected_end"] = (
        queue_indices[order],
        system.machines["expected_end"][busy_machines],
    )

    slot_count = min(1 if state["immediate"] else paging_state["window"], state["unmapped_count"])
    visible_tasks = episode.page.order[paging_state["page_start"] : paging_state["unmapped_stop"]][:slot_count]
    visible_rows = tasks[:waiting_count].searchsorted(visible_tasks)
    waiting["slot"][visible_rows] = np.arange(len(visible_rows))
    machines = np.empty(instance.machines, _PUBLIC_MACHINE_DTYPE)
    for name in _MACHINE_FIELDS:
        machines[name] = system.machines[name]
    return PublicState(
        time=float(state["now"]),
        waiting=freeze_table(table)[:waiting_count],
        running=table[waiting_count:],
        reserved=freeze_table(waiting.compress(waiting["machine"] != NONE)),
        finished=tracker.finished,
        slots=freeze_table(waiting.take(visible_rows)),
        sites=freeze_table(machines),
    )


@cache
def _make_task_dtype(machine_count: int, extra_fields: tuple[tuple[str, str], ...]) -> np.dtype[np.void]:
    return np.dtype([*_TASK_FIELDS, *extra_fields, ("etc", np.float64, (machine_count,))])


def _build_table(
    system: System, instance: Instance, tasks: NDArray[np.integer], extra_fields: tuple[tuple[str, str], ...]
) -> Table:
    """Return one row for each of `tasks`, with `extra_fields` uninitialised."""
    table, records = (
        np.empty(len(tasks), _make_task_dtype(instance.machines, extra_fields)),
        np.take(system.tasks, tasks),
    )
    table["job_id"], table["user"], table["submit"] = instance.arrival_order[tasks], MISSING, records["arrival"]
    for name in ("budget", "ram", "deadline", "start", "machine", "restarts"):
        table[name] = records[name]
    table["etc"] = system.etc.take(tasks, axis=0)
    return table


def _list_waiting_tasks(system: System, tasks: NDArray[np.int64], queue_indices: NDArray[np.int64]) -> None:
    """Write the unmapped and the queued tasks, and the index of each in its machine's queue."""
    state, task_count = system.state[0], 0
    for row in (UNMAPPED, UNMAPPABLE):
        for index in range(state.unmapped_count if row == UNMAPPED else state.unmappable_count):
            tasks[task_count], queue_indices[task_count] = system.lists[row, index], MISSING
            task_count += 1
    for machine in range(len(system.machines)):
        task, first_row = system.machines[machine].queue_head, task_count
        while task != NONE:
            tasks[task_count], queue_indices[task_count] = task, task_count - first_row
            task, task_count = system.tasks[task].next, task_count + 1


_list_waiting_tasks_kernel = Kernel(_list_waiting_tasks)
