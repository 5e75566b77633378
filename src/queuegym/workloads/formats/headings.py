"""Matching a table's columns to job fields, by alias or by the `columns=` argument."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from queuegym.errors import InputError, make_unknown_name_error
from queuegym.units import DAY, HOUR, MINUTE

type Columns = str | Sequence[str] | Mapping[str, str | None] | None

# Matching ignores case, spaces and punctuation. If a table has several aliases, the first listed is used.
FIELD_ALIASES = {
    "job_id": "job_id job id job_number id_job",
    "raw_id": "JobIDRaw",
    "submit": "submit submit_time submitted submitted_at submission_time submission subtime time_submit "
    "submit_date submit_timestamp arrival arrival_time ctime qtime queued_timestamp",
    "eligible": "Eligible eligible_time time_eligible eligible_at",
    "start": "start start_time started started_at time_start starting_time start_date start_timestamp",
    "end": "end end_time ended ended_at time_end finish finish_time finished finished_at end_date end_timestamp",
    "wait": "wait wait_time waiting_time",
    "run": "run run_time ElapsedRaw Elapsed elapsed_time duration execution_time wallclock_used walltime_used "
    "resources_used.walltime",
    "request": "request requested_time Timelimit TimelimitRaw req_time wallclock_req walltime_req req_walltime "
    "requested_walltime Resource_List.walltime walltime estimate",
    "cpus": "cpus ReqCPUS cpus_req requested_cpus processors_req requested_processors req_procs num_cores_req "
    "requested_number_of_processors requested_number_of_resources Resource_List.ncpus processors procs nprocs cores "
    "ncores num_cpus num_cores num_procs num_processors cpu_num cpu_count cpu width",
    "allocated": "allocated AllocCPUS NCPUS allocated_cpus allocated_processors number_of_allocated_processors "
    "num_cores_alloc cores_used",
    "state": "State status job_state final_state",
    "cluster": "cluster cluster_name",
    "priority": "priority",
    "user": "user user_name user_id uid owner",
    "group": "group group_name group_id account project gid",
    "queue": "queue queue_name queue_number QOS",
    "partition": "partition partition_name partition_number",
    "request_guessed": "request_guessed",
}
TIMESTAMP_FIELDS = ("submit", "eligible", "start", "end")  # in chronological order
DURATION_FIELDS = ("wait", "run", "request")
DATE_ORDERS = ("dmy", "mdy")
SECONDS_PER_UNIT = {
    word: seconds
    for seconds, words in (
        (0.001, "ms milliseconds"),
        (1, "s sec secs seconds"),
        (MINUTE, "min mins minutes"),
        (HOUR, "h hr hrs hours"),
        (DAY, "d days"),
    )
    for word in words.split()
}
_UNITS = "|".join([*SECONDS_PER_UNIT, *DATE_ORDERS, "utc", "hh:mm:ss"])
_UNIT_SUFFIX = re.compile(rf"(.*[^\s_])(?:[\s_]?[(\[]({_UNITS})[)\]]|[\s_]({_UNITS}))", re.IGNORECASE)
_SACCT_WIDTH = re.compile(r"%-?\d+$")  # as in --format=JobID%20
_RESOURCE_WORD = re.compile(
    r"(?:resourcelist|req|requested|alloc|allocated|all|total|min|num|numberof|n)*"
    r"(?:gpus?|gres|tres|mem|memory|[pv]mem|nodes?|nodect|licenses?|constraints?|features?|reservation|dependency"
    r"|depend|exclusive|place)"
    r"(?:req|request|requested|alloc|allocated|num|count|model|type|[kmg]i?b|per[a-z]+)*"
)
DUPLICATE_MARKER = "@"  # `end@7` is the key of a second column for the field `end`, at index 7


def normalize_heading(heading: str) -> str:
    """Remove case, spaces and punctuation, so that `Submit time`, `submit_time` and `SubmitTime` are equal."""
    return re.sub(r"[\W_]+", "", heading.casefold())


_NORMALIZED_ALIASES = {
    name: [normalize_heading(alias) for alias in names.split()] for name, names in FIELD_ALIASES.items()
}


class ColumnMatch(NamedTuple):
    """The table column that supplies a field."""

    column_index: int
    heading: str
    unit: str = ""  # a key of SECONDS_PER_UNIT, one of DATE_ORDERS, or ""


@dataclass(frozen=True)
class ColumnSpec:
    """The parsed `columns=` argument: either all headings in order, or a heading for some fields."""

    headings: tuple[str, ...] = ()
    field_headings: Mapping[str, str] = field(default_factory=dict)  # "" ignores the field

    def __bool__(self) -> bool:
        return bool(self.headings or self.field_headings)


def parse_column_spec(columns: Columns) -> ColumnSpec:
    """Parse `columns`. A string has the command-line syntax `JobID,Submit,...` or `submit=queued,run=seconds`."""
    if isinstance(columns, str):
        entries = [entry.strip() for entry in re.split("[,|]", columns)] if columns.strip() else []
        pairs = [entry.partition("=") for entry in entries if entry]
        if len({equals_sign for _, equals_sign, _ in pairs}) > 1:
            raise InputError(f"--columns '{columns}' mixes two forms. Give NAME,NAME,... or FIELD=NAME,FIELD=NAME.")
        columns = {name: heading for name, _, heading in pairs} if "=" in columns else entries
    if not isinstance(columns, Mapping):
        headings = () if columns is None else columns
        return ColumnSpec(headings=tuple(_SACCT_WIDTH.sub("", str(name)) for name in headings))
    fields, field_headings = {normalize_heading(name): name for name in FIELD_ALIASES}, {}
    for key, value in columns.items():
        name, heading = str(key), "" if value is None else str(value)
        if normalize_heading(name) not in fields and normalize_heading(heading) in fields:
            name, heading = heading, name  # the direction of DataFrame.rename
        if normalize_heading(name) not in fields:
            raise make_unknown_name_error("field", name, FIELD_ALIASES)
        field_headings[fields[normalize_heading(name)]] = heading.strip()
    return ColumnSpec(field_headings=field_headings)


def match_headings(headings: Sequence[str], field_headings: Mapping[str, str]) -> dict[str, ColumnMatch]:
    """Return the column of each field that `field_headings` or an alias matches in `headings`."""
    by_heading: dict[str, ColumnMatch] = {}
    by_stem: dict[str, ColumnMatch] = {}
    for column_index, heading in enumerate(headings):
        stem, unit = _split_unit(heading)
        if normalize_heading(heading) == "timelimitraw":
            unit = "min"
        by_heading.setdefault(normalize_heading(heading), ColumnMatch(column_index, heading, unit))
        by_stem.setdefault(normalize_heading(stem), ColumnMatch(column_index, heading, unit))

    field_columns = {}
    for name, heading in field_headings.items():
        stem, unit = _split_unit(heading)
        if normalize_heading(heading) and (
            column := by_heading.get(normalize_heading(heading)) or by_heading.get(normalize_heading(stem))
        ):
            field_columns[name] = column._replace(unit=unit or column.unit)
    used_indices = {column.column_index for column in field_columns.values()}
    shared_columns = {}
    for name, aliases in _NORMALIZED_ALIASES.items():
        # Only time fields take a unit: cpu_hours is not a CPU count.
        lookups = (by_heading, by_stem) if name in TIMESTAMP_FIELDS + DURATION_FIELDS else (by_heading,)
        alias_matches = [
            lookup[key] for lookup in lookups for key in aliases if key in lookup and name not in field_headings
        ]
        if available := [column for column in alias_matches if column.column_index not in used_indices]:
            field_columns[name] = available[0]
        elif alias_matches:
            shared_columns[name] = alias_matches[0]
    # A mapped column also supplies the field of its alias if that field is required, as with request=run_time.
    for name, column in shared_columns.items():
        if len(_find_missing_fields(field_columns | {name: column})) < len(_find_missing_fields(field_columns)):
            field_columns[name] = column
    return field_columns


def find_columns(source: str, headings: Sequence[str], field_headings: Mapping[str, str]) -> dict[str, ColumnMatch]:
    """Call `match_headings`, and raise if a required field is missing. Duplicate columns get separate keys."""
    field_columns = match_headings(headings, field_headings)
    columns_hint = f"Its columns are: {', '.join(filter(None, headings))[:1000]}."
    for name, heading in field_headings.items():
        if heading and name not in field_columns:
            raise InputError(f"{source} has no column '{heading}', which --columns gives for {name}. {columns_hint}")
    if missing_fields := _find_missing_fields(field_columns):
        example = ",".join(f"{name}=NAME" for name in missing_fields)
        raise InputError(
            f"{source} lacks the column {' and the column '.join(missing_fields.values())}. Export it too, "
            f"or, if it has another name, add --columns {example} (columns= in Python). {columns_hint}"
        )
    duplicates = {
        f"{name}{DUPLICATE_MARKER}{index}": column._replace(column_index=index, heading=heading)
        for name, column in field_columns.items()
        for index, heading in enumerate(headings)
        if index != column.column_index and normalize_heading(heading) == normalize_heading(column.heading)
    }
    return field_columns | duplicates


def find_resource_columns(headings: Iterable[str]) -> tuple[str, ...]:
    """Return the `headings` that name a scheduling resource or constraint, such as GPUs or memory."""
    return tuple(heading for heading in headings if _RESOURCE_WORD.fullmatch(normalize_heading(heading)))


def _find_missing_fields(field_columns: Mapping[str, ColumnMatch]) -> dict[str, str]:
    """Return the description of each required field that is not in `field_columns`."""
    requirements = (
        ("submit", "submit (Submit)", "submit" in field_columns),
        (
            "run",
            "run (Elapsed, or both Start and End)",
            "run" in field_columns or field_columns.keys() >= {"start", "end"},
        ),
        ("cpus", "cpus (AllocCPUS or ReqCPUS)", "cpus" in field_columns or "allocated" in field_columns),
    )
    return {name: description for name, description, is_met in requirements if not is_met}


def _split_unit(heading: str) -> tuple[str, str]:
    """Split a heading such as `Run time (min)` or `run_time_min` into its stem and its unit, or "" for none."""
    if not (match := _UNIT_SUFFIX.fullmatch(heading.strip())):
        return heading, ""
    unit = (match[2] or match[3]).lower()
    return match[1], unit if unit in SECONDS_PER_UNIT or unit in DATE_ORDERS else ""
