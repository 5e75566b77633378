"""Per-user statistics of finished jobs."""

import math

import numpy as np

from queuegym.batch.metrics import SLOWDOWN_RUN_TIME_BOUND
from queuegym.batch.state import User
from queuegym.jit import inlined
from queuegym.units import HOUR

USAGE_HALF_LIFE = 72 * HOUR
EMA_WEIGHT = 0.3  # the weight of the latest job in the exponential moving averages


@inlined
def compute_decayed_usage(user: User, elapsed: int) -> float:
    """Return the CPU-seconds of the user's finished jobs, decayed with USAGE_HALF_LIFE since each completion.

    `elapsed` is the time since `ClusterState.origin`, so that rounding does not depend on the log's time origin.
    """
    return float(np.exp2(user.log_usage - elapsed * (1 / USAGE_HALF_LIFE)))


@inlined
def update_user_stats(user: User, origin: int, end: int, run: int, request: int, cpus: int) -> None:
    """Add a job with run time `run` that finished at time `end` to the statistics of `user`."""
    is_first = user.finished_count == 0
    weight = 1.0 if is_first else EMA_WEIGHT
    user.finished_count += 1
    user.run_before_last = run if is_first else user.last_run
    user.last_run, user.last_end = run, end
    user.accuracy += weight * (run / request - user.accuracy)
    user.brevity += weight * (SLOWDOWN_RUN_TIME_BOUND / max(run, SLOWDOWN_RUN_TIME_BOUND) - user.brevity)
    elapsed = end - origin
    usage = compute_decayed_usage(user, elapsed) + float(run) * cpus
    user.log_usage = math.log2(usage) + elapsed * (1 / USAGE_HALF_LIFE)
