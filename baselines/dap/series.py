"""A workload as a time series: its Hurst exponent (Section 2.1), and ARIMA, GMDH and SSA forecasts (2.2)."""

import itertools
import warnings

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from queuegym.baselines.dap.linkage import Floats
from queuegym.errors import InputError
from queuegym.units import HOUR

MIN_SERIES_LENGTH = 128
MAX_FITTED_POINTS = 5000  # the most recent ones
LAGS = (1, 2, 3, 4, 12, 24, 48, 168)  # GMDH's inputs, in hours
SSA_WINDOW, SSA_COMPONENTS = 168, 12


def sum_by_hour(submit: pd.Series[int], amounts: pd.Series[float], origin: int, hour_count: int) -> Floats:
    """Return the sum of `amounts` per hour of submission, for `hour_count` hours from `origin`."""
    return np.bincount((submit - origin) // HOUR, amounts, hour_count)[:hour_count].astype(float)


def estimate_hurst_exponent(series: Floats) -> float:
    """Return the slope of log R/S against log n: about 0.5 for white noise, and NaN for a constant series."""
    series = np.asarray(series, float)
    if len(series) < MIN_SERIES_LENGTH:
        raise InputError(
            f"The Hurst exponent needs a series of at least {MIN_SERIES_LENGTH} points, got {len(series)}."
        )
    points = []
    min_block_size = min(64, len(series) // 8)  # shorter blocks bias the estimate upwards
    for size in np.unique(np.geomspace(min_block_size, len(series) // 2, 20).astype(int)):
        blocks = series[: len(series) // size * size].reshape(-1, size)
        blocks = blocks[np.ptp(blocks, axis=1) > 0]
        if len(blocks):
            ranges = np.ptp((blocks - blocks.mean(axis=1, keepdims=True)).cumsum(axis=1), axis=1)
            points.append((size, (ranges / blocks.std(axis=1)).mean()))
    log_points = np.log(points)
    return float(np.polyfit(log_points[:, 0], log_points[:, 1], deg=1)[0]) if len(points) > 1 else np.nan


# Each forecaster is fitted on the series before `split_index`, and predicts each later point from those before it.


def forecast_arima(series: Floats, split_index: int) -> Floats:
    """Forecast with ARIMA(2, 1, 2)."""
    from statsmodels.tsa.arima.model import ARIMA

    start_index, scale = max(0, split_index - MAX_FITTED_POINTS), series[:split_index].std() or 1
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # convergence warnings are expected on these series
        fitted = ARIMA(series[start_index:split_index] / scale, order=(2, 1, 2)).fit()
        return np.asarray(fitted.append(series[split_index:] / scale).predict(start=split_index - start_index) * scale)


def forecast_gmdh(series: Floats, split_index: int) -> Floats:
    """Forecast with GMDH: layers of bivariate quadratics, added while the error on held-out points decreases."""
    lags = [lag for lag in LAGS if lag <= split_index // 4]
    start_index, scale = max(lags[-1], split_index - MAX_FITTED_POINTS), series[:split_index].std() or 1
    inputs = [series[start_index - lag : len(series) - lag] / scale for lag in lags]
    target = series[start_index:split_index] / scale
    training_count = len(target) * 2 // 3
    best_output, min_error = np.zeros(len(series) - start_index), np.inf
    while len(inputs) > 1:
        layer = []
        for a, b in itertools.combinations(inputs, 2):
            terms = np.column_stack([np.ones_like(a), a, b, a * b, a * a, b * b])
            # Stacked quadratics diverge on inputs outside the range of the training data.
            output = (terms @ np.linalg.lstsq(terms[:training_count], target[:training_count])[0]).clip(
                target.min(), target.max()
            )
            layer.append((np.mean((output[training_count : len(target)] - target[training_count:]) ** 2), output))
        layer.sort(key=lambda candidate: candidate[0])
        if layer[0][0] >= 0.999 * min_error:
            break
        min_error, best_output = layer[0]
        inputs = [output for _, output in layer[: len(lags)]]
    return np.asarray(best_output[split_index - start_index :] * scale)


def forecast_ssa(series: Floats, split_index: int) -> Floats:
    """Forecast with singular spectrum analysis: the linear recurrence of the leading components."""
    window = min(SSA_WINDOW, split_index // 3)
    trajectory = sliding_window_view(series[max(0, split_index - MAX_FITTED_POINTS) : split_index], window)
    eigenvalues, eigenvectors = np.linalg.eigh(trajectory.T @ trajectory)
    leading = eigenvectors[:, eigenvalues > 1e-10 * eigenvalues[-1]][:, -min(SSA_COMPONENTS, window // 2) :]
    recurrence = leading[:-1] @ leading[-1] / max(1 - leading[-1] @ leading[-1], 1e-9)
    return np.asarray(sliding_window_view(series[split_index - window + 1 : -1], window - 1) @ recurrence)
