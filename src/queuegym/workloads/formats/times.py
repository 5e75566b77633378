"""Parsing of durations and timestamps, in the formats of schedulers, spreadsheets and pandas, to seconds."""

import math
import re
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd

from queuegym.units import DAY, HOUR, MINUTE
from queuegym.workloads.formats.column import Column, Floats, convert_to_floats, match_pattern, replace_pattern
from queuegym.workloads.formats.headings import DATE_ORDERS, SECONDS_PER_UNIT, TIMESTAMP_FIELDS, normalize_heading
from queuegym.workloads.formats.offsets import convert_local_times, infer_timezone
from queuegym.workloads.formats.raw import Mask

_HMS_DURATION = re.compile(r"(?:(\d{1,9})(?:-| days?,? \+?))?(\d{1,9})(?::([0-5]?\d))?(?::([0-5]?\d(?:\.\d*)?))?")
_UNIT_DURATION = re.compile(r"(\d{1,15}(?:\.\d+)?) ?([a-z]+)")
_SLURM_DURATIONS = ("elapsed", "timelimit")  # sacct's manual gives them as [DD-[HH:]]MM:SS

_ISO_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?(?:[T ].*)?"
_ANY_DATE = re.compile(r"[/:]|\d-\w|[A-Za-z]{3}|\.\d+\.\d{4}")
_ISO_OFFSET = r".*:\d\d(?:\.\d+)? ?(?:Z|[-+]\d\d(?::?\d\d)?)"
_NUMERIC_DATES = {"dmy": ("%d/%m/", "%d-%m-", "%d.%m."), "mdy": ("%m/%d/", "%m-%d-")}
_NAMED_MONTHS = ("%d %b ", "%d %B ", "%d-%b-", "%b %d, ", "%B %d, ", "%b %d ")
_TIMES_OF_DAY = (" %H:%M:%S", " %H:%M", "T%H:%M:%S", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p", ", %H:%M:%S", "")
_SPREADSHEET_DAYS = (30_000, 60_000)  # the serial numbers of 1982 to 2064
_MAX_UNIX_TIME = 10**11
_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")


class Timestamps(NamedTuple):
    """A table's timestamp columns, parsed."""

    seconds: dict[str, Floats]  # by field
    timezone: str | None  # None if neither the table nor the caller gives one
    ambiguous: Mask  # the rows with a local time that occurs twice


def read_durations(column: Column) -> Floats:
    """Return the durations in `column` as seconds. Plain numbers are in `column.unit`, by default seconds."""
    if column.cells.dtype.kind == "m":
        return convert_to_floats(column.cells.dt.total_seconds())
    unit = SECONDS_PER_UNIT.get(column.unit, 1)
    if column.is_numeric:
        return column.read_numbers() * unit
    texts = column.texts
    if normalize_heading(column.heading) == "timelimit":
        # Aligned output truncates the seconds, which are always 0 in a limit.
        texts = replace_pattern(texts, r"^(\d+-\d\d:\d\d)(?::0?)?\+$", r"\1:00")
    is_formatted = match_pattern(texts, r"\d+-\d.*|.*:.*|\d.*[a-zA-Z]")
    expected = "a duration such as 5400, 01:30:00 or 2-00:00:00"
    seconds = column.parse_numbers(texts.mask(is_formatted, ""), expected) * unit
    if column.unit not in ("min", "h") and normalize_heading(column.heading) not in _SLURM_DURATIONS:
        column.reject_values(
            match_pattern(texts, r"\d+:\d+"),
            "which could be hours or minutes. Write HH:MM:SS, or end the heading with (h) or (min).",
        )
    seconds[is_formatted] = [
        _parse_duration_text(text.lower(), column.unit == "h") for text in texts[is_formatted].tolist()
    ]
    column.reject_values(
        is_formatted & np.isnan(seconds), f"not {expected}. Correct it, or remove the row if it is not a job."
    )
    return column.expand_to_rows(seconds)


def _parse_duration_text(text: str, hours_first: bool) -> float:
    if match := _HMS_DURATION.fullmatch(text):
        days, first, second, third = match.groups()
        if days or third or hours_first:
            return int(days or 0) * DAY + int(first) * HOUR + int(second or 0) * MINUTE + float(third or 0)
        return int(first) * MINUTE + int(second)
    unit_match = _UNIT_DURATION.fullmatch(text)
    return float(unit_match[1]) * SECONDS_PER_UNIT.get(unit_match[2], math.nan) if unit_match else math.nan


def parse_timestamps(columns: dict[str, Column], timezone: str | None) -> Timestamps:
    """Parse `columns` to seconds. Dates become Unix time; those without an offset are in `timezone`, else in UTC.

    The columns are parsed together, since one may determine the day and month order for all.
    """
    seconds: dict[str, Floats] = {}
    offsets: dict[str, Floats] = {}
    locale_columns, local_fields = {}, set()
    for name, column in columns.items():
        if column.cells.dtype.kind == "M":
            seconds[name] = _convert_to_unix_time(pd.to_datetime(column.cells, utc=True))
            if column.cells.dt.tz is not None:
                offsets[name] = (
                    _convert_to_unix_time(pd.to_datetime(column.cells.dt.tz_localize(None), utc=True)) - seconds[name]
                )
        elif not (first_text := _get_first_text(column)) or not _ANY_DATE.search(first_text):
            seconds[name] = _parse_numeric_timestamps(column)
            continue
        elif re.fullmatch(_ISO_DATE, first_text):
            seconds[name] = _parse_iso_timestamps(column)
            if first_text.endswith(" UTC") or re.fullmatch(_ISO_OFFSET, first_text):
                offsets[name] = _parse_offsets(column)
        else:
            locale_columns[name] = column
        if name not in offsets and "utc" not in re.split(r"[\W_]+", column.heading.lower()):
            local_fields.add(name)
    orders = [column.unit for column in columns.values() if column.unit in DATE_ORDERS] or list(DATE_ORDERS)
    seconds |= _parse_locale_timestamps(locale_columns, orders)

    timezone = timezone or _get_timezone_name(columns["submit"])
    if offsets and not timezone:
        unix_times = np.concatenate([seconds[name] for name in offsets])
        timezone = infer_timezone(unix_times, np.concatenate(list(offsets.values())).round())
    ambiguous = np.zeros(len(seconds["submit"]), bool)
    if timezone:
        lower_bounds = np.full(len(ambiguous), np.nan)
        for name in filter(seconds.__contains__, TIMESTAMP_FIELDS):
            if name in local_fields:
                is_set = seconds[name] > 0  # 1970-01-01 is the sentinel for an event that did not occur
                converted, is_ambiguous = convert_local_times(seconds[name], timezone, lower_bounds)
                seconds[name] = np.where(is_set, converted, seconds[name])
                ambiguous |= is_ambiguous
            lower_bounds = np.fmax(lower_bounds, seconds[name])
    return Timestamps(seconds, timezone, ambiguous)


def _get_first_text(column: Column) -> str:
    """Return the first text in `column` that could be a timestamp. It determines the column's format."""
    return (
        ""
        if column.is_numeric
        else next((text for text in column.texts if re.search("[1-9]", text) and text != "-1"), "")
    )


def _parse_numeric_timestamps(column: Column) -> Floats:
    seconds = column.read_numbers() * SECONDS_PER_UNIT.get(column.unit, 1)
    positive_seconds = seconds[seconds > 0]
    if column.unit or not len(positive_seconds):
        return seconds
    row_index, remedy = int((seconds > 0).argmax()), "Write dates as 2024-01-31 12:00:00, or end the heading with"
    if positive_seconds.min() > _MAX_UNIX_TIME and not (column.is_numeric and column.heading == "submit"):
        raise column.make_error(
            row_index, f"too large for Unix time in seconds. {remedy} (ms), or (s) if they are seconds."
        )
    earliest, latest = _SPREADSHEET_DAYS
    if (
        not column.is_numeric
        and earliest < positive_seconds.min() <= positive_seconds.max() < latest
        and (positive_seconds % 1).any()
    ):
        raise column.make_error(row_index, f"which appears to be a spreadsheet's serial date. {remedy} (days) or (s).")
    return seconds


def _parse_iso_timestamps(column: Column) -> Floats:
    texts = column.texts.str.removesuffix(" UTC") if _get_first_text(column).endswith(" UTC") else column.texts
    is_date, has_offset = match_pattern(texts, _ISO_DATE), match_pattern(texts, _ISO_OFFSET)
    seconds = _convert_to_unix_time(
        pd.to_datetime(texts.where(is_date), format="ISO8601", utc=True, errors="coerce", cache=False)
    )
    _reject_unparsed_dates(column, seconds)
    if has_offset.any():
        column.reject_values(
            is_date & ~has_offset, "with no offset from UTC, though other rows have one. Give it in all or none."
        )
    return column.expand_to_rows(seconds)


def _parse_locale_timestamps(columns: dict[str, Column], orders: list[str]) -> dict[str, Floats]:
    """Parse day-first or month-first dates. Raise if several of `orders` are valid and give different results."""
    candidates = [{name: _read_dates(column, order) for name, column in columns.items()} for order in orders]
    failure_counts = [sum(int(np.isnan(seconds).sum()) for seconds in candidate.values()) for candidate in candidates]
    best, *others = (
        candidate for candidate, count in zip(candidates, failure_counts, strict=True) if count == min(failure_counts)
    )
    for name, column in columns.items():
        _reject_unparsed_dates(column, best[name])
        for other in others:
            column.reject_values(
                np.abs(best[name] - other[name]) > 0,
                f"where the day or the month could come first. Add --columns '{name}={column.heading} (dmy)', "
                "or the same with (mdy).",
            )
    return {name: column.expand_to_rows(best[name]) for name, column in columns.items()}


def _read_dates(column: Column, order: str) -> Floats:
    """Return the Unix time of each of `column.texts` that has the date format of the first, else NaN."""
    texts, seconds = column.texts, np.full(len(column.texts), np.nan)
    is_date = match_pattern(texts, r".*\d.*")  # pandas would parse "now" as a date
    first_text = _get_first_text(column)
    date_formats = [day + year for day in _NUMERIC_DATES[order] + _NAMED_MONTHS for year in ("%Y", "%y")]
    date_format = next(
        (
            date_format
            for date_format in date_formats
            if any(_matches_format(first_text, date_format + time_format) for time_format in _TIMES_OF_DAY)
        ),
        None,
    )
    if date_format:
        for time_format in sorted(
            _TIMES_OF_DAY, key=lambda time_format: not _matches_format(first_text, date_format + time_format)
        ):
            is_unparsed = is_date & np.isnan(seconds)
            seconds[is_unparsed] = _convert_to_unix_time(
                pd.to_datetime(texts[is_unparsed], format=date_format + time_format, utc=True, errors="coerce")
            )
    return seconds


def _matches_format(text: str, time_format: str) -> bool:
    try:
        datetime.strptime(text, time_format)
    except ValueError:
        return False
    return True


def _reject_unparsed_dates(column: Column, seconds: Floats) -> None:
    column.reject_values(
        np.isnan(seconds) & (column.texts != "").to_numpy(bool),
        "not a date in a known format, or not in that of the other rows. Write dates as 2024-01-31 12:00:00, "
        "or remove the row if it is not a job.",
    )


def _convert_to_unix_time(timestamps: pd.Series[pd.Timestamp]) -> Floats:
    return convert_to_floats((timestamps - _EPOCH).dt.total_seconds())


def _parse_offsets(column: Column) -> Floats:
    """Return each row's UTC offset in seconds. All dates in `column` must be valid ISO dates with an offset."""
    codes, suffixes = pd.factorize(replace_pattern(column.texts, r"^.*:\d\d(?:\.\d+)? ?([-+].*|Z|UTC)$", r"\1"))
    offsets = np.full(len(suffixes), np.nan)
    for index, suffix in enumerate(suffixes):
        if match := re.fullmatch(r"([-+])(\d\d):?(\d\d)?|Z|UTC", suffix):
            sign = -1 if match[1] == "-" else 1
            offsets[index] = sign * (int(match[2] or 0) * HOUR + int(match[3] or 0) * MINUTE)
    return column.expand_to_rows(offsets[codes])


def _get_timezone_name(column: Column) -> str | None:
    """Return the IANA name of the zoneinfo or pytz zone in the dtype of `column`, if any."""
    zone = getattr(column.cells.dtype, "tz", None)
    return getattr(zone, "key", None) or getattr(zone, "zone", None)
