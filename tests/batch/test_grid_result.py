"""The schedule, cost and per-site metrics of a grid."""

import pytest

import queuegym
from queuegym import InvalidScheduleError, Site
from queuegym.units import HOUR

from problems.grid import make_grid

NOON = 12 * HOUR


def test_site_speed_delay_and_cost_match_analytic_values():
    sites = [Site("home", 2, peak_price=3), Site("remote", 2, speed=2, delay="10min", peak_price=5)]
    grid = make_grid(sites, (NOON, 2 * HOUR, 2, 0), (NOON, HOUR, 2, 0), (NOON, HOUR, 1, 1))
    result = queuegym.simulate(grid, "fcfs")
    # The second job occupies the remote site during its transfer, so the third job waits.
    assert (result.jobs[["start", "end"]] - NOON).to_numpy().tolist() == [[0, 7200], [600, 2400], [2400, 4200]]
    assert result.jobs["cost"].tolist() == [12, 5, 2.5]
    assert (result.metrics["cost"], result.metrics["moved_share"]) == (19.5, 1 / 3)
    remote = result.site_metrics.loc["remote"]
    assert (remote["jobs"], remote["mean_wait"], remote["cost"], remote["moved_share"]) == (2, 1500, 7.5, 0.5)
    assert remote["utilization"] == 3 * 1800 / (2 * 7200)
    with pytest.raises(InvalidScheduleError, match="before its transfer delay has elapsed"):
        queuegym.validate_schedule(grid, result.jobs.assign(start=result.jobs["start"] - [0, 1, 0]))
