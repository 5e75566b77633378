"""Counts of the rows that loading dropped or changed, and the resulting warnings."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from queuegym.workloads.period import OUTSIDE_PERIOD
from queuegym.workloads.request_rules import WorkCut


@dataclass(frozen=True)
class LoadSummary:
    """The outcome of loading a log. Each row is either a job of the workload or counted once in `dropped`.

    Attributes:
        rows: The number of job rows in the log.
        dropped: The number of dropped rows, by reason.
        changed: The number of modified jobs, by reason.
        headings: The table column that each field was read from.
        work_cut: The work removed by truncating run times at requests.
        non_job_records: The number of records such as job steps, by kind. They are not counted in `rows`.
        ignored_columns: The columns that were not read.
        ignored_resource_columns: The subset of `ignored_columns` that would affect scheduling.
        has_timezone: Whether the file or the `timezone` argument specified the time zone.
        site_summaries: The summary of each site's log, if logs were combined.
    """

    rows: int
    dropped: dict[str, int]
    changed: dict[str, int]
    headings: Mapping[str, str] = field(default_factory=dict, compare=False)
    work_cut: WorkCut = field(default_factory=WorkCut)
    non_job_records: Mapping[str, int] = field(default_factory=dict)
    ignored_columns: tuple[str, ...] = field(default=(), compare=False)
    ignored_resource_columns: tuple[str, ...] = field(default=(), compare=False)
    has_timezone: bool = field(default=True, compare=False)
    site_summaries: Mapping[str, LoadSummary] = field(default_factory=dict)

    def get_warnings(self) -> list[str]:
        """Return warnings about dropped rows, ignored resource columns and truncated work."""
        warnings = []
        outside_count = self.dropped.get(OUTSIDE_PERIOD, 0)
        if dropped_count := sum(self.dropped.values()) - outside_count:
            scope = "period" if outside_count else "log"
            warnings.append(
                f"{dropped_count:,} of the {scope}'s {self.rows - outside_count:,} rows were dropped; "
                "`queuegym inspect` lists the reasons."
            )
        if self.ignored_resource_columns:
            names = ", ".join(self.ignored_resource_columns)
            warnings.append(f"Only CPUs are scheduled. These resource columns were ignored: {names}.")
        warnings += _describe_work_cut(self.work_cut)
        for site, summary in self.site_summaries.items():
            warnings += [f"Site '{site}': {warning}" for warning in _describe_work_cut(summary.work_cut)]
        return warnings


def format_share(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def _describe_work_cut(work_cut: WorkCut) -> list[str]:
    if work_cut.request_factor > 1:
        return [
            f"Ending jobs at their requests would cut {format_share(work_cut.unscaled_share)} of the log's work, "
            f"so all requests were multiplied by {work_cut.request_factor}, which cuts {format_share(work_cut.share)}."
        ]
    if work_cut.cut_work:
        return [f"Ending jobs at their requests cut {format_share(work_cut.share)} of the log's work."]
    return []
