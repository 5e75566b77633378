"""Evaluate DAP's forecasts on a test split, after training on the split's history."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from queuegym.baselines.dap.forecaster import DapForecaster, Outcome
from queuegym.baselines.dap.patterns import Pattern
from queuegym.baselines.dap.series import (
    MIN_SERIES_LENGTH,
    estimate_hurst_exponent,
    forecast_arima,
    forecast_gmdh,
    forecast_ssa,
    sum_by_hour,
)
from queuegym.errors import InputError
from queuegym.jit import Records
from queuegym.units import HOUR
from queuegym.workloads.forecasts import ForecastEvent, record_forecasts
from queuegym.workloads.workload import Workload

MAX_HOURS = 1_000_000


def compute_classification_scores(predicted: ArrayLike, appeared: ArrayLike) -> dict[str, float]:
    """Return precision, recall and F1 (Equation 3). Each is 0 where it is undefined."""
    true_positive_count = float(np.sum(np.logical_and(predicted, appeared)))
    predicted_count, actual_count = float(np.count_nonzero(predicted)), float(np.count_nonzero(appeared))
    return {
        "precision": true_positive_count / max(predicted_count, 1),
        "recall": true_positive_count / max(actual_count, 1),
        "f1": 2 * true_positive_count / max(predicted_count + actual_count, 1),
    }


def estimate_hurst_exponents(workload: Workload) -> dict[str, float]:
    """Return the Hurst exponent of each series of `workload` that is long enough and not constant."""
    jobs = workload.jobs
    series = {"widths": jobs["cpus"], "requests": jobs["request"], "gaps between jobs": jobs["submit"].diff()[1:]}
    if workload.span // HOUR <= MAX_HOURS:
        hour_range = int(jobs["submit"].iloc[0]), workload.span // HOUR + 1
        series["jobs per hour"] = pd.Series(sum_by_hour(jobs["submit"], pd.Series(1.0, jobs.index), *hour_range))
        series["work per hour"] = pd.Series(
            sum_by_hour(jobs["submit"], _compute_requested_cpu_hours(jobs), *hour_range)
        )
    exponents = {
        name: estimate_hurst_exponent(values.to_numpy(float))
        for name, values in series.items()
        if len(values) >= MIN_SERIES_LENGTH
    }
    return {name: exponent for name, exponent in exponents.items() if np.isfinite(exponent)}


@dataclass(frozen=True)
class ForecastEvaluation:
    test_workload: Workload
    forecaster: DapForecaster
    forecast_events: Records[ForecastEvent]

    @classmethod
    def from_workload(cls, test_workload: Workload, **settings: Any) -> ForecastEvaluation:
        """Forecast the jobs of `test_workload`. `settings` are the arguments of `DapForecaster`."""
        forecaster = DapForecaster(**settings)
        forecast_events = record_forecasts(forecaster, test_workload)
        if not forecaster.outcomes:
            job_count = len(test_workload) + len(test_workload.history)
            raise InputError(
                f"{test_workload.name} is too short to learn from: its {job_count:,} jobs contain "
                f"{len(forecaster.all_patterns):,} patterns, too few for training and testing. Use a longer log."
            )
        return cls(test_workload, forecaster, forecast_events)

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        return pd.DataFrame(self.forecaster.outcomes, columns=list(Outcome._fields))

    def make_pattern_table(self) -> pd.DataFrame:
        """Return a table of all patterns, in descending order of job count."""

        def make_row(pattern: Pattern) -> tuple[Any, ...]:
            job, submits = pattern.prototype, pattern.submits
            attributes = job.cpus, job.request, pattern.run
            return job.user, len(submits), pattern.period, pattern.is_periodic, *attributes, submits[0], submits[-1]

        columns = ["user", "jobs", "period", "steady", "cpus", "request", "run", "first", "last"]
        table = pd.DataFrame(map(make_row, self.forecaster.all_patterns), columns=columns)
        return table.sort_values("jobs", ascending=False, kind="stable", ignore_index=True).rename_axis("pattern")

    def compute_scores(self) -> pd.DataFrame:
        """Return the precision, recall and F1 of DAP and of two trivial classifiers, on the same candidate jobs."""
        outcomes = self.outcomes
        predictions: dict[str, ArrayLike] = {
            "dap": outcomes["probability"] >= 0.5,
            "always yes": np.ones(len(outcomes)),
            "same as last time": outcomes["appeared_last_time"],
        }
        scores = {
            name: compute_classification_scores(predicted, outcomes["appeared"])
            for name, predicted in predictions.items()
        }
        return pd.DataFrame(scores).T.rename_axis("forecaster")

    def compute_objective(self) -> float:
        """Return the value of Equation 4 on the current training set."""
        return self.forecaster.network.compute_objective(
            *self.forecaster.make_training_set(), self.forecaster.penalty
        ).item()

    def compute_calibration(self) -> pd.DataFrame:
        """Return the mean predicted probability and the observed frequency in each of five probability bins."""
        bins = (self.outcomes["probability"] * 5).astype(int).clip(upper=4)
        labels = bins.map(lambda index: f"{index / 5:.1f} to {(index + 1) / 5:.1f}").rename("probability")
        return self.outcomes.groupby(labels).agg(
            candidates=("appeared", "size"), predicted=("probability", "mean"), appeared=("appeared", "mean")
        )

    @cached_property
    def series(self) -> pd.DataFrame:
        """The CPU-hours requested in each hour of the test split, and each method's one-step-ahead forecast.

        It is empty if the history spans fewer than `MIN_SERIES_LENGTH` hours.
        """
        jobs = pd.concat([self.test_workload.history, self.test_workload.jobs])
        origin = int(jobs["submit"].iloc[0])
        split_index, hour_count = (
            int(self.test_workload.jobs["submit"].iloc[row] - origin) // HOUR + 1 for row in (0, -1)
        )
        if not MIN_SERIES_LENGTH <= split_index < hour_count <= MAX_HOURS:
            return pd.DataFrame()
        actual = sum_by_hour(jobs["submit"], _compute_requested_cpu_hours(jobs), origin, hour_count)
        events = np.asarray(self.forecast_events)
        positives = pd.DataFrame(events[events["probability"] >= 0.5])
        due_times = (positives["submit"] + positives["expires"]) // 2
        is_issued_earlier = (positives["issued"] - origin) // HOUR < (due_times - origin) // HOUR
        methods = {"ARIMA": forecast_arima, "GMDH": forecast_gmdh, "SSA": forecast_ssa}
        forecasts = {name: method(actual, split_index).clip(0) for name, method in methods.items()}
        forecasts["DAP"] = sum_by_hour(
            due_times[is_issued_earlier], _compute_requested_cpu_hours(positives)[is_issued_earlier], origin, hour_count
        )[split_index:]
        return pd.DataFrame({"actual": actual[split_index:], **forecasts, "always zero": 0.0}).rename_axis("hour")

    def compute_deviations(self) -> dict[str, float]:
        """Return each method's mean absolute deviation on `series`, as in the paper's Figure 3."""
        series = self.series
        return {str(name): float((series[name] - series["actual"]).abs().mean()) for name in series.columns[1:]}


def _compute_requested_cpu_hours(jobs: pd.DataFrame) -> pd.Series[float]:
    return jobs["cpus"].astype(float) * jobs["request"] / HOUR
