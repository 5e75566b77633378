"""Converting a log to SWF or Parquet."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from queuegym.units import MAX_DURATION
from queuegym.workloads.archive import resolve_log_path
from queuegym.workloads.formats.detection import read_log
from queuegym.workloads.formats.headings import Columns, parse_column_spec
from queuegym.workloads.formats.raw import RawLog
from queuegym.workloads.formats.writing import save_workload, validate_output_path
from queuegym.workloads.loading import load_workload
from queuegym.workloads.period import TimeBound
from queuegym.workloads.workload import Workload


def convert_log(
    source: Path,
    target: Path,
    cpus: int | None = None,
    *,
    columns: Columns = None,
    queue_order: Sequence[int | str] = (),
    since: TimeBound = None,
    until: TimeBound = None,
    timezone: str | None = None,
    cluster: str | None = None,
    overwrite: bool = False,
) -> Workload:
    """Write the jobs of `source` to `target`, and return the loaded workload.

    Run times and requests are written as logged, so both files load as the same jobs in every `requests` mode.
    """
    validate_output_path(target, overwrite)
    workload = load_workload(
        source,
        cpus,
        columns=columns,
        queue_order=queue_order,
        since=since,
        until=until,
        timezone=timezone,
        cluster=cluster,
    )
    logged_workload = workload
    if workload.summary.work_cut.unscaled_cut_work:
        log = read_log(resolve_log_path(source), parse_column_spec(columns), timezone=timezone, cluster=cluster)
        logged_workload = _restore_logged_times(workload, log)
    save_workload(logged_workload, target, overwrite)
    return workload


def _restore_logged_times(workload: Workload, log: RawLog) -> Workload:
    """Return `workload` with the unscaled requests and unclipped run times of `log`, from which it was loaded."""
    jobs = workload.jobs
    submit = np.ceil(log.rows["submit"].to_numpy(float))
    rows = log.rows[(jobs["submit"].iloc[0] <= submit) & (submit <= jobs["submit"].iloc[-1])]
    # Under a request that no job exceeds, the loading rules keep the same rows in the same order, and clip none.
    table = rows.filter(["submit", "run", "cpus", "allocated"]).assign(request=MAX_DURATION)
    run = load_workload(table, workload.cpus).jobs["run"].to_numpy()
    return replace(
        workload, jobs=jobs.assign(run=run, request=jobs["request"] // workload.summary.work_cut.request_factor)
    )
