"""The workload types: a table of jobs, the earlier jobs, and the sites that they run on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

import numpy as np
import pandas as pd

from queuegym.errors import InputError, make_unknown_name_error, validate_positive
from queuegym.units import DAY, MAX_TIME, WEEK, format_duration
from queuegym.workloads.load_summary import LoadSummary
from queuegym.workloads.period import MAX_UNIX_TIME, LogClock, find_main_period
from queuegym.workloads.sites import Site
from queuegym.workloads.timezones import parse_timezone

SPLITS = ("all", "train", "fit", "validation", "test")


@dataclass(frozen=True, eq=False)
class Workload:
    """Jobs in submit order, and the machine that runs them. Create one with `load_workload` or `generate_workload`.

    Attributes:
        name: The display name.
        cpus: The total CPU count.
        jobs: One row per job. Times are in seconds on the log's clock.
        history: The jobs submitted before `jobs`, with the same columns.
        summary: The counts of rows that loading dropped or changed.
        unix_start: The Unix time at which the log's clock is zero.
        timezone: The time zone of the log.
        part: The name of the split.
        names: For `user`, `group`, `queue` and `partition`, the name of each id. Absent if the log has numeric ids.
        load_factor: The arrival rate relative to the log's.
        request_mode: The `requests` argument of `load_workload`.
    """

    name: str
    cpus: int
    jobs: pd.DataFrame = field(repr=False)
    history: pd.DataFrame = field(repr=False)
    summary: LoadSummary = field(repr=False)
    unix_start: int = 0
    timezone: str = "UTC"
    part: str = "all"
    names: Mapping[str, Sequence[str]] = field(default_factory=dict, repr=False)
    load_factor: float = 1.0
    request_mode: str = field(default="logged", kw_only=True)

    @property
    def sites(self) -> tuple[Site, ...]:
        """The sites that the jobs run on. Except on a grid, there is one with all the CPUs."""
        return (Site("cluster", self.cpus),)

    def __len__(self) -> int:
        return len(self.jobs)

    def split(self, name: str) -> Self:
        """Return a chronological split, with the earlier jobs as its history.

        Args:
            name: "train" (the first 70% of the jobs), "test" (the rest), "fit" (the first 80% of "train"), "validation"
                (the rest of "train") or "all". Only "train" can be split again.

        Returns:
            The jobs of the split.

        Raises:
            InputError: `name` is unknown, the split would be empty, or this workload does not contain it.
        """
        if name not in SPLITS:
            raise make_unknown_name_error("split", name, SPLITS)
        if name in ("all", self.part):
            return self
        if self.part != "all" and (self.part != "train" or name == "test"):
            raise InputError(f"This is already the {self.part} split. Take {name} from the whole workload.")
        train_count = len(self) if self.part == "train" else len(self) * 7 // 10
        fit_count = train_count * 4 // 5
        bounds = {
            "train": (0, train_count),
            "fit": (0, fit_count),
            "validation": (fit_count, train_count),
            "test": (train_count, len(self)),
        }
        start, stop = bounds[name]
        if start == stop:
            raise InputError(f"{self.name} has too few jobs ({len(self)}) for a {name} split.")
        return replace(self[start:stop], part=name)

    def __getitem__(self, rows: slice) -> Self:
        """Return the consecutive jobs in `rows`, with all earlier jobs as their history."""
        start, stop, step = rows.indices(len(self))
        if step != 1 or start >= stop:
            raise InputError(
                f"rows must select consecutive jobs, at least one of the {len(self):,} in {self.name}, got {rows}."
            )
        history_tables = [self.history, self.jobs.iloc[:start]] if len(self.history) else [self.jobs.iloc[:start]]
        return replace(
            self,
            jobs=self.jobs.iloc[start:stop].reset_index(drop=True),
            history=pd.concat(history_tables, ignore_index=True),
        )

    def scale_load(self, factor: float) -> Self:
        """Multiply the arrival rate by `factor`. This also shortens the daily and weekly cycles.

        Args:
            factor: The divisor of all interarrival times.

        Returns:
            The same jobs with scaled submit times.

        Raises:
            InputError: `factor` is not positive, or a submit time would exceed the limit.
        """
        validate_positive("The load factor", factor)
        origin = (self.history if len(self.history) else self.jobs)["submit"].iloc[0]
        if (self.jobs["submit"].iloc[-1] - origin) / factor + origin > MAX_TIME:
            raise InputError(f"A load factor of {factor} makes submit times exceed {MAX_TIME:.0e} seconds.")

        def scale_submit_times(jobs: pd.DataFrame) -> pd.DataFrame:
            return jobs.assign(submit=origin + ((jobs["submit"] - origin) / factor).round().astype(np.int64))

        scaled = replace(self, jobs=scale_submit_times(self.jobs), history=scale_submit_times(self.history))
        return replace(scaled, load_factor=self.load_factor * factor)

    @property
    def span(self) -> int:
        """The number of seconds from the first submit time to the last."""
        return int(self.jobs["submit"].iloc[-1] - self.jobs["submit"].iloc[0])

    def get_main_period(self) -> Self:
        """Return the workload without the outliers that were submitted long before or after all other jobs."""
        rows = find_main_period(self.jobs["submit"].to_numpy())
        return self if rows == slice(0, len(self)) else self[rows]

    @property
    def offered_load(self) -> float:
        """The work submitted in the main period, divided by the machine's capacity over that period."""
        period = self.get_main_period()
        work = (period.jobs["run"].astype(float) * period.jobs["cpus"]).sum()
        return float(work / (self.cpus * max(period.span, 1)))

    @property
    def partly_clairvoyant(self) -> bool:
        """Whether any request was derived from its job's run time. Results are labelled accordingly."""
        return self.request_mode != "logged" and bool(self.jobs["request_guessed"].any())

    def get_warnings(self) -> list[str]:
        """Return the warnings to print with results: dropped rows, substituted requests and outliers."""
        return [*self.summary.get_warnings(), *self._describe_substituted_requests(), *self._describe_outliers()]

    def _describe_substituted_requests(self) -> list[str]:
        requests = self.jobs["request"][self.jobs["request_guessed"].to_numpy(bool)]
        if requests.empty:
            return []
        counts = f"{len(requests):,} of {len(self):,}"
        if self.partly_clairvoyant:
            return [f"Partly clairvoyant: {counts} requests were derived from true run times."]
        limits = " or ".join(map(format_duration, sorted(requests.unique())[:3]))  # combined logs can have several
        return [f"{counts} jobs have no request, and were given a common limit of {limits}."]

    def _describe_outliers(self) -> list[str]:
        submit = self.jobs["submit"].to_numpy()
        rows, clock = find_main_period(submit), LogClock(self.unix_start, self.timezone, int(submit[0]))
        is_whole_log = self.part == "all" and self.history.empty and not self.summary.site_summaries
        has_log_clock = is_whole_log and self.load_factor == 1
        outlier_groups = (
            (rows.start, "before", "--since", submit[rows.start]),
            (len(self) - rows.stop, "after", "--until", submit[rows.stop - 1] + 1),
        )
        return [
            f"Jobs submitted long {direction} all others: {count:,}. The offered load excludes them, but a replay's "
            "utilization and makespan do not."
            + (f" Loading with {option} {clock.format_time(int(time))} excludes them." if has_log_clock else "")
            for count, direction, option, time in outlier_groups
            if count
        ]

    @property
    def week_offset(self) -> int:
        """The offset that converts a time on the log's clock to seconds since Monday 00:00 local time."""
        unix_time = min(self.unix_start + int(self.jobs["submit"].iloc[0]), MAX_UNIX_TIME)
        offset = datetime.fromtimestamp(unix_time, parse_timezone(self.timezone)).utcoffset()
        assert offset is not None
        return (self.unix_start + int(offset.total_seconds()) + 3 * DAY) % WEEK  # the Unix epoch is a Thursday


@dataclass(frozen=True, eq=False)
class GridWorkload(Workload):
    """A workload on several sites. The column `home` indexes `sites`, and `cpus` is the total of all sites."""

    sites: tuple[Site, ...] = field(default=(), repr=False)
