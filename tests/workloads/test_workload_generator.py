"""The generator of the built-in workload."""

import pandas as pd
import pytest

from queuegym import generate_workload
from queuegym.units import DAY, HOUR, WEEK


def test_generator_is_deterministic_per_seed():
    pd.testing.assert_frame_equal(generate_workload(500, seed=3).jobs, generate_workload(500, seed=3).jobs)
    assert not generate_workload(500, seed=3).jobs.equals(generate_workload(500, seed=4).jobs)


@pytest.mark.parametrize("job_count", [1, 2, 7, 100])
@pytest.mark.parametrize("cpus", [1, 3, 4096])
def test_generator_returns_the_requested_job_count(job_count, cpus):
    assert len(generate_workload(job_count, cpus=cpus)) == job_count


def test_generated_workload_has_cycles_bursts_overestimates_and_periodic_jobs():
    log = generate_workload(load=0.6)
    assert log.offered_load == pytest.approx(0.6, abs=0.03)
    session_jobs, periodic_jobs = (log.jobs[log.jobs["group"] == group] for group in (1, 2))
    hour, day = session_jobs["submit"] % DAY // HOUR, session_jobs["submit"] % WEEK // DAY
    assert hour.between(12, 15).sum() > 3 * hour.between(1, 4).sum()
    assert (day < 5).sum() / 5 > 1.5 * (day >= 5).sum() / 2
    assert session_jobs.groupby("user")["submit"].diff().median() < 600
    assert (session_jobs["run"] / session_jobs["request"]).median() < 0.35
    assert len(periodic_jobs) == 3000
    interarrival_times = periodic_jobs.groupby("user")["submit"].diff().dropna()
    assert ((interarrival_times + 120) % (2 * HOUR) <= 240).all()
