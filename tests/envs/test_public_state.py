"""`get_state()` and `info["metrics"]` in every environment."""

import copy
import dataclasses
import gc
import pickle
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode

import queuegym
from queuegym.envs import public_state
from queuegym.envs.layout import scale_logarithmically
from queuegym.evaluation.problems import get_problem_spec

from helpers import make_workload
from problems import cluster, get_problem_fixtures, grid, mapping, preemptive

TABLE_NAMES = ("waiting", "running", "reserved", "finished", "slots", "sites")
ENV_IDS = [name for name in gym.registry if name.startswith("queuegym/")]
parametrize_env_id = pytest.mark.parametrize("env_id", ENV_IDS)


def make_problem(env_id, seed=1):
    return get_problem_fixtures(get_problem_spec(env_id)).make_problem(seed)


def make_env(env_id, problem):
    return get_problem_spec(env_id).make_evaluation_env(problem, **gym.spec(env_id).kwargs).unwrapped


def sample_actions(masks, rng):
    return (rng.random(masks.shape) + masks).argmax(axis=-1)


def convert_to_lists(state):
    """Return a deep copy of `state` that can be compared with ==."""
    tables = {name: getattr(state, name) for name in TABLE_NAMES}
    columns = {(name, field): table[field].tolist() for name, table in tables.items() for field in table.dtype.names}
    return columns | {"time": state.time}


def iterate_steps(env, seed=0):
    """Yield the observation and info of a reset, and of each step of an episode of random legal actions."""
    rng, terminated = np.random.default_rng(seed), False
    yield env.reset(seed=seed)
    while not terminated:
        observation, _, terminated, _, info = env.step(sample_actions(env.action_masks(), rng))
        yield observation, info


def record_states(env, seed=0):
    return [env.get_state() for _ in iterate_steps(env, seed)]


@parametrize_env_id
def test_state_does_not_depend_on_hidden_data(env_id):
    problem, fixtures = make_problem(env_id), get_problem_fixtures(get_problem_spec(env_id))
    env = make_env(env_id, problem)
    states = record_states(env)
    for time in (states[len(states) // 3].time, states[2 * len(states) // 3].time):
        perturbed_states = record_states(make_env(env_id, fixtures.perturb_future(problem, env.result(), time)))
        expected, actual = (
            [convert_to_lists(state) for state in sequence if state.time < time]
            for sequence in (states, perturbed_states)
        )
        assert len(expected) > 5
        assert actual == expected
        assert convert_to_lists(perturbed_states[-1]) != convert_to_lists(states[-1])


@parametrize_env_id
def test_tables_partition_the_arrived_jobs_and_match_the_result(env_id):
    env = make_env(env_id, make_problem(env_id))
    steps = [(info["time"], env.get_state()) for _, info in iterate_steps(env)]
    jobs = env.result().jobs.set_index("job_id")
    for time, state in steps:
        assert state.time == time
        ids = np.concatenate([table["job_id"] for table in (state.waiting, state.running, state.finished)]).tolist()
        assert len(set(ids)) == len(ids)
        assert set(jobs.index[jobs["submit"] < time]) <= set(ids) <= set(jobs.index[jobs["submit"] <= time])
        assert set(state.reserved["job_id"]) <= set(state.waiting["job_id"])
        assert (np.diff(state.waiting["submit"]) >= 0).all()
        assert (np.diff(state.finished["end"]) >= 0).all()
        assert (state.finished["end"] <= time).all()
        assert (state.running["start"] >= 0).all()
        assert not {"run", "end"} & {*state.waiting.dtype.names, *state.running.dtype.names, *state.slots.dtype.names}
        slots = {job["slot"]: job["job_id"] for job in (*state.waiting, *state.running) if job["slot"] >= 0}
        assert slots == dict(enumerate(state.slots["job_id"]))
    finished = steps[-1][1].finished
    assert len(finished) == len(jobs)
    for name in set(finished.dtype.names) & set(jobs.columns) - {"run"}:
        expected = jobs.loc[finished["job_id"], name]
        assert finished[name].tolist() == (expected.fillna(-1) if name == "start" else expected).tolist()


@parametrize_env_id
def test_snapshots_are_immutable_and_do_not_depend_on_earlier_calls(env_id):
    env = make_env(env_id, make_problem(env_id))
    with pytest.raises(gym.error.ResetNeeded):
        gym.make(env_id, workload=make_problem(env_id)).unwrapped.get_state()
    snapshots = []
    for seed in (0, 1):
        for index, _ in enumerate(iterate_steps(env, seed)):
            state = env.get_state()
            snapshots.append((state, convert_to_lists(state)))
            assert not any(getattr(state, name).flags.writeable for name in TABLE_NAMES)
            if index % 40 == 39:
                copied_env = pickle.loads(pickle.dumps(env)) if seed else copy.deepcopy(env)
                assert convert_to_lists(copied_env.get_state()) == convert_to_lists(state)
    assert all(convert_to_lists(state) == expected for state, expected in snapshots)
    with pytest.raises(dataclasses.FrozenInstanceError):
        state.time = 0


@parametrize_env_id
def test_vector_and_sb3_states_match_single_envs_across_resets(env_id):
    problem, rng = make_problem(env_id), np.random.default_rng(0)
    envs = gym.make_vec(env_id, 2, workload=problem, autoreset_mode=AutoresetMode.SAME_STEP)
    sb3_envs, env = queuegym.make_sb3_vec_env(env_id, 2, workload=problem), gym.make(env_id, workload=problem).unwrapped
    envs.reset(seed=5)
    sb3_envs.seed(5)
    sb3_envs.reset()
    env.reset(seed=6)
    episode_count = 0
    while episode_count < 2:
        actions = sample_actions(envs.action_masks(), rng)
        envs.step(actions)
        sb3_envs.step(actions)
        if env.step(actions[1])[2]:
            episode_count += 1
            env.reset()
        states = (
            envs.get_state(1),
            envs.call("get_state")[1],
            sb3_envs.env_method("get_state")[1],
            sb3_envs.get_state(-1),
        )
        assert list(map(convert_to_lists, states)) == [convert_to_lists(env.get_state())] * 4
    with pytest.raises(IndexError, match="index must be in"):
        envs.get_state(2)


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        *((env_id, {}) for env_id in ENV_IDS),
        ("queuegym/Cluster-v0", {"warm_start": True, "episode_jobs": 15}),
        ("queuegym/Grid-v0", {"load": (0.5, 2), "episode_jobs": 15}),
        ("queuegym/Preemptive-v0", {"assisted": True, "episode_jobs": 15}),
    ],
)
def test_only_the_last_info_has_the_metrics_of_the_result(env_id, options):
    env = gym.make(env_id, workload=make_problem(env_id), **options).unwrapped
    for seed in range(3):
        *infos, last_info = (info for _, info in iterate_steps(env, seed))
        assert not any("metrics" in info for info in infos)
        assert last_info["metrics"] == env.result().metrics
        assert {type(value) for value in last_info["metrics"].values()} <= {int, float}


def get_weighted_wait(job):
    return job.wait * job.cpus


def test_metrics_include_a_custom_objective():
    env = queuegym.ClusterEnv(cluster.make_problem(0), objective=get_weighted_wait, warm_start=True, episode_jobs=15)
    *_, (_, info) = iterate_steps(env)
    jobs = env.result().jobs
    assert info["metrics"] == env.result().metrics
    assert info["metrics"]["objective"] == pytest.approx(((jobs["start"] - jobs["submit"]) * jobs["cpus"]).mean())


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("env_id", ["queuegym/Cluster-v0", "queuegym/Preemptive-v0"])
def test_vector_infos_have_the_metrics_of_terminated_episodes(env_id, mode):
    envs = gym.make_vec(env_id, 4, workload=make_problem(env_id), episode_jobs=4, autoreset_mode=mode)
    rng, episode_count = np.random.default_rng(0), 0
    envs.reset(seed=0)
    while episode_count < 12:
        _, _, terminated, _, infos = envs.step(sample_actions(envs.action_masks(), rng))
        expected = {}
        for index in terminated.nonzero()[0].tolist():
            gym.vector.VectorEnv._add_info(envs, expected, {"metrics": envs.result(index).metrics}, index)
            episode_count += 1
        if mode is AutoresetMode.SAME_STEP:
            assert "metrics" not in infos
            infos = infos.get("final_info", {})
        assert data_equivalence({key: infos[key] for key in infos if key.endswith("metrics")}, expected, exact=True)
        if mode is AutoresetMode.DISABLED and terminated.any():
            envs.reset(options={"reset_mask": terminated})


def test_sb3_infos_have_metrics_after_termination_but_not_after_truncation():
    envs = queuegym.make_sb3_vec_env(num_envs=4, workload=cluster.make_problem(0), episode_jobs=4, max_episode_steps=6)
    rng, truncation_flags = np.random.default_rng(0), set()
    envs.seed(0)
    envs.reset()
    for _ in range(60):
        _, _, dones, infos = envs.step(sample_actions(envs.action_masks(), rng))
        for index, info in enumerate(infos):
            is_terminated = dones[index] and not info["TimeLimit.truncated"]
            assert info.get("metrics") == (envs.envs.result(index).metrics if is_terminated else None)
            truncation_flags |= {info["TimeLimit.truncated"]} if dones[index] else set()
    assert truncation_flags == {False, True}


def test_forecast_job_is_only_in_slots():
    class RepeatForecaster:
        def begin(self, history):
            pass

        def observe(self, job):
            return [queuegym.Forecast(job.submit + 100, job.submit + 120, 30, 2, job.user, 0.75)]

    workload = make_workload(4, (0, 500, 500, 1, 70), (10, 500, 500, 1, 70), (900, 5, 5, 1, 70))
    env = queuegym.ClusterEnv(workload, episode_jobs=None, forecaster=RepeatForecaster())
    states = [state for seed in range(5) for state in record_states(env, seed)]
    forecasts = np.concatenate([state.slots[state.slots["forecast"]] for state in states])
    assert set(forecasts[["job_id", "user", "request", "cpus"]].tolist()) == {(-1, 70, 30, 2)}
    assert not any(table["forecast"].any() for state in states for table in (state.waiting, state.reserved))


def test_grid_cost_in_info_spans_a_daylight_saving_transition():
    workload = grid.make_grid(grid.SITES, *((day * 86_400, 200_000, 2, day % 3) for day in range(9)), day="2024-03-27")
    env = make_env("queuegym/Grid-v0", workload)
    *_, (_, info) = iterate_steps(env)
    assert info["metrics"] == env.result().metrics
    assert info["metrics"]["cost"] == pytest.approx(env.result().jobs["cost"].sum())


def test_cluster_state_has_the_expected_values():
    workload = make_workload(4, (0, 20, 50, 3, 70), (5, 5, 6, 4, 80), (5, 9, 10, 1, 70), (30, 1, 2, 1, 90))
    workload = replace(workload, jobs=workload.jobs.assign(job_id=[11, 12, 13, 14]))
    env = queuegym.ClusterEnv(workload, episode_jobs=None)
    env.reset(seed=0)
    env.step(env.layout.action("start", 0))
    env.step(env.layout.action("reserve", 0))
    state, fields = env.get_state(), ["job_id", "user", "cpus", "site", "start", "expected_end", "slot"]
    assert state.time == 5
    assert state.running[fields].tolist() == [(11, 70, 3, 0, 0, 50, -1)]
    assert state.waiting[fields].tolist() == [(12, 80, 4, 0, 50, 56, 0), (13, 70, 1, -1, -1, -1, 1)]
    assert state.reserved[fields].tolist() == [(12, 80, 4, 0, 50, 56, 0)]
    assert state.sites[["cpus", "free_cpus"]].tolist() == [(4, 1)]
    env.step(env.layout.action("pass"))
    assert env.get_state().finished[["job_id", "start", "end", "run"]].tolist() == [(11, 0, 20, 20)]


@pytest.mark.parametrize(
    ("env_id", "options", "feature", "field"),
    [
        ("queuegym/Cluster-v0", {"warm_start": True, "episode_jobs": 20}, "request", "request"),
        ("queuegym/Preemptive-v0", {}, "work", "remaining_work"),
    ],
)
def test_slots_match_the_observation(env_id, options, feature, field):
    env = gym.make(env_id, workload=make_problem(env_id), window=2, **options).unwrapped
    for observation, _ in iterate_steps(env):
        slots, features = env.get_state().slots, env.layout.view(observation)["jobs"]
        expected = [scale_logarithmically(value) for value in slots[field].tolist()]
        assert features[feature][features["present"] > 0].tolist() == pytest.approx(expected)


def test_mapping_action_queues_the_task_in_its_slot():
    env, rng = queuegym.MappingEnv(mapping.make_problem(0), window=2), np.random.default_rng(0)
    env.reset(seed=0)
    checked_count, terminated = 0, False
    while not terminated:
        action, state = sample_actions(env.action_masks(), rng), env.get_state()
        verb, slot, machine = env.layout.describe(action)
        terminated = env.step(action)[2]
        if verb == "map" and (next_state := env.get_state()).time == state.time:
            (task,) = next_state.reserved[next_state.reserved["job_id"] == state.slots["job_id"][slot]]
            assert (task["machine"], task["queue_index"]) == (machine, np.sum(state.reserved["machine"] == machine))
            assert task["etc"].tolist() == mapping.make_problem(0).etc[task["job_id"]].tolist()
            checked_count += 1
    assert checked_count > 5


def test_only_served_preemptive_tasks_have_a_run_time():
    stream = preemptive.make_problem(0)
    finished = record_states(make_env("queuegym/Preemptive-v0", stream))[-1].finished
    run_times = stream.jobs.set_index("job_id")["run"][finished["job_id"]]
    assert set(finished["outcome"]) == {"served", "refused", "lost"}
    assert finished["run"].tolist() == run_times.where(finished["outcome"] == "served", -1).tolist()


@pytest.mark.parametrize(
    ("env_id", "options"), [("queuegym/Cluster-v0", {"warm_start": True}), ("queuegym/Preemptive-v0", {})]
)
def test_string_job_ids_and_user_ids_are_those_of_the_log(env_id, options):
    workload = make_problem(env_id)
    jobs = workload.jobs.assign(job_id=[f"job-{row}" for row in range(len(workload))], user=workload.jobs["cpus"] + 500)
    env = gym.make(env_id, workload=replace(workload, jobs=jobs), split="test", episode_jobs=10, **options).unwrapped
    for state in record_states(env):
        for name in TABLE_NAMES[:-1]:
            table, fields = getattr(state, name), ["user", "submit", "request", "cpus"]
            assert table[fields].tolist() == list(
                map(tuple, jobs.set_index("job_id").loc[table["job_id"], fields].to_numpy())
            )
            assert not table.flags.writeable
    assert len(state.finished) >= 10


def test_negative_job_id_codes_are_not_decoded():
    jobs = np.array([(1,), (-2,)], [("job_id", np.int64)])
    assert public_state.JobIds(pd.Series(["a", "b"])).decode(jobs)["job_id"].tolist() == ["b", -2]


def test_tracker_is_released_with_its_environment():
    gc.collect()
    tracker_count, env = len(public_state._trackers), queuegym.ClusterEnv(cluster.make_problem(0))
    record_states(env)
    record_states(env)
    assert len(public_state._trackers) == tracker_count + 1
    del env
    gc.collect()
    assert len(public_state._trackers) == tracker_count
