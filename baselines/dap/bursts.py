"""Forecasting bursts: a user who has just submitted a job is likely to submit a similar one."""

from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from queuegym.errors import validate_integer
from queuegym.units import HOUR
from queuegym.workloads.forecasts import Arrival, Forecast, iter_arrivals

BURST_WINDOW = 12 * HOUR
PRIOR_WEIGHT = 4  # the pseudo-count of the all-user rate in each user's estimate


class BurstForecaster:
    """After each arrival, forecasts another job with the same user, CPU count and request.

    The probability is the fraction of the user's bursts of that length that continued, smoothed towards the
    fraction for all users.

    Args:
        window: The maximum gap between two jobs of a burst, in seconds.

    Raises:
        InputError: `window` is not a positive integer.
    """

    def __init__(self, window: int = BURST_WINDOW) -> None:
        self.window = validate_integer("window", window, 1)

    def begin(self, history: pd.DataFrame) -> None:
        """Reset the forecaster, and count the bursts in `history`."""
        self._bursts: dict[tuple[int, int, int], tuple[int, int]] = {}  # (user, cpus, request): (last submit, length)
        # (user or None for all, bit length of the burst length): [bursts that reached it, bursts that continued]
        self._counts: defaultdict[tuple[int | None, int], list[int]] = defaultdict(lambda: [0, 0])
        for job in iter_arrivals(history):
            self.observe(job)

    def observe(self, job: Arrival) -> Iterable[Forecast]:
        """Add `job` to its burst, and return the forecast of the burst's next job."""
        key = job.user, job.cpus, job.request
        last_submit, length = self._bursts.get(key, (0, 0))
        if length and job.submit - last_submit <= self.window:
            for user in (job.user, None):
                self._counts[user, length.bit_length()][1] += 1
        else:
            length = 0
        self._bursts[key] = job.submit, length + 1
        total_counts, user_counts = (self._counts[user, (length + 1).bit_length()] for user in (None, job.user))
        prior = (total_counts[1] + 1) / (total_counts[0] + 2)
        probability = (user_counts[1] + PRIOR_WEIGHT * prior) / (user_counts[0] + PRIOR_WEIGHT)
        total_counts[0] += 1
        user_counts[0] += 1
        return [
            Forecast(job.submit, job.submit + self.window, job.request, job.cpus, job.user, probability, job.priority)
        ]
