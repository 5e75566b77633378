"""The built-in workload: a seeded model of an academic cluster.

Users submit jobs in sessions, whose rate has daily and weekly cycles. A session is a burst of similar jobs: short
trials or production runs. Requests overestimate run times by a per-user factor and are rounded up to standard limits.
Some users submit periodically, as in Gritsenko et al. (2015).
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.errors import InputError, validate_integer, validate_positive
from queuegym.units import DAY, HOUR, MAX_CPUS, MAX_JOBS, MINUTE, WEEK
from queuegym.workloads.loading import load_workload
from queuegym.workloads.request_rules import round_up_to_limit
from queuegym.workloads.workload import Workload

MONDAY_UNIX_TIME = 1_704_067_200  # 1 January 2024, 00:00 UTC
MEAN_SESSION_JOBS = 4
MAX_RUN_TIME = DAY
PERIODS = (2 * HOUR, 6 * HOUR, 12 * HOUR, DAY, DAY, WEEK)


def generate_workload(
    jobs: int = 20_000,
    *,
    cpus: int = 128,
    load: float = 0.7,
    users: int = 60,
    periodic_share: float = 0.15,
    seed: int = 0,
) -> Workload:
    """Generate a synthetic workload of an academic cluster.

    Args:
        jobs: The number of jobs.
        cpus: The CPU count of the machine.
        load: The approximate offered load, as a fraction of the machine's capacity.
        users: The number of users who submit in sessions. Each periodic pattern has an additional user.
        periodic_share: The fraction of jobs that belong to periodic patterns, in [0, 1).
        seed: The random seed.

    Returns:
        A workload that is identical for identical arguments.

    Raises:
        InputError: An argument is out of range.
    """
    validate_integer("jobs", jobs, 1, MAX_JOBS)
    validate_integer("cpus", cpus, 1, MAX_CPUS)
    validate_integer("users", users, 1, MAX_JOBS)
    validate_positive("load", load)
    if not 0 <= periodic_share < 1:
        raise InputError(f"periodic_share must be in [0, 1), got {periodic_share!r}.")
    rng = np.random.default_rng(validate_integer("seed", seed, 0))

    periodic_job_count = int(jobs * periodic_share)
    table = _generate_sessions(rng, jobs - periodic_job_count, cpus, users)
    span = max(1, int((table["run"].astype(float) * table["cpus"]).sum() / (cpus * load)))
    session_starts = _draw_submit_times(rng, int(table["session"].max()) + 1, span)
    table["submit"] = session_starts[table["session"]] + table["since_session_start"]
    patterns = _generate_patterns(rng, periodic_job_count, cpus, span, first_user=users + 1)
    table = pd.concat([table, *patterns]).sort_values("submit", kind="stable")
    workload = load_workload(table.assign(job_id=np.arange(1, jobs + 1)), cpus)
    return replace(workload, name=f"generated (seed {seed})", unix_start=MONDAY_UNIX_TIME)


def _generate_sessions(rng: np.random.Generator, job_count: int, cpus: int, user_count: int) -> pd.DataFrame:
    """Generate `job_count` jobs in sessions, with submit times relative to the start of each session."""
    activity = 1 / np.arange(3, user_count + 3)
    mean_log2_cpus = rng.uniform(0, 0.65 * np.log2(cpus), user_count)
    mean_log_run = rng.normal(np.log(1.5 * HOUR), 0.7, user_count)
    overestimation = rng.lognormal(0.7, 0.6, user_count)

    session = np.cumsum(rng.random(job_count) < 1 / MEAN_SESSION_JOBS)
    session_count = session[-1] + 1
    user = rng.choice(user_count, session_count, p=activity / activity.sum())
    job_size = np.minimum(2 ** np.round(rng.normal(mean_log2_cpus[user], 1.2).clip(0)), cpus)
    intended_run = rng.lognormal(mean_log_run[user], 0.7)
    is_trial = rng.random(session_count) < 0.35
    # Half of the trial sessions use the request of a production run.
    planned_run = np.where(
        is_trial & (rng.random(session_count) < 0.5), 5 * MINUTE, intended_run * overestimation[user]
    )
    request = round_up_to_limit(pd.Series(planned_run.clip(1, MAX_RUN_TIME)).astype(int)).to_numpy()
    typical_run = np.where(is_trial, rng.lognormal(np.log(MINUTE), 1, session_count), intended_run)

    run = typical_run[session] * rng.lognormal(0, 0.4, job_count)
    run = np.where(rng.random(job_count) < 0.06, rng.uniform(1, MINUTE, job_count), run)  # crashes at launch
    think_time = pd.Series(rng.lognormal(np.log(2 * MINUTE), 1.5, job_count).astype(np.int64))
    return pd.DataFrame(
        {
            "session": session,
            "since_session_start": think_time.groupby(session).cumsum(),
            "run": run.clip(1, request[session]).astype(np.int64),
            "request": request[session],
            "cpus": job_size[session].astype(np.int64),
            "user": user[session] + 1,
            "group": 1,
        }
    )


def _draw_submit_times(rng: np.random.Generator, job_count: int, span: int) -> NDArray[np.int64]:
    """Draw `job_count` times in [0, span], with the highest density on weekday afternoons."""
    sample_times = np.linspace(0, span, min(span // (10 * MINUTE) + 2, 1_000_000))
    daily_rate = np.exp(1.1 * np.cos(2 * np.pi * (sample_times - 14 * HOUR) / DAY))
    activity = np.cumsum(daily_rate * np.where(sample_times % WEEK < 5 * DAY, 1, 0.45))
    return np.interp(rng.uniform(activity[0], activity[-1], job_count), activity, sample_times).astype(np.int64)


def _generate_patterns(
    rng: np.random.Generator, job_count: int, cpus: int, span: int, first_user: int
) -> list[pd.DataFrame]:
    """Generate `job_count` jobs in periodic series of similar jobs, with jitter and skipped occurrences."""
    patterns: list[pd.DataFrame] = []
    while job_count > 0:
        period = int(rng.choice(PERIODS))
        length = min(int(rng.integers(20, 200)), span // period + 1)
        nominal_times = rng.integers(span - (length - 1) * period + 1) + period * np.arange(length)
        nominal_times = nominal_times[rng.random(length) > 0.05][:job_count]
        run = rng.lognormal(np.log(5 * MINUTE), 0.8) * rng.lognormal(0, 0.05, len(nominal_times))
        pattern = {
            "submit": nominal_times + rng.integers(0, 2 * MINUTE, len(nominal_times)),
            "run": run.clip(1, HOUR).astype(np.int64),
            "request": HOUR if run.max(initial=0) > 15 * MINUTE else 15 * MINUTE,
            "cpus": 2 ** int(rng.uniform(0, 0.7 * np.log2(cpus))),
            "user": first_user + len(patterns),
            "group": 2,
        }
        patterns.append(pd.DataFrame(pattern))
        job_count -= len(nominal_times)
    return patterns
