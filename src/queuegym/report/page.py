"""`Report`: the figures of a comparison, and the HTML page that contains them."""

import json
import os
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

import queuegym
from queuegym.errors import InputError, make_unknown_name_error
from queuegym.evaluation.comparison import Comparison
from queuegym.io.output import write_atomically, write_csv
from queuegym.report import figures
from queuegym.report.gantt import Gantt
from queuegym.report.groups import (
    CATEGORICAL_GROUPINGS,
    CHARTED_GROUP_COUNT,
    GROUPING_COLUMNS,
    build_group_table,
    select_group_metric,
)
from queuegym.report.packing import compress_to_base64, pack_schedules
from queuegym.report.schedule import build_schedule, pool_episodes
from queuegym.report.style import make_line_styles
from queuegym.report.table import build_table
from queuegym.report.time_axis import make_time_axis

REPORT_FILE = "report.html"


class Report:
    """Plotly figures and a self-contained HTML page for a comparison.

    With several episodes, `timeline` and `gantt` show the first, and `waits`, `gains` and `groups` the jobs of all.

    Args:
        comparison: The result of `queuegym.compare`.

    Raises:
        InputError: If `comparison` is not a `Comparison`.
    """

    def __init__(self, comparison: Comparison) -> None:
        if not isinstance(comparison, Comparison):
            raise InputError(f"comparison must be a result of queuegym.compare, got {type(comparison).__name__}.")
        self.comparison, self._line_styles = comparison, make_line_styles(comparison)
        self._schedules = {name: build_schedule(comparison, result) for name, result in comparison.results.items()}
        self._recorded_schedules = {
            name: schedule for name, schedule in self._schedules.items() if schedule.runs is not None
        }
        self._baseline = build_schedule(comparison, comparison.baseline)
        self._pooled_schedules = {
            name: pool_episodes(comparison, self._schedules[name], results)
            for name, results in comparison.episode_results.items()
        }
        self._pooled_baseline = pool_episodes(comparison, self._baseline, comparison.baseline_results)
        self._span = self._baseline.span[0], max(schedule.span[1] for schedule in self._schedules.values())
        self._time_axis = make_time_axis(comparison.problem, *self._span)
        self._group_metric = select_group_metric(self._baseline.jobs, self._time_axis)
        self._gantt = Gantt(self._baseline, self._time_axis)
        self._groupings = [by for by, column in GROUPING_COLUMNS.items() if column in self._baseline.jobs]

    def standings(self) -> go.Figure:
        """Plot each agent's main metric relative to the baseline.

        Returns:
            A dot plot in order of rank, with 95% confidence intervals where the problem has them.
        """
        return figures.plot_baseline_ratios(self.comparison)

    def timeline(self) -> go.Figure:
        """Plot queue length and utilisation over time.

        Returns:
            A figure with two subplots and one line per agent in each.
        """
        return figures.plot_timeline(self._recorded_schedules, self._line_styles, self._time_axis, *self._span)

    def waits(self) -> go.Figure:
        """Plot the distribution of each agent's waits.

        Returns:
            A figure of the fraction of jobs that waited at least each duration.
        """
        return figures.plot_waits(self._pooled_schedules, self._line_styles, self._time_axis)

    def gains(self, by: str) -> go.Figure:
        """Plot the mean wait of groups of jobs under each agent, relative to the baseline.

        Mapping-v0 uses the mean flow time instead, and Preemptive-v0 the fraction of tasks not served.

        Args:
            by: The grouping: "width" (CPU count), "length" (run time), "user" or, on a grid, "home".

        Returns:
            A heat map with one row per group and one column per agent.

        Raises:
            InputError: If the problem has no grouping `by`.
        """
        return figures.plot_gains(self.groups(by), self._group_metric, self.comparison.problem_spec.baseline)

    def groups(self, by: str | None = None) -> pd.DataFrame:
        """Return the data that `gains` plots, including the groups that it omits.

        Args:
            by: A grouping that `gains` accepts, or None for all groupings.

        Returns:
            A table with the columns `by`, `group`, `agent`, `jobs`, `measure`, `value` and `baseline`.

        Raises:
            InputError: If the problem has no grouping `by`.
        """
        if by is not None and by not in self._groupings:
            raise make_unknown_name_error("grouping", by, self._groupings)
        tables = [
            build_group_table(self._pooled_schedules, self._pooled_baseline, grouping, self._time_axis)
            for grouping in self._groupings
            if by in (None, grouping)
        ]
        return pd.concat(tables, ignore_index=True)

    def gantt(self, agent: str, start: float | None = None, end: float | None = None) -> go.Figure:
        """Plot an agent's schedule. Without `start` and `end`, plot about 600 jobs around its longest wait.

        Args:
            agent: A row name of the comparison.
            start: The start of the time range, on the log's clock.
            end: The end of the time range.

        Returns:
            A Gantt chart, coloured by wait.

        Raises:
            InputError: If `agent` is unknown, its runs were not all recorded, or the time range is empty.
        """
        if agent not in self._schedules:
            raise make_unknown_name_error("agent", agent, self._schedules)
        if agent not in self._recorded_schedules:
            raise InputError(f"Not all of {agent}'s runs were recorded. Compare with a larger runs_per_task.")
        schedule = self._schedules[agent]
        first, last = self._gantt.find_longest_wait_window(schedule) if start is None and end is None else self._span
        start, end = first if start is None else max(start, first), last if end is None else min(end, last)
        if not start < end:
            raise InputError(f"start must be less than end, and within {first:,.0f} to {last:,.0f}.")
        return self._gantt.plot_schedule(schedule, start, end)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the report as one HTML file that needs no network access.

        Args:
            path: The output file.
            overwrite: Replace `path` if it exists.

        Raises:
            InputError: If `path` exists and `overwrite` is false, or it cannot be written.
        """
        if Path(path).exists() and not overwrite:
            raise InputError(f"{path} exists. Choose another name, or pass overwrite=True.")
        with write_atomically(Path(path)) as temporary_path:
            temporary_path.write_text(self._render_html(), encoding="utf-8", errors="replace")

    def save_all(self, directory: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the files of `compare --out`: the comparison's files, `groups.csv` and `report.html`.

        Args:
            directory: The output directory.
            overwrite: Write into `directory` even if it is not empty.

        Raises:
            InputError: If `directory` is not empty and `overwrite` is false, or it cannot be written.
        """
        self.comparison.save(directory, overwrite)
        write_csv(self.groups(), Path(directory, "groups.csv"))
        self.save(Path(directory, REPORT_FILE), overwrite)

    def _render_html(self) -> str:
        charts = {"standings": self.standings(), "timeline": self.timeline(), "waits": self.waits()}
        charts |= {f"gains-{by}": self.gains(by) for by in self._groupings}
        gantt = self._build_gantt_data() if self._recorded_schedules else None
        data = {
            "plotly": compress_to_base64(get_plotlyjs().encode()),
            "figures": {name: json.loads(figure.to_json()) for name, figure in charts.items()},
            "gantt": gantt,
        }
        directory = files("queuegym.report")
        template, style, script = ((directory / f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js"))
        templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
        return templates.from_string(template).render(
            comparison=self.comparison,
            table=build_table(self.comparison),
            lines=self._line_styles,
            recorded=list(self._recorded_schedules),
            unrecorded=[name for name in self._schedules if name not in self._recorded_schedules],
            jobs=self._baseline.jobs,
            pooled_jobs=self._pooled_baseline.jobs,
            charted_job_count=gantt and gantt["jobs"],
            groupings=self._groupings,
            group_metric=self._group_metric,
            charted_group_count=CHARTED_GROUP_COUNT,
            categorical_groupings=CATEGORICAL_GROUPINGS,
            bin_length=self._time_axis.format_duration((self._span[1] - self._span[0]) / figures.TIME_BIN_COUNT),
            version=queuegym.__version__,
            style=style,
            script=script,
            data=data,
        )

    def _build_gantt_data(self) -> dict[str, Any]:
        gantt = self._gantt
        return {
            **pack_schedules(self._recorded_schedules),
            "figure": json.loads(gantt.make_empty_figure(*self._span).to_json()),
            "timeAxis": asdict(self._time_axis),
            "spans": [schedule.span for schedule in self._recorded_schedules.values()],
            "cpuLimits": [gantt.get_axis_limit(schedule) for schedule in self._recorded_schedules.values()],
            "longestWaits": [
                gantt.find_longest_wait_window(schedule) for schedule in self._recorded_schedules.values()
            ],
            "waitEdges": list(gantt.wait_edges),
            "bandOffsets": gantt.band_offsets.tolist(),
            "bandNames": [band.name for band in self._baseline.bands],
        }
