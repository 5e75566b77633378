"""Reading and validating task tables from files, DataFrames and iterables."""

import os
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from pathlib import Path

import numpy as np
import pandas as pd

from queuegym.errors import InputError
from queuegym.preemptive.columns import (
    COLUMN_BOUNDS,
    REQUIRED_COLUMNS,
    is_header,
    is_missing,
    resolve_column,
    resolve_columns,
    validate_cell,
)
from queuegym.preemptive.table_file import MAX_LINES, has_header, read_file_rows
from queuegym.workloads.formats.detection import is_parquet

type TaskSource = str | os.PathLike[str] | pd.DataFrame | Iterable[object]

MAX_TASKS = MAX_LINES


def read_tasks(source: TaskSource, cpus: int) -> pd.DataFrame:
    """Return the columns `width`, `work`, `limit`, `submit` and `run`, and `name` if `source` has names."""
    if isinstance(source, Sized):
        _validate_task_count(len(source))
    values, names = array("q"), []
    for task_number, (location, cells) in enumerate(_iterate_rows(source), start=1):
        _validate_task_count(task_number)
        names.append("" if is_missing(cells.get("name")) else str(cells["name"]).strip())
        task = f"{location}task {names[-1] or task_number}"
        cells = {"submit": 0, "run": cells.get("work"), **cells}
        width, *times = (validate_cell(task, column, cells.get(column)) for column in COLUMN_BOUNDS)
        if width > cpus:
            raise InputError(
                f"{task} has width {width:,}, so it is wider than the machine's {cpus:,} CPUs. "
                "Reduce its width, or increase cpus."
            )
        values.extend((width, *times))
    table = pd.DataFrame(np.array(values, np.int64).reshape(-1, len(COLUMN_BOUNDS)), columns=list(COLUMN_BOUNDS))
    if any(names):
        table["name"] = [name or str(task_number) for task_number, name in enumerate(names, start=1)]
    return table


def is_task_table(source: str | os.PathLike[str] | pd.DataFrame) -> bool:
    """Return whether `source` is a task table, even an incomplete one, as opposed to a cluster log."""
    if isinstance(source, pd.DataFrame):
        return is_header(list(source.columns))
    path = Path(source).expanduser()
    # A path that is not a file may be the name of an archive log.
    return path.is_file() and not is_parquet(path) and has_header(path)


def _validate_task_count(task_count: int) -> None:
    if task_count > MAX_TASKS:
        raise InputError(f"There are over {MAX_TASKS:,} tasks, which is the limit. Split the input.")


def _iterate_rows(source: TaskSource) -> Iterator[tuple[str, Mapping[str, object]]]:
    """Yield each task's location, as a prefix for error messages, and its cells by column name."""
    if isinstance(source, str | os.PathLike):
        yield from read_file_rows(Path(source).expanduser())
    elif isinstance(source, pd.DataFrame):
        columns = resolve_columns("The table", list(source.columns))
        yield from (("", dict(zip(columns, row, strict=True))) for row in source.itertuples(index=False, name=None))
    elif isinstance(source, Iterable):
        for task_number, task in enumerate(source, start=1):
            if isinstance(task, Mapping):
                yield "", {resolve_column(key): value for key, value in task.items()}
            elif (
                isinstance(task, Sequence | np.ndarray)
                and not isinstance(task, str)
                and len(task) == len(REQUIRED_COLUMNS)
            ):
                yield "", dict(zip(REQUIRED_COLUMNS, task, strict=True))
            else:
                raise InputError(f"task {task_number} is {task!r}. Give three values: width, work and waiting limit.")
    else:
        raise InputError(f"The tasks must be a list of (width, work, limit), a table or its path, not {source!r}.")
