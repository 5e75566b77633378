"""Cluster logs as text tables: CSV dialects, and the output of `sacct` with or without --parsable."""

import csv
import itertools
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from queuegym.errors import InputError
from queuegym.io.table import (
    DELIMITERS,
    MAX_HEADER_LINES,
    TOTAL_LABEL,
    WHITESPACE,
    Header,
    find_header,
    list_delimiters,
    make_quote_error,
    split_record,
)
from queuegym.io.text import Line, read_numbered_lines
from queuegym.workloads.formats.column import TEXT_DTYPE
from queuegym.workloads.formats.headings import ColumnMatch, ColumnSpec, find_columns, match_headings
from queuegym.workloads.formats.raw import MAX_LOG_LINES, RawLog, add_counts
from queuegym.workloads.formats.records import (
    compile_ruler,
    find_free_text_columns,
    has_valid_cells,
    join_multiline_records,
    list_repairs,
    split_aligned,
)
from queuegym.workloads.formats.table import read_cells

CHUNK_ROW_COUNT = 2000  # small enough for a chunk to fit in the CPU cache
_QUOTING_DELIMITERS = (",", ";", "\t", WHITESPACE)  # sacct, whose default delimiter is |, never quotes
_RULER = re.compile(r"-+(?: +-+)+ *")  # under the header of sacct's aligned output
_ALPHANUMERIC = re.compile(r"[^\W_]")
_TOTALS = re.compile(r"\W*(?:grand )?(?:totals?|sum)\b", re.IGNORECASE)
_DATE = re.compile(r"\d[-/:]\w")


@dataclass(frozen=True)
class Layout:
    """The structure of a delimited or column-aligned log."""

    headings: Sequence[str]
    delimiter: str
    first_line_number: int = 1  # of the data rows
    header: str = ""  # the unparsed line, which concatenated exports repeat
    ruler: str = ""  # the dashes under the header, if the cells are aligned instead of delimited

    @cached_property
    def _ruler_pattern(self) -> re.Pattern[str]:
        return compile_ruler(self.ruler)

    def split_row(self, line: str, next_lines: Iterable[Line] = ()) -> list[str]:
        """Call `split_record`, except for `sacct`'s aligned columns and unescaped quotes."""
        if self.ruler:
            return split_aligned(line, self._ruler_pattern, len(self.ruler)) or [line]
        is_unescaped = '"' in line and self.delimiter not in _QUOTING_DELIMITERS
        if is_unescaped and line.count(self.delimiter) + 1 == len(self.headings):
            return [cell.strip(' "') for cell in line.split(self.delimiter)]
        return split_record(line, self.delimiter, next_lines)

    def split_any_line(self, line: str) -> list[str]:
        """Return the cells of `line`, which need not be a valid row."""
        try:
            return [cell.strip() for cell in self.split_row(line)]
        except csv.Error:
            return line.split(self.delimiter)


def detect_header_layout(first_lines: Sequence[Line], column_spec: ColumnSpec) -> Layout | None:
    """Return the layout whose header names the most fields, or None if no line names two."""

    def count_fields(candidate: Header) -> int:
        if candidate.delimiter == WHITESPACE and any(delimiter in candidate.line for delimiter in DELIMITERS):
            return 0  # whitespace would split a title or a multi-word heading
        return len(match_headings(candidate.cells, column_spec.field_headings))

    if not (header := find_header(first_lines, count_fields, min_score=2)):
        return None
    layout = Layout(header.cells, header.delimiter, header.line_number + 1, header.line)
    next_line = next((line for line_number, line in first_lines if line_number > header.line_number), "")
    if header.delimiter == WHITESPACE and _RULER.fullmatch(next_line):
        layout = replace(layout, ruler=next_line.rstrip())
        layout = replace(layout, headings=layout.split_any_line(header.line))
    return layout


def detect_headerless_layout(path: Path, first_lines: Sequence[Line], names: Sequence[str]) -> Layout:
    """Return the layout of a file whose first columns are `names`, skipping any title and header lines."""
    rows = [(line_number, line) for line_number, line in first_lines[:MAX_HEADER_LINES] if re.search(r"\d", line)]
    for delimiter in list_delimiters(rows[-1][1]) if rows else ():
        cell_counts = {line_number: len(Layout((), delimiter).split_any_line(line)) for line_number, line in rows}
        frequencies = Counter(count for count in cell_counts.values() if count >= len(names))
        if frequencies and (2 * frequencies.total() >= len(rows) or cell_counts[rows[-1][0]] in frequencies):
            column_count = min(frequencies, key=lambda count: (-frequencies[count], count))
            first_line_number = next(number for number, count in cell_counts.items() if 2 * count > column_count)
            return Layout([*names, *[""] * (column_count - len(names))], delimiter, first_line_number)
    raise InputError(f"{path} has no rows with the {len(names)} columns that --columns lists. List fewer.")


def read_delimited(
    path: Path, layout: Layout, column_spec: ColumnSpec, *, timezone: str | None = None, cluster: str | None = None
) -> RawLog:
    field_columns = find_columns(str(path), layout.headings, column_spec.field_headings)
    non_job_records: Counter[str] = Counter()
    cells = build_text_table(_read_rows(path, layout, field_columns, non_job_records), list(field_columns))
    log = read_cells(
        str(path),
        cells,
        field_columns,
        layout.headings,
        timezone=timezone,
        cluster=cluster,
        decimal_point=layout.delimiter == ",",
    )
    return replace(log, non_job_records=add_counts(log.non_job_records, non_job_records))


def build_text_table(rows: Iterator[tuple[int, Sequence[str]]], names: list[str]) -> pd.DataFrame:
    """Build a string table, indexed by line number, from `rows`. Chunking bounds the number of live strings."""
    line_numbers = array("q")
    batches: list[pa.RecordBatch] = []
    while not batches or len(batches[-1]) == CHUNK_ROW_COUNT:
        cells: list[str] = []
        for line_number, row in itertools.islice(rows, CHUNK_ROW_COUNT):
            line_numbers.append(line_number)
            cells += row
        arrays = [pa.array(cells[index :: len(names)], pa.large_string()) for index in range(len(names))]
        batches.append(pa.record_batch(arrays, names))
    table = pa.Table.from_batches(batches)
    columns = {name: pd.array(table[name], TEXT_DTYPE) for name in names}
    return pd.DataFrame(columns, index=pd.Index(np.array(line_numbers), name="line"), copy=False)


def _read_rows(
    path: Path, layout: Layout, field_columns: dict[str, ColumnMatch], non_job_records: Counter[str]
) -> Iterator[tuple[int, Sequence[str]]]:
    """Yield each row's line number and its cells in `field_columns`. Count skipped lines in `non_job_records`."""
    select_cells = itemgetter(*(column.column_index for column in field_columns.values()))
    delimiter, column_count = layout.delimiter, len(layout.headings)
    lines: Iterator[Line] = itertools.dropwhile(
        lambda line: line[0] < layout.first_line_number, read_numbered_lines(path, "\n", MAX_LOG_LINES)
    )
    if layout.delimiter not in _QUOTING_DELIMITERS and find_free_text_columns(layout.headings):
        lines = join_multiline_records(lines, layout.headings, layout.delimiter, non_job_records)
    for line_number, line in lines:
        if line == layout.header:
            continue
        if not line[0].isdigit():
            if not _ALPHANUMERIC.search(line):
                continue  # an empty row or a ruler
            if line[0] in "#`" and line.count(layout.delimiter) < column_count - 1:
                non_job_records["a comment"] += 1
                continue
            if _TOTALS.match(line) and _is_totals_row(layout.split_any_line(line), layout, field_columns):
                non_job_records["a row of totals"] += 1
                continue
        try:
            # Bypassing split_row saves a method call for each of millions of rows.
            cells = layout.split_row(line, lines) if layout.ruler or '"' in line else split_record(line, delimiter)
        except csv.Error:
            raise make_quote_error(path, line_number) from None
        if len(cells) != column_count:
            cells = _repair_row(f"{path}, line {line_number}", cells, layout, field_columns)
        yield line_number, select_cells(cells)


def _is_totals_row(cells: list[str], layout: Layout, field_columns: dict[str, ColumnMatch]) -> bool:
    """Return whether a row that begins with "total" or "sum" is a summary row, as opposed to a job with that name."""
    submit_index = field_columns["submit"].column_index
    if submit_index >= len(cells) or not re.search(r"\d", cells[submit_index]):
        return True
    label_index = next(index for index, cell in enumerate(cells) if cell)
    fields = {name for name, column in field_columns.items() if column.column_index == label_index}
    if not TOTAL_LABEL.fullmatch(cells[label_index]) or fields & {"user", "group"}:
        return False
    is_spreadsheet = layout.delimiter in _QUOTING_DELIMITERS and not layout.ruler
    return "job_id" in fields or (is_spreadsheet and not _DATE.search(cells[submit_index]))


def _repair_row(location: str, cells: list[str], layout: Layout, field_columns: dict[str, ColumnMatch]) -> list[str]:
    """Repair a row whose cell count differs from the header's. Raise if the cells in `field_columns` are ambiguous."""
    column_count, used_indices = len(layout.headings), [column.column_index for column in field_columns.values()]
    surplus_count = len(cells) - column_count
    if surplus_count < 0:
        # The last cell of a short row may be truncated.
        if len(cells) > max(used_indices) + 1 or not any(layout.headings[len(cells) :]):
            return cells
        remedy = "If the file is truncated, copy it again; if a cell contains a line break, export without that column."
    else:
        # In a dialect with quoting, the surplus may also come from a number such as 1,024.
        repairs = [] if layout.delimiter in _QUOTING_DELIMITERS else list_repairs(cells, layout.headings)
        if not "".join(cells[column_count:]).strip():
            repairs.append(cells)
        distinct_repairs = {tuple(row[index] for index in used_indices): row for row in repairs}
        valid_repairs = [row for row in distinct_repairs.values() if has_valid_cells(row, field_columns)]
        if len(distinct_repairs) == 1 or len(valid_repairs) == 1:
            return (valid_repairs or repairs)[0]
        remedy = "If a cell contains the delimiter, put it in quotes, or export without that column."
    raise InputError(f"{location}: the row has {len(cells)} cells for {column_count} columns. {remedy}")
