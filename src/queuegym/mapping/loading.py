"""Loading ETC (expected time to compute) matrices from Braun's format and from task-by-machine tables."""

import math
import os
import re
from array import array
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from queuegym.errors import InputError, validate_integer
from queuegym.io.table import MAX_HEADER_LINES, TOTAL_LABEL, Row
from queuegym.io.text import read_numbered_lines
from queuegym.mapping.cells import NUMBER_PATTERN, parse_times, read_rows
from queuegym.mapping.instance import MAX_CELLS, MAX_MACHINES, MAX_TASKS, Floats, Instance, validate_size

_MAX_NON_DATA_LINES = 10_000  # for headings, comments and blank lines, in a table of the largest size
_NAMES_HEADING = re.compile(r"(unnamed: 0|#|no\.?|index|name|id|(task|job)s?([ _-]?(id|name|no\.?|number))?)?", re.I)
_NOTES_HEADING = re.compile(r"(note|comment|remark|description)s?", re.I)
_NON_MACHINE_HEADING = re.compile(
    rf"{TOTAL_LABEL.pattern}|(arrival|submit)([ _]time)?|deadline|budget|priority|size|ram|cost", re.I
)
_BRAUN_NAME, _BRAUN_SHAPE = re.compile(r"u_[cis]_(hi|lo){2}\.\d+(\.gz)?"), (512, 16)


def load_etc(source: str | os.PathLike[str] | pd.DataFrame | ArrayLike, machines: int | None = None) -> Instance:
    """Load a mapping instance from a matrix of expected times, with one row per task and one column per machine.

    Args:
        source: The path of a text file (plain or gzipped), a DataFrame or an array. `inf` means that the task cannot
            run on the machine.
        machines: The machine count. Required only for a file with one value per line and no size line.

    Returns:
        The instance, in which all tasks arrive at time 0.

    Raises:
        InputError: `source` is unreadable, ambiguous or too large, has an invalid time, or contradicts `machines`.
    """
    if machines is not None:
        validate_integer("machines", machines, 1, MAX_MACHINES)
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        table = _read_etc_file(path, machines)
        validate_size(len(table), table.shape[1], str(path))
        if len(unrunnable_tasks := np.flatnonzero(np.isinf(table).all(axis=1))):
            raise InputError(f"{path}: task {unrunnable_tasks[0] + 1} is inf on every machine. Give it a time on one.")
        instance = Instance(table, name=path.name.removesuffix(".gz"))
    else:
        instance = Instance(source, name="table")
    if machines not in (None, instance.machines):
        raise InputError(f"{instance.name} has {instance.machines} machines, not {machines}. Omit machines=.")
    return instance


def _read_etc_file(path: Path, machine_count: int | None) -> Floats:
    rows = read_rows(path)
    first_rows = list(islice(rows, MAX_HEADER_LINES))
    column_count = _find_modal_cell_count(first_rows)
    start_index = next((index for index, row in enumerate(first_rows) if _is_data(row, column_count)), None)
    if start_index is None:
        excerpt = f" Line {first_rows[-1].line_number} has '{first_rows[-1].cells[-1][:40]}'." if first_rows else ""
        raise InputError(f"{path} contains no numbers.{excerpt} Write one row per task and one time per machine.")
    header, first_rows = first_rows[start_index - 1] if start_index else None, first_rows[start_index:]
    if _is_size_line(first_rows[0]) and len(first_rows[0].cells) != column_count:
        task_count, declared_machine_count = map(int, first_rows[0].cells[:2])
        if column_count in (1, declared_machine_count):
            line_number, rows = first_rows[0].line_number, chain(first_rows[1:], rows)
            return _read_braun_format(path, line_number, task_count, declared_machine_count, column_count, rows)
    if column_count == 1:
        return _read_column(path, chain(first_rows, rows), machine_count)
    if header and len(header.cells) < len(first_rows[0].cells) - 1:
        header = None  # a title
    return _read_table(path, header, first_rows, rows)


def _find_modal_cell_count(rows: list[Row]) -> int:
    """Return the most frequent cell count of `rows`. Ties go to the last row."""
    cell_counts = [len(row.cells) for row in reversed(rows)]
    return max(cell_counts, key=cell_counts.count, default=0)


def _is_data(row: Row, column_count: int) -> bool:
    """Return whether `row` is data, not a title or header. A row with an invalid value is data, so that it raises."""
    is_number = [bool(NUMBER_PATTERN.fullmatch(cell)) for cell in row.cells]
    if is_number[0]:  # pandas writes a header of column numbers with an empty cell above the index
        return not (len(is_number) == column_count - 1 > 1 and row.cells[0] == "0" and _is_consecutive(row.cells))
    is_header = _NAMES_HEADING.fullmatch(row.cells[0]) if row.cells[0] else _is_consecutive(row.cells[1:])
    return (
        any(is_number) and not is_header and (len(is_number) == column_count or all(is_number[1:])) and column_count > 1
    )


def _is_consecutive(cells: list[str]) -> bool:
    return any(cells == [str(start + offset) for offset in range(len(cells))] for start in (0, 1))


def _is_size_line(row: Row) -> bool:
    return len(row.cells) in (2, 3) and all(cell.isdecimal() and len(cell) < 19 for cell in row.cells)


def _read_braun_format(
    path: Path, line_number: int, task_count: int, machine_count: int, column_count: int, rows: Iterator[Row]
) -> Floats:
    """Read the values, in row-major order, that follow the size line at `line_number`."""
    validate_size(task_count, machine_count, f"{path}, line {line_number}: an instance")
    declared_size = f"line {line_number} declares {task_count:,} tasks on {machine_count:,} machines"
    declared_size += f", which is {task_count * machine_count:,} values"
    values, last_line_number = array("d"), line_number
    for row in rows:
        last_line_number = row.line_number
        values.fromlist(parse_times(path, row, column_count))
        if len(values) > task_count * machine_count:
            raise InputError(f"{path}, line {row.line_number}: too many values, as {declared_size}.")
    if len(values) < task_count * machine_count:
        raise InputError(
            f"{path} ends at line {last_line_number} after {len(values):,} values, but {declared_size}. "
            "Check whether the file is truncated."
        )
    return np.frombuffer(values).reshape(task_count, machine_count)


def _read_column(path: Path, rows: Iterator[Row], machine_count: int | None) -> Floats:
    """Read one value per line without a size line, the format in which Braun's instances were published."""
    remedy = (
        "Begin it with the task count and the machine count, such as '512 16', or pass machines= "
        "(--cpus on the command line)."
    )
    if machine_count is None and not _BRAUN_NAME.fullmatch(path.name):
        raise InputError(f"{path} has one value per line, and no line with its size. {remedy}")
    column_count = machine_count or _BRAUN_SHAPE[1]
    _validate_line_count(path, column_count, column_count)
    values = array("d", chain.from_iterable(parse_times(path, row, 1) for row in rows))
    if len(values) % column_count or (machine_count is None and len(values) != math.prod(_BRAUN_SHAPE)):
        expected_rows = "rows" if machine_count else f"Braun's {_BRAUN_SHAPE[0]} rows"
        raise InputError(
            f"{path} has {len(values):,} values, which do not fill {expected_rows} of {column_count} machines. {remedy}"
        )
    return np.frombuffer(values).reshape(-1, column_count)


def _read_table(path: Path, header: Row | None, first_rows: list[Row], remaining_rows: Iterator[Row]) -> Floats:
    # If there are only two rows and their cell counts differ, report the second.
    column_count = _find_modal_cell_count(first_rows[::-1] if len(first_rows) == 2 else first_rows)
    has_names = _has_names(path, header, [row.cells[0] for row in first_rows], column_count)
    text_indices = [0] if has_names else []  # the columns of names and notes
    if header:
        if invalid_heading := next(filter(_NON_MACHINE_HEADING.fullmatch, header.cells), None):
            raise InputError(
                f"{path}, line {header.line_number}: '{invalid_heading}' is not a machine. Remove the column."
            )
        column_count = max(column_count, len(header.cells))
        for index, name in enumerate(header.cells[1:], start=column_count - len(header.cells) + 1):
            if name and (_NAMES_HEADING.fullmatch(name) or _NOTES_HEADING.fullmatch(name)):
                text_indices.append(index)
    if len(text_indices) == column_count:
        raise InputError(f"{path} has no column of times. Give one for each machine.")
    _validate_line_count(path, column_count - len(text_indices))
    values = array("d")
    for row in chain(first_rows, remaining_rows):
        for name in (row.cells[index] for index in text_indices[:1] if index < len(row.cells)):
            if (has_names and not name) or TOTAL_LABEL.fullmatch(name):
                raise InputError(f"{path}, line {row.line_number}: '{name}' is not a task. Remove the row, or name it.")
        values.fromlist(parse_times(path, row, column_count, text_indices))
    table = np.frombuffer(values).reshape(-1, column_count - len(text_indices))
    if not has_names:
        _reject_ambiguous_table(path, header, first_rows[0], table)
    return table


def _has_names(path: Path, header: Row | None, column: list[str], column_count: int) -> bool:
    """Return whether the first column, whose first cells are `column`, contains task names."""
    if not any(map(NUMBER_PATTERN.fullmatch, column)):
        return True
    if header is None:
        return False
    if len(header.cells) != column_count - 1:
        return bool(_NAMES_HEADING.fullmatch(header.cells[0]))
    # R and pandas write no heading for the index column, but a title may have the same word count.
    if all(map(str.isdecimal, column)) and not _is_consecutive(column):
        raise InputError(
            f"{path}, line {header.line_number}: {column_count - 1} names over {column_count} columns. "
            "Add the heading 'task' for a column of task numbers, or begin a title with #."
        )
    return _is_consecutive(column)


def _validate_line_count(path: Path, machine_count: int, lines_per_task: int = 1) -> None:
    """Raise if `path` has too many lines for the task limit. Counting lines is much faster than parsing them."""
    max_task_count = min(MAX_TASKS, MAX_CELLS // machine_count)
    next(read_numbered_lines(path, max_line_count=max_task_count * lines_per_task + _MAX_NON_DATA_LINES))


def _reject_ambiguous_table(path: Path, header: Row | None, first_row: Row, table: Floats) -> None:
    task_count, machine_count = table.shape
    if task_count > 4 and table[0, 0] in (0, 1) and (table[:, 0] == table[0, 0] + np.arange(task_count)).all():
        ambiguity = "column 1 may be a machine or the tasks' numbers"
        if header and re.search(r"\d", header.cells[0]):  # a name such as m1
            return
    elif header:
        return
    elif _is_size_line(first_row) and (task_count == 1 or tuple(table[0, :2]) == (task_count - 1, machine_count)):
        ambiguity = f"line {first_row.line_number} may be a task or the table's size"
    elif machine_count > (2 if first_row.cells[0] == "0" else 4) and _is_consecutive(first_row.cells):
        ambiguity = f"line {first_row.line_number} may be a task or the machines' numbers"
    else:
        return
    raise InputError(f"{path}: {ambiguity}. Add a header such as m1, m2, with 'task' for a column of task numbers.")
