"""The Gantt chart. `page.js` repopulates the traces of this figure on each zoom."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import NDArray

from queuegym.report.schedule import Schedule
from queuegym.report.style import escape_markup, make_figure, shorten_label
from queuegym.report.time_axis import TimeAxis
from queuegym.units import DAY, HOUR, MINUTE

WINDOW_RUN_COUNT = 600  # the approximate number of runs that are distinguishable in one view
_COLORS = ("#cfdbe8", "#7fb3d9", "#f2cf63", "#ee8f45", "#c03a3a")  # in order of increasing wait
_MAX_LABELED_BANDS = 32


@dataclass(frozen=True)
class Gantt:
    """The axes and colour scale that all agents' Gantt charts share."""

    baseline: Schedule
    time_axis: TimeAxis

    @cached_property
    def wait_edges(self) -> Sequence[float]:
        """The wait thresholds between consecutive colours."""
        if self.time_axis.in_seconds and self.baseline.jobs["wait"].max() > HOUR:
            return MINUTE, HOUR, 6 * HOUR, DAY
        step = float(f"{self.baseline.jobs['wait'].max() / len(_COLORS):.1g}") or 1
        return [count * (max(1, step) if self.time_axis.in_seconds else step) for count in range(1, len(_COLORS))]

    @cached_property
    def band_offsets(self) -> NDArray[np.int64]:
        """The offset of each band on the CPU axis, followed by the total CPU count."""
        return np.cumsum([0, *(band.cpus for band in self.baseline.bands)])

    def find_longest_wait_window(self, schedule: Schedule) -> tuple[float, float]:
        """Return a time range of about WINDOW_RUN_COUNT jobs, centred on the start of the job with the longest wait."""
        span_start, span_end = schedule.span
        length = (span_end - span_start) * min(1, WINDOW_RUN_COUNT / len(schedule.jobs))
        longest_waiting_job = schedule.jobs.iloc[int(schedule.jobs["wait"].argmax())]
        start = max(
            span_start,
            min(float(longest_waiting_job["submit"] + longest_waiting_job["wait"]) - length / 2, span_end - length),
        )
        return start, start + length

    def get_axis_limit(self, schedule: Schedule) -> int:
        """Return the upper limit of the CPU axis. A recorded schedule may exceed the cluster's CPU count."""
        return int((schedule.cpu_ranges["first_cpu"] + schedule.cpu_ranges["size"]).max(initial=self.band_offsets[-1]))

    def make_empty_figure(self, start: float, end: float) -> go.Figure:
        """Return a figure with the axes for `start` to `end` and one empty trace per colour."""
        bands, offsets = self.baseline.bands, self.band_offsets
        edges = [*map(self.time_axis.format_duration, self.wait_edges)]
        figure = make_figure(
            520,
            xaxis={
                **self.time_axis.make_layout(),
                "range": self.time_axis.compute_positions([start, end]).tolist(),
                "showgrid": False,
            },
            yaxis={"showgrid": False},
            barmode="overlay",
            legend={"title": "Waited", "itemclick": False, "itemdoubleclick": False},
            showlegend=True,
        )
        if len(bands) == 1:
            figure.update_yaxes(title="CPUs")
        else:
            tall_bands = np.flatnonzero(np.diff(offsets) * _MAX_LABELED_BANDS >= offsets[-1])
            band_centers = (offsets[:-1] + offsets[1:]) / 2
            # Label each band that is tall enough. If none is, label bands at a regular stride.
            labeled_bands = (
                tall_bands if len(tall_bands) else np.arange(0, len(bands), -(-len(bands) // _MAX_LABELED_BANDS))
            )
            figure.update_yaxes(
                tickvals=band_centers[labeled_bands].tolist(),
                ticktext=[shorten_label(bands[band].name) for band in labeled_bands.tolist()],
            )
            for offset in sorted({*offsets[tall_bands], *offsets[tall_bands + 1]} - {0, offsets[-1]}):
                figure.add_hline(offset, line={"color": "#667085", "width": 1})
        names = [f"under {edges[0]}", *(f"{low} to {high}" for low, high in pairwise(edges)), f"{edges[-1]} or more"]
        for name, color in zip(names, _COLORS, strict=True):
            figure.add_bar(
                x=[None],  # Plotly omits a trace without points from the legend
                name=name,
                orientation="h",
                marker={"color": color, "line": {"color": "rgba(29, 36, 48, 0.4)", "width": 0.5}},
                hovertemplate=self._build_hover_template(),
            )
        return figure

    def plot_schedule(self, schedule: Schedule, start: float, end: float) -> go.Figure:
        assert schedule.runs is not None
        figure = self.make_empty_figure(start, end)
        cpu_ranges = pd.DataFrame(schedule.cpu_ranges).rename(columns={"job": "run"})
        figure.update_yaxes(range=(0, self.get_axis_limit(schedule)))
        bars = cpu_ranges.join(schedule.runs, on="run")
        bars = bars[(bars["end"] > start) & (bars["start"] < end)]
        jobs = schedule.jobs.iloc[bars["job"]].set_axis(bars.index)
        color_indices = np.searchsorted(self.wait_edges, jobs["wait"], side="right")
        for color_index in np.unique(color_indices):
            color_bars, color_jobs = bars[color_indices == color_index], jobs[color_indices == color_index]
            details = [
                color_jobs["label"].map(escape_markup),
                color_jobs.get("user", color_jobs["label"]).map(escape_markup),
                color_bars["cpus"],
                color_jobs["wait"].map(self.time_axis.format_duration),
                (color_bars["end"] - color_bars["start"]).map(self.time_axis.format_duration),
                [escape_markup(schedule.bands[band].name) for band in color_bars["band"]],
            ]
            figure.data[color_index].update(
                base=self.time_axis.compute_positions(color_bars["start"]).tolist(),
                x=(color_bars["end"] - color_bars["start"]) * self.time_axis.scale,
                y=self.band_offsets[color_bars["band"]] + color_bars["first_cpu"] + color_bars["size"] / 2,
                width=color_bars["size"],
                customdata=list(zip(*details, strict=True)),
            )
        return figure

    def _build_hover_template(self) -> str:
        jobs = self.baseline.jobs
        lines = [
            "<b>Job %{customdata[0]}</b>",
            "User %{customdata[1]}" * ("user" in jobs),
            "CPUs: %{customdata[2]}" * ("cpus" in jobs),
            "Waited %{customdata[3]}, ran %{customdata[4]}",
            "On %{customdata[5]}" * (len(self.baseline.bands) > 1),
        ]
        return "<br>".join(filter(None, lines)) + "<extra></extra>"
