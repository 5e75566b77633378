"""The reader of delimited text tables: delimiter and header detection, and rows split by the `csv` module.

Callers supply the header scoring function and the cell parser.
"""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from queuegym.errors import InputError
from queuegym.io.text import Line, read_numbered_lines

MAX_HEADER_LINES = 50  # the header must be among this many non-blank lines
DELIMITERS = "\t;|,"  # the comma is last, because it may be a decimal separator
WHITESPACE = " "  # as a delimiter, any run of whitespace
TOTAL_LABEL = re.compile(r"(grand )?(total|sum|mean|average)s?:?", re.IGNORECASE)
_CUSTOM_DELIMITER = re.compile(r"""[^\w\s"'.:,;=/()\[\]+-]+""")  # as from sacct --delimiter


class Row(NamedTuple):
    line_number: int
    cells: list[str]


class Header(NamedTuple):
    line_number: int
    line: str
    delimiter: str
    cells: list[str]


def list_delimiters(line: str) -> list[str]:
    """Return the candidate delimiters of `line`, most likely first and `WHITESPACE` last."""
    custom = [text for text, count in Counter(_CUSTOM_DELIMITER.findall(line)).most_common(1) if count > 1]
    candidates = dict.fromkeys(custom + [delimiter for delimiter in "|\t;," if delimiter in line])
    return [*sorted(candidates, key=lambda delimiter: (delimiter == ",", -line.count(delimiter))), WHITESPACE]


def detect_delimiter(lines: Sequence[str]) -> str:
    """Return the first of `DELIMITERS` that occurs in most of `lines`, else `WHITESPACE`. Needs no header."""
    candidates = (delimiter for delimiter in DELIMITERS if 2 * sum(delimiter in line for line in lines) > len(lines))
    return next(candidates, WHITESPACE)


def find_header(lines: Iterable[Line], score: Callable[[Header], int], min_score: int = 1) -> Header | None:
    """Return the combination of line and delimiter with the highest `score`, or None if it is below `min_score`.

    Ties go to a delimiter other than whitespace, which also splits titles; then to an uncommented line; then to the
    earliest line.
    """
    candidates = (
        Header(line_number, line, delimiter, split_line(line, delimiter))
        for line_number, line in itertools.islice(lines, MAX_HEADER_LINES)
        for delimiter in list_delimiters(line)
    )
    best = max(
        candidates,
        key=lambda header: (score(header), header.delimiter != WHITESPACE, header.line[0] != "#"),
        default=None,
    )
    return best if best and score(best) >= min_score else None


def split_record(line: str, delimiter: str, next_lines: Iterable[Line] = (), strict: bool = True) -> list[str]:
    """Return the unstripped cells of `line`. A quoted cell with line breaks consumes lines from `next_lines`.

    Raises:
        csv.Error: A quoted cell is too long or, if `strict`, does not end at a delimiter.
    """
    if '"' not in line or len(delimiter) > 1:
        return line.split(None if delimiter == WHITESPACE else delimiter)
    return _split_csv(line, delimiter, next_lines, strict)


def _split_csv(line: str, delimiter: str, next_lines: Iterable[Line], strict: bool = True) -> list[str]:
    lines = itertools.chain([line], (text for _, text in next_lines))
    return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict))


def split_line(line: str, delimiter: str) -> list[str]:
    """Return the stripped cells of one line, which may be a title with invalid quoting. Never raises."""
    try:
        cells = split_record(line, delimiter, strict=False)
    except csv.Error:
        cells = line.split(delimiter)
    return [cell.strip() for cell in cells]


def is_comment(line: str, delimiter: str) -> bool:
    """Return whether `line` is a comment, as opposed to a row whose first cell is `#12` or `#N/A`."""
    return line[0] == "#" and (line[1:2] == " " or delimiter not in line)


def read_lines(path: Path) -> Iterator[Line]:
    """Yield the non-blank lines of `path`. Leading and trailing tabs are kept, because they delimit empty cells."""
    return read_numbered_lines(path, strip=" \r\n")


def read_rows(path: Path, header: Header) -> Iterator[Row]:
    """Yield the rows below `header` with stripped cells, skipping comments, empty rows and repeated headers."""
    lines = read_lines(path)
    # Unlike str.split, the csv module does not split a name at a no-break space.
    split = _split_csv if header.delimiter == WHITESPACE else split_record
    for line_number, line in lines:
        if line_number <= header.line_number or is_comment(line, header.delimiter):
            continue
        try:
            cells = [cell.strip() for cell in split(line, header.delimiter, lines)]
        except csv.Error:
            raise make_quote_error(path, line_number) from None
        if any(cells) and cells != header.cells:
            yield Row(line_number, cells)


def make_quote_error(path: Path, line_number: int) -> InputError:
    return InputError(
        f"{path}, line {line_number}: a quoted cell does not end at a delimiter, or is too long. "
        "Close the quote, and double any quote within the cell."
    )
