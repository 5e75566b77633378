"""Plotly figures that compare agents."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import ArrayLike, NDArray

from queuegym.evaluation.comparison import Comparison
from queuegym.report.groups import GroupMetric, select_groups
from queuegym.report.schedule import Schedule
from queuegym.report.style import (
    TEXT_COLOR,
    escape_markup,
    make_category_axis,
    make_figure,
    make_line_styles,
    shorten_label,
)
from queuegym.report.table import sort_by_rank
from queuegym.report.time_axis import TimeAxis
from queuegym.units import DAY, HOUR, MINUTE, WEEK

TIME_BIN_COUNT = 300
_MAX_LINEAR_RATIO = 5  # above this ratio to the baseline, the axis is logarithmic
_WAIT_POINT_COUNT = 200
_WAIT_TICKS = (1, 10, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, WEEK, 30 * DAY, 365 * DAY)
_GAIN_COLORS = ((0, "#4a97cf"), (0.5, "#f7f7f7"), (1, "#e8743b"))
_GAIN_TICKS = {"a tenth": 0.1, "half": 0.5, "the same": 1, "twice": 2, "ten times": 10}
_GROUP_TITLES = {"width": "CPUs", "length": "Run time", "user": "User", "home": "Home site"}

type Floats = NDArray[np.float64]
type LineStyles = Mapping[str, Mapping[str, str]]


def plot_baseline_ratios(comparison: Comparison) -> go.Figure:
    """Plot each agent's first metric, with its interval, relative to the lower bound if any, else to the baseline."""
    table, problem_spec = comparison.table.loc[sort_by_rank(comparison)], comparison.problem_spec
    metric, heading, _ = problem_spec.columns[0]
    if "lp_bound" in table:
        ratios, reference = table[metric] / table["lp_bound"], "its lower bound"
    else:
        ratios, reference = (
            table.get("ratio", table[metric] / comparison.baseline.metrics[metric]),
            f"{problem_spec.baseline}'s",
        )
    lows, highs = (table.get(name, ratios) for name in ("ratio_low", "ratio_high"))
    figure = make_figure(
        110 + 28 * len(table),
        xaxis={"title": f"{heading}, as a multiple of {reference}"},
        yaxis={**make_category_axis([*map(shorten_label, table.index)]), "range": (len(table) - 0.5, -0.5)},
        showlegend=False,
    )
    if highs.max() > _MAX_LINEAR_RATIO:
        ticks = np.outer(10.0 ** np.arange(-3, 10), [1, 2, 5] if highs.max() < 1000 else [1]).ravel()
        figure.update_xaxes(type="log", tickvals=ticks, ticktext=[f"{tick:,.10g}" for tick in ticks])
    figure.add_vline(1, line={"color": TEXT_COLOR, "width": 1, "dash": "dot"})
    for name, line in make_line_styles(comparison).items():
        ratio, low, high = ratios[name], lows[name], highs[name]
        figure.add_scatter(
            x=[ratio],
            y=[table.index.get_loc(name)],
            name=shorten_label(name),
            mode="markers",
            marker={"color": line["color"], "size": 10},
            error_x={
                "array": [high - ratio],
                "arrayminus": [ratio - low],
                "color": line["color"],
                "visible": bool(low < high),
            },
            hovertemplate=f"{ratio:.4g}" + f" ({low:.3g} to {high:.3g})" * bool(low < high),
        )
    return figure


def plot_timeline(
    schedules: Mapping[str, Schedule], line_styles: LineStyles, time_axis: TimeAxis, start_time: float, end_time: float
) -> go.Figure:
    """Plot the mean queue length and utilisation in TIME_BIN_COUNT equal bins from `start_time` to `end_time`."""
    figure = make_figure(
        520,
        xaxis={**time_axis.make_layout(), "anchor": "y2"},
        yaxis={"title": "Jobs waiting", "domain": (0.47, 1), "rangemode": "tozero"},
        yaxis2={"title": "Utilisation", "domain": (0, 0.41), "rangemode": "tozero", "tickformat": ".0%"},
        hovermode="x unified",
    )
    bin_width = (end_time - start_time) / TIME_BIN_COUNT
    bin_centers = {
        "x0": time_axis.compute_positions(start_time + bin_width / 2).item(),
        "dx": bin_width * time_axis.scale,
    }
    compute_means = partial(_compute_binned_means, start_time, bin_width)
    for name, schedule in schedules.items():
        jobs, runs = schedule.jobs, schedule.runs
        assert runs is not None
        queue_length = compute_means(jobs["submit"], jobs["end"], 1) - compute_means(runs["start"], runs["end"], 1)
        utilization = compute_means(runs["start"], runs["end"], runs["cpus"]) / sum(
            band.cpus for band in schedule.bands
        )
        trace_options = {
            "name": shorten_label(name),
            "legendgroup": escape_markup(name),
            "mode": "lines",
            "line": {**line_styles[name], "width": 1.3},
            **bin_centers,
        }
        figure.add_scatter(y=queue_length.clip(0), yhoverformat=",.1f", **trace_options)
        figure.add_scatter(y=utilization.clip(0), yaxis="y2", showlegend=False, yhoverformat=".1%", **trace_options)
    return figure


def _compute_binned_means(
    start_time: float, bin_width: float, starts: ArrayLike, ends: ArrayLike, weights: ArrayLike
) -> Floats:
    """Return the time average of the total weight of the active intervals, for each bin from `start_time`."""
    times = np.concatenate([np.asarray(starts, float), np.asarray(ends, float)]) - start_time
    sizes = np.broadcast_to(np.asarray(weights, float), len(times) // 2)
    order = np.argsort(times)
    times, levels = np.r_[0, times[order]], np.r_[0, np.r_[sizes, -sizes][order].cumsum()]
    areas = np.r_[0, (levels[:-1] * np.diff(times)).cumsum()]
    return np.asarray(np.diff(np.interp(np.arange(TIME_BIN_COUNT + 1) * bin_width, times, areas)) / bin_width)


def plot_waits(schedules: Mapping[str, Schedule], line_styles: LineStyles, time_axis: TimeAxis) -> go.Figure:
    """Plot the complementary CDF of the waits. For times in seconds, both axes are logarithmic to show the tail."""
    scale = "log" if time_axis.in_seconds else "linear"
    figure = make_figure(
        420,
        xaxis={"title": "Wait", "type": scale},
        yaxis={"title": "Jobs that waited at least this long", "type": scale, "tickformat": "~%"},
    )
    if time_axis.in_seconds:
        figure.update_xaxes(tickvals=_WAIT_TICKS, ticktext=[*map(time_axis.format_duration, _WAIT_TICKS)])
        figure.update_yaxes(tickvals=[0.3, 0.03, *10.0 ** -np.arange(8)], tickformat=".5~%")
    for name, schedule in schedules.items():
        jobs = schedule.jobs
        waits = np.sort(jobs["wait"][jobs["served"]] if "served" in jobs else jobs["wait"])
        max_wait = waits.max(initial=0)
        points = (
            np.geomspace(1, max(1, max_wait), _WAIT_POINT_COUNT)
            if time_axis.in_seconds
            else np.linspace(0, max_wait, _WAIT_POINT_COUNT)
        )
        figure.add_scatter(
            x=points,
            y=1 - np.searchsorted(waits, points) / len(waits) if len(waits) else [],
            name=shorten_label(name),
            mode="lines",
            line=line_styles[name],
            text=[*map(time_axis.format_duration, points)],
            hovertemplate="%{y:.3~%} waited %{text} or more",
        )
    return figure


def plot_gains(table: pd.DataFrame, group_metric: GroupMetric, baseline: str) -> go.Figure:
    """Plot a heat map of one grouping's `table`, coloured by each value relative to that of `baseline`."""
    by, agents = table["by"].iloc[0], table["agent"].unique()
    groups = select_groups(table)
    values, references, sizes = (
        table.pivot(index="group", columns="agent", values=name).loc[groups, agents].to_numpy(float)
        for name in ("value", "baseline", "jobs")
    )
    format_value = group_metric.make_formatter(values.ravel())
    labels = [
        f"{shorten_label(group)}  ({size:,.0f})" for group, size in zip(groups, np.nanmax(sizes, axis=1), strict=True)
    ]
    agent_labels = [*map(shorten_label, agents)]
    header_height = max(80, 5 * max(map(len, agent_labels)))  # Plotly rotates labels that are wider than their cells
    figure = make_figure(
        max(280, 10 + header_height + 28 * len(groups)),
        xaxis={**make_category_axis(agent_labels), "side": "top", "showline": False},
        yaxis={**make_category_axis(labels), "autorange": "reversed", "title": f"{_GROUP_TITLES[by]} (jobs)"},
    )
    figure.add_heatmap(
        z=_compute_normalized_difference(values, references),
        text=[["" if np.isnan(value) else format_value(value) for value in row] for row in values],
        customdata=[[format_value(reference) for reference in row] for row in references],
        texttemplate="%{text}",
        textfont={"color": TEXT_COLOR, "size": 12},
        hovertemplate=f"{group_metric.title}: %{{text}}<br>Under {baseline}: %{{customdata}}<extra></extra>",
        hoverongaps=False,
        colorscale=_GAIN_COLORS,
        zmin=-1,
        zmax=1,
        xgap=2,
        ygap=2,
        colorbar={
            "title": f"Relative to<br>{baseline}",
            "tickvals": _compute_normalized_difference(np.array([*_GAIN_TICKS.values()]), 1),
            "ticktext": [*_GAIN_TICKS],
            "thickness": 12,
            "outlinewidth": 0,
            "lenmode": "pixels",
            "len": 210,
            "y": 0,
            "yanchor": "bottom",
        },
    )
    return figure


def _compute_normalized_difference(values: Floats, references: Floats | float) -> Floats:
    """Return values in [-1, 1]. They are symmetric like a log ratio, but are also defined for zeros."""
    totals = values + references
    return np.asarray((values - references) / np.where(totals == 0, 1, totals))
