"""`fork()`. The environments use the combinations of components that other tests compile."""

import copy
import gc
import math
import pickle
import weakref
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.error import ResetNeeded

import queuegym
from queuegym.errors import InputError

LOG = queuegym.generate_workload(400, load=1.5)
GRID = queuegym.generate_grid(400, load=3.0)
TABLE_NAMES = ("waiting", "running", "reserved", "finished", "slots", "sites")


def get_cost(job):
    return (1 + job.user % 2) * math.sqrt(job.wait) / job.run


def get_size(job):
    return 1 / job.cpus


CASES = {
    "cluster": (queuegym.ClusterEnv, LOG, {"window": 4}),
    "custom": (queuegym.ClusterEnv, LOG, {"objective": get_cost, "job_features": [get_size], "warm_start": True}),
    "grid": (queuegym.GridEnv, GRID, {"objective": {"bounded_slowdown": 1, "cost": 0.01}, "window": 4}),
    "select": (queuegym.ClusterSelectEnv, LOG, {"window": 8, "warm_start": True}),
}
every_case = pytest.mark.parametrize("case", CASES)


def make_parent(case, workload=None):
    """Return an environment after random actions, with finished, running and waiting jobs, and its observation."""
    env_class, default_workload, options = CASES[case]
    env = env_class(default_workload if workload is None else workload, episode_jobs=200, **options)
    env.reset(seed=0, options={"first_job": 100})
    rng = np.random.default_rng(0)
    while True:
        observation = env.step(rng.choice(np.flatnonzero(env.action_masks())))[0]
        state = env.get_state()
        if len(state.finished) >= 10 and len(state.running) >= 2 and len(state.waiting) >= 5:
            return env, observation


def get_tables(env):
    state = env.get_state()
    return {name: getattr(state, name).tolist() for name in TABLE_NAMES} | {"time": state.time}


def run_episode(env):
    """Take random legal actions until termination, and return everything that the environment reports."""
    rng, observations, rewards, tables, terminated = np.random.default_rng(1), [], [], get_tables(env), False
    while not terminated:
        observation, reward, terminated, _, info = env.step(rng.choice(np.flatnonzero(env.action_masks())))
        observations.append(observation.tobytes())
        rewards.append(reward)
    return {
        "observations": observations,
        "rewards": rewards,
        "tables": (tables, get_tables(env)),
        "metrics": info["metrics"],
        "jobs": env.result().jobs.to_dict("list"),
    }


def change_hidden_data(workload, state):
    """Return `workload` with other run times of the unfinished jobs, and other and fewer future arrivals."""
    jobs = workload.jobs.iloc[:-20].copy()
    is_future = jobs["submit"] > state.time
    is_running = jobs["job_id"].isin(state.running["job_id"])
    is_waiting = jobs["job_id"].isin(state.waiting["job_id"])
    jobs.loc[is_running, "run"] = jobs.loc[is_running, "request"]
    jobs.loc[is_waiting | is_future, "run"] = jobs.loc[is_waiting | is_future, "run"] // 2 + 1
    jobs.loc[is_future, "submit"] += 5000
    jobs.loc[is_future, "job_id"] += 100_000
    jobs.loc[is_future, ["user", "cpus"]] = 999, 1
    jobs["run"] = jobs[["run", "request"]].min(axis=1)
    return replace(workload, jobs=jobs)


@every_case
def test_hidden_data_changes_nothing_in_a_fork(case):
    parent, _ = make_parent(case)
    changed_parent, _ = make_parent(case, change_hidden_data(CASES[case][1], parent.get_state()))
    assert get_tables(changed_parent) == get_tables(parent)
    # A pickle depends on the addresses and identities of the functions, so both parents must use the same objects.
    simulator, changed_simulator = parent.simulator, changed_parent.simulator
    changed_simulator.config, changed_simulator._function_table = simulator.config, simulator._function_table
    simulator._function_table.write_addresses(changed_simulator.episodes)
    forks = [env.fork(seed=3) for env in (parent, changed_parent)]
    assert pickle.dumps(forks[0]) == pickle.dumps(forks[1])
    assert run_episode(forks[0].fork(seed=4)) == run_episode(forks[1].fork(seed=4))
    assert run_episode(forks[0]) == run_episode(forks[1])
    rewards = [[env.step(env.action_masks().argmax())[1] for _ in range(30)] for env in (parent, changed_parent)]
    assert rewards[0] != rewards[1]


@every_case
def test_fork_keeps_no_reference_to_the_parent(case):
    parent, _ = make_parent(case)
    fork, simulator = parent.fork(seed=0), parent.simulator
    hidden_objects = [parent, simulator, simulator.scenario, simulator.scenario.workload, simulator.scenario.trace]
    references = list(map(weakref.ref, [*hidden_objects, *simulator.episodes.hidden_state]))
    del parent, simulator, hidden_objects
    gc.collect()
    assert [reference() is None for reference in references] == [True] * len(references)
    assert run_episode(fork)["rewards"]


@every_case
def test_fork_starts_at_the_decision_point_of_the_parent(case):
    parent, expected_observation = make_parent(case)
    for fork in (parent.fork(seed=0), parent.fork(seed=0).fork(seed=1, max_arrivals=0)):
        observation = np.empty_like(expected_observation)
        fork.simulator.kernels.observe(fork.simulator.get_episode(0), observation)
        np.testing.assert_array_equal(observation, expected_observation)
        np.testing.assert_array_equal(fork.action_masks(), parent.action_masks())
        tables, expected_tables = get_tables(fork), get_tables(parent)
        assert sorted(tables.pop("running")) == sorted(expected_tables.pop("running"))
        assert tables == expected_tables | {"finished": []}
        assert type(fork) is type(parent)


@every_case
def test_seed_determines_the_fork_and_the_parent_is_unchanged(case):
    parent, _ = make_parent(case)
    parent_pickle, fork = pickle.dumps(parent), parent.fork(seed=5)
    copies = [parent.fork(seed=5), copy.deepcopy(fork), pickle.loads(pickle.dumps(fork))]
    expected = run_episode(fork)
    assert [run_episode(env) for env in copies] == [expected] * 3
    assert run_episode(parent.fork(seed=6))["jobs"] != expected["jobs"]
    assert pickle.dumps(parent) == parent_pickle


@every_case
def test_rewards_sum_to_the_objective_of_the_fork(case):
    parent, _ = make_parent(case)
    fork = parent.fork(seed=0, max_arrivals=7)
    episode, metrics = run_episode(fork), fork.result().metrics
    weights = {"objective": 1} if case == "custom" else parent.config.objective_weights
    assert -sum(episode["rewards"]) == pytest.approx(sum(weight * metrics[name] for name, weight in weights.items()))
    assert episode["metrics"] == pytest.approx(metrics)
    assert episode["jobs"]["job_id"] == [*parent.get_state().waiting["job_id"], *range(-1, -8, -1)]


@pytest.mark.parametrize("case", ["cluster", "grid"])
def test_sampled_run_times_exceed_the_elapsed_time(case):
    parent, _ = make_parent(case)
    state, end_times = parent.get_state(), set()
    for seed in range(10):
        fork = parent.fork(seed, max_arrivals=0)
        while not fork.step(fork.action_masks().argmax())[2]:
            pass
        finished = {job["job_id"]: job for job in fork.get_state().finished}
        for job in state.running:
            assert state.time - job["start"] < finished[job["job_id"]]["run"] <= job["expected_end"] - job["start"]
            end_times.add(finished[job["job_id"]]["end"])
    assert len(end_times) > len(state.running)


@pytest.mark.parametrize(
    ("case", "agent_name"),
    [
        *(("cluster", name) for name in ("random", "fcfs", "sjf", "easy", "easy++", "conservative")),
        *(("grid", name) for name in ("easy", "esg")),
        ("select", "sjf"),
    ],
)
def test_heuristics_continue_the_episode_of_another_agent(case, agent_name):
    parent, observation = make_parent(case)
    fork, terminated = parent.fork(seed=0, max_arrivals=10), False
    agent = queuegym.make_agent(agent_name, fork)
    while not terminated:
        observation, _, terminated, _, info = fork.step(agent.act(observation))
    assert info["masked_actions"] == 0
    assert len(fork.result().jobs) == len(parent.get_state().waiting) + 10


def test_fork_of_a_split_keeps_string_job_ids():
    workload = replace(LOG, jobs=LOG.jobs.assign(job_id=[f"job-{index}" for index in range(len(LOG))]))
    parent = queuegym.ClusterEnv(workload, split="test", render_mode="ansi")
    parent.reset(seed=0)
    fork, expected_ids = parent.fork(seed=0, max_arrivals=1), parent.get_state().waiting["job_id"].tolist()
    assert expected_ids[0] in fork.render()
    assert run_episode(fork)["jobs"]["job_id"] == [*expected_ids, -1]


class RepeatForecaster:
    def begin(self, history):
        pass

    def observe(self, job):
        return [queuegym.Forecast(job.submit + 5000, job.submit + 9000, 30, 2, job.user, 0.75)]


def test_fork_copies_active_forecasts_but_not_the_forecaster():
    parent = queuegym.ClusterEnv(LOG, episode_jobs=None, forecaster=RepeatForecaster())
    parent.reset(seed=0)
    while len((state := parent.get_state()).waiting) or len(state.finished) < 3:  # until only forecasts are shown
        parent.step(parent.action_masks().argmax())
    fork = parent.fork(seed=0, max_arrivals=3)
    assert get_tables(fork)["slots"] == get_tables(parent)["slots"]
    assert b"RepeatForecaster" not in pickle.dumps(fork)
    assert run_episode(fork)["jobs"]["job_id"] == [-1, -2, -3]


def test_invalid_calls_raise_errors():
    with pytest.raises(ResetNeeded):
        queuegym.ClusterEnv(LOG).fork()
    parent, _ = make_parent("cluster")
    with pytest.raises(InputError, match="max_arrivals"):
        parent.fork(max_arrivals=-1)
    with pytest.raises(InputError, match="seed"):
        parent.fork(seed=-1)
    with pytest.raises(RuntimeError, match="cannot be reset"):
        parent.fork().reset()
