"""Loading rules for missing and unenforced requests (time limits).

Agents observe requests, so by default no request depends on its job's run time. The only value derived from run times
is one coarse factor for the whole log, which excludes the job with the largest overrun.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.errors import make_unknown_name_error
from queuegym.units import DAY, HOUR, MAX_DURATION, MINUTE

REQUEST_MODES = ("logged", "rounded", "exact")
DEFAULT_TIME_LIMIT = 30 * DAY  # a constant, since any statistic of the run times would change with a single job
STANDARD_TIME_LIMITS = np.array([15 * MINUTE, HOUR, 4 * HOUR, 12 * HOUR])  # longer limits are multiples of a day
MAX_CUT_SHARE = 0.02  # requests are scaled if a larger share of the work would be truncated
TARGET_CUT_SHARE = 0.01  # the maximum share of truncated work after scaling
REQUEST_FACTORS = (2, 4, 16, 64, 256, 1024)
MAX_PLAUSIBLE_RUN = 365 * DAY  # a longer overrun is a corrupt record, such as an end time in place of a run time


class WorkCut(NamedTuple):
    """The work removed by truncating run times at requests, in CPU-seconds."""

    logged_work: float = 0.0
    cut_work: float = 0.0
    unscaled_cut_work: float = 0.0  # with `request_factor` 1
    request_factor: int = 1

    @property
    def share(self) -> float:
        return self.cut_work / max(self.logged_work, 1)

    @property
    def unscaled_share(self) -> float:
        return self.unscaled_cut_work / max(self.logged_work, 1)


def parse_request_mode(requests: str | None) -> str:
    mode = "logged" if requests is None else str(requests).strip().lower()
    if mode not in REQUEST_MODES:
        raise make_unknown_name_error("value of requests", requests, REQUEST_MODES)
    return mode


def round_up_to_limit(run: pd.Series[int]) -> pd.Series[int]:
    """Round each run time up to one of `STANDARD_TIME_LIMITS`, or else to a multiple of a day."""
    limit_index = np.searchsorted(STANDARD_TIME_LIMITS, run).clip(max=len(STANDARD_TIME_LIMITS) - 1)
    return (-(-run // DAY) * DAY).mask(run <= STANDARD_TIME_LIMITS[-1], STANDARD_TIME_LIMITS[limit_index])


def fill_missing_requests(jobs: pd.DataFrame, mode: str) -> None:
    """Set `request` where the log has none, and mark those jobs in `request_guessed`.

    A request that an earlier load substituted counts as missing, since it may derive from the run time.
    """
    is_missing = (jobs["request"] <= 0) | (jobs["request_guessed"] > 0)
    substitute = round_up_to_limit(jobs["run"]) if mode == "rounded" else DEFAULT_TIME_LIMIT
    jobs["request"], jobs["request_guessed"] = jobs["request"].mask(is_missing, substitute), is_missing


def enforce_requests(jobs: pd.DataFrame, mode: str) -> tuple[WorkCut, dict[str, int]]:
    """Scale `request` if needed and clip `run` to it. Return the work cut and the counts of changed jobs."""
    run, request, cpus = (jobs[column].to_numpy(float) for column in ("run", "request", "cpus"))
    factor = 1 if mode == "rounded" else _choose_request_factor(run, request, cpus)
    cut_work, unscaled_cut_work = (float(((run - request * scale).clip(0) * cpus).sum()) for scale in (factor, 1))
    work_cut = WorkCut(float((run * cpus).sum()), cut_work, unscaled_cut_work, factor)
    jobs["request"] = (jobs["request"] * factor).clip(upper=MAX_DURATION)
    changed = {"ended at its request": int((jobs["run"] > jobs["request"]).sum())}
    jobs["run"] = jobs["run"].clip(upper=jobs["request"])
    if mode == "exact":  # after clipping, so that the jobs are those of the default mode
        jobs["request"], jobs["request_guessed"] = jobs["run"], True
    reasons = {
        "logged": "request missing, so given the common limit",
        "rounded": "request missing, so taken from the run time",
        "exact": "request replaced by the run time",
    }
    return work_cut, {reasons[mode]: int(jobs["request_guessed"].sum())} | changed


def _choose_request_factor(run: NDArray[np.float64], request: NDArray[np.float64], cpus: NDArray[np.float64]) -> int:
    run = np.where(run > MAX_PLAUSIBLE_RUN, np.minimum(run, request), run)

    def compute_cut_share(factor: int) -> float:
        """Return the truncated share of the work, excluding the largest overrun so that no single job dominates."""
        overrun = (run - request * factor).clip(0) * cpus
        overrun[overrun.argmax()] = 0
        return float(overrun.sum() / (overrun.sum() + (np.minimum(run, request * factor) * cpus).sum()))

    if compute_cut_share(1) <= MAX_CUT_SHARE:
        return 1
    valid_factors = (factor for factor in REQUEST_FACTORS if compute_cut_share(factor) <= TARGET_CUT_SHARE)
    return next(valid_factors, REQUEST_FACTORS[-1])
