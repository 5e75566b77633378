"""The Parquet reader and writer. Written files store the CPU count, start time and time zone as metadata."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from queuegym.errors import InputError, validate_integer
from queuegym.io.text import MAX_BYTES, MIB
from queuegym.units import MAX_CPUS, MAX_TIME
from queuegym.workloads.formats.headings import ColumnSpec
from queuegym.workloads.formats.labels import PUBLIC_LABELS, decode_labels
from queuegym.workloads.formats.raw import UNKNOWN, RawLog
from queuegym.workloads.formats.table import read_cells, select_columns
from queuegym.workloads.timezones import normalize_timezone
from queuegym.workloads.workload import Workload

# Version 1 has substituted requests, marked in the column `request_guessed`, and always names a time zone.
FORMAT_VERSION = 2
_METADATA_KEY = b"queuegym"


def read_parquet(
    path: Path, column_spec: ColumnSpec, *, timezone: str | None = None, cluster: str | None = None
) -> RawLog:
    try:
        metadata = pq.read_metadata(path)
        schema = metadata.schema.to_arrow_schema()
        field_columns = select_columns(str(path), schema.names, metadata.num_rows, column_spec)
        names = [schema.names[column.column_index] for column in field_columns.values()]
        for name in names:
            if pa.types.is_nested(schema.field(name).type):
                raise InputError(f"{path}: {name} contains lists or records. Use one number or string per cell.")
        _check_size(path, metadata)
        # Dictionary encoding stores each repeated string once.
        with pq.ParquetFile(path, read_dictionary=names) as file:
            table = file.read(list(dict.fromkeys(names)))
        table.validate(full=True)
        cells = pd.DataFrame({field: table[name].to_pandas() for field, name in zip(field_columns, names, strict=True)})
        properties = json.loads((schema.metadata or {}).get(_METADATA_KEY, "{}"))
        if properties and properties["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} has format version {properties['format_version']}. Upgrade queuegym to open it.")
        cluster_properties = properties and {
            "cpus": validate_integer(f"{path}: cpus", properties["cpus"], 1, MAX_CPUS),
            "unix_start": validate_integer(f"{path}: unix_start", properties["unix_start"], 0, MAX_TIME),
        }
        if properties and not timezone and properties["timezone"] is not None:
            timezone = _validate_timezone(path, properties["timezone"])
        for label, categories in dict(properties.get("names", {}) if properties else {}).items():
            if label in field_columns and field_columns[label].heading == label:
                cells[label] = cells[label].astype("category").cat.set_categories(categories, ordered=True)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{path} cannot be read as Parquet ({cause}). Write or copy it again, ungzipped.") from None
    cells.index = pd.RangeIndex(1, len(cells) + 1, name="row")
    log = read_cells(str(path), cells, field_columns, schema.names, timezone=timezone, cluster=cluster)
    return replace(log, **cluster_properties or {})


def write_parquet(workload: Workload, path: Path) -> None:
    """Write `workload.jobs` to `path`, with numbers for users and groups, and -1 for a missing request."""
    jobs = workload.jobs
    names = {label: list(workload.names[label]) for label in PUBLIC_LABELS if label in workload.names}
    jobs = jobs.drop(columns="request_guessed").assign(
        request=jobs["request"].mask(jobs["request_guessed"], UNKNOWN),
        **{label: decode_labels(jobs[label], names[label]) for label in names},
    )
    table = pa.Table.from_pandas(jobs, preserve_index=False)
    timezone = workload.timezone if workload.summary.has_timezone else None
    properties = {"cpus": workload.cpus, "unix_start": workload.unix_start, "timezone": timezone, "names": names}
    table = table.replace_schema_metadata({_METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **properties})})
    pq.write_table(table, path)


def _validate_timezone(path: Path, name: str) -> str:
    try:
        return normalize_timezone(name)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _check_size(path: Path, metadata: pq.FileMetaData) -> None:
    # Sum by row group: pyarrow aborts the process when it reads the metadata of a corrupt column chunk.
    if sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups)) > MAX_BYTES:
        raise InputError(
            f"{path} is larger than the limit of {MAX_BYTES // MIB:,} MiB after decompression. Split the input."
        )
