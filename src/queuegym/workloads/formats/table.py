"""Conversion of a table of raw cells to a `RawLog`. All readers except SWF's use it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from queuegym.errors import InputError
from queuegym.units import MAX_JOBS
from queuegym.workloads.formats import slurm
from queuegym.workloads.formats.column import Column, Floats
from queuegym.workloads.formats.headings import (
    DUPLICATE_MARKER,
    DURATION_FIELDS,
    TIMESTAMP_FIELDS,
    ColumnMatch,
    ColumnSpec,
    find_columns,
    find_resource_columns,
)
from queuegym.workloads.formats.raw import LABEL_COLUMNS, Mask, RawLog, add_counts, filter_rows
from queuegym.workloads.formats.times import parse_timestamps, read_durations
from queuegym.workloads.timezones import normalize_timezone

_FLOAT_NOISE_DIGITS = 5  # Unix times in float64 are exact to about a millionth of a second
_STEP = "a step of a job"
_MAX_LISTED_CLUSTERS = 20


def read_frame(
    frame: pd.DataFrame, column_spec: ColumnSpec, *, timezone: str | None = None, cluster: str | None = None
) -> RawLog:
    """Convert `frame` to a `RawLog`."""
    source, headings = "The table", [str(name) for name in frame.columns]
    field_columns = select_columns(source, headings, len(frame), column_spec)
    cells = frame.iloc[:, [column.column_index for column in field_columns.values()]].set_axis(
        list(field_columns), axis="columns"
    )
    cells = cells.set_axis(frame.index.to_flat_index().rename("row"))
    return read_cells(source, cells, field_columns, headings, timezone=timezone, cluster=cluster)


def select_columns(source: str, headings: list[str], row_count: int, column_spec: ColumnSpec) -> dict[str, ColumnMatch]:
    """Check `row_count`, and return the column of each field. `column_spec.headings` replaces `headings` if set."""
    if row_count > MAX_JOBS:
        raise InputError(f"{source} has more than the limit of {MAX_JOBS:,} rows. Split the input.")
    if len(column_spec.headings) > len(headings):
        raise InputError(f"{source} has {len(headings)} columns, but --columns lists {len(column_spec.headings)}.")
    return find_columns(source, column_spec.headings or headings, column_spec.field_headings)


def read_cells(
    source: str,
    cells: pd.DataFrame,
    field_columns: dict[str, ColumnMatch],
    headings: Sequence[str] = (),
    *,
    timezone: str | None = None,
    cluster: str | None = None,
    decimal_point: bool = True,
    has_steps: bool = True,
) -> RawLog:
    """Parse `cells`, which has one column per key of `field_columns` and an index like that of `RawLog.rows`.

    `headings` includes the ignored columns. `has_steps` is False for formats without job steps.
    """
    columns = {
        name: Column(source, column.heading.strip(), cells[name], column.unit, decimal_point)
        for name, column in field_columns.items()
    }
    for key in [key for key in columns if DUPLICATE_MARKER in key]:
        _check_duplicate_column(columns[key.partition(DUPLICATE_MARKER)[0]], columns.pop(key))
    # Filter before parsing values: most rows may be steps, and running jobs have no final times.
    rejection_masks = {_STEP: slurm.find_step_rows(columns)} if has_steps else {}
    rejection_masks["on another cluster"] = _find_other_clusters(source, columns, cluster)
    if "state" in columns:
        rejection_masks["not finished"] = slurm.find_unfinished_rows(columns["state"])
    keep_mask, dropped = filter_rows(len(cells), rejection_masks)
    if dropped:
        cells = cells[keep_mask]
        columns = {name: replace(column, cells=cells[name]) for name, column in columns.items()}
    non_job_records = {_STEP: dropped.pop(_STEP)} if _STEP in dropped else {}

    values, rejection_masks, change_masks, timezone = _parse_time_columns(
        columns, None if timezone is None else normalize_timezone(timezone)
    )
    if "state" in columns:
        change_masks["resized, and continued as a separate job"] = slurm.find_resized_rows(columns["state"])
    for name in columns.keys() & {"cpus", "allocated"}:
        values[name], inexact = slurm.read_sizes(columns[name])
        reason = "size given with a rounded K or M suffix"
        change_masks[reason] = inexact | change_masks.get(reason, False)
    if values.keys() >= {"cpus", "allocated"}:
        change_masks["held more processors than it requested"] = (values["allocated"] > values["cpus"]) & (
            values["cpus"] > 0
        )
    if ids := columns.get("raw_id") or columns.get("job_id"):
        values["job_id"], change_masks["renumbered, as its id is no plain number"] = slurm.parse_job_ids(ids)
        change_masks["several array tasks in one row, taken as one job"] = slurm.find_task_range_rows(
            columns.get("job_id", ids)
        )
        if "start" in columns and ids.heading.lower() in slurm.ID_HEADINGS:
            # Consecutive sacct exports both list a job that spans their boundary.
            rejection_masks["repeats an earlier row"] = _find_duplicate_rows(cells, ids)
        elif "start" in columns:  # other tables may give all tasks of an array one id
            change_masks["kept, though it equals an earlier row"] = _find_duplicate_rows(cells, ids)
    values |= {name: columns[name].read_numbers() for name in ("priority", "request_guessed") if name in columns}
    values |= {name: cells[name].array for name in LABEL_COLUMNS if name in columns}

    keep_mask, dropped_after_parsing = filter_rows(len(cells), rejection_masks)
    indices_read = {column.column_index for column in field_columns.values()}
    ignored_headings = (heading.strip() for index, heading in enumerate(headings) if index not in indices_read)
    ignored_columns = tuple(dict.fromkeys(filter(None, ignored_headings)))
    return RawLog(
        pd.DataFrame(values, index=cells.index)[keep_mask],
        timezone=timezone or "UTC",
        has_timezone=timezone is not None,
        non_job_records=non_job_records,
        ignored_columns=ignored_columns,
        ignored_resource_columns=find_resource_columns(ignored_columns),
        dropped=add_counts(dropped, dropped_after_parsing),
        changed={reason: count for reason, mask in change_masks.items() if (count := int((mask & keep_mask).sum()))},
        headings={name: column.heading for name, column in columns.items()},
    )


def _check_duplicate_column(column: Column, duplicate: Column) -> None:
    """Raise if `duplicate`, a second column with the heading of `column`, has different values."""
    first, second = (source.expand_to_rows(source.texts.to_numpy()) for source in (column, duplicate))
    if (differs := first != second).any():
        row_index = int(differs.argmax())
        raise column.make_error(
            row_index, f"but the table has the column '{column.heading}' twice, with different values. Remove one."
        )


def _find_other_clusters(source: str, columns: dict[str, Column], cluster: str | None) -> Mask:
    """Return the mask of the rows that `cluster` excludes. If it is None, raise if there are several clusters."""
    column = columns.get("cluster")
    if column is None and cluster is not None:
        raise InputError(
            f"{source} has no Cluster column, so --cluster {cluster!r} selects nothing. Export that column, "
            "map it with --columns cluster=NAME, or omit --cluster."
        )
    if column is None:
        return np.zeros(len(columns["submit"].cells), bool)
    casefolded_names = column.texts.str.casefold()
    names = sorted(column.texts[~casefolded_names.duplicated() & (casefolded_names != "")])
    names_text = ", ".join(repr(name[:60]) for name in names[:_MAX_LISTED_CLUSTERS])
    names_text += ", ..." if len(names) > _MAX_LISTED_CLUSTERS else ""
    if cluster is None:
        if len(names) > 1:
            raise InputError(
                f"{source} contains jobs of {len(names):,} clusters: {names_text}. Select one with --cluster NAME "
                "(cluster= in Python), or replay all on one machine with --columns cluster= (an empty name)."
            )
        return np.zeros(len(column.cells), bool)
    selected = (casefolded_names == str(cluster).strip().casefold()).to_numpy(bool)
    if not selected.any():
        raise InputError(f"{source} has no cluster {cluster!r}. Its clusters are: {names_text or 'unnamed'}.")
    return column.expand_to_rows(~selected)


def _parse_time_columns(
    columns: dict[str, Column], timezone: str | None
) -> tuple[dict[str, Any], dict[str, Mask], dict[str, Mask], str | None]:
    """Return the time columns, the rejection masks and the change masks by reason, and the time zone."""
    timestamps, timezone, ambiguous = parse_timestamps(
        {name: columns[name] for name in TIMESTAMP_FIELDS if name in columns}, timezone
    )
    durations = {name: read_durations(columns[name]) for name in DURATION_FIELDS if name in columns}
    submit = timestamps["submit"]
    missing_times = np.full(len(submit), np.nan)
    wait, run, request = (durations.get(name, missing_times) for name in DURATION_FIELDS)
    # In Unix-time columns, schedulers write 0 for an event that did not occur.
    start, end = (
        np.where((timestamp < 0) | (timestamp == 0) & (submit > 0), np.nan, timestamp)
        for timestamp in (timestamps.get("start", missing_times), timestamps.get("end", missing_times))
    )
    with np.errstate(invalid="ignore", over="ignore"):  # the loading rules reject infinite times
        run = np.where(np.isnan(run), end - start, run).round(_FLOAT_NOISE_DIGITS)
        wait = np.where(np.isnan(start), wait, np.ceil(start) - np.ceil(submit)).round(_FLOAT_NOISE_DIGITS)
        # A hold, a dependency or --begin keeps a job out of the queue. An eligible time after the start is invalid.
        eligible = timestamps.get("eligible", missing_times)
        delay = np.ceil(eligible) - np.ceil(submit)
        delayed = (delay > 0) & ~(delay > wait)
        submit, wait = np.where(delayed, eligible, submit), np.where(delayed, wait - delay, wait)

    change_masks = {
        "enters the queue at its eligible time": delayed,
        "has a local time that is ambiguous at the end of daylight saving time": ambiguous,
    }
    rejection_masks = {"no submit time": np.isnan(submit)}
    if "start" in columns:
        rejection_masks["never started"] = np.isnan(start) & ~(run > 0)
    if "end" in columns:
        # A final state takes precedence over a missing end time, which sacct prints after losing a job's last record.
        rejection_masks["not finished"] = np.isnan(end) & ~np.isnan(start) & (np.isnan(run) | ("state" not in columns))
    if "request" in columns:
        _validate_request_unit(columns["request"], request, run)
    values = {"submit": submit, "wait": wait, "run": run, "request": request.round(_FLOAT_NOISE_DIGITS)}
    return values, rejection_masks, change_masks, timezone


def _validate_request_unit(column: Column, request: Floats, run: Floats) -> None:
    """Raise if requests without a unit appear to be minutes, as in Slurm's database, instead of seconds."""
    if column.unit or column.heading == "request":
        return
    overrun = (request > 0) & (run / 2 > request)
    if 4 * overrun.sum() > (request > 0).sum() and (column.is_numeric or not column.match_rows(".*:.*").any()):
        raise column.make_error(
            int(overrun.argmax()),
            "and as seconds that is under half the run time, as it is for many jobs. Give its unit: add "
            f"--columns 'request={column.heading} (min)', or the same with (h) or (s).",
        )


def _find_duplicate_rows(cells: pd.DataFrame, ids: Column) -> Mask:
    """Return the mask of the rows that equal an earlier row in every column of `cells`."""
    is_duplicate = ids.cells.duplicated(keep=False).to_numpy(copy=True)
    if is_duplicate.any():
        is_duplicate[is_duplicate] = cells[is_duplicate].astype(str).duplicated().to_numpy()
    return is_duplicate
