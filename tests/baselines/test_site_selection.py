"""Batch heuristics on several sites, and the site selection policies."""

from dataclasses import replace

import gymnasium as gym
import pandas as pd
import pytest

import queuegym
from queuegym import Site
from queuegym.units import HOUR
from queuegym.workloads.grid import assign_home_sites

from helpers import make_random_workload, record_episode, simulate_start_times
from problems.grid import make_grid

NOON = 12 * HOUR


def simulate_placements(grid, agent):
    """Return the (site, start) of each job in the validated schedule of `agent`."""
    result = queuegym.simulate(grid, agent)
    queuegym.validate_schedule(grid, result.jobs)
    return list(zip(result.jobs["site"], result.jobs["start"], strict=True))


@pytest.mark.parametrize("name", [name for name in queuegym.list_agents("cluster") if "pretrained" not in name])
def test_single_site_grid_matches_the_cluster_schedule(name):
    log = make_random_workload(1, unit=600)
    site = Site("only", log.cpus, timezone="Asia/Tokyo", delay=99)
    assert (
        simulate_start_times(log, name, sites=[site])
        == simulate_start_times(log, name)
        == simulate_start_times(log, name, env="grid")
    )


@pytest.mark.parametrize("name", ["fcfs", "sjf", "easy", "easy-sjbf", "easy-saf", "first-fit", "esg", "bsg"])
def test_confined_sites_match_independent_clusters(name):
    grid = assign_home_sites(
        make_random_workload(2, job_count=150).scale_load(2), [Site("a", 8), Site("b", 8, delay=5)]
    )
    result = queuegym.simulate(grid, f"{name}:confined=yes")
    assert result.metrics["moved_share"] == 0 < queuegym.simulate(grid, name).metrics["moved_share"]
    for home, jobs in grid.jobs.groupby("home"):
        assert result.jobs["start"][result.jobs["site"] == home].tolist() == simulate_start_times(
            queuegym.load_workload(jobs, 8), name
        )
    env = gym.make("queuegym/Grid-v0", workload=grid, confined=True, window=4)
    record_episode(env, queuegym.make_agent(f"{name}:confined=yes", env))
    pd.testing.assert_frame_equal(env.unwrapped.result().jobs, result.jobs)


# At noon UTC it is 21:00 in Tokyo, 04:00 in Los Angeles and 01:00 in Auckland.
SITES_BY_ZONE = [
    Site("london", 8, timezone="Europe/London"),
    Site("lisbon", 8, timezone="Europe/Lisbon"),
    Site("tokyo", 8, timezone="Asia/Tokyo"),
    Site("los angeles", 8, timezone="America/Los_Angeles"),
    Site("auckland", 8, timezone="Pacific/Auckland"),
]


def test_timeline_keeps_small_jobs_in_their_home_time_zone():
    grid = make_grid(SITES_BY_ZONE, *[(NOON, 100, 5, 1)] * 3)
    assert simulate_placements(grid, "timeline:critical=6") == [(1, NOON), (0, NOON), (1, NOON + 100)]


def test_timeline_sends_large_jobs_to_the_longest_off_peak_period_first():
    grid = make_grid(SITES_BY_ZONE, *[(NOON, 100, 6, 0)] * 4, (NOON, 100, 5, 0))
    assert simulate_placements(grid, "timeline:critical=6") == [
        (4, NOON),
        (3, NOON),
        (2, NOON),
        (4, NOON + 100),
        (0, NOON),
    ]


def test_timeline_runs_a_large_job_at_its_home_site_if_no_other_zone_fits_it():
    grid = make_grid([replace(SITES_BY_ZONE[0], cpus=20), SITES_BY_ZONE[2]], (NOON, 100, 20, 0))
    assert simulate_placements(grid, "timeline") == [(0, NOON)]


@pytest.mark.parametrize(
    ("time", "options", "policy"),
    [
        (8 * HOUR, "", "fcfs"),
        (8 * HOUR + 1, "", "timeline"),
        (23 * HOUR - 1, "", "timeline"),
        (23 * HOUR, "", "fcfs"),
        (HOUR, "jobs=3", "edf"),
        (HOUR, "jobs=4:time=201", "fcfs"),
        (HOUR, "time=200", "edf"),
        (HOUR, "site=1", "timeline"),
        (NOON, "busy_only=yes", "fcfs"),
        (NOON, "busy_only=yes:jobs=2", "edf"),
        (NOON, "busy_only=yes:jobs=2:time=199", "timeline"),
    ],
)
def test_job_profile_selects_the_policy_of_table_1_in_the_paper(time, options, policy):
    grid = make_grid([SITES_BY_ZONE[0], SITES_BY_ZONE[2]], (time, 300, 8, 0), (time, 200, 8, 0), (time, 100, 8, 0))
    expected_sites = {
        "fcfs": {0: 0, 1: 1},
        "edf": {2: 0, 1: 1},
        "timeline": {0: 1},
    }  # {job: site} of the jobs that start at `time`
    schedule = simulate_placements(grid, f"job-profile:critical=1:{options}")
    assert {job: site for job, (site, start) in enumerate(schedule) if start == time} == expected_sites[policy]


def test_least_loaded_and_cheapest_select_sites_by_free_share_and_price():
    sites = [
        Site("a", 10, peak_price=2),
        Site("b", 4, timezone="America/Los_Angeles", peak_price=9, off_peak_price=1),
        Site("c", 4, speed=2, peak_price=3),
    ]
    grid = make_grid(sites, *[(NOON, 100, 3, 0)] * 4)
    assert [site for site, _ in simulate_placements(grid, "least-loaded")] == [2, 0, 1, 0]
    assert [site for site, _ in simulate_placements(grid, "cheapest")] == [1, 2, 0, 0]


def test_timeline_schedule_of_wagap_on_its_machines_file_is_valid(data_directory):
    result = queuegym.simulate(
        data_directory / "swf" / "wagap-2013.swf.gz",
        "timeline",
        sites=data_directory / "swf" / "wagap-2013.swf.machines",
    )
    assert [site.cpus for site in result.sites] == [1600, 576]
    queuegym.validate_schedule(result.workload, result.jobs)
