"""Compact encoding of schedules for the HTML page. `unpackSchedule` in `page.js` decodes it."""

import base64
import hashlib
import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from queuegym.report.schedule import Schedule

MAX_BYTES = 7_000_000  # keeps the page under 10 MB
_MIN_BYTES_PER_JOB = 2  # a lower bound, which avoids encoding all of a log that is certain to be truncated


def compress_to_base64(contents: bytes) -> str:
    return base64.b64encode(zlib.compress(contents)).decode()


def pack_schedules(schedules: Mapping[str, Schedule]) -> dict[str, Any]:
    """Encode a prefix of the jobs within MAX_BYTES. Return its length, the columns and each schedule's indices."""
    max_job_count = max((len(schedule.jobs) for schedule in schedules.values()), default=0)
    job_count = min(max_job_count, MAX_BYTES // (_MIN_BYTES_PER_JOB * len(schedules) or 1))
    while True:
        columns = _Columns()
        column_indices = [_pack_schedule(schedule, job_count, columns) for schedule in schedules.values()]
        byte_count = sum(len(column["data"]) for column in columns.packed)
        if byte_count <= MAX_BYTES or job_count <= 1:
            return {"jobs": job_count, "columns": columns.packed, "schedules": column_indices}
        job_count = max(1, int(job_count * 0.95 * MAX_BYTES / byte_count))


def _pack_schedule(schedule: Schedule, job_count: int, columns: _Columns) -> dict[str, int]:
    """Add the first `job_count` jobs to `columns` and return the column indices. Values are stored as residuals."""
    assert schedule.runs is not None
    jobs, runs = schedule.jobs.iloc[:job_count], schedule.runs[schedule.runs["job"] < job_count]
    cpu_ranges = schedule.cpu_ranges[schedule.cpu_ranges["job"] < len(runs)]
    first_start = (jobs["submit"] + jobs["wait"]).to_numpy()[runs["job"]]
    is_last = np.diff(cpu_ranges["job"], append=-1) != 0
    return {
        "label": columns.add_column(jobs["label"], delta_encode=True),
        "user": columns.add_column(jobs.get("user", np.zeros(len(jobs)))),
        "submit": columns.add_column(jobs["submit"], delta_encode=True),
        "wait": columns.add_column(jobs["wait"]),
        "job": columns.add_column(runs["job"], delta_encode=True),
        "lag": columns.add_column(runs["start"] - first_start),
        "length": columns.add_column(runs["end"] - runs["start"]),
        "cpus": columns.add_column(runs["cpus"]),
        "band": columns.add_column(runs["band"]),
        "rangeCount": columns.add_column(np.bincount(cpu_ranges["job"], minlength=len(runs))),
        "firstCpu": columns.add_column(cpu_ranges["first_cpu"]),
        "size": columns.add_column(cpu_ranges["size"][~is_last]),  # a run's last range has its remaining CPUs
    }


class _Columns:
    """Compressed, deduplicated columns."""

    def __init__(self) -> None:
        self.packed: list[dict[str, Any]] = []
        self._indices: dict[tuple[str, bool, bytes], int] = {}

    def add_column(self, values: ArrayLike | pd.Series, delta_encode: bool = False) -> int:
        """Add `values` and return the column index. With `delta_encode`, integers are stored as differences."""
        array = np.asarray(values)
        # JavaScript numbers cannot represent integers above 2**53 exactly.
        if array.dtype.kind not in "iuf" or (array.dtype.kind != "f" and array.max(initial=0) > 2**53):
            kind, delta_encode, contents = "text", False, json.dumps([*map(str, array)]).encode()
        else:
            delta_encode &= array.dtype.kind != "f"
            array = np.diff(array, prepend=0) if delta_encode else array
            fits_int32 = np.array_equal(array, array.clip(-(2**31), 2**31 - 1).round())
            kind, numbers = ("int32", array.astype("<i4")) if fits_int32 else ("float64", array.astype("<f8"))
            # Byte shuffle: grouping bytes by significance improves compression.
            contents = numbers.view(np.uint8).reshape(-1, numbers.itemsize).T.tobytes()
        key = kind, delta_encode, hashlib.sha256(contents).digest()
        if key not in self._indices:
            self._indices[key] = len(self.packed)
            self.packed.append({"kind": kind, "isDeltaEncoded": delta_encode, "data": compress_to_base64(contents)})
        return self._indices[key]
