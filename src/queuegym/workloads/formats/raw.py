"""The common output of all readers: a parsed log before the loading rules are applied."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.units import MAX_JOBS

type Mask = NDArray[np.bool_]

MAX_LOG_LINES = MAX_JOBS  # checked before parsing, when the job count is still unknown
UNKNOWN = -1
LABEL_COLUMNS = ("user", "group", "queue", "partition")


@dataclass(frozen=True)
class RawLog:
    """A parsed log. `rows` has columns of `Workload.jobs`, plus `allocated`. Times are in seconds."""

    rows: pd.DataFrame  # the index locates each row in the source, for example by line number under the name "line"
    cpus: int | None = None
    unix_start: int = 0
    timezone: str = "UTC"
    dropped: dict[str, int] = field(default_factory=dict)  # the file's rows that are not in `rows`, by reason
    changed: dict[str, int] = field(default_factory=dict)
    headings: dict[str, str] = field(default_factory=dict)  # of the columns read, where the file names them
    ignored_columns: tuple[str, ...] = ()  # the headings of all columns that were not read
    ignored_resource_columns: tuple[str, ...] = ()  # those of `ignored_columns` that affect scheduling: GPUs, memory
    non_job_records: dict[str, int] = field(default_factory=dict)  # by kind; in neither `rows` nor `dropped`
    has_timezone: bool = True  # False if neither the file nor the caller gave the zone, so that UTC is assumed


def format_row_location(source: str, index: pd.Index[int], row_index: int) -> str:
    """Return the prefix of an error message about the row at `row_index`, such as `jobs.csv, line 7`."""
    return f"{source}, {index.name} {index[row_index]}"


def filter_rows(row_count: int, rejection_masks: dict[str, Mask]) -> tuple[Mask, dict[str, int]]:
    """Return the mask of the rows in none of `rejection_masks`, and the other rows' counts by first reason."""
    keep_mask, dropped = np.ones(row_count, bool), {}
    for reason, mask in rejection_masks.items():
        if count := int((keep_mask & mask).sum()):
            dropped[reason] = count
            keep_mask &= ~mask
    return keep_mask, dropped


def add_counts(first: dict[str, int], second: dict[str, int]) -> dict[str, int]:
    return {reason: first.get(reason, 0) + second.get(reason, 0) for reason in first | second}
