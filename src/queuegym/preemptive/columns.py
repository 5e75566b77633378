"""The columns of a task table: their accepted headings and value ranges."""

import math
import numbers
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import pandas as pd

from queuegym.errors import InputError
from queuegym.units import MAX_CPUS, MAX_DURATION, MAX_TIME

REQUIRED_COLUMNS = ("width", "work", "limit")
COLUMN_BOUNDS = {
    "width": (1, MAX_CPUS),
    "work": (1, MAX_DURATION),
    "limit": (0, MAX_DURATION),
    "submit": (0, MAX_TIME),
    "run": (1, MAX_DURATION),
}
_SYNONYMS = {
    "width": ("width", "cpus", "processors"),
    "work": ("work", "request"),
    "limit": ("limit", "waiting_limit", "wait_limit"),
    "submit": ("submit", "submit_time", "arrival", "arrival_time"),
    "run": ("run", "run_time", "runtime"),
    "name": ("name", "task", "id", "task_id", "job_id"),
}
_COLUMNS = {synonym: column for column, synonyms in _SYNONYMS.items() for synonym in synonyms}
# A separator followed by exactly three digits, as in 5.000, is ambiguous and does not match.
_NUMBER = re.compile(r"[+-]?\d{1,30}(?:[.,](?!\d{3}$)\d{0,30})?(?:[eE]\+?\d{1,2})?")


def resolve_column(heading: object) -> str:
    """Return the column name for `heading`, or "" if the column is ignored."""
    return _COLUMNS.get(_normalize_heading(heading), "")


def is_header(cells: Sequence[object]) -> bool:
    """Return whether `cells` are a task table's header. Headings that cluster logs also use do not count."""
    headings = set(map(_normalize_heading, cells)) - {"cpus", "processors", "request"}
    return sum(cell != "" for cell in cells) > 1 and any(_COLUMNS.get(name) in REQUIRED_COLUMNS for name in headings)


def resolve_columns(location: str, headings: Sequence[object]) -> list[str]:
    """Return the column name for each of `headings`. Raise if they are incomplete or ambiguous."""
    columns = [resolve_column(heading) for heading in headings]
    if missing_columns := [column for column in REQUIRED_COLUMNS if column not in columns]:
        raise InputError(
            f"{location} lacks the column {' and '.join(missing_columns)}. "
            "It needs width, work and limit, with times in seconds."
        )
    for column in COLUMN_BOUNDS:
        if columns.count(column) > 1:
            raise InputError(f"{location} gives {column} twice. Keep one of the columns.")
    for heading, column in zip(headings, columns, strict=True):
        likely_column = resolve_column(_normalize_heading(heading).split("_")[0])
        if not column and likely_column in ("submit", "run") and likely_column not in columns:
            raise InputError(
                f"{location} has the column '{heading}'. Rename it to {likely_column}, in seconds, or remove it."
            )
    return columns


def is_missing(cell: object) -> bool:
    return cell is None or cell is pd.NA or (isinstance(cell, str | numbers.Real) and (cell == "" or cell != cell))


def parse_integer(cell: Any) -> int | None:
    """Return the integer value of `cell`, or None if it is not an integer."""
    if type(cell) is int:
        return cell
    if isinstance(cell, str):
        if cell.isdecimal() and len(cell) < 20:
            return int(cell)
        if not _NUMBER.fullmatch(cell := cell.strip()):
            return None
        number = Decimal(cell.replace(",", "."))
        return int(number) if number == int(number) else None
    is_integer = (
        isinstance(cell, numbers.Real) and not isinstance(cell, bool) and abs(cell) != math.inf and cell % 1 == 0
    )
    return math.floor(cell) if is_integer else None


def validate_cell(task: str, column: str, cell: object) -> int:
    value, (minimum, maximum) = parse_integer(cell), COLUMN_BOUNDS[column]
    if value is not None and minimum <= value <= maximum:
        return value
    label = "waiting limit" if column == "limit" else column
    remedy = f"Give an integer number of {'CPUs' if column == 'width' else 'seconds'}, at least {minimum}"
    if is_missing(cell):
        raise InputError(f"{task} has no {label}: the value is missing. {remedy}.")
    if value is None:
        raise InputError(f"{task} has the {label} {str(cell)[:40]!r}. {remedy}, in plain digits.")
    if value > maximum:
        raise InputError(f"{task} has a {label} over the limit of {maximum:,}. {remedy}.")
    raise InputError(f"{task} has {f'a negative {label},' if value < 0 else label} {value}. {remedy}.")


def _normalize_heading(heading: object) -> str:
    """Convert `Waiting limit (s)` to `waiting_limit`. Units other than seconds are kept, and so match no column."""
    without_unit = re.sub(r"[(\[](s|sec|seconds)[)\]]", "", str(heading).lower())
    return re.sub(r"[\W_]+", "_", without_unit).strip("_")
