"""Time axes: dates if the log has them, otherwise a unit chosen from the time span."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike, NDArray

from queuegym.evaluation.problem_spec import Problem
from queuegym.io.formatting import choose_duration_unit
from queuegym.units import DAY, HOUR, MINUTE
from queuegym.workloads.workload import Workload

_DATE_RANGE = range(315_532_800, 4_102_444_800)  # Unix times from 1980 to 2100; a log without dates counts from 0
_UNITS = ((DAY, " d", "Days"), (HOUR, " h", "Hours"), (MINUTE, " min", "Minutes"))


@dataclass(frozen=True)
class TimeAxis:
    """Maps a time to the axis position `time * scale + offset`. With `has_dates`, positions are in milliseconds."""

    title: str
    scale: float = 1.0
    offset: float = 0.0
    has_dates: bool = False
    in_seconds: bool = True  # a mapping instance's times have no unit

    def compute_positions(self, times: ArrayLike) -> NDArray[Any]:
        positions = np.asarray(times, float) * self.scale + self.offset
        # Dates are strings, because Plotly would convert numbers to the browser's time zone.
        return np.asarray(np.datetime_as_string(positions.astype("datetime64[ms]")) if self.has_dates else positions)

    def format_duration(self, duration: float) -> str:
        """Format `duration` for a tick label or a cell. Must match `formatDuration` in `page.js`."""
        unit_length, unit = 1, ""
        if self.in_seconds:
            unit_length, unit = next(
                ((unit_length, unit) for unit_length, unit, _ in _UNITS if duration >= unit_length), (1, " s")
            )
        return _format_number(duration / unit_length) + unit

    def make_duration_formatter(self, durations: Iterable[float]) -> Callable[[float], str]:
        """Return a function that formats each of `durations` in the same unit."""
        if not self.in_seconds:
            return self.format_duration
        unit_length, suffix = choose_duration_unit(durations)

        def format_duration(duration: float) -> str:
            value = duration / unit_length
            return f"{'<0.01' if 0 < value < 0.005 else _format_number(round(value, 2))} {suffix}"

        return format_duration

    def make_layout(self) -> dict[str, Any]:
        return {"title": self.title, "type": "date" if self.has_dates else "linear"}


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def make_time_axis(problem: Problem, start_time: float, end_time: float) -> TimeAxis:
    """Return an axis for the times of `problem` from `start_time` to `end_time`."""
    if not isinstance(problem, Workload):
        return TimeAxis("Time", in_seconds=False)
    if all(problem.unix_start + int(time) in _DATE_RANGE for time in (start_time, end_time)):
        start_date = datetime.fromtimestamp(problem.unix_start + int(start_time), ZoneInfo(problem.timezone))
        utc_offset = start_date.utcoffset()
        assert utc_offset is not None
        zone = f"UTC{start_date:%z}" if utc_offset else "UTC"
        return TimeAxis(
            f"Time ({zone})", 1000.0, 1000 * (problem.unix_start + utc_offset.total_seconds()), has_dates=True
        )
    unit_length, unit = next(
        ((unit_length, unit) for unit_length, _, unit in _UNITS if end_time - start_time >= 4 * unit_length),
        (1, "Seconds"),
    )
    return TimeAxis(f"{unit} on the log's clock", 1 / unit_length)
