"""The content of a frame, independent of the environment and render mode: a Gantt chart and two job tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuegym.envs.rendering.placement import assign_cpu_ranges
from queuegym.units import DAY, HOUR, MINUTE

MAX_LISTED_JOBS = 20  # rows per table

_UNITS = ((DAY, "d"), (HOUR, "h"), (MINUTE, "min"), (1, "s"))
_TICK_INTERVALS = (1, 5, 15, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 2 * HOUR, 6 * HOUR, 12 * HOUR, DAY)
_PAST_TICK_COUNT, _FUTURE_TICK_COUNT = 2, 4


class JobState(Enum):
    """A job's state, with its legend label, its colour and its character in the `ansi` mode."""

    PAST = "past", "#c9ced6", "."
    RUNNING = "running", "#2b7bba", "#"
    RESERVED = "reserved", "#e8861a", "R"
    HELD = "held", "#2fa37a", "H"
    FORECAST = "forecast", "#b268b8", "F"
    WAITING = "waiting", "#7b8494", "w"
    QUEUED = "queued", "#e8861a", "Q"
    STARTING = "starting", "#2fa37a", "S"
    ARRIVING = "arriving", "#b268b8", "A"
    OFFLINE = "offline", "#d9534f", "x"

    def __init__(self, label: str, color: str, character: str) -> None:
        self.label, self.color, self.character = label, color, character


class Band(NamedTuple):
    """A horizontal section of the chart, for one site or machine."""

    name: str
    cpus: int


class Box(NamedTuple):
    """A job's rectangle in the chart: a time interval and a CPU range of the band with index `band`."""

    state: JobState
    label: str
    band: int
    start: float
    end: float
    first_cpu: int = 0
    size: int = 1


class Row(NamedTuple):
    """A job's row in a table."""

    state: JobState
    cells: tuple[str, ...]


class JobTable(NamedTuple):
    """The first rows of a table of `total` jobs."""

    headings: tuple[str, ...]
    rows: Sequence[Row]
    total: int

    @property
    def overflow_text(self) -> str:
        return f"and {self.total - len(self.rows):,} more" if self.total > len(self.rows) else ""


def build_job_table(states: Sequence[JobState], columns: Mapping[str, Sequence[str]], total: int) -> JobTable:
    """Return a table with one row per element of `states`. `columns` maps each heading to its cells."""
    rows = [Row(state, tuple(cells)) for state, *cells in zip(states, *columns.values(), strict=True)]
    return JobTable(tuple(columns), rows, total)


# Times with their labels. The first and last times are the limits of the time axis.
type Ticks = Sequence[tuple[float, str]]


@dataclass(frozen=True)
class Scene:
    """The content of one frame. `waiting` must have four columns."""

    title: str
    summary: str
    now: float
    ticks: Ticks
    bands: Sequence[Band]
    boxes: Sequence[Box]
    running: JobTable
    waiting: JobTable
    legend: Sequence[JobState]

    def normalize_time(self, time: float) -> float:
        """Return the position of `time` on the time axis, clipped to [0, 1]."""
        left, right = self.ticks[0][0], self.ticks[-1][0]
        return min(1.0, max(0.0, (time - left) / (right - left)))


def format_timestamp(seconds: int) -> str:
    """Format a simulation time as a day number and a time of day."""
    return f"Day {seconds // DAY:,}, {seconds % DAY // HOUR:02}:{seconds % HOUR // MINUTE:02}:{seconds % MINUTE:02}"


def compute_ticks(now: int, durations: NDArray[Any], job_sizes: NDArray[Any]) -> Ticks:
    """Return ticks that extend at least twice the work-weighted mean duration past `now`, at a round interval."""
    work = durations.astype(float) * job_sizes
    mean_duration = float(np.average(durations, weights=work)) if work.any() else 1.0
    min_interval = 2 * mean_duration / _FUTURE_TICK_COUNT
    interval = next((interval for interval in _TICK_INTERVALS if interval >= min_interval), None)
    interval = interval or DAY * 2 ** int(np.ceil(np.log2(min_interval / DAY)))
    size, unit = next((size, unit) for size, unit in _UNITS if interval >= size)
    return [
        (now + count * interval, f"{count * interval // size:+} {unit}" if count else "now")
        for count in range(-_PAST_TICK_COUNT, _FUTURE_TICK_COUNT + 1)
    ]


def compute_visible_ranges(
    start: NDArray[Any], end: NDArray[Any], job_sizes: NDArray[Any], cpus: int, ticks: Ticks
) -> Iterator[tuple[int, int, int]]:
    """Yield the job index, first CPU and size of each CPU range that overlaps the time axis."""
    ranges = assign_cpu_ranges(start, end, job_sizes, cpus)
    is_visible = (end > ticks[0][0]) & (start < ticks[-1][0])
    yield from ranges[is_visible[ranges["job"]]].tolist()
