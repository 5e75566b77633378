"""Per-agent metrics for groups of jobs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from queuegym.report.schedule import Schedule
from queuegym.report.time_axis import TimeAxis
from queuegym.units import DAY, HOUR, MINUTE

GROUPING_COLUMNS = {"width": "cpus", "length": "length", "user": "user", "home": "home"}  # by grouping
CATEGORICAL_GROUPINGS = ("user", "home")  # the other groupings bin a numeric column
_RUN_TIME_EDGES = (MINUTE, 10 * MINUTE, HOUR, 4 * HOUR, 12 * HOUR, DAY)
_SIZE_GROUP_COUNT = 9
CHARTED_GROUP_COUNT = 15  # users or sites per chart; more if the agents' worst regressions need more rows
_CHARTED_REGRESSION_COUNT = 10  # divided among the agents
_MIN_REGRESSIONS_PER_AGENT = 2


class GroupMetric(NamedTuple):
    """A per-job cost that is averaged over each group. Lower is better."""

    name: str
    title: str
    compute_values: Callable[[pd.DataFrame], pd.Series[float]]
    make_formatter: Callable[[Iterable[float]], Callable[[float], str]]  # one unit for all the given values


def select_group_metric(jobs: pd.DataFrame, time_axis: TimeAxis) -> GroupMetric:
    if "served" in jobs:
        return GroupMetric(
            "unserved_share", "Share not served", lambda jobs: 1.0 - jobs["served"], lambda _: "{:.0%}".format
        )
    if not time_axis.in_seconds:
        return GroupMetric(
            "flow_time", "Mean flow time", lambda jobs: jobs["end"] - jobs["submit"], time_axis.make_duration_formatter
        )
    return GroupMetric("mean_wait", "Mean wait", lambda jobs: jobs["wait"], time_axis.make_duration_formatter)


def build_group_table(
    schedules: Mapping[str, Schedule], baseline: Schedule, by: str, time_axis: TimeAxis
) -> pd.DataFrame:
    """Return one row per group and agent. Categories are sorted by descending job count, and bins ascending."""
    group_metric, grouper = select_group_metric(baseline.jobs, time_axis), _make_grouper(baseline.jobs, by, time_axis)

    def summarize_groups(jobs: pd.DataFrame) -> pd.DataFrame:
        grouped = group_metric.compute_values(jobs).groupby(grouper(jobs[GROUPING_COLUMNS[by]]), observed=True)
        return pd.DataFrame({"jobs": grouped.size(), "value": grouped.mean()})

    reference = summarize_groups(baseline.jobs)
    if by in CATEGORICAL_GROUPINGS:
        reference = reference.sort_values("jobs", ascending=False, kind="stable")
    tables = [
        summarize_groups(schedule.jobs)
        .reindex(reference.index)
        .dropna()
        .assign(agent=name, baseline=reference["value"])
        for name, schedule in schedules.items()
    ]
    table = pd.concat(tables).rename_axis("group").reset_index().assign(by=by, measure=group_metric.name)
    table = table.astype({"group": str, "jobs": np.int64})
    return table[["by", "group", "agent", "jobs", "measure", "value", "baseline"]]


def select_groups(table: pd.DataFrame) -> list[str]:
    """Return the groups to chart from one grouping's `build_group_table`.

    All bins are charted. For users and sites, each agent's largest increases over the baseline come first, in
    descending order, and the groups with the most jobs follow.
    """
    groups = list(table["group"].unique())
    if table["by"].iloc[0] not in CATEGORICAL_GROUPINGS:
        return groups
    regressions = table.assign(increase=table["value"] - table["baseline"]).query("increase > 0")
    regressions = regressions.sort_values("increase", ascending=False, kind="stable")
    count_per_agent = max(
        _MIN_REGRESSIONS_PER_AGENT, _CHARTED_REGRESSION_COUNT // max(1, regressions["agent"].nunique())
    )
    regressed_groups = list(regressions.groupby("agent").head(count_per_agent)["group"].unique())
    other_groups = [group for group in groups if group not in regressed_groups]
    return (
        regressed_groups + other_groups[: CHARTED_GROUP_COUNT - min(len(regressed_groups), _CHARTED_REGRESSION_COUNT)]
    )


def _make_grouper(jobs: pd.DataFrame, by: str, time_axis: TimeAxis) -> Callable[[pd.Series], pd.Series]:
    if by in CATEGORICAL_GROUPINGS:
        return lambda names: names.replace([-1, ""], "unknown").astype(str)
    if by == "width":
        max_exponent = int(jobs["cpus"].max() - 1).bit_length()
        stride = max(1, -(-max_exponent // (_SIZE_GROUP_COUNT - 1)))
        upper_edges: Sequence[float] = [
            min(2**power, jobs["cpus"].max()) for power in range(0, max_exponent + stride, stride)
        ]
        labels = [
            f"{upper:,}" if upper == lower + 1 else f"{lower + 1:,} to {upper:,}"
            for lower, upper in pairwise([0, *upper_edges])
        ]
    else:
        edges = _RUN_TIME_EDGES if time_axis.in_seconds else _compute_quintiles(jobs["length"])
        upper_edges, texts = [*edges, np.inf], [time_axis.format_duration(edge) for edge in edges]
        labels = [f"up to {texts[0]}", *(f"{low} to {high}" for low, high in pairwise(texts)), f"over {texts[-1]}"]
    return lambda values: pd.cut(values, [-np.inf, *upper_edges], labels=labels)


def _compute_quintiles(lengths: pd.Series[float]) -> list[float]:
    """Return the distinct quintiles of `lengths`, rounded to two digits so that their labels are exact."""
    return sorted({float(f"{edge:.2g}") for edge in lengths.quantile([0.2, 0.4, 0.6, 0.8])})
