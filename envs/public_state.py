"""`PublicState`, which `get_state()` returns, and the helpers that all simulators use to build it."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.jit import Records

type Table = NDArray[Any]  # a 1-D structured array

MISSING = -1  # the value of a field that does not apply to a job


@dataclass(frozen=True, slots=True, eq=False)
class PublicState:
    """A snapshot of an episode, without future arrivals or the run times of unfinished jobs.

    Each table is a read-only NumPy structured array that later steps and resets do not change. Every table of jobs
    has the fields `job_id`, `user` and `submit`. `docs/state.md` lists the other fields of each environment.

    Attributes:
        time: The simulation time.
        waiting: The jobs that have arrived and are not running, in arrival order. It includes those of `reserved`.
        running: The running jobs.
        reserved: The waiting jobs that have a hold or a reservation, or that are queued on a machine.
        finished: The jobs that have left the system in this episode, in order of `end`.
        slots: The jobs in the observation: row i is the job in slot i. Empty slots have no row.
        sites: One row per site or machine.
    """

    time: float
    waiting: Table
    running: Table
    reserved: Table
    finished: Table
    slots: Table
    sites: Table


def freeze_table(table: Table) -> Table:
    """Make `table` read-only, and return it. Slices taken afterwards are read-only too."""
    table.setflags(write=False)
    return table


class JobIds:
    """A column of job ids of any dtype. Kernels copy the int64 `codes`, which `decode` replaces with the ids."""

    def __init__(self, column: pd.Series[Any]) -> None:
        ids = column.to_numpy()
        is_integer = ids.dtype.kind in "iu" and np.can_cast(ids.dtype, np.int64)
        self.codes = np.array(ids if is_integer else np.arange(len(ids)), np.int64)
        self._objects = None if is_integer else column.to_numpy(object)

    def decode(self, jobs: Table) -> Table:
        """Return `jobs` with ids in the field `job_id`. A negative code, for a job that is not in the log, is kept."""
        if self._objects is None:
            return jobs
        decoded, is_logged = jobs.astype(_make_object_id_dtype(jobs.dtype)), jobs["job_id"] >= 0
        decoded["job_id"][is_logged] = self._objects[jobs["job_id"][is_logged]]
        return decoded


@cache
def _make_object_id_dtype(dtype: np.dtype[Any]) -> np.dtype[np.void]:
    return np.dtype([(name, object if name == "job_id" else dtype[name]) for name in dtype.names or ()], align=True)


class JobTracker:
    """The jobs of one episode, as of the previous `get_state()`.

    `finished` is a prefix of an append-only buffer, so snapshots share it and each finished job is copied only once.

    Args:
        empty_table: A table with the dtype of `finished`.
        job_count: The number of jobs in the episode.
    """

    def __init__(self, empty_table: Table, job_count: int) -> None:
        self._buffer = np.empty(job_count, empty_table.dtype)
        self.finished = freeze_table(self._buffer[:0])
        self.seen_count = 0  # the jobs that are in `finished` or in `active_jobs`
        self.active_jobs = np.empty(0, np.int64)  # the indices of the seen jobs that had not finished

    def update(self, finished_jobs: Table, active_jobs: NDArray[np.int64], seen_count: int) -> None:
        """Append `finished_jobs` in order of `end`, with ties in their given order, and store the other arguments."""
        finished = self.finished
        if len(finished_jobs):
            start, stop = len(finished), len(finished) + len(finished_jobs)
            finished_jobs.take(finished_jobs["end"].argsort(kind="stable"), out=self._buffer[start:stop], mode="clip")
            finished = freeze_table(self._buffer[:stop])
        # One statement without calls, so that a KeyboardInterrupt cannot leave these inconsistent.
        self.finished, self.active_jobs, self.seen_count = finished, active_jobs, seen_count


_trackers: dict[int, tuple[int, JobTracker]] = {}


def get_tracker(state: Records[Any], episode_number: int, make_tracker: Callable[[], JobTracker]) -> JobTracker:
    """Return the tracker of the episode `episode_number` in the sub-environment that owns the array `state`.

    Trackers are a cache outside the simulators, so resets, copies and forks need not handle them.
    """
    entry = _trackers.get(id(state))
    if entry is None:
        weakref.finalize(state, _trackers.pop, id(state), None)
    if entry is None or entry[0] != episode_number:
        entry = _trackers[id(state)] = episode_number, make_tracker()
    return entry[1]
