"""Schedules of real logs, compared with independent simulators and known results."""

import pandas as pd
import pytest

import queuegym

from helpers import make_evaluation_env, record_episode

ORACLES = [f"{log}{suffix}" for log in ("KTH-SP2", "SDSC-SP2", "HPC2N") for suffix in ("", "-tiefree")]


@pytest.mark.parametrize("name", ORACLES)
@pytest.mark.parametrize("policy", ["fcfs", "easy", "easy-sjbf", "conservative"])
def test_start_times_match_the_oracle(data_directory, name, policy):
    workload = queuegym.load_workload(data_directory / "oracle" / f"{name}.swf.gz")
    expected = pd.read_csv(data_directory / "oracle" / f"{name}.starts.csv.gz", index_col="job_id")[policy].to_dict()
    results = [queuegym.simulate(workload, policy)]
    for options in ({}, {"window": 4}):
        env = make_evaluation_env(workload, **options)
        record_episode(env, queuegym.make_agent(policy, env))
        results.append(env.unwrapped.result())
    for result in results:
        assert result.jobs.set_index("job_id")["start"].to_dict() == expected


@pytest.mark.parametrize(
    ("name", "full_slowdown", "test_slowdown", "max_wait_hours"),
    [
        ("KTH-SP2", 92.7, 62.0, 30),
        ("SDSC-SP2", 88.5, 139.0, 109),
        ("HPC2N", 89.0, 190.6, 323),
        ("CTC-SP2", 48.7, 77.2, 84),
        ("SDSC-BLUE", 37.4, 65.8, 119),
    ],
)
def test_easy_matches_the_known_bounded_slowdowns(load_real_log, name, full_slowdown, test_slowdown, max_wait_hours):
    assert round(queuegym.simulate(load_real_log(name), "easy").metrics["bounded_slowdown"], 1) == full_slowdown
    metrics = queuegym.simulate(load_real_log(name).split("test"), "easy").metrics
    assert round(metrics["bounded_slowdown"], 1) == test_slowdown
    assert round(metrics["max_wait"] / 3600) == max_wait_hours
