"""The public state of a preemptive episode. From `HiddenState`, it reads only past events."""

import numpy as np
from numpy.typing import NDArray

from queuegym.envs.preemptive.episode import PreemptiveEpisode
from queuegym.envs.public_state import MISSING, JobIds, JobTracker, PublicState, Table, freeze_table, get_tracker
from queuegym.preemptive.events import ARRIVAL
from queuegym.preemptive.state import OUTCOMES, SERVED, HiddenState
from queuegym.workloads.workload import Workload

_TASK_FIELDS = [(name, "i8") for name in ("job_id", "user", "submit", "request", "cpus", "limit", "start")]
_ACTIVE_TASK_DTYPE = np.dtype(
    [*_TASK_FIELDS, ("remaining_work", "i8"), ("slack", "i8"), ("slot", "i8"), ("selected", "?"), ("arriving", "?")],
    align=True,
)
_OUTCOME_NAMES = np.array(OUTCOMES)
_FINISHED_TASK_DTYPE = np.dtype([*_TASK_FIELDS, ("end", "i8"), ("run", "i8"), ("outcome", _OUTCOME_NAMES.dtype)])
_SITE_DTYPE = np.dtype([("cpus", "i8"), ("free_cpus", "i8")])


class StateBuilder:
    """Builds snapshots of the episodes on `stream`, whose observations show `window` tasks."""

    def __init__(self, stream: Workload, window: int) -> None:
        self._job_ids, self._users = JobIds(stream.jobs["job_id"]), stream.jobs["user"].to_numpy()
        self._window = window

    def build_state(self, episode: PreemptiveEpisode, episode_number: int) -> PublicState:
        """Return a snapshot, in time linear in the tasks present and those that left since the last call."""
        state, paging_state = episode.machine.state[0], episode.paging_state[0]
        queue_length, is_arrival = int(state["queue_length"]), int(paging_state["decision_type"] == ARRIVAL)
        queue = np.asarray(episode.machine.queue)[: queue_length + is_arrival]
        tasks = self._build_table(episode.hidden_state, queue["task_index"], _ACTIVE_TASK_DTYPE)
        for name in ("remaining_work", "slack", "selected"):
            tasks[name] = queue[name]
        tasks["start"][queue_length:], tasks["arriving"][queue_length:] = MISSING, True
        visible_rows = [queue_length] * is_arrival + list(range(paging_state["page_start"], queue_length))
        visible_rows = visible_rows[: self._window]
        tasks["slot"] = MISSING
        tasks["slot"][visible_rows] = np.arange(len(visible_rows))

        tasks, order = freeze_table(self._job_ids.decode(tasks)), queue["task_index"].argsort()
        is_running, busy_cpus = queue["running"][order], queue["width"] @ queue["selected"]
        return PublicState(
            time=int(state["now"]),
            waiting=freeze_table(tasks.take(order[~is_running])),
            running=freeze_table(tasks.take(order[is_running])),
            reserved=tasks[:0],
            finished=self._update_finished(episode, episode_number, queue["task_index"][:queue_length]),
            slots=freeze_table(tasks.take(visible_rows)),
            sites=freeze_table(np.array([(state["cpus"], state["cpus"] - busy_cpus)], _SITE_DTYPE)),
        )

    def _update_finished(self, episode: PreemptiveEpisode, episode_number: int, admitted: NDArray[np.int64]) -> Table:
        """Add the tasks that have left since the previous call to the episode's tracker, and return all that left."""
        hidden_state, counters = episode.hidden_state, episode.hidden_state.counters[0]
        tracker = get_tracker(
            episode.machine.state,
            episode_number,
            lambda: JobTracker(self._job_ids.decode(np.empty(0, _FINISHED_TASK_DTYPE)), len(hidden_state.outcomes)),
        )
        arrived_count = int(counters["arrived_count"])
        if arrived_count - len(admitted) > len(tracker.finished):
            candidates = {*tracker.active_jobs.tolist(), *range(tracker.seen_count, arrived_count)}
            indices = np.array(sorted(candidates.difference(admitted.tolist())))
            # At one timestamp, tasks leave in the order of OUTCOMES.
            indices = indices[hidden_state.outcomes["outcome"][indices].argsort(kind="stable")]
            tasks = self._build_table(hidden_state, indices, _FINISHED_TASK_DTYPE)
            outcomes = hidden_state.outcomes["outcome"][indices]
            tasks["end"], tasks["outcome"] = hidden_state.outcomes["end"][indices], _OUTCOME_NAMES[outcomes]
            run_times = hidden_state.trace["run"][counters["first_task_index"] + indices]
            tasks["run"] = np.where(outcomes == SERVED, run_times, MISSING)
            tracker.update(self._job_ids.decode(tasks), admitted.copy(), arrived_count)
        return tracker.finished

    def _build_table(self, hidden_state: HiddenState, indices: NDArray[np.int64], dtype: np.dtype[np.void]) -> Table:
        """Return a row of `dtype` for each of the episode's tasks `indices`, with `_TASK_FIELDS` set."""
        table, rows = np.zeros(len(indices), dtype), hidden_state.counters[0]["first_task_index"] + indices
        entries = np.asarray(hidden_state.trace).take(rows)
        table["job_id"], table["user"], table["cpus"] = self._job_ids.codes[rows], self._users[rows], entries["width"]
        for name in ("submit", "request", "limit"):
            table[name] = entries[name]
        table["start"] = hidden_state.outcomes["start"][indices]
        return table
