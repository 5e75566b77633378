"""`Scenario`: one workload as the kernels' arrays."""

from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.batch.episode_reset import PAST_COMPLETION_DTYPE
from queuegym.batch.state import SITE_DTYPE, TRACE_DTYPE, TraceJob
from queuegym.jit import Kernel, Records
from queuegym.workloads.forecasts import ForecastEvent
from queuegym.workloads.snapshot import snapshot_workload
from queuegym.workloads.workload import Workload

_USER_COUNT_HINT = 1024  # by default pandas sizes its hash table for one user per job


class Scenario:
    """The immutable data that all episodes on one workload share."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload = snapshot_workload(workload)
        self.sites, self.history_count = workload.sites, len(workload.history)
        self.trace = np.zeros(self.history_count + len(workload), TRACE_DTYPE)
        users, self.user_ids = pd.factorize(self._get_column("user"), size_hint=_USER_COUNT_HINT)
        homes = self._get_column("home") if len(self.sites) > 1 else np.zeros_like(users)
        columns = [*map(self._get_column, ("submit", "run", "request", "cpus", "priority")), homes, users]
        _fill_trace(self.trace, tuple(map(_make_read_only_view, columns)))

    def make_site_records(self) -> NDArray[np.void]:
        records = np.zeros(len(self.sites), SITE_DTYPE)
        for name in ("cpus", "speed", "delay"):
            records[name] = [getattr(site, name) for site in self.sites]
        records["peak_price"], records["off_peak_price"] = np.transpose([site.prices for site in self.sites])
        return records

    def get_logged_end_times(self) -> NDArray[np.int64]:
        """Return the end time in the log of each row of `trace`."""
        return np.asarray(self.trace["submit"] + self._get_column("wait").clip(min=0) + self.trace["run"])

    @cached_property
    def logged_completions(self) -> NDArray[np.void]:
        return sort_completions(self.get_logged_end_times())

    def prepare_forecast_events(self, events: Records[ForecastEvent]) -> Records[ForecastEvent]:
        """Return `events` with user indices, omitting those for unknown users and for jobs larger than every site."""
        records = np.array(events)
        records["user"] = pd.Index(self.user_ids).get_indexer(pd.Index(records["user"]))
        # An episode starts at its first arrival, and publishes only forecasts that are issued later.
        records["issued"] = np.maximum(records["issued"], self.workload.jobs["submit"].iloc[0] + 1)
        first_submit_times = self.trace["submit"][np.unique(self.trace["user"], return_index=True)[1]]
        is_known_user = (records["user"] >= 0) & (first_submit_times[records["user"]] <= records["issued"])
        return np.asarray(records[is_known_user & (records["cpus"] <= max(site.cpus for site in self.sites))])

    def _get_column(self, name: str) -> NDArray[np.int64]:
        """Return the column `name` of the history followed by the workload's jobs."""
        column = self.workload.jobs[name].to_numpy(np.int64)
        history = self.workload.history
        return np.concatenate([history[name].to_numpy(np.int64), column]) if len(history) else column


def _make_read_only_view(column: NDArray[np.int64]) -> NDArray[np.int64]:
    """Numba's array types include writability and layout, so this gives all columns one type."""
    view = np.ascontiguousarray(column).view()
    view.flags.writeable = False
    return view


@Kernel
def _fill_trace(trace: Records[TraceJob], columns: tuple[NDArray[np.int64], ...]) -> None:
    """Write all fields in one pass, which is faster than one strided NumPy assignment per field."""
    submit, run, request, cpus, priority, home, user = columns
    for row in range(len(trace)):
        job = trace[row]
        job.submit, job.run, job.request, job.cpus = submit[row], run[row], request[row], cpus[row]
        job.priority, job.home, job.user, job.row = priority[row], home[row], user[row], row


def sort_completions(end_times: NDArray[np.int64]) -> NDArray[np.void]:
    """Return the `PastCompletion` records for the end times of a trace's rows."""
    completions = np.empty(len(end_times), PAST_COMPLETION_DTYPE)
    completions["row"] = order = np.argsort(end_times, kind="stable")
    completions["time"] = end_times[order]
    return completions
