"""Records that `sacct` prints without escaping: overflowing aligned cells, and delimiters or line breaks in text."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from queuegym.io.text import Line
from queuegym.workloads.formats.headings import DURATION_FIELDS, TIMESTAMP_FIELDS, ColumnMatch, normalize_heading

_FREE_TEXT = {
    *("jobname", "name", "comment", "admincomment", "systemcomment", "constraints", "extra", "workdir", "submitline"),
    *("container", "stdin", "stdout", "stderr", "wckey"),
}
_TIMESTAMP = r"\d{4}-\d\d-.*|\d{9,}"
_VALID_CELLS = {
    name: re.compile(pattern, re.IGNORECASE)
    for names, pattern in (
        (TIMESTAMP_FIELDS, f"{_TIMESTAMP}|unknown|none"),
        (("submit",), _TIMESTAMP),
        (DURATION_FIELDS, r"[\d:.-]*|unlimited|partition_limit|invalid"),
        (("cpus", "allocated"), r"[\d.]+[KM]?"),
        (("job_id", "raw_id"), r"\d.*"),
    )
    for name in names
}
_MAX_CANDIDATES = 2000


def find_free_text_columns(headings: Sequence[str]) -> list[int]:
    """Return the indices of the `headings` whose cells may contain any character."""
    return [index for index, heading in enumerate(headings) if normalize_heading(heading) in _FREE_TEXT]


def compile_ruler(ruler: str) -> re.Pattern[str]:
    """Compile a pattern with one group per run of dashes in `ruler`. An overflowing cell shifts the later cells."""
    return re.compile("".join(f"{gap}(.{{{len(dashes)}}}[^ ]*)" for gap, dashes in re.findall("( *)(-+)", ruler)))


def split_aligned(line: str, pattern: re.Pattern[str], width: int) -> list[str] | None:
    """Return the cells of `line` under a ruler of `width` characters, or None if it does not match `pattern`."""
    match = pattern.match(line + " " * width)
    if not line.isascii():  # sacct pads to a number of bytes, and other programs to a number of characters
        byte_match = pattern.match(line.encode().decode("latin-1") + " " * width)
        if byte_match and (not match or byte_match.end() < match.end()):
            return [cell.encode("latin-1").decode(errors="replace") for cell in byte_match.groups()]
    return list(match.groups()) if match else None


def join_multiline_records(
    lines: Iterator[Line], headings: Sequence[str], delimiter: str, non_job_records: Counter[str]
) -> Iterator[Line]:
    """Yield `lines`, joining the lines of each record that has line breaks in a free-text cell."""
    text_columns, last_column = find_free_text_columns(headings), len(headings) - 1
    record_start = re.compile(rf"\d[\w.+:\[\]-]*{re.escape(delimiter)}|.*{re.escape(delimiter)}\d{{4}}-\d\d-\d\dT")
    pending: Line | None = None
    pending_count = 0  # of delimiters
    for line_number, line in lines:
        count = line.count(delimiter)
        if pending and count < last_column:
            if text_columns[0] <= pending_count < last_column and (
                pending_count in text_columns or not record_start.match(line)
            ):
                pending, pending_count = (pending[0], f"{pending[1]} {line}"), pending_count + count
                continue
            if pending_count >= last_column == text_columns[-1] and not record_start.match(line):
                non_job_records["a continuation line of a text cell"] += 1
                continue
        if pending:
            yield pending
        pending, pending_count = (line_number, line), count
    if pending:
        yield pending


def list_repairs(cells: list[str], headings: Sequence[str]) -> list[list[str]]:
    """Return the candidate rows without the surplus `cells`, assuming that free-text cells contain the delimiter."""
    text_columns, surplus_count = find_free_text_columns(headings), len(cells) - len(headings)
    # One column with all the surplus comes first, since the limit may exclude the other distributions.
    distributions = itertools.chain(
        (Counter({column: surplus_count}) for column in text_columns),
        map(
            Counter,
            itertools.combinations_with_replacement(text_columns, surplus_count)
            if surplus_count < len(headings)
            else (),
        ),
    )
    repairs = []
    for distribution in itertools.islice(distributions, _MAX_CANDIDATES):
        row = cells.copy()
        for column, count in distribution.items():
            del row[column + 1 : column + 1 + count]
        repairs.append(row)
    return repairs


def has_valid_cells(row: Sequence[str], field_columns: dict[str, ColumnMatch]) -> bool:
    """Return whether the ids, times and CPU counts of `row` have the syntax that `sacct` prints."""
    return all(
        _VALID_CELLS[name].fullmatch(row[field_columns[name].column_index].strip())
        for name in field_columns.keys() & _VALID_CELLS
    )
