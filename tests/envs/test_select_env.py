"""ClusterSelect-v0 and its agents, compared with a plain Python model and with the oracle schedules."""

import json
import math
import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from cli_runner import invoke_command

import queuegym

from helpers import make_random_workload, make_workload, record_episode, simulate_start_times

ENV_ID = "queuegym/ClusterSelect-v0"
SCORES = {
    "sjf": lambda job, now: job.request,
    "wfp3": lambda job, now: -(((now - job.submit) / job.request) ** 3) * job.cpus,
    "unicep": lambda job, now: -(now - job.submit) / (math.log2(job.cpus + 1) * job.request),
    "f1": lambda job, now: math.log10(job.request) * job.cpus + 870 * math.log10(max(job.since_origin, 1)),
}


class OldestJobAgent:
    def act(self, observation):
        return 0


def simulate_reference(workload, score, window, backfill, keeps_selection=True):
    """Return the start times. Without `keeps_selection`, the job is selected again at every event."""
    jobs = list(workload.jobs.assign(since_origin=lambda jobs: jobs["submit"] - jobs["submit"].min()).itertuples())
    starts, selected, now = {}, None, jobs[0].submit

    def get_running_jobs():
        return [job for job in jobs if job.Index in starts and starts[job.Index] + job.run > now]

    def count_free_cpus(time):
        return workload.cpus - sum(job.cpus for job in get_running_jobs() if starts[job.Index] + job.request > time)

    while len(starts) < len(jobs):
        queue = [job for job in jobs if job.submit <= now and job.Index not in starts]
        if queue:
            if selected is None or not keeps_selection:
                selected = min(queue[:window], key=lambda job: score(job, now))
            if selected.cpus <= count_free_cpus(now):
                starts[selected.Index], selected = now, None
                continue
            expected_ends = sorted(starts[job.Index] + job.request for job in get_running_jobs())
            shadow_time = next(time for time in expected_ends if count_free_cpus(time) >= selected.cpus)
            for job in queue if backfill else ():
                spare_cpus = count_free_cpus(shadow_time) - selected.cpus
                if job.cpus <= count_free_cpus(now) and (now + job.request <= shadow_time or job.cpus <= spare_cpus):
                    starts[job.Index] = now
        ends = [starts[job.Index] + job.run for job in get_running_jobs()]
        now = min([job.submit for job in jobs if job.submit > now] + ends)
    return [starts[job.Index] for job in jobs]


@pytest.mark.parametrize(
    "name", [f"{log}{suffix}" for log in ("KTH-SP2", "SDSC-SP2", "HPC2N") for suffix in ("", "-tiefree")]
)
@pytest.mark.parametrize(("backfill", "policy"), [(True, "easy"), (False, "fcfs")])
def test_selecting_the_oldest_job_matches_the_oracle(data_directory, name, backfill, policy):
    workload = queuegym.load_workload(data_directory / "oracle" / f"{name}.swf.gz")
    expected = pd.read_csv(data_directory / "oracle" / f"{name}.starts.csv.gz", index_col="job_id")[policy].to_dict()
    for agent, window in ((OldestJobAgent, 128), (OldestJobAgent, 1), ("fcfs", 128)):
        result = queuegym.simulate(workload, agent, env=ENV_ID, backfill=backfill, window=window)
        assert result.jobs.set_index("job_id")["start"].to_dict() == expected


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("backfill", [True, False])
@pytest.mark.parametrize("window", [3, 128])
def test_rules_match_the_reference_in_replays_and_steps(name, backfill, window):
    for seed in range(3):
        workload = make_random_workload(seed)
        expected = simulate_reference(workload, SCORES[name], window, backfill)
        assert simulate_start_times(workload, name, backfill=backfill, window=window) == expected
        env = gym.make(ENV_ID, workload=workload, backfill=backfill, window=window)
        record_episode(env, queuegym.make_agent(name, env))
        assert env.result().jobs["start"].tolist() == expected


@pytest.mark.parametrize("name", SCORES)
def test_blocking_rules_of_cluster_select_again_at_every_event(name):
    workload = make_random_workload(0)
    expected = simulate_reference(workload, SCORES[name], None, backfill=False, keeps_selection=False)
    assert simulate_start_times(workload, name) == expected


def test_masks_mark_occupied_slots_and_masked_action_selects_the_oldest_job():
    env = gym.make(ENV_ID, workload=make_workload(4, (0, 10, 10, 4), (0, 20, 20, 4), (0, 30, 30, 4)), window=4)
    observation, _ = env.reset(seed=0)
    assert env.action_space == gym.spaces.Discrete(4)
    assert env.action_masks().tolist() == [True, True, True, False]
    assert env.layout.view(observation)["placements"]["fits"].ravel().tolist() == [1, 1, 1, 0]
    observation, *_ = env.step(env.layout.action("select", 2))
    assert env.action_masks().tolist() == [True, True, False, False]
    assert env.layout.view(observation)["jobs"]["present"].tolist() == [1, 1, 0, 0]
    assert not env.layout.view(observation)["placements"]["fits"].any()
    assert env.step(3)[4] == {"time": 30, "masked_actions": 1}
    assert env.step(0)[2]
    assert env.result().jobs["start"].tolist() == [30, 40, 0]


@pytest.mark.parametrize("options", [{"warm_start": True}, {"load": (0.8, 1.5)}, {"objective": "max_wait"}])
def test_oldest_job_gives_the_episodes_and_returns_of_easy_in_cluster(options):
    options = {"workload": [make_random_workload(0), make_random_workload(1, cpus=5)], "episode_jobs": 20, **options}
    env, cluster_env = gym.make(ENV_ID, **options), gym.make("queuegym/Cluster-v0", **options)
    for seed in range(6):
        steps = record_episode(env, OldestJobAgent(), seed)
        expected_steps = record_episode(cluster_env, queuegym.make_agent("easy", cluster_env), seed)
        pd.testing.assert_frame_equal(env.result().jobs, cluster_env.result().jobs)
        assert sum(step.reward for step in steps) == pytest.approx(sum(step.reward for step in expected_steps))


def test_reset_during_an_episode_clears_the_slots():
    env = gym.make(ENV_ID, workload=make_random_workload(0), window=4)
    expected = env.reset(seed=0)[0], env.action_masks()
    while not env.action_masks().all():
        env.step(0)
    np.testing.assert_equal((env.reset(seed=0)[0], env.action_masks()), expected)


def test_easy_is_the_baseline_without_backfilling():
    workload = make_random_workload(0)
    comparison = queuegym.compare(workload, ["fcfs", "easy"], backfill=False)
    assert comparison.problem_spec.env_id == ENV_ID
    for name in ("fcfs", "easy"):
        assert comparison.results[name].metrics == queuegym.simulate(workload, name).metrics
    assert comparison.metrics["fcfs"]["ratio"] > comparison.metrics["easy"]["ratio"] == 1
    with pytest.raises(queuegym.InputError, match="backfill=False"):
        queuegym.make_agent("easy", gym.make(ENV_ID, workload=workload, backfill=False))


def test_limit_gives_priority_to_the_oldest_job():
    workload = make_workload(1, (0, 100, 100, 1), (0, 10, 10, 1), (0, 50, 50, 1), (0, 20, 20, 1))
    assert simulate_start_times(workload, "smallest-first", env="select") == [0, 100, 110, 160]
    assert simulate_start_times(workload, "sjf", env="select") == [80, 0, 30, 10]
    workload = make_workload(1, (0, 100, 100, 1), (0, 10, 10, 1), (0, 50, 50, 1), (0, 20, 20, 1), (0, 15, 15, 1))
    assert simulate_start_times(workload, "sjf:limit=5s", env="select") == [25, 0, 125, 175, 10]


def score_request(job):
    return job.request


def is_serial(job):
    return job.cpus == 1


def score_nan(job):
    return math.nan


def test_scoring_function_is_picklable_and_nan_error_names_the_function():
    workload = make_random_workload(0)
    env = gym.make(ENV_ID, workload=workload)
    agent = queuegym.make_agent(score_request, env)
    record_episode(env, agent)
    env, agent = pickle.loads(pickle.dumps((env, agent)))
    record_episode(env, agent)
    assert env.result().jobs["start"].tolist() == simulate_start_times(workload, "sjf", env="select")
    with pytest.raises(queuegym.InputError, match="score_nan"):
        queuegym.simulate(workload, score_nan, env="select")
    with pytest.raises(queuegym.InputError, match="score_nan"):
        record_episode(env, queuegym.make_agent(score_nan, env))


def test_custom_objective_and_features_apply_to_steps_and_replays():
    workload = make_random_workload(0)
    options = {"objective": lambda job: job.wait * job.cpus, "job_features": [is_serial]}
    env = gym.make(ENV_ID, workload=workload, **options)
    steps = record_episode(env, queuegym.make_agent("sjf", env))
    jobs = env.result().jobs
    expected = ((jobs["start"] - jobs["submit"]) * jobs["cpus"]).mean()
    assert -sum(step.reward for step in steps) == pytest.approx(expected)
    comparison = queuegym.compare(workload, ["sjf"], env="select", objective=options["objective"])
    assert comparison.metrics["sjf"]["objective"] == pytest.approx(expected)
    slots = env.layout.view(np.array([np.frombuffer(step.observation, np.float32) for step in steps]))["jobs"]
    np.testing.assert_equal(slots["is_serial"], slots["width"] == 1 / workload.cpus)


def test_trained_agent_keeps_its_backfill_option_in_comparisons(tmp_path):
    workload = make_random_workload(0, job_count=200)
    queuegym.train(workload, output_directory=tmp_path, steps=1, env=ENV_ID, backfill=False, window=4)
    comparison = queuegym.compare(workload, {"mine": tmp_path, "fcfs": "fcfs"})
    assert comparison.controls == ["random:window=4"]
    assert comparison.results["fcfs"].metrics == queuegym.simulate(workload.split("test"), "fcfs").metrics


def test_no_backfill_flag_implies_the_environment():
    process = invoke_command("compare", "--no-backfill", "--agents", "sjf", "--episode-jobs", 200, "--json")
    expected = queuegym.simulate(None, "sjf", env="select", backfill=False, episode_jobs=200).metrics
    assert json.loads(process.stdout)["sjf"].items() >= expected.items()
