"""A terminal table that fits the console's width without splitting names or truncating numbers.

Rich's table shrinks all columns equally. This one first wraps headings and prose, then puts long names on separate
lines, and finally moves the remaining columns to a second table.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions
from rich.text import Text

from queuegym.io.formatting import escape_control_characters

_GAP = "  "
_MIN_PROSE_WIDTH = 16


@dataclass
class _Column:
    heading: str
    cells: list[str]
    is_prose: bool
    max_width: int = field(init=False)  # the width at which no cell wraps
    width: int = field(init=False)  # initially the minimum width that splits no word or number

    def __post_init__(self) -> None:
        self.max_width = _measure_width([self.heading, *self.cells])
        unbreakable = " ".join(self.cells).split() if self.is_prose else self.cells
        self.width = _measure_width([*self.heading.split(), *unbreakable])
        if self.is_prose:
            self.width = max(self.width, min(self.max_width, _MIN_PROSE_WIDTH))

    def wrap_text(self, console: Console, text: str) -> list[str]:
        if cell_len(text) <= self.width:
            return [text]
        return [line.plain.rstrip() for line in Text(text).wrap(console, self.width)]


class TextTable:
    """A table with `name_column_count` name columns, `prose_column_count` wrappable columns, then numeric columns."""

    def __init__(self, *headings: str, name_column_count: int = 1, prose_column_count: int = 0) -> None:
        self._name_column_count, self._prose_column_count = name_column_count, prose_column_count
        self._rows: list[list[str]] = []  # row 0 contains the headings
        self._styles: list[str] = []
        self.add_row(*headings, style="bold")

    def add_row(self, *cells: str, style: str | None = None) -> None:
        self._rows.append([escape_control_characters(cell) for cell in cells])
        self._styles.append(style or "")

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        by_column = list(zip_longest(*self._rows, fillvalue=""))
        name_columns, other_columns = by_column[: self._name_column_count], by_column[self._name_column_count :]
        name_widths = [_measure_width(column) for column in name_columns]
        labels = [
            _GAP.join(map(_pad_right, row, name_widths, strict=True)).rstrip()
            for row in zip(*name_columns, strict=True)
        ]
        columns = [
            _Column(heading, cells, is_prose=index < self._prose_column_count)
            for index, (heading, *cells) in enumerate(other_columns)
        ]
        for index, group in enumerate(_group_columns(columns, _measure_width(labels), options.max_width)):
            if index:
                yield Text()
            yield from self._render_columns(console, options, labels, group)

    def _render_columns(
        self, console: Console, options: ConsoleOptions, labels: list[str], columns: list[_Column]
    ) -> Iterator[Text]:
        available_width = options.max_width - _sum_widths(columns)
        label_width = _measure_width([label for label in labels if cell_len(label) <= available_width])
        _widen_columns(columns, available_width - label_width)
        for row_index, (label, style) in enumerate(zip(labels, self._styles, strict=True)):
            if cell_len(label) > label_width:
                yield Text(label, style)
                label = ""
            cells = [[label]] + [
                column.wrap_text(console, column.cells[row_index - 1] if row_index else column.heading)
                for column in columns
            ]
            if row_index == 0:  # headings are aligned at the bottom
                line_count = max(map(len, cells))
                cells = [[""] * (line_count - len(lines)) + lines for lines in cells]
            for first, *others in zip_longest(*cells, fillvalue=""):
                parts = [
                    (_pad_right if column.is_prose else _pad_left)(text, column.width)
                    for column, text in zip(columns, others, strict=True)
                ]
                yield Text(_GAP.join([_pad_right(first, label_width), *parts]).rstrip(), style)
            if row_index == 0:
                yield Text(("-" if options.ascii_only else "─") * (label_width + _sum_widths(columns)))


def _group_columns(columns: list[_Column], label_width: int, max_width: int) -> list[list[_Column]]:
    """Split `columns` into groups that each fit in `max_width`."""
    for column in columns:
        column.width = max(1, min(column.width, max_width - len(_GAP)))
    if _sum_widths(columns) <= max_width:
        return [columns]
    groups: list[list[_Column]] = [[]]
    for column in columns:
        if groups[-1] and _sum_widths([*groups[-1], column]) > max_width - min(label_width, max_width // 3):
            groups.append([])
        groups[-1].append(column)
    return groups


def _widen_columns(columns: list[_Column], spare_width: int) -> None:
    """Distribute `spare_width` among the prose columns, and unwrap the headings if all of them then fit."""
    while spare_width > 0 and (
        wrapped := [column for column in columns if column.is_prose and column.width < column.max_width]
    ):
        max(wrapped, key=lambda column: column.max_width / column.width).width += 1
        spare_width -= 1
    missing_width = sum(max(0, column.max_width - column.width) for column in columns)
    if missing_width <= spare_width:
        for column in columns:
            column.width = max(column.width, column.max_width)


def _sum_widths(columns: Sequence[_Column]) -> int:
    return sum(len(_GAP) + column.width for column in columns)


def _measure_width(texts: Sequence[str]) -> int:
    return max(map(cell_len, texts), default=0)


def _pad_right(text: str, width: int) -> str:
    return text + " " * (width - cell_len(text))


def _pad_left(text: str, width: int) -> str:
    return " " * (width - cell_len(text)) + text
