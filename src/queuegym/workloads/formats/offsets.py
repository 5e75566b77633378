"""UTC offsets in logs: inferring a time zone from them, and converting local times to Unix time."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from queuegym.units import DAY, MINUTE
from queuegym.workloads.formats.column import Floats
from queuegym.workloads.formats.raw import Mask
from queuegym.workloads.timezones import format_offset, list_timezone_names, parse_timezone

# Many zones share one set of rules, so the most common name of each set is tried first.
_PREFERRED_TIMEZONES = (
    *("Europe/Berlin", "Europe/London", "Europe/Helsinki", "Australia/Sydney", "Australia/Adelaide"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles", "Pacific/Auckland"),
)
_MAX_UNIX_TIME = 2**33  # the year 2242; later times use its offset
_TRANSITION_RESOLUTION = 15 * MINUTE  # offsets change only at multiples of this


def infer_timezone(unix_times: Floats, offsets: Floats) -> str | None:
    """Return a zone with `offsets` at `unix_times`, else the most frequent offset, or None if all are unknown."""
    is_known = np.isfinite(offsets) & (unix_times >= 0) & (unix_times <= _MAX_UNIX_TIME)
    unix_times, offsets = unix_times[is_known], offsets[is_known]
    distinct_offsets, counts = np.unique(offsets, return_counts=True)
    if len(distinct_offsets) > 1:
        order = unix_times.argsort(kind="stable")
        unix_times, offsets = unix_times[order], offsets[order]
        # One sample on each side of every change of offset or of day determines all the others.
        boundaries = (np.diff(offsets) != 0) | (np.diff(unix_times // DAY) != 0)
        is_sampled = np.r_[True, boundaries] | np.r_[boundaries, True]
        samples = list(zip(unix_times[is_sampled].tolist(), offsets[is_sampled].tolist(), strict=True))
        for name in (*_PREFERRED_TIMEZONES, *list_timezone_names()):
            zone = parse_timezone(name)
            if all(
                datetime.fromtimestamp(time, zone).utcoffset() == timedelta(seconds=offset) for time, offset in samples
            ):
                return name
    return format_offset(distinct_offsets[counts.argmax()]) if len(counts) else None


def convert_local_times(local_times: Floats, timezone: str, lower_bounds: Floats) -> tuple[Floats, Mask]:
    """Return the Unix times of `local_times` in `timezone`, and the mask of those repeated by daylight saving time.

    A repeated time resolves to its first occurrence, unless that precedes its entry in `lower_bounds`.
    """
    intervals = np.nan_to_num(local_times).clip(0, _MAX_UNIX_TIME) // _TRANSITION_RESOLUTION
    codes, distinct = pd.factorize(intervals.astype(np.int64) * _TRANSITION_RESOLUTION)
    index, zone = pd.DatetimeIndex(distinct.astype("M8[s]")), parse_timezone(timezone)
    candidates = []
    for is_dst in (True, False):
        localized = index.tz_localize(zone, ambiguous=np.full(len(index), is_dst), nonexistent="shift_forward")
        offsets = (index - localized.tz_convert(None)).total_seconds().to_numpy()
        candidates.append(local_times - offsets[codes])
    first, second = np.minimum(*candidates), np.maximum(*candidates)
    return np.where(first < lower_bounds, second, first), first < second
