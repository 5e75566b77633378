"""The metrics of a batch schedule."""

import pytest

import queuegym

from helpers import make_workload

# Under FCFS: job 1 runs 0-20, job 2 runs 20-25, the machine is idle until 100, and job 3 runs 100-140.
LOG = make_workload(4, (0, 20, 20, 3, 1), (5, 5, 6, 2, 2), (100, 40, 50, 1, 1))


def test_metrics_match_analytic_values():
    assert queuegym.simulate(LOG, "fcfs").metrics == pytest.approx(
        {
            "bounded_slowdown": (1 + 2 + 1) / 3,
            "slowdown": (1 + 4 + 1) / 3,
            "mean_wait": 5,
            "p95_wait": 13.5,
            "max_wait": 15,
            "mean_response": (20 + 20 + 40) / 3,
            "mean_tardiness": (25 - 17) / 3,
            "makespan": 140,
            "utilization": (60 + 10 + 40) / (4 * 140),
            "resource_usage": 100 * (5 + 15 * 3 / 4 + 5 + 40) / 65,
            "fairness": 1.5**2 / 2.5,
            "cost": 110 / 3600,
        }
    )
