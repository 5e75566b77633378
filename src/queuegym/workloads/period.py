"""Selection of a period by `since` and `until`, and detection of outlying submit times."""

import re
import warnings
from datetime import date, datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.errors import InputError
from queuegym.units import parse_duration
from queuegym.workloads.timezones import parse_timezone

type TimeBound = str | float | date | None

OUTSIDE_PERIOD = "submitted outside the selected period"
MIN_UNIX_TIME = 10**8  # in 1973. An earlier first submission means that the log's clock is relative
MAX_UNIX_TIME = 2**37  # below the maximum of datetime
MAX_OUTLIER_SHARE = 0.1
MIN_OUTLIER_SPAN_SHARE = 0.2
MIN_OUTLIER_GAP_RATIO = 10
_AMBIGUOUS_NUMBER = re.compile(r"(19|20)\d\d((0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01]))?")  # 2024 or 20240301


class LogClock(NamedTuple):
    unix_start: int
    timezone: str
    first_submit: int

    @property
    def has_dates(self) -> bool:
        return MIN_UNIX_TIME <= self.unix_start + self.first_submit <= MAX_UNIX_TIME

    def format_time(self, time: int) -> str:
        """Format `time` as a string that `parse_time` accepts."""
        if not self.has_dates or self.unix_start + time > MAX_UNIX_TIME:
            return f"{time}s"
        return f"{datetime.fromtimestamp(self.unix_start + time, parse_timezone(self.timezone)):%Y-%m-%dT%H:%M:%S}"

    def parse_time(self, name: str, value: str | float | date) -> int:
        """Convert `value` (a date, a duration or a number of seconds) to seconds on this clock."""
        if isinstance(value, str) and self.has_dates and _AMBIGUOUS_NUMBER.fullmatch(value.strip()):
            raise InputError(
                f"{name}={value!r} is either a date or a number of seconds. Write a date as 2024-03-01, "
                f"or seconds as {value.strip()}s."
            )
        try:
            seconds = parse_duration(name, str(value))
        except InputError:
            return self._parse_date(name, value)
        # If the clock is Unix time, a short duration is relative to the first submit time, not to 1970.
        return seconds + self.first_submit if seconds < MIN_UNIX_TIME <= self.first_submit else seconds

    def _parse_date(self, name: str, value: object) -> int:
        text = str(value).strip()
        with warnings.catch_warnings(action="ignore"):  # pandas warns when it overrides dayfirst
            timestamp = pd.to_datetime(text, errors="coerce")
            day_first = timestamp if re.match(r"\d{4}", text) else pd.to_datetime(text, errors="coerce", dayfirst=True)
        if pd.isna(timestamp) or not re.search(r"\d{4}", text) or re.fullmatch(r"-?[\d]+(\.\d*)?", text):
            raise InputError(
                f"{name} must be a date such as 2024-03-01 or 2024-03-01T08:00, or a time on the log's clock "
                f"such as 30d, not {value!r}."
            )
        if timestamp != day_first:
            raise InputError(f"{name}={text!r} is either {timestamp:%Y-%m-%d} or {day_first:%Y-%m-%d}. Use ISO 8601.")
        if not self.has_dates:
            raise InputError(f"{name}={text!r} is a date, but the log has no dates. Pass a duration such as 30d.")
        local = timestamp.to_pydatetime(warn=False)
        aware = local if local.tzinfo else local.replace(tzinfo=parse_timezone(self.timezone))
        return int(aware.timestamp()) - self.unix_start


def select_period(
    submit: NDArray[np.int64], unix_start: int, timezone: str, since: TimeBound, until: TimeBound
) -> NDArray[np.bool_]:
    """Return a mask of the rows with `since <= submit < until`, or with an unknown (negative) submit time."""
    is_known = submit >= 0
    if (since is None and until is None) or not is_known.any():
        return np.ones(len(submit), bool)
    clock = LogClock(unix_start, timezone, int(submit[is_known].min()))
    is_selected = is_known.copy()
    if since is not None:
        is_selected &= submit >= clock.parse_time("since", since)
    if until is not None:
        is_selected &= submit < clock.parse_time("until", until)
    if not is_selected.any():
        bounds = ", ".join(
            f"{name}={value}" for name, value in (("since", since), ("until", until)) if value is not None
        )
        raise InputError(
            f"No job was submitted in the period {bounds}. The log's submit times range from "
            f"{clock.format_time(clock.first_submit)} to {clock.format_time(int(submit.max()))}."
        )
    return is_selected | ~is_known


def find_main_period(submit: NDArray[np.int64]) -> slice:
    """Return the slice of the sorted `submit` that excludes leading and trailing outliers.

    Outliers occur because an export of a period includes the jobs that were pending or running at its start.
    """
    start = _count_leading_outliers(submit)
    return slice(start, len(submit) - _count_leading_outliers(-submit[start:][::-1]))


def _count_leading_outliers(times: NDArray[np.int64]) -> int:
    """Return the length of the prefix of `times` with the largest excess span, or 0 if none has any.

    The excess is the prefix's span minus `MIN_OUTLIER_GAP_RATIO` times the remaining jobs' mean interarrival time per
    prefix job.
    """
    counts = np.arange(1, int(len(times) * MAX_OUTLIER_SHARE) + 1)
    prefix_span, remaining_span = times[counts] - times[0], times[-1] - times[counts]
    excess = prefix_span - MIN_OUTLIER_GAP_RATIO * counts * (remaining_span / (len(times) - 1 - counts))
    excess[(prefix_span < MIN_OUTLIER_SPAN_SHARE * remaining_span) | (remaining_span == 0)] = 0
    return int(counts[excess.argmax()]) if excess.max(initial=0) > 0 else 0
