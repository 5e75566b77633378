"""Reading the rows of an ETC file, and parsing their cells as times."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from queuegym.errors import InputError
from queuegym.io.table import MAX_HEADER_LINES, WHITESPACE, Row, detect_delimiter, split_line
from queuegym.io.text import Line, read_numbered_lines
from queuegym.mapping.instance import MAX_MACHINES
from queuegym.units import MAX_TIME

MAX_LINE_LENGTH = 250_000  # characters

NUMBER_PATTERN = re.compile(r"[+-]?((\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|inf|infinity)", re.IGNORECASE | re.ASCII)
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2},\d{3}")
# Not comments: a spreadsheet error such as #N/A, the heading #, and a task name such as #7.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]|#*[,;|\t]|\d)")
_SIZE_LINE = re.compile(r"\d+([ ,;]+\d+){1,2}")


def read_rows(path: Path) -> Iterator[Row]:
    """Yield the non-empty rows of an ETC file, without their trailing empty cells."""
    lines = _read_uncommented_lines(path)
    first_lines = list(islice(lines, MAX_HEADER_LINES))
    texts = [text for _, text in first_lines]
    delimiter = WHITESPACE if _is_braun_format_with_decimal_commas(texts) else detect_delimiter(texts)
    for line_number, text in chain(first_lines, lines):
        if line_number == first_lines[0][0] and _SIZE_LINE.fullmatch(text) and delimiter not in text.replace(" ", ""):
            cells = re.findall(r"\d+", text)  # the size line may use another delimiter than the rows
        else:
            cells = split_line(text.replace('"', " ") if delimiter == WHITESPACE else text, delimiter)
        while cells and not cells[-1]:
            cells.pop()
        if len(cells) > MAX_MACHINES + 1:
            raise InputError(
                f"{path}, line {line_number}: more than {MAX_MACHINES:,} machines. Write one task per line."
            )
        if cells:
            yield Row(line_number, cells)


def _read_uncommented_lines(path: Path) -> Iterator[Line]:
    for line_number, text in read_numbered_lines(path):
        if len(text) > MAX_LINE_LENGTH:
            raise InputError(
                f"{path}, line {line_number} has over {MAX_LINE_LENGTH:,} characters. Write one task per line."
            )
        if not _COMMENT.match(text):
            yield line_number, text


def _is_braun_format_with_decimal_commas(lines: list[str]) -> bool:
    has_size_line = any("," not in line and _SIZE_LINE.fullmatch(line) for line in lines)
    return has_size_line and detect_delimiter(lines) == "," and all(line.count(",") < 2 for line in lines)


def parse_times(path: Path, row: Row, column_count: int, text_indices: Sequence[int] = ()) -> list[float]:
    """Return the times in `row`, which must have `column_count` cells.

    The cells at `text_indices` are skipped, and may be missing in the last column.
    """
    if not (
        len(row.cells) == column_count or (len(row.cells) == column_count - 1 and column_count - 1 in text_indices)
    ):
        raise InputError(
            f"{path}, line {row.line_number}: {max(0, len(row.cells) - len(text_indices))} values, "
            f"where {column_count - len(text_indices)} were expected. Write one time per machine for each task."
        )
    cells = list(row.cells)
    for index in reversed(text_indices):
        del cells[index : index + 1]
    with suppress(ValueError):  # fast path for rows of plain, valid numbers
        times = list(map(float, cells))
        if min(times) >= 0 and sum(times) <= MAX_TIME and "_" not in "".join(cells):
            return times
    return [
        _parse_time(cell, path, row.line_number, index + 1)
        for index, cell in enumerate(row.cells)
        if index not in text_indices
    ]


def _parse_time(cell: str, path: Path, line_number: int, column_number: int) -> float:
    excerpt, remedy = cell[:40], "Give a time of 0 or more, or inf where the task cannot run."
    if not NUMBER_PATTERN.fullmatch(cell):
        cause = f"'{excerpt}' is not a number. {remedy}" if cell else f"the cell is empty. {remedy}"
    elif _THOUSANDS_OR_DECIMALS.fullmatch(cell):
        cause = f"the comma in '{excerpt}' may separate thousands or decimals. Use only a decimal point."
    elif (time := float(cell.replace(",", "."))) < 0:
        cause = f"{excerpt} is negative. {remedy}"
    elif time > MAX_TIME and "inf" not in cell.lower():
        cause = f"{excerpt} is above the limit of {MAX_TIME:.0e}. Use a larger unit."
    else:
        return time
    raise InputError(f"{path}, line {line_number}, column {column_number}: {cause}")
