"""Batch schedules do not depend on the log's time origin."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import queuegym
from queuegym.baselines.dap.forecaster import DapForecaster
from queuegym.workloads.forecasts import record_forecasts

from helpers import simulate_start_times
from problems import cluster, grid

UNIX_START = 1_700_000_000
OFFSET = 1_234_567_891  # odd, so not a multiple of any time unit
CASES = [(problem_name, name) for problem_name in ("cluster", "grid") for name in queuegym.list_agents(problem_name)]


def shift_clock(workload, offset):
    """Return `workload` with the same calendar times, but a time origin that is `offset` seconds earlier."""
    jobs, history = (table.assign(submit=table["submit"] + offset) for table in (workload.jobs, workload.history))
    return replace(workload, jobs=jobs, history=history, unix_start=UNIX_START - offset)


@pytest.mark.parametrize(("problem_name", "agent"), CASES)
def test_schedule_does_not_depend_on_the_clock_origin(problem_name, agent):
    for seed, history_job_count in ((0, 0), (1, 15)):
        workload = {"cluster": cluster, "grid": grid}[problem_name].make_problem(seed)[history_job_count:]
        first, second = (queuegym.simulate(shift_clock(workload, offset), agent).jobs for offset in (0, OFFSET))
        pd.testing.assert_series_equal(first["start"] + OFFSET, second["start"])


def test_rule_inputs_other_than_submit_do_not_depend_on_the_clock_origin():
    def record_inputs(offset):
        inputs = []
        simulate_start_times(
            shift_clock(cluster.make_problem(0), offset), lambda job: inputs.append(job[1:]) or job.user_usage
        )
        return inputs

    assert record_inputs(0) == record_inputs(OFFSET) != []


def test_dap_forecasts_do_not_depend_on_the_clock_origin():
    rng = np.random.default_rng(0)
    submits = np.arange(150)[:, None] * [3600, 5400] + rng.integers(0, 60, (150, 2))
    table = pd.DataFrame({"submit": submits.ravel(), "user": [0, 1] * 150, "run": 50, "request": 90, "cpus": 1})
    workload = queuegym.load_workload(table.sort_values("submit"), 4)
    first, second = (record_forecasts(DapForecaster("a"), shift_clock(workload, offset)) for offset in (0, OFFSET))
    for name in ("issued", "submit", "expires"):
        first[name] += OFFSET
    assert first.tolist() == second.tolist() != []
