"""Reading task tables from delimited text files."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from queuegym.errors import InputError
from queuegym.io import table
from queuegym.io.text import read_numbered_lines
from queuegym.preemptive.columns import REQUIRED_COLUMNS, is_header, parse_integer, resolve_column, resolve_columns

MAX_LINES = 5_000_000
MAX_CHARACTERS = 500_000_000  # after decompression
MAX_LINE_LENGTH = 10_000


def has_header(path: Path) -> bool:
    """Return whether `path` has the header of a task table, even an incomplete one, as opposed to a cluster log's."""
    lines = ((line_number, line[:MAX_LINE_LENGTH]) for line_number, line in read_numbered_lines(path))
    # SWF comments begin with a semicolon and may contain any word.
    header = table.find_header(lines, lambda row: is_header(row.cells) and (row.line[0] != ";" or row.delimiter == ";"))
    return header is not None


def read_file_rows(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each task's location, as a prefix for error messages, and its cells by column name."""
    _validate_size(path)
    header = _read_header(path)
    columns = resolve_columns(f"{path}, line {header.line_number}: the header", header.cells)
    # With whitespace as the delimiter, an empty cell would silently shift the later cells.
    min_cell_count = len(columns) if header.delimiter == table.WHITESPACE and columns[-1] in ("", "name") else 0
    for line_number, cells in table.read_rows(path, header):
        location = f"{path}, line {line_number}"
        if table.TOTAL_LABEL.fullmatch(cells[0]):
            raise InputError(f"{location}: '{cells[0]}' is not a task. Remove the row, or rename it.")
        if any(cells[len(columns) :]) or len(cells) < min_cell_count:
            raise InputError(
                f"{location} has {len(cells)} values for {len(columns)} columns. "
                "Write one value per column, and numbers without thousands separators."
            )
        yield f"{location}: ", dict(itertools.zip_longest(columns, cells[: len(columns)], fillvalue=""))


def _validate_size(path: Path) -> None:
    """Check the size limits before parsing, since counting is much faster and needs constant memory."""
    character_count = 0
    for line_number, line in read_numbered_lines(path, strip=""):
        character_count += len(line)
        if len(line) > MAX_LINE_LENGTH:
            raise InputError(
                f"{path}, line {line_number} is over {MAX_LINE_LENGTH:,} characters long. Write one task per line."
            )
        if line_number > MAX_LINES or character_count > MAX_CHARACTERS:
            limit = f"{MAX_LINES:,} lines" if line_number > MAX_LINES else f"{MAX_CHARACTERS:,} characters"
            raise InputError(f"{path} has over {limit}, which is the limit. Split the file.")


def _read_header(path: Path) -> table.Header:
    """Return the line that names the most required columns. Raise if there is none, or if a task precedes it."""
    lines = list(itertools.islice(table.read_lines(path), table.MAX_HEADER_LINES))
    header = table.find_header(lines, lambda row: len(set(map(resolve_column, row.cells)) & set(REQUIRED_COLUMNS)))
    if header is None:
        raise InputError(f"{path} has no header. Begin it with the line: {','.join(REQUIRED_COLUMNS)}")
    for line_number, line in lines:
        if line_number < header.line_number and not table.is_comment(line, header.delimiter):
            integer_count = sum(parse_integer(cell) is not None for cell in table.split_line(line, header.delimiter))
            if integer_count >= len(REQUIRED_COLUMNS):
                raise InputError(
                    f"{path}, line {line_number} looks like a task, but precedes the header. Move the header above it."
                )
    # numpy.savetxt writes the header as a comment.
    return header._replace(cells=table.split_line(header.line.removeprefix("# "), header.delimiter))
