"""Loading rules that convert the rows of a log to jobs, and count every dropped or changed row."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.errors import InputError, validate_integer
from queuegym.units import MAX_CPUS, MAX_DURATION, MAX_TIME
from queuegym.workloads.archive import resolve_log_path
from queuegym.workloads.formats.detection import read_log
from queuegym.workloads.formats.headings import Columns, parse_column_spec
from queuegym.workloads.formats.labels import encode_labels
from queuegym.workloads.formats.raw import LABEL_COLUMNS, UNKNOWN, RawLog, add_counts, filter_rows, format_row_location
from queuegym.workloads.formats.table import read_frame
from queuegym.workloads.load_summary import LoadSummary
from queuegym.workloads.machine_size import estimate_machine_size
from queuegym.workloads.period import OUTSIDE_PERIOD, TimeBound, select_period
from queuegym.workloads.request_rules import enforce_requests, fill_missing_requests, parse_request_mode
from queuegym.workloads.sites import read_machines
from queuegym.workloads.workload import Workload

_NUMERIC_COLUMNS = ("job_id", "submit", "run", "cpus", "request", "wait", "allocated", "priority", "request_guessed")
_MAX_VALUE = 2**62
_SUFFIXES = re.compile(r"(?<=.)(\.(swf|csv|tsv|txt|log|json|parquet))?(\.gz)?$", re.IGNORECASE)


def load_workload(
    source: str | os.PathLike[str] | pd.DataFrame,
    cpus: int | None = None,
    *,
    columns: Columns = None,
    queue_order: Sequence[int | str] = (),
    requests: str | None = None,
    since: TimeBound = None,
    until: TimeBound = None,
    timezone: str | None = None,
    cluster: str | None = None,
) -> Workload:
    """Load a job log. The format is detected from the contents.

    Args:
        source: The path of an SWF, `sacct`, PBS, Batsim, CSV or Parquet file, an archive log name, or a DataFrame.
        cpus: The CPU count of the machine. Overrides the file's value, and is required if the file has none.
        columns: The column names of a table without a header, or a mapping from fields to the table's column names,
            such as `{"run": "secs"}`.
        queue_order: Queues or partitions in descending priority. Unlisted ones have the lowest priority.
        requests: "logged" (the default) replaces missing requests with one common limit. The clairvoyant modes are
            "rounded" (a missing request is the run time rounded up) and "exact" (every request is the run time).
        since: Keep only jobs with `submit >= since`. A date, or a duration on the log's clock.
        until: Keep only jobs with `submit < until`. A date, or a duration on the log's clock.
        timezone: The time zone of dates without a UTC offset.
        cluster: The cluster to select from an export that contains several.

    Returns:
        The jobs in submit order, with the dropped and changed rows counted in `summary`.

    Raises:
        InputError: The source is unreadable or has no valid job, the CPU count is unknown, or an argument is invalid.
    """
    if cpus is not None:
        cpus = validate_integer("cpus", cpus, 1, MAX_CPUS)
    column_spec, request_mode = parse_column_spec(columns), parse_request_mode(requests)
    if isinstance(source, pd.DataFrame):
        log = read_frame(source, column_spec, timezone=timezone, cluster=cluster)
        name, description, machine_cpus = "table", "The table", cpus
    else:
        path = resolve_log_path(source)
        log = read_log(path, column_spec, timezone=timezone, cluster=cluster)
        name, description, machine_cpus = (
            _SUFFIXES.sub("", path.name),
            str(path),
            cpus or log.cpus or _read_machines_file_cpus(path),
        )
    return _apply_rules(log, name, description, machine_cpus, queue_order, request_mode, (since, until))


def reject_load_options(subject: str, options: Mapping[str, object]) -> None:
    """Raise if any keyword of `load_workload` in `options` is set, where no log is loaded."""
    for name, value in options.items():
        if value not in (None, ()):
            raise InputError(f"{name}={value!r} applies when a log is loaded, not to {subject}. Omit it.")


def _read_machines_file_cpus(path: Path) -> int | None:
    """Return the total CPU count in Alea's `.machines` file for the log `path`, if there is one."""
    machines = path.with_name(path.name.removesuffix(".gz") + ".machines")
    return sum(site.cpus for site in read_machines(machines)) if machines.is_file() else None


def _apply_rules(
    log: RawLog,
    name: str,
    source: str,
    machine_cpus: int | None,
    queue_order: Sequence[int | str],
    request_mode: str,
    period: tuple[TimeBound, TimeBound],
) -> Workload:
    jobs, names = _convert_columns(log.rows)
    jobs["cpus"] = jobs["cpus"].where(jobs["cpus"] > 0, jobs.pop("allocated"))
    if machine_cpus is not None:
        machine_cpus = validate_integer(f"{source}: the machine size", machine_cpus, 1, MAX_CPUS)
    rejection_masks = {
        OUTSIDE_PERIOD: pd.Series(~select_period(jobs["submit"].to_numpy(), log.unix_start, log.timezone, *period)),
        "no positive run time": jobs["run"] <= 0,
        "no width": jobs["cpus"] <= 0,
        "negative submit time": jobs["submit"] < 0,
        "wider than the machine": jobs["cpus"] > (machine_cpus or _MAX_VALUE),
    }
    is_valid, dropped = filter_rows(len(jobs), {reason: mask.to_numpy() for reason, mask in rejection_masks.items()})
    dropped = add_counts(log.dropped, dropped)
    if not is_valid.any():
        reasons = ", ".join(f"{count:,} dropped as '{reason}'" for reason, count in dropped.items())
        machine = f" on {machine_cpus:,} CPUs" if machine_cpus else ""
        raise InputError(f"{source} has no job that can run{machine}: {reasons or 'no rows'}.")
    jobs = jobs[is_valid].copy()
    if "request" in log.headings and log.headings["request"] == log.headings.get("run"):
        request_mode = "exact"  # so that results are labelled clairvoyant
    fill_missing_requests(jobs, request_mode)
    for column, limit in (("submit", MAX_TIME), ("wait", MAX_TIME), ("request", MAX_DURATION)):
        if jobs[column].max() > limit:
            row = int(jobs.index[int(jobs[column].argmax())])
            raise InputError(
                f"{format_row_location(source, log.rows.index, row)}: the {column} time exceeds the limit "
                f"of {limit:.0e} seconds. Convert all times to seconds."
            )
    if machine_cpus is None:
        raise InputError(
            f"{source} does not specify the machine size. Pass --cpus N (cpus=N in Python); " + _suggest_size(jobs)
        )
    work_cut, request_changes = enforce_requests(jobs, request_mode)
    unsorted_count = int((jobs["submit"] < jobs["submit"].cummax()).sum())
    changed = log.changed | request_changes | {"moved into submit order": unsorted_count}
    if len(queue_order):
        jobs["priority"] = _compute_queue_priorities(jobs, names, queue_order, source)
    changed = {reason: count for reason, count in changed.items() if count}
    summary = LoadSummary(
        len(log.rows) + sum(log.dropped.values()),
        dropped,
        changed,
        log.headings,
        work_cut=work_cut,
        non_job_records=log.non_job_records,
        ignored_columns=log.ignored_columns,
        ignored_resource_columns=log.ignored_resource_columns,
        has_timezone=log.has_timezone,
    )
    jobs = jobs.sort_values("submit", kind="stable", ignore_index=True)
    return Workload(
        name,
        machine_cpus,
        jobs,
        jobs.iloc[:0],
        summary,
        log.unix_start,
        log.timezone,
        names=names,
        request_mode=request_mode,
    )


def _convert_columns(rows: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Sequence[str]]]:
    """Return the known columns as int64, with `UNKNOWN` for missing values, and the names of encoded labels."""
    jobs, names = pd.DataFrame(index=pd.RangeIndex(len(rows))), {}
    defaults: dict[str, pd.Index[int] | int] = {"job_id": jobs.index + 1, "priority": 0}
    for name in _NUMERIC_COLUMNS + LABEL_COLUMNS:
        if name not in rows:
            jobs[name] = defaults.get(name, UNKNOWN)
        elif name in LABEL_COLUMNS:
            jobs[name], names[name] = encode_labels(rows[name], ignore_case=name in ("queue", "partition"))
        else:
            fill_value, minimum = (0, -_MAX_VALUE) if name == "priority" else (UNKNOWN, UNKNOWN)
            jobs[name] = _convert_to_int64(rows[name], fill_value, minimum)
    return jobs, {label: known_names for label, known_names in names.items() if known_names}


def _convert_to_int64(numbers: pd.Series[Any], fill_value: int, minimum: int) -> NDArray[np.int64]:
    if numbers.dtype != np.int64:
        # Round up, so that a run time below one second is not dropped as zero.
        numbers = pd.Series(np.ceil(numbers.astype(float).fillna(fill_value)))
    return numbers.to_numpy().clip(minimum, _MAX_VALUE).astype(np.int64, copy=False)


def _suggest_size(jobs: pd.DataFrame) -> str:
    cpus, peak_cpus = estimate_machine_size(jobs)
    warning = " It has no start times, so this assumes that no job waited." if (jobs["wait"] < 0).all() else ""
    if cpus == peak_cpus:
        return f"the log's peak usage is {cpus:,} CPUs.{warning}"
    return (
        f"the log's sustained usage suggests {cpus:,} CPUs. "
        f"Its brief peak of {peak_cpus:,} may come from overlapping records.{warning}"
    )


def _compute_queue_priorities(
    jobs: pd.DataFrame, names: Mapping[str, Sequence[str]], order: Sequence[int | str], source: str
) -> pd.Series[int]:
    """Return priorities by queue if all of `order` are queues, otherwise by partition (as in Slurm)."""
    requested = [str(name).strip().casefold() for name in order]
    available: dict[str, dict[int, str]] = {}
    for label in ("queue", "partition"):
        numbers = sorted(set(jobs[label].unique()) - {UNKNOWN})
        available[label] = (
            dict(enumerate(names[label])) if label in names else {number: str(number) for number in numbers}
        )
        casefolded = {number: name.casefold() for number, name in available[label].items()}
        if set(requested) <= set(casefolded.values()):
            ranks = {
                number: len(requested) - requested.index(name)
                for number, name in casefolded.items()
                if name in requested
            }
            return jobs[label].map(ranks).fillna(0).astype(np.int64)
    known_names = {name.casefold() for label_names in available.values() for name in label_names.values()}
    unknown_names = [name for name, key in zip(order, requested, strict=True) if key not in known_names]
    cause = (
        f"has no queue {unknown_names[0]}"
        if unknown_names
        else "has some entries of queue_order as queues and others as partitions"
    )
    descriptions = [
        f"Its {label}s are: {', '.join(label_names.values())}."
        for label, label_names in available.items()
        if label_names
    ]
    raise InputError(
        f"{source} {cause}. {' '.join(descriptions) or 'It has no queues or partitions, so omit queue_order.'}"
    )
