"""PBS Pro's and Torque's accounting logs: `date time;type;job id;name=value name=value ...`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache
from pathlib import Path

import numpy as np

from queuegym.io.text import Line, read_numbered_lines
from queuegym.units import MINUTE
from queuegym.workloads.formats.delimited import build_text_table
from queuegym.workloads.formats.headings import ColumnMatch
from queuegym.workloads.formats.offsets import infer_timezone
from queuegym.workloads.formats.raw import MAX_LOG_LINES, RawLog, add_counts
from queuegym.workloads.formats.table import read_cells

# The server's delimiter is the semicolon, but a spreadsheet may have replaced it.
_RECORD = re.compile(
    r'"?(?P<timestamp>\d[\w/. -]{6,16}\d:\d\d:\d\d)"? ?(?P<delimiter>[;,\t|]) ?"?(?P<type>[A-Za-z])"? ?'
    r'(?P=delimiter) ?"?(?P<id>[^;,\t|"]*)"? ?(?P=delimiter) ?"?'
)
_ATTRIBUTE = re.compile(r"""(?<!\S)([\w.]+)=("[^"]*"|'[^']*'|\S*)""")
_HEADINGS = {
    "job_id": "job id",
    "submit": "ctime",
    "eligible": "etime",
    "start": "start",
    "end": "end",
    "run": "resources_used.walltime",
    "request": "Resource_List.walltime",
    "cpus": "Resource_List.ncpus",
    "user": "user",
    "group": "group",
    "queue": "queue",
}
_KEYS = [heading.lower() for heading in _HEADINGS.values()]
_SIZE_KEYS = ("resource_list.procs", "resource_list.select", "resource_list.nodes", "exec_host")
_ZERO_DURATION = re.compile("[0:]*")
_OFFSET_RESOLUTION = 15 * MINUTE
_MAX_RECORD_DELAY = 2 * MINUTE  # between a job's end and its record's timestamp
_COUNT_PATTERN = r"(\d{1,9})(?![\w.])"
_CHUNK_COUNT = re.compile(_COUNT_PATTERN + "(?::|$)")
_CORES_PER_CHUNK = re.compile(r"\b(?:ppn|ncpus)=" + _COUNT_PATTERN)
_SLOTS = re.compile(r"[/,](\d{1,9})(?:-(\d{1,9})|\*(\d{1,9}))?")


@dataclass
class _RecordSummary:
    """The counts and metadata collected while reading the records."""

    dropped: Counter[str] = field(default_factory=Counter)
    non_job_records: Counter[str] = field(default_factory=Counter)
    attributes: dict[str, str] = field(default_factory=dict)  # every attribute name of the E records, as a key
    end_times: dict[str, tuple[str, str]] = field(default_factory=dict)  # one (timestamp, end) pair for each hour


def has_pbs_records(first_lines: Sequence[Line]) -> bool:
    """Return whether any of `first_lines` is an accounting record with attributes."""
    return any(_RECORD.match(line.strip()) and "=" in line for _, line in first_lines)


def read_pbs(path: Path) -> RawLog:
    summary = _RecordSummary()
    cells = build_text_table(_read_end_records(path, summary), list(_HEADINGS))
    field_columns = {name: ColumnMatch(-1, heading, "s") for name, heading in _HEADINGS.items()}
    ignored_attributes = [name for name in summary.attributes if name.lower() not in (*_KEYS, *_SIZE_KEYS)]
    timezone = _infer_server_timezone(summary.end_times.values())
    log = read_cells(str(path), cells, field_columns, ignored_attributes, timezone=timezone, has_steps=False)
    dropped = add_counts(summary.dropped, log.dropped)
    return replace(log, dropped=dropped, non_job_records=dict(summary.non_job_records), headings={})


def _read_end_records(path: Path, summary: _RecordSummary) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the `_HEADINGS` cells of each E (job end) record, and update `summary`."""
    is_before_first_record = True
    for line_number, line in read_numbered_lines(path, max_line_count=MAX_LOG_LINES):
        if not (record := _RECORD.match(line)):
            if line[0] in "#;" and re.search(r"\w", line):
                summary.non_job_records["a comment"] += 1
            elif not is_before_first_record and re.search(r"\w", line):  # possibly a corrupt E record
                summary.dropped["not an accounting record"] += 1
            continue
        is_before_first_record = False
        if record["type"] != "E":
            summary.non_job_records["a record of another event than a job's end"] += 1
        elif "[]" in record["id"]:
            summary.non_job_records["the summary of a job array"] += 1
        else:
            message = line[record.end() :].rstrip(record["delimiter"])
            pairs = _ATTRIBUTE.findall(message.replace('""', '"').removesuffix('"') if line[0] == '"' else message)
            values = {name.lower(): value.strip("\"'") for name, value in pairs}
            values |= {"job id": record["id"], "resource_list.ncpus": _compute_cpu_count(values)}
            values.setdefault("ctime", values.get("qtime", ""))
            if _ZERO_DURATION.fullmatch(values.get("resources_used.walltime", "")):
                values["resources_used.walltime"] = ""  # the node reported no usage, so end - start is the run time
            summary.attributes.update(pairs)
            summary.end_times[record["timestamp"][: -len(":MM:SS")]] = record["timestamp"], values.get("end", "")
            yield line_number, [values.get(key, "") for key in _KEYS]


def _compute_cpu_count(values: dict[str, str]) -> str:
    """Return the maximum over the attributes that request CPUs, since servers set the unused ones to 1."""
    counts = [values.get(f"resource_list.{name}", "0") for name in ("ncpus", "procs")]
    if invalid_counts := [count for count in counts if not re.fullmatch("[0-9]{1,18}", count)]:
        return invalid_counts[0]  # read_cells reports the error
    chunks = (_count_chunk_cores(values.get(f"resource_list.{name}", "")) for name in ("select", "nodes"))
    return str(max(*map(int, counts), *chunks) or _count_host_slots(values.get("exec_host", "")))


@lru_cache(maxsize=1024)
def _count_chunk_cores(request: str) -> int:
    """Count the cores in `4:ppn=8+big:ppn=2` or `5:ncpus=13`. Return 0 if `request` has no per-node count."""
    if not _CORES_PER_CHUNK.search(request):
        return 0
    parts = ((_CHUNK_COUNT.match(part), _CORES_PER_CHUNK.search(part)) for part in request.split("+"))
    return sum(int(chunks[1] if chunks else 1) * int(cores[1] if cores else 1) for chunks, cores in parts)


def _count_host_slots(hosts: str) -> int:
    """Count the slots in `a/0+a/1` (single slots), `a/0-3,8` (ranges) or `a/0*8` (a count)."""
    return sum(
        int(count) if count else int(last or first) - int(first) + 1 for first, last, count in _SLOTS.findall(hosts)
    )


def _infer_server_timezone(end_times: Iterable[tuple[str, str]]) -> str | None:
    """Infer the zone from `end_times`: pairs of an E record's local timestamp and its `end` in Unix time."""
    samples = []
    for timestamp, end in end_times:
        try:
            difference = datetime.strptime(f"{timestamp}Z", "%m/%d/%Y %H:%M:%S%z").timestamp() - int(end)
        except ValueError, OverflowError:
            continue
        offset = round(difference / _OFFSET_RESOLUTION) * _OFFSET_RESOLUTION
        if abs(difference - offset) <= _MAX_RECORD_DELAY:
            samples.append((int(end), offset))
    unix_times, offsets = np.array(sorted(samples), np.float64).reshape(-1, 2).T
    # A record that the server wrote late has another offset than both of its neighbours.
    is_outlier = np.zeros(len(offsets), bool)
    is_outlier[1:-1] = (offsets[1:-1] != offsets[:-2]) & (offsets[1:-1] != offsets[2:])
    return infer_timezone(unix_times[~is_outlier], offsets[~is_outlier])
