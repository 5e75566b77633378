"""Detection of a log's format from its first lines, since file suffixes are unreliable."""

import re
from dataclasses import replace
from pathlib import Path

from queuegym.errors import InputError
from queuegym.io.text import Line, read_first_bytes, read_first_lines
from queuegym.workloads.formats import pbs, swf
from queuegym.workloads.formats.batsim import read_batsim
from queuegym.workloads.formats.delimited import Layout, detect_header_layout, detect_headerless_layout, read_delimited
from queuegym.workloads.formats.headings import ColumnSpec
from queuegym.workloads.formats.raw import RawLog
from queuegym.workloads.timezones import normalize_timezone

_PARQUET_MAGIC = b"PAR1\x15"  # includes the first byte of a page header, so that no text file matches
_JSON_START = re.compile(r'\s*(?:\{\s*(?:["}]|$)|\[\s*(?:[\[\]{]|$))')


def read_log(path: Path, column_spec: ColumnSpec, *, timezone: str | None = None, cluster: str | None = None) -> RawLog:
    """Read a log in any format, plain or gzipped. `timezone` overrides its zone, and `cluster` filters its jobs."""
    if timezone is not None:
        timezone = normalize_timezone(timezone)
    if is_parquet(path):
        from queuegym.workloads.formats.parquet import read_parquet  # pyarrow's reader is slow to import

        return read_parquet(path, column_spec, timezone=timezone, cluster=cluster)
    first_lines, suffixes = read_first_lines(path), [suffix.lower() for suffix in path.suffixes]
    if not first_lines:
        raise InputError(f"{path} contains no jobs: it is empty. Export or copy it again.")
    if ".json" in suffixes[-2:] or _JSON_START.match(first_lines[0][1]):
        format_description, reader = "a Batsim workload", read_batsim
    elif pbs.has_pbs_records(first_lines):
        format_description, reader = "a PBS accounting log", pbs.read_pbs
    elif layout := _detect_table_layout(path, first_lines, column_spec):
        return read_delimited(path, layout, column_spec, timezone=timezone, cluster=cluster)
    elif ".swf" in suffixes or swf.has_header(first_lines) or swf.has_rows(first_lines):
        format_description, reader = "in the Standard Workload Format", swf.read_swf
    else:
        raise InputError(
            f"{path} is no SWF, PBS or Batsim log, and has no header with known column names. If it has no header, "
            "list its columns: --columns JobID,User,Submit,Start,End,NCPUS (columns= in Python). If it has custom "
            "names, map them: --columns submit=NAME,run=NAME,cpus=NAME."
        )
    if column_spec:
        raise InputError(f"{path} is {format_description}, whose fields are fixed. Omit --columns.")
    if cluster is not None:
        raise InputError(f"{path} is {format_description}, which names no clusters. Omit --cluster.")
    log = reader(path)
    return replace(log, timezone=timezone, has_timezone=True) if timezone else log


def is_parquet(path: Path) -> bool:
    return read_first_bytes(path).startswith(_PARQUET_MAGIC) or path.suffix.lower() == ".parquet"


def _detect_table_layout(path: Path, first_lines: list[Line], column_spec: ColumnSpec) -> Layout | None:
    if swf.has_header(first_lines):
        return None
    if column_spec.headings:
        return detect_headerless_layout(path, first_lines, column_spec.headings)
    layout = detect_header_layout(first_lines, column_spec)
    if layout and swf.has_rows(first_lines) and not column_spec:
        # An SWF file may also have column names, in a comment or for only some of its fields.
        is_comment = layout.header[0] in "#;" and layout.header[0] != layout.delimiter
        cell_counts = (
            len(layout.split_any_line(line))
            for line_number, line in first_lines
            if line_number >= layout.first_line_number
        )
        if is_comment or len(layout.headings) not in cell_counts:
            return None
    return layout
