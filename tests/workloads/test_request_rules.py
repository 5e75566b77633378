"""Missing and unenforced requests: loading preserves the work and does not leak run times to agents."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import queuegym
from queuegym import InputError, Site, load_workload
from queuegym.units import DAY, HOUR

from helpers import make_evaluation_env, record_episode

CPUS = 16


def make_table(requests, job_count=200):
    """Return a job table whose `requests` are "missing", "partly missing", "enforced" or "unenforced"."""
    rng = np.random.default_rng(0)
    request = rng.choice([HOUR, 2 * HOUR, 4 * HOUR], job_count)
    table = pd.DataFrame(
        {
            "submit": rng.integers(0, HOUR, job_count).cumsum(),
            "run": (request * rng.uniform(0.1, 3 if requests == "unenforced" else 1, job_count)).astype(int),
            "request": request,
            "cpus": rng.integers(1, 9, job_count),
            "user": rng.integers(0, 5, job_count),
            "partition": rng.integers(1, 3, job_count),
        }
    )
    if requests == "partly missing":
        table.loc[::2, "request"] = -1
    return table.drop(columns="request") if requests == "missing" else table


def set_run_time(table, index, run):
    return table.assign(run=table["run"].mask(table.index == index, run))


def compute_work(jobs):
    return (jobs["run"] * jobs["cpus"]).sum()


def test_missing_requests_get_one_common_limit():
    run_times = [1, 901, 86_401, 20 * DAY, 5]
    log = load_workload(pd.DataFrame({"submit": 0, "run": run_times, "cpus": 1, "request": [-1, 0, -1, -1, 60]}), 1)
    assert log.jobs["request"].tolist() == [30 * DAY] * 4 + [60]
    assert log.jobs["run"].tolist() == run_times
    assert log.summary.changed == {"request missing, so given the common limit": 4}
    assert not log.partly_clairvoyant
    assert log.get_warnings() == ["4 of 5 jobs have no request, and were given a common limit of 30.0 d."]


def test_rounded_requests_are_run_times_rounded_up_to_standard_limits():
    run_times = [1, 900, 901, 3601, 43_200, 43_201, 86_401]
    log = load_workload(pd.DataFrame({"submit": 0, "run": run_times, "cpus": 1}), 1, requests="rounded")
    assert log.jobs["request"].tolist() == [900, 900, 3600, 14_400, 43_200, 86_400, 172_800]
    assert log.summary.changed == {"request missing, so taken from the run time": 7}


def test_exact_requests_equal_the_run_times_of_the_default_mode():
    exact, default = (load_workload(make_table("unenforced"), CPUS, requests=mode).jobs for mode in ("exact", None))
    assert exact["request"].tolist() == exact["run"].tolist() == default["run"].tolist()


@pytest.mark.parametrize("mode", ["rounded", "exact"])
def test_one_derived_request_marks_all_derived_workloads_as_clairvoyant(mode):
    table = make_table("enforced")
    table.loc[199, "request"] = -1
    log = load_workload(table, CPUS, requests=mode)
    grid = queuegym.load_grid(table, [Site("a", CPUS)], requests=mode)
    combined = queuegym.combine_logs({Site("a", CPUS): load_workload(table, CPUS), Site("b", CPUS): log})
    for workload in (log, log.split("test"), log.scale_load(2), grid, combined):
        assert workload.partly_clairvoyant
        assert any(warning.startswith("Partly clairvoyant") for warning in workload.get_warnings())
    assert queuegym.simulate(log, "easy").partly_clairvoyant


def test_unknown_request_mode_raises():
    with pytest.raises(InputError, match="Did you mean 'exact'"):
        load_workload(make_table("missing"), CPUS, requests="exakt")


@pytest.mark.parametrize("mode", ["rounded", "exact"])
def test_stored_requests_that_derive_from_run_times_count_as_missing(tmp_path, mode):
    table = make_table("missing")
    load_workload(table, CPUS, requests=mode).jobs.to_parquet(tmp_path / "log.parquet")
    pd.testing.assert_frame_equal(load_workload(tmp_path / "log.parquet", CPUS).jobs, load_workload(table, CPUS).jobs)


@pytest.mark.parametrize("requests", ["missing", "partly missing", "enforced", "unenforced"])
@pytest.mark.parametrize("run", [1, 10 * DAY, 100 * DAY, 10**9])
def test_no_request_depends_on_one_run_time(requests, run):
    table = make_table(requests)
    expected = load_workload(table, CPUS).jobs.drop(columns="run")
    for index in (0, 101, table["run"].idxmin(), table["run"].idxmax()):
        modified_log = load_workload(set_run_time(table, index, run), CPUS)
        pd.testing.assert_frame_equal(modified_log.jobs.drop(columns="run"), expected)


ENV_FACTORIES = {
    "cluster": lambda log: make_evaluation_env(log),
    "grid": lambda log: make_evaluation_env(log, sites="partitions"),
}


@pytest.mark.parametrize("make_env", ENV_FACTORIES.values(), ids=ENV_FACTORIES)
@pytest.mark.parametrize("requests", ["missing", "partly missing", "unenforced"])
def test_observations_and_masks_do_not_depend_on_an_unfinished_run_time(make_env, requests):
    def run_episode(table):
        env = make_env(load_workload(table, CPUS))
        return record_episode(env, queuegym.make_agent("easy", env)), env.unwrapped.result().jobs.set_index("job_id")

    table = make_table(requests)
    steps, jobs = run_episode(table)
    for index in (100, table["run"].idxmax()):
        other_steps, other_jobs = run_episode(set_run_time(table, index, 100 * DAY))
        end = jobs.loc[index + 1, "end"]
        assert other_jobs.loc[index + 1, "end"] > end
        early_steps, other_early_steps = (
            [step[:4] for step in episode if step.time < end] for episode in (steps, other_steps)
        )
        assert early_steps
        assert early_steps == other_early_steps


@pytest.mark.parametrize("env_id", ["queuegym/Cluster-v0", "queuegym/Preemptive-v0"])
def test_common_limit_is_within_the_observation_space(env_id):
    env = gym.make(env_id, workload=load_workload(make_table("missing"), CPUS))
    assert env.observation_space.contains(env.reset(seed=0)[0])


def test_unenforced_limits_are_scaled_by_one_factor():
    table = make_table("unenforced")
    log = load_workload(table, CPUS)
    assert log.jobs["request"].tolist() == (4 * table["request"]).tolist()
    assert log.jobs["run"].tolist() == table["run"].tolist()
    share = 1 - compute_work(table.assign(run=table[["run", "request"]].min(axis=1))) / compute_work(table)
    assert share > 0.25
    assert log.get_warnings() == [
        f"Ending jobs at their requests would cut {share:.1%} of the log's work, "
        "so all requests were multiplied by 4, which cuts 0.0%."
    ]
    assert load_workload(table, CPUS, requests="rounded").summary.work_cut.share == pytest.approx(share)


@pytest.mark.parametrize(("run", "factor", "share"), [(1015, 1, 15 / 1015), (1025, 2, 0)])
def test_requests_are_scaled_only_if_over_two_percent_of_the_work_would_be_cut(run, factor, share):
    log = load_workload(pd.DataFrame({"submit": range(100), "run": run, "request": 1000, "cpus": 1}), 1)
    assert set(log.jobs["request"]) == {1000 * factor}
    assert log.summary.work_cut.share == pytest.approx(share)
    assert f"{share:.1%}" in log.get_warnings()[0]


@pytest.mark.parametrize(("requests", "factor"), [("enforced", 1), ("unenforced", 4)])
def test_corrupt_run_times_do_not_affect_the_request_factor(requests, factor):
    table = make_table(requests)
    table.loc[[3, 50, 70], "run"] = 1_359_980_917
    log = load_workload(table, CPUS)
    assert log.jobs["request"].tolist() == (factor * table["request"]).tolist()
    assert log.summary.changed == {"ended at its request": 3}


def test_run_times_above_the_common_limit_are_not_truncated():
    log = load_workload(pd.DataFrame({"submit": 0, "run": [40 * DAY, 50 * DAY, 5], "cpus": 1}), 1)
    assert log.jobs["run"].tolist() == [40 * DAY, 50 * DAY, 5]
    assert set(log.jobs["request"]) == {60 * DAY}


def test_combined_logs_report_the_request_factor_per_site():
    logs = {Site(name, CPUS): load_workload(make_table(name), CPUS) for name in ("enforced", "unenforced")}
    (warning,) = queuegym.combine_logs(logs).get_warnings()
    assert warning.startswith("Site 'unenforced'")
    assert "multiplied by 4" in warning


def test_work_column_of_a_task_table_is_not_scaled():
    table = pd.DataFrame({"width": 1, "work": [10, 20, 30], "run": 100, "limit": 5})
    assert queuegym.load_tasks(table, 1).jobs["request"].tolist() == [10, 20, 30]
