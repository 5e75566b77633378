"""SWF header comments that store the data for which the 18 fields have no column. Other programs ignore them."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from queuegym.errors import InputError
from queuegym.workloads.formats.labels import PUBLIC_LABELS, decode_labels
from queuegym.workloads.formats.raw import LABEL_COLUMNS, UNKNOWN

FORMAT_VERSION = 2  # version 1 has no extensions and no QueuegymFormat entry
_ENTRY = re.compile(r"; (QueuegymFormat|LabelOffset|Queue|Partition|Priorities): (.*)")
_PRIORITIES_PER_LINE = 10


def get_label_offsets(jobs: pd.DataFrame, names: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Return the offset to add to each label column so that its numbers begin at 1, as SWF requires."""
    return {label: 1 for label in LABEL_COLUMNS if label in names or (jobs[label] == 0).any()}


def format_extensions(
    jobs: pd.DataFrame, names: Mapping[str, Sequence[str]], offsets: Mapping[str, int]
) -> Iterator[tuple[str, object]]:
    """Yield the header's (key, value) pairs for `jobs`, whose `job_id` must be unique."""
    yield "QueuegymFormat", FORMAT_VERSION
    for label, offset in offsets.items():
        yield "LabelOffset", f"{label} {offset}"
    for label in PUBLIC_LABELS:
        for number, name in enumerate(names.get(label, ()), start=1):
            yield label.title(), " ".join([str(number), *name.split()])
    prioritized = jobs[jobs["priority"] != 0]
    pairs = map("{}={}".format, prioritized["job_id"], prioritized["priority"], strict=True)
    for batch in itertools.batched(pairs, _PRIORITIES_PER_LINE, strict=False):
        yield "Priorities", " ".join(batch)


def apply_extensions(path: Path, rows: pd.DataFrame, comments: Sequence[str]) -> pd.DataFrame:
    """Return `rows` with the label numbers, names and priorities that `format_extensions` wrote to `comments`."""
    entries: dict[str, list[str]] = {}
    for entry in filter(None, map(_ENTRY.fullmatch, comments)):
        entries.setdefault(entry[1].lower(), []).append(entry[2])
    if "queuegymformat" not in entries:
        return rows
    if (version := entries["queuegymformat"][0]) != str(FORMAT_VERSION):
        raise InputError(f"{path} has QueuegymFormat {version[:20]!r}. Upgrade queuegym to open it.")
    try:
        for label, offset in map(str.split, entries.get("labeloffset", ())):
            rows = rows.assign(**{label: (rows[label] - int(offset)).where(rows[label] > 0, UNKNOWN)})
        for label in entries.keys() & PUBLIC_LABELS:
            names = [value.partition(" ")[2] for value in entries[label]]
            if len(set(names)) == len(names):
                rows = rows.assign(**{label: decode_labels(rows[label], names)})
        if "priorities" in entries:
            pairs = (pair.split("=") for line in entries["priorities"] for pair in line.split())
            priorities = pd.Series({int(job_id): int(priority) for job_id, priority in pairs}, dtype="int64")
            rows = rows.assign(priority=priorities.reindex(rows["job_id"], fill_value=0).to_numpy())
    except ValueError, KeyError, TypeError, OverflowError:
        raise InputError(
            f"{path}: the header's LabelOffset, Queue, Partition or Priorities entries do not match the jobs. "
            "Convert the log again, or remove the QueuegymFormat line to ignore them."
        ) from None
    return rows
