"""The reader of the Standard Workload Format: comment lines that start with `;`, then 18 numbers per job."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from queuegym.errors import InputError
from queuegym.io.text import Line, read_numbered_lines
from queuegym.units import MAX_TIME
from queuegym.workloads.formats.raw import LABEL_COLUMNS, MAX_LOG_LINES, RawLog
from queuegym.workloads.formats.swf_extensions import apply_extensions
from queuegym.workloads.timezones import format_offset, normalize_timezone

FIELD_COUNT = 18
FIELDS = {
    **{0: "job_id", 1: "submit", 2: "wait", 3: "run", 4: "allocated", 7: "cpus", 8: "request", 10: "status"},
    **{11: "user", 12: "group", 14: "queue", 15: "partition"},  # names in some logs
}
_IGNORED_FIELDS = {
    **{5: "average CPU time", 6: "used memory", 9: "requested memory", 13: "executable"},
    **{16: "preceding job", FIELD_COUNT - 1: "think time"},
}
_RESOURCE_FIELDS = ("requested memory", "preceding job")
_PARTIAL_STATUSES = (2, 3, 4)  # a part of a job that was checkpointed or swapped out; 3 and 4 mark its last part
_CHUNK_ROW_COUNT = 100_000

_HEADER_ENTRY = re.compile(r'"?[;#]+\s*(\w+)\s*:\s*([^\s,;"]+)')
_SWF_HEADER_KEYS = {"maxprocs", "maxnodes", "maxjobs", "maxrecords", "unixstarttime"}
_FIRST_DELIMITER = re.compile(r'"?[-+.\w]+"?\s*([,;|])')
_NUMBER = re.compile(r"[-+]?[0-9]{1,30}(?:\.[0-9]*)?")
_WORD = re.compile(r'[^\s,;|"]+')


def has_header(first_lines: Sequence[Line]) -> bool:
    """Return whether `first_lines` contain a header comment that is specific to SWF."""
    entries = (_HEADER_ENTRY.match(line.strip()) for _, line in first_lines)
    return any(entry and entry[1].lower() in _SWF_HEADER_KEYS for entry in entries)


def has_rows(first_lines: Sequence[Line]) -> bool:
    """Return whether any of `first_lines` has at least 18 fields, all numeric up to the status."""
    rows = (_WORD.findall(line) for _, line in first_lines)
    return any(len(row) >= FIELD_COUNT and all(map(_NUMBER.fullmatch, row[:11])) for row in rows)


def read_swf(path: Path) -> RawLog:
    """Parse a log, plain or gzipped."""
    header: dict[str, str] = {}
    comments: list[str] = []
    lines = _read_job_lines(path, header, comments)
    tables: list[pd.DataFrame] = []
    used_fields: set[str] = set()
    while chunk := list(itertools.islice(lines, _CHUNK_ROW_COUNT)):
        table = _parse_chunk(path, chunk)
        used_fields.update(name for name in _IGNORED_FIELDS.values() if not table.pop(name).isin([-1, "-1"]).all())
        tables.append(table)
    if not tables:
        raise InputError(f"{path} contains no jobs. Expected the Standard Workload Format: 18 numbers per line.")
    records = pd.concat(tables)
    rows, joined_count = _join_parts(records)
    sizes = (_parse_header_integer(path, header, key) for key in ("MaxProcs", "MaxNodes"))
    timezone = _parse_header_timezone(header)
    ignored_columns = tuple(name for name in _IGNORED_FIELDS.values() if name in used_fields)
    return RawLog(
        rows=apply_extensions(path, rows, comments),
        cpus=next((size for size in sizes if size > 0), None),
        unix_start=min(max(0, _parse_header_integer(path, header, "UnixStartTime")), MAX_TIME),
        timezone=timezone or "UTC",
        has_timezone=timezone is not None,
        changed={"joined from the parts of a preempted job": joined_count} if joined_count else {},
        non_job_records={"a part of a preempted job": len(records) - len(rows)} if len(rows) < len(records) else {},
        ignored_columns=ignored_columns,
        ignored_resource_columns=tuple(name for name in ignored_columns if name in _RESOURCE_FIELDS),
    )


def _join_parts(records: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """Return one row per job, and the number of jobs that were joined from several parts.

    A preempted job has one row per part, with or without a row for the whole job.
    """
    status = pd.to_numeric(records["status"], errors="coerce")
    rows, is_part = records.drop(columns="status"), status.isin(_PARTIAL_STATUSES)
    if not is_part.any():
        return rows, 0
    parts = rows[is_part & ~rows["job_id"].isin(rows["job_id"][~is_part])]
    is_last = status[parts.index] > _PARTIAL_STATUSES[0]
    # An id may be reused after its last part.
    occurrence = is_last.astype(int).groupby(parts["job_id"]).cumsum() - is_last.astype(int)
    groups = parts.assign(run=parts["run"].clip(lower=0)).groupby([parts["job_id"], occurrence])
    maxima = {name: groups[name].transform("max") for name in ("cpus", "allocated", "request")}
    is_first = groups.cumcount() == 0
    joined = parts.assign(run=groups["run"].transform("sum"), **maxima)[is_first]
    return pd.concat([rows[~is_part], joined]).sort_index(), int((groups.size() > 1).sum())


def _read_job_lines(path: Path, header: dict[str, str], comments: list[str]) -> Iterator[Line]:
    """Yield the job lines. Add each header entry to `header`, and its line to `comments`."""
    is_before_first_job = True
    for line_number, line in read_numbered_lines(path, max_line_count=MAX_LOG_LINES):
        if not line[0].isdigit():
            if entry := _HEADER_ENTRY.match(line):
                header.setdefault(entry[1].lower(), entry[2])
                comments.append(line)
            if line.lstrip('"')[:1] in ";#" or not line.strip(',;|" \t'):
                continue
        if is_before_first_job and _is_title(line):
            continue
        is_before_first_job = False
        yield line_number, line


def _is_title(line: str) -> bool:
    """Return whether `line` is prose or column names, as opposed to a valid or corrupt job."""
    words = _WORD.findall(line)[:FIELD_COUNT]
    return 2 * sum(bool(_NUMBER.fullmatch(word)) for word in words) <= len(words)


def _parse_chunk(path: Path, chunk: list[Line]) -> pd.DataFrame:
    line_numbers, lines = zip(*chunk, strict=True)
    delimiter = _FIRST_DELIMITER.match(lines[0])
    _reject_long_rows(path, chunk, delimiter[1] if delimiter else None)
    fields = FIELDS | _IGNORED_FIELDS
    try:
        table = pd.read_csv(
            io.StringIO("\n".join(lines)),
            sep=delimiter[1] if delimiter else r"\s+",
            names=range(FIELD_COUNT),
            usecols=list(fields),
            index_col=False,
            skipinitialspace=True,
            quoting=csv.QUOTE_MINIMAL if lines[0][0] == '"' else csv.QUOTE_NONE,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
        table = table.rename(columns=fields).set_axis(pd.Index(line_numbers, name="line"))
    except ValueError:  # no row is long enough
        raise _make_short_row_error(path, line_numbers[0]) from None
    is_short = table[fields[FIELD_COUNT - 1]].isna()
    if is_short.any():
        raise _make_short_row_error(path, is_short.idxmax())
    for field_index, name in FIELDS.items():
        if name in (*LABEL_COLUMNS, "status") or table[name].dtype == np.int64:
            continue
        values = pd.to_numeric(table[name].astype(str), errors="coerce")
        is_invalid = ~np.isfinite(values)
        if is_invalid.any():
            line_number = is_invalid.idxmax()
            raise InputError(
                f"{path}, line {line_number}: field {field_index + 1} ({name}) is "
                f"'{table[name].fillna('')[line_number]}', not a number. Write -1 for an unknown value."
            )
        table[name] = values
    return table


def _reject_long_rows(path: Path, chunk: list[Line], delimiter: str | None) -> None:
    """Raise if only some rows have extra numeric fields, which indicates a split number or a missing line break."""
    field_counts = [len(line.rstrip(", ;|").split(delimiter)) for _, line in chunk]
    if min(field_counts) == FIELD_COUNT < max(field_counts):
        for (line_number, line), field_count in zip(chunk, field_counts, strict=True):
            if field_count > FIELD_COUNT and _NUMBER.fullmatch(line.split(delimiter)[FIELD_COUNT].strip(' "')):
                raise InputError(
                    f"{path}, line {line_number}: the row has {field_count} fields, where others have {FIELD_COUNT}. "
                    "Write one job per line, and numbers without separators."
                )


def _make_short_row_error(path: Path, line_number: object) -> InputError:
    return InputError(
        f"{path}, line {line_number}: the row has fewer than the {FIELD_COUNT} fields of the Standard Workload "
        "Format. If the file is truncated, copy it again; otherwise write -1 for each unknown field."
    )


def _parse_header_integer(path: Path, header: dict[str, str], key: str) -> int:
    text = header.get(key.lower(), "-1")
    if not _NUMBER.fullmatch(text):
        raise InputError(f"{path}: the header gives {key} as '{text}'. Write an integer.")
    return int(float(text))


def _parse_header_timezone(header: dict[str, str]) -> str | None:
    """Return the zone in `header`: its TimeZoneString, else its TimeZone offset, else None."""
    try:
        return normalize_timezone(header["timezonestring"])
    except KeyError, InputError:
        offset = header.get("timezone", "")
        return format_offset(float(offset)) if _NUMBER.fullmatch(offset) else None
