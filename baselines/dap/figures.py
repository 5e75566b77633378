"""The paper's Figures 1 to 3, for any workload."""

import pandas as pd
from matplotlib.figure import Figure

from queuegym.baselines.dap.forecast_evaluation import ForecastEvaluation
from queuegym.io.formatting import escape_control_characters
from queuegym.units import DAY, HOUR, WEEK

MAX_PLOTTED_PATTERNS = 30
MAX_PLOTTED_HOURS = 2 * WEEK // HOUR


def plot_patterns(evaluation: ForecastEvaluation) -> Figure:
    """Plot Figure 1: the submit times of the longest patterns, preferring periodic ones."""
    patterns = sorted(
        evaluation.forecaster.all_patterns, key=lambda pattern: (not pattern.is_periodic, -len(pattern.submits))
    )
    plotted = sorted(patterns[:MAX_PLOTTED_PATTERNS], key=lambda pattern: pattern.submits[0])
    origin = plotted[0].submits[0]
    figure = Figure((10, 6), layout="constrained")
    axes = figure.subplots()
    colors = ["C0" if pattern.is_periodic else "C1" for pattern in plotted]
    axes.eventplot([[(submit - origin) / DAY for submit in pattern.submits] for pattern in plotted], colors=colors)
    names = dict(enumerate(evaluation.test_workload.names.get("user", ())))
    labels = [
        f"{names.get(pattern.prototype.user, f'user {pattern.prototype.user}')}, {pattern.prototype.cpus} CPUs"
        for pattern in plotted
    ]
    axes.set_yticks(range(len(plotted)), list(map(escape_control_characters, labels)), parse_math=False)
    axes.set(xlabel="Day", title="Recurring jobs: periodic patterns in blue, others in orange")
    return figure


def plot_forecasts(evaluation: ForecastEvaluation) -> Figure:
    """Plot Figure 2: each method's forecast and the actual series, for the first two weeks of the test split."""
    series = evaluation.series.drop(columns="always zero").iloc[:MAX_PLOTTED_HOURS]
    figure = Figure((10, 8), layout="constrained")
    for axes, method in zip(figure.subplots(len(series.columns) - 1, sharex=True), series.columns[1:], strict=True):
        axes.plot(series.index / 24, series["actual"], color="0.7", label="actual")
        axes.plot(series.index / 24, series[method], label=method)
        axes.legend(loc="upper right")
    figure.supxlabel("Day")
    figure.supylabel("CPU-hours requested per hour")
    return figure


def plot_deviations(evaluation: ForecastEvaluation) -> Figure:
    """Plot Figure 3: each method's mean absolute deviation."""
    deviations = pd.Series(evaluation.compute_deviations())
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.bar(deviations.index, deviations), fmt="%.4g")
    axes.set(ylabel="CPU-hours", title="Mean absolute deviation of the hourly forecasts")
    return figure
