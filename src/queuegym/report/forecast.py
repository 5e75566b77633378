"""The metrics and output files of `queuegym forecast`."""

from pathlib import Path
from typing import Any

import pandas as pd

from queuegym.baselines.dap.forecast_evaluation import ForecastEvaluation, estimate_hurst_exponents
from queuegym.io.output import write_atomically, write_csv, write_json
from queuegym.workloads.workload import Workload

FORMAT_VERSION = 1


class ForecastReport:
    """An evaluation of DAP's forecasts on the test split of `workload`."""

    def __init__(self, workload: Workload, *, architecture: str, online: bool, seed: int) -> None:
        self._evaluation = evaluation = ForecastEvaluation.from_workload(
            workload.split("test"), architecture=architecture, online=online, seed=seed
        )
        self.pattern_table = _add_user_names(evaluation.make_pattern_table(), workload)
        self.scores, self.calibration = evaluation.compute_scores(), evaluation.compute_calibration()
        self.summary: dict[str, Any] = {
            "workload": workload.name,
            "hurst": estimate_hurst_exponents(workload),
            "patterns": len(self.pattern_table),
            "steady_patterns": int(self.pattern_table["steady"].sum()),
            "share_in_patterns": float(self.pattern_table["jobs"].sum() / len(workload)),
            "candidates": len(evaluation.outcomes),
            "scores": self.scores.to_dict("index"),
            "calibration": self.calibration.to_dict("index"),
            "mean_absolute_deviation": evaluation.compute_deviations(),
        }

    def save(self, output_directory: Path) -> None:
        """Write `forecast.json`, `patterns.csv` and the plots to `output_directory`, which must exist."""
        from queuegym.baselines.dap.figures import plot_deviations, plot_forecasts, plot_patterns

        write_json({"format_version": FORMAT_VERSION, **self.summary}, output_directory / "forecast.json")
        write_csv(self.pattern_table.reset_index(), output_directory / "patterns.csv")
        plots = {"patterns": plot_patterns}
        if len(self._evaluation.series):
            plots |= {"forecasts": plot_forecasts, "deviations": plot_deviations}
        for name, plot_figure in plots.items():
            with write_atomically(output_directory / f"{name}.png") as temporary_path:
                plot_figure(self._evaluation).savefig(temporary_path, dpi=130)


def _add_user_names(patterns: pd.DataFrame, workload: Workload) -> pd.DataFrame:
    """Return `patterns`, with a `user_name` column if `workload` has user names."""
    user_names = workload.names.get("user")
    if user_names is None:
        return patterns
    return patterns.assign(user_name=patterns["user"].map(dict(enumerate(user_names))).fillna("").astype(str))
