"""Saving a workload as SWF or Parquet, without the names of users and groups."""

import gzip
import tempfile
from collections.abc import Callable
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from queuegym.errors import InputError
from queuegym.io.output import convert_write_errors, write_atomically
from queuegym.workloads.formats import swf
from queuegym.workloads.formats.raw import UNKNOWN
from queuegym.workloads.formats.swf_extensions import format_extensions, get_label_offsets
from queuegym.workloads.timezones import parse_timezone
from queuegym.workloads.workload import Workload


def validate_output_path(path: Path, overwrite: bool) -> None:
    """Raise if `save_workload` would reject `path`. Call this before loading a log, to fail early."""
    _get_writer(path)
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{path} cannot be written: it is a directory, or its parent directory does not exist.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or add --overwrite.")
    with convert_write_errors(path):
        tempfile.TemporaryFile(dir=path.parent).close()


def save_workload(workload: Workload, path: Path, overwrite: bool = False) -> None:
    """Write the jobs in the format that the suffix names: `.swf`, `.swf.gz` or `.parquet`."""
    validate_output_path(path, overwrite)
    with write_atomically(path) as temporary_path:
        _get_writer(path)(workload, temporary_path)


def _get_writer(path: Path) -> Callable[[Workload, Path], None]:
    if path.name.lower().endswith((".swf", ".swf.gz")):
        return _write_swf
    if path.suffix.lower() == ".parquet":
        from queuegym.workloads.formats.parquet import write_parquet  # pyarrow's writer is slow to import

        return write_parquet
    raise InputError(f"The name {path} gives no format. End it with .swf, .swf.gz or .parquet.")


def _make_unique_ids(ids: pd.Series[int]) -> pd.Series[int]:
    """Return `ids` with each duplicate or non-positive id replaced by a number above the highest."""
    is_invalid = ids.duplicated() | (ids < 1)
    return ids.mask(is_invalid, max(ids.max(), 0) + np.cumsum(is_invalid))


def _write_swf(workload: Workload, path: Path) -> None:
    origin = int(workload.jobs["submit"].iloc[0])  # SWF submit times start at zero
    offsets = get_label_offsets(workload.jobs, workload.names)
    jobs = workload.jobs.assign(
        job_id=_make_unique_ids(workload.jobs["job_id"]),
        submit=workload.jobs["submit"] - origin,
        request=workload.jobs["request"].mask(workload.jobs["request_guessed"], UNKNOWN),
        allocated=workload.jobs["cpus"],
        **{label: workload.jobs[label] + offset * (workload.jobs[label] >= 0) for label, offset in offsets.items()},
    )
    header: list[tuple[str, object]] = [
        ("Version", 2.2),
        ("Conversion", "queuegym convert"),
        ("MaxJobs", len(jobs)),
        ("MaxRecords", len(jobs)),
        ("UnixStartTime", workload.unix_start + origin),
        ("MaxProcs", workload.cpus),
    ]
    if workload.summary.has_timezone:
        zone = parse_timezone(workload.timezone)
        if (offset := zone.utcoffset(None)) is not None:
            header.append(("TimeZone", int(offset.total_seconds())))
        if isinstance(zone, ZoneInfo):  # the format allows only IANA names here
            header.append(("TimeZoneString", zone.key))
    header += format_extensions(jobs, workload.names, offsets)
    fields = pd.DataFrame({index: jobs.get(swf.FIELDS.get(index, ""), UNKNOWN) for index in range(swf.FIELD_COUNT)})
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "wt", encoding="utf-8", newline="\n") as file:
        file.writelines(f"; {key}: {value}\n" for key, value in header)
        fields.to_csv(file, sep=" ", header=False, index=False, lineterminator="\n")
