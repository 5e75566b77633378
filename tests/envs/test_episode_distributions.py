"""Lists of workloads, workload functions, load ranges, warm starts, and resets inside the kernel."""

import copy
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import queuegym
from queuegym import ClusterEnv, GridEnv, InputError, simulate
from queuegym.jit import Kernel
from queuegym.jit.numpy_generator import draw_index, get_generator_handle

from helpers import make_random_workload, make_workload, record_episode
from problems import grid

SMALL_LOG, LARGE_LOG = (
    make_random_workload(0, job_count=90, cpus=8, unit=60),
    make_random_workload(1, job_count=150, cpus=20, unit=60),
)


def run_episode(env, agent="easy", **reset_arguments):
    """Return the result and the sum of the rewards."""
    act = queuegym.make_agent(agent, env).act
    (observation, _), terminated, total_reward = env.reset(**reset_arguments), False, 0.0
    while not terminated:
        observation, reward, terminated, _, _ = env.step(act(observation))
        total_reward += reward
    return env.result(), total_reward


def generate_workload(rng):
    return make_random_workload(
        int(rng.integers(1000)), job_count=int(rng.integers(5, 80)), cpus=int(rng.integers(4, 30))
    )


@pytest.mark.parametrize("bit_generator", [np.random.PCG64, np.random.MT19937])
def test_kernel_draws_equal_those_of_the_generator(bit_generator):
    kernel, expected, actual = Kernel(draw_index), *(np.random.Generator(bit_generator(3)) for _ in range(2))
    for count in [1, 2, 19_000, 2**31 - 1, 3 * 2**29] * 40:
        assert kernel(get_generator_handle(actual), count) == expected.integers(count)
    assert actual.random() == expected.random()


@pytest.mark.parametrize(
    "options",
    [
        {"workload": [SMALL_LOG, LARGE_LOG]},
        {"workload": [SMALL_LOG, LARGE_LOG], "episode_jobs": 30, "load": (0.5, 2)},
        {"workload": generate_workload},
    ],
)
def test_each_episode_equals_a_replay_of_its_own_workload(options):
    env, cpu_counts = ClusterEnv(**options), set()
    for seed in range(10):
        result, total_reward = run_episode(env, seed=seed)
        pd.testing.assert_frame_equal(result.jobs, simulate(result.workload, "easy").jobs)
        assert total_reward == pytest.approx(-result.metrics["bounded_slowdown"])
        cpu_counts.add(result.workload.cpus)
    assert len(cpu_counts) >= 2


def test_observation_from_a_workload_list_matches_a_single_workload_env():
    mixed_env = ClusterEnv([SMALL_LOG, LARGE_LOG], episode_jobs=30)
    for seed in range(6):
        observation, _ = mixed_env.reset(seed=seed, options={"first_job": 50})
        workload = mixed_env.simulator.get_scenario(0).workload
        single_env = ClusterEnv(workload, episode_jobs=30)
        np.testing.assert_equal(observation, single_env.reset(options={"first_job": 50})[0])


def test_grids_in_a_list_keep_their_own_sites():
    first_grid = grid.make_problem(0)
    second_grid = replace(
        first_grid, sites=tuple(replace(site, speed=2, timezone="Asia/Tokyo") for site in first_grid.sites)
    )
    env, costs = GridEnv([first_grid, second_grid], objective="cost"), set()
    for seed in range(6):
        result, total_reward = run_episode(env, seed=seed)
        assert -total_reward == pytest.approx(result.metrics["cost"])
        assert result.metrics == simulate(result.workload, "easy").metrics
        costs.add(result.metrics["cost"])
    assert len(costs) == 2


def test_load_is_sampled_per_episode_and_set_load_applies_at_the_next_reset():
    env = ClusterEnv(LARGE_LOG, episode_jobs=40, load=(0.5, 0.9))
    loads = [run_episode(env, seed=seed)[0].workload.load_factor for seed in range(8)]
    assert len(set(loads)) == 8
    assert 0.5 <= min(loads) < max(loads) <= 0.9

    env = ClusterEnv(LARGE_LOG, episode_jobs=40, split="test")
    env.reset(seed=0)
    unchanged_env = copy.deepcopy(env)
    env.set_load(1.5)
    terminated = False
    while not terminated:
        action = env.action_masks().argmax()
        np.testing.assert_equal(step := env.step(action), unchanged_env.step(action))
        terminated = step[2]
    assert env.result().workload.load_factor == 1
    scaled_env = ClusterEnv(LARGE_LOG.scale_load(1.5), episode_jobs=40, split="test")
    assert record_episode(env, queuegym.make_agent("easy", env)) == record_episode(
        scaled_env, queuegym.make_agent("easy", scaled_env)
    )


@pytest.mark.parametrize("autoreset_mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize(
    "options",
    [
        {"workload": [SMALL_LOG, LARGE_LOG], "load": (0.8, 1.2)},
        {"workload": [SMALL_LOG, LARGE_LOG], "load": (1, 2), "warm_start": True, "starvation_limit": 60},
        {"workload": generate_workload},
    ],
)
def test_vector_env_equals_separate_envs(options, autoreset_mode):
    native = gym.make_vec("queuegym/Cluster-v0", 3, episode_jobs=12, autoreset_mode=autoreset_mode, **options)
    expected = gym.vector.SyncVectorEnv(
        [lambda: ClusterEnv(episode_jobs=12, **options)] * 3, autoreset_mode=autoreset_mode
    )
    np.testing.assert_equal(native.reset(seed=4), expected.reset(seed=4))
    episode_count = 0
    for step in range(1500):
        if step == 1000:
            native.set_load((2, 3))
            expected.call("set_load", (2, 3))
        actions = native.action_masks().argmax(axis=1)
        np.testing.assert_equal((outputs := native.step(actions))[:4], expected.step(actions)[:4])
        episode_count += outputs[2].sum()
    assert episode_count > 10


@pytest.mark.parametrize("env_id", ["queuegym/Cluster-v0", "queuegym/Grid-v0", "queuegym/Preemptive-v0"])
def test_autoreset_does_not_call_the_python_reset(env_id, monkeypatch):
    envs = gym.make_vec(env_id, 4, episode_jobs=3)
    envs.reset(seed=0)
    monkeypatch.setattr(envs.simulator, "reset", None)
    assert sum(envs.step(envs.action_masks().argmax(axis=1))[2].sum() for _ in range(60)) > 8


def test_warm_start_matches_worked_example():
    # Job 1 runs from 0 to 100. Job 2 needs all 4 CPUs, so it waits until 100. Job 3 has finished by 50.
    log = make_workload(4, (0, 100, 100, 3), (10, 20, 20, 4), (20, 5, 5, 1), (50, 200, 200, 1))
    env = ClusterEnv(log, episode_jobs=1, warm_start=True, objective="mean_wait")
    result, total_reward = run_episode(env, options={"first_job": 3})
    assert result.jobs[["job_id", "start"]].to_numpy().tolist() == [[2, 100], [4, 120]]
    assert total_reward == pytest.approx(-(90 + 70) / 2)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("env_class", [ClusterEnv, GridEnv])
def test_warm_start_continues_the_full_easy_replay(env_class, seed):
    log = make_random_workload(seed, job_count=120) if env_class is ClusterEnv else grid.make_problem(seed)
    full_replay = simulate(log, "easy").jobs.set_index("job_id")
    env, inherited_count = env_class(log, episode_jobs=20, warm_start=True, objective={"slowdown": 1, "max_wait": 1}), 0
    for first_job in range(0, len(log) - 20, 3):
        result, total_reward = run_episode(env, options={"first_job": first_job})
        jobs, last_arrival = result.jobs.set_index("job_id"), log.jobs["submit"][first_job + 19]
        early_jobs = jobs[jobs["start"] < last_arrival]
        assert early_jobs["start"].tolist() == full_replay["start"][early_jobs.index].tolist()
        assert total_reward == pytest.approx(-result.metrics["slowdown"] - result.metrics["max_wait"])
        queuegym.validate_schedule(result.workload, result.jobs)
        inherited_count += len(jobs) - 20
    assert inherited_count > 0


def test_cost_of_jobs_that_start_during_a_warm_reset_is_not_lost():
    env = ClusterEnv(SMALL_LOG.scale_load(3), episode_jobs=2, warm_start=True, starvation_limit=1, reservation_depth=0)
    for seed in range(10):
        result, total_reward = run_episode(env, "random", seed=seed)
        assert total_reward == pytest.approx(-result.metrics["bounded_slowdown"])


@pytest.mark.parametrize(
    ("env_name", "agent"), [(env, name) for env in ("cluster", "grid") for name in queuegym.list_agents(env)]
)
def test_warm_start_replay_matches_step_for_every_agent(env_name, agent):
    log = make_random_workload(2, job_count=120, unit=600) if env_name == "cluster" else grid.make_problem(0)
    options = {"episode_jobs": 20, "warm_start": True}
    result = simulate(log, agent, env=env_name, **options)
    assert len(result.jobs) > 20
    queuegym.validate_schedule(result.workload, result.jobs)
    env = (ClusterEnv if env_name == "cluster" else GridEnv)(log, **options)
    pd.testing.assert_frame_equal(run_episode(env, agent, seed=0)[0].jobs, result.jobs)


def test_warm_start_does_not_reveal_run_times_of_inherited_jobs():
    # In the log, job 2 ended at 30. In EASY's replay it still waits at 50.
    def get_initial_observation(run_time):
        log = make_workload(4, (0, 100, 100, 3, 1), (10, run_time, 20, 4, 1), (50, 200, 200, 1, 1))
        return ClusterEnv(log, episode_jobs=1, warm_start=True).reset(options={"first_job": 2})[0]

    np.testing.assert_equal(get_initial_observation(20), get_initial_observation(3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workload": []}, "empty list"),
        ({"workload": lambda rng: None}, "<lambda> must return a Workload, got NoneType"),
        ({"workload": [SMALL_LOG, grid.make_problem(0)]}, "same number of sites"),
        ({"load": (2, 1)}, "low <= high"),
        ({"load": 0}, "load must be"),
        ({"warm_start": True, "objective": "makespan"}, "already running"),
    ],
)
def test_invalid_distribution_raises(options, message):
    with pytest.raises(InputError, match=message):
        ClusterEnv(**options)
