"""Local time at a site: daylight saving transitions and peak hours."""

from functools import lru_cache
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.jit import Int64, Records, Struct, inlined, make_record_dtype
from queuegym.units import DAY, HOUR, MINUTE
from queuegym.workloads.timezones import parse_timezone

PEAK_START, PEAK_END = 8 * HOUR, 23 * HOUR
YEAR = 366 * DAY
MAX_UNIX_TIME = 2**33  # the year 2242; later times keep its offset
_INFINITE_TIME = 2**62


class Transition(Struct, Protocol):
    """A change of UTC offset. From `time` until the next transition, local time is the log's time plus `offset`."""

    time: Int64
    offset: Int64
    peak_seconds_correction: Int64  # keeps `count_peak_seconds` continuous at `time`


TRANSITION_DTYPE = make_record_dtype(Transition)
NO_TRANSITIONS = np.array([(-_INFINITE_TIME, 0, 0), (_INFINITE_TIME, 0, 0)], TRANSITION_DTYPE)


@inlined
def is_peak(local_time: int) -> bool:
    return PEAK_START <= local_time % DAY < PEAK_END


@inlined
def _count_peak_seconds_since_epoch(local_time: Any) -> Any:
    seconds_today = np.minimum(np.maximum(local_time % DAY, PEAK_START), PEAK_END) - PEAK_START
    return local_time // DAY * (PEAK_END - PEAK_START) + seconds_today


@inlined
def count_peak_seconds(transitions: Records[Transition], row: Any, time: Any) -> Any:
    """Return the cumulative peak seconds at `time`, which lies in `transitions[row]`. Accepts arrays too."""
    return transitions[row]["peak_seconds_correction"] + _count_peak_seconds_since_epoch(
        time + transitions[row]["offset"]
    )


@lru_cache(maxsize=1024)
def compute_transitions(zone: str, unix_start: int, first_time: int, last_time: int) -> Records[Transition]:
    """Return the UTC offset transitions of `zone` from `first_time` to 2 years after `last_time`, plus a sentinel."""
    days = np.arange(
        min(unix_start + first_time, MAX_UNIX_TIME) // DAY,
        min(unix_start + last_time + 2 * YEAR, MAX_UNIX_TIME) // DAY + 2,
    )
    daily_offsets = compute_utc_offsets(zone, days * DAY)
    minutes = days[np.flatnonzero(np.diff(daily_offsets)), None] * DAY + np.arange(0, DAY + 1, MINUTE)
    minute_offsets = compute_utc_offsets(zone, minutes.ravel()).reshape(minutes.shape)
    is_transition = minute_offsets[:, 1:] != minute_offsets[:, :-1]
    times = minutes[:, 1:][is_transition] - unix_start
    offsets = np.r_[daily_offsets[0], minute_offsets[:, 1:][is_transition]] + unix_start
    transitions = np.zeros(len(offsets) + 1, TRANSITION_DTYPE)
    transitions["time"], transitions["offset"][:-1] = np.r_[-_INFINITE_TIME, times, _INFINITE_TIME], offsets
    peak_seconds_before = _count_peak_seconds_since_epoch(times + offsets[:-1])
    peak_seconds_after = _count_peak_seconds_since_epoch(times + offsets[1:])
    transitions["peak_seconds_correction"][1:-1] = (peak_seconds_before - peak_seconds_after).cumsum()
    return transitions


def compute_utc_offsets(zone: str, unix_times: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the UTC offset of `zone` at each of `unix_times`, in seconds."""
    utc = pd.DatetimeIndex(np.minimum(unix_times, MAX_UNIX_TIME).astype("M8[s]"))
    local = utc.tz_localize("UTC").tz_convert(parse_timezone(zone)).tz_localize(None)
    return (local - utc).to_numpy("m8[s]").astype(np.int64)


def count_peak_seconds_between(
    transitions: Records[Transition], starts: NDArray[np.int64], ends: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Return the number of peak seconds in each interval [starts[i], ends[i])."""
    count_at_start, count_at_end = (
        count_peak_seconds(transitions, transitions["time"].searchsorted(times, "right") - 1, times)
        for times in (starts, ends)
    )
    return np.asarray(count_at_end - count_at_start)
