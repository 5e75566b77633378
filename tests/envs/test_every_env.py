"""Tests that run on every registered environment."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common.env_checker import check_env as check_sb3_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

import queuegym
from queuegym.evaluation.problems import get_problem_spec

from helpers import record_episode
from problems import get_problem_fixtures

pytestmark = pytest.mark.parametrize("env_id", [name for name in gym.registry if name.startswith("queuegym/")])


def make_small_problem(env_id, seed=0):
    return get_problem_fixtures(get_problem_spec(env_id)).make_problem(seed)


def sample_legal_actions(masks, rng):
    return (rng.random(masks.shape) + masks).argmax(axis=-1)


def test_env_checkers_pass_without_warnings(env_id):
    check_env(gym.make(env_id).unwrapped)
    check_sb3_env(gym.make(env_id))


def test_spec_round_trips_through_json(env_id):
    assert gym.envs.registration.EnvSpec.from_json(gym.make(env_id).spec.to_json()).id == env_id


def test_sb3_make_vec_env_accepts_the_env_id(env_id):
    assert make_vec_env(env_id, 2).reset().shape[0] == 2


@pytest.mark.parametrize("seed", range(10))
def test_random_agent_gives_valid_schedule_and_rewards_sum_to_objective(env_id, seed):
    problem_spec, problem = get_problem_spec(env_id), make_small_problem(env_id, seed)
    env = problem_spec.make_evaluation_env(problem, **gym.spec(env_id).kwargs)
    steps = record_episode(env, queuegym.make_agent(f"random:seed={seed}", env))
    get_problem_fixtures(problem_spec).check_result(problem, env.result())
    assert -sum(step.reward for step in steps) == pytest.approx(problem_spec.compute_loss(env.result().metrics, {}))
    assert all(np.frombuffer(step.observation, np.float32) in env.observation_space for step in steps)


def test_episode_terminates_with_a_constant_action(env_id):
    problem_spec, problem = get_problem_spec(env_id), make_small_problem(env_id)
    env = problem_spec.make_evaluation_env(problem, **gym.spec(env_id).kwargs)
    for action in np.linspace(0, env.action_space.n - 1, 12).astype(int):
        env.reset(seed=0)
        masked_count, terminated = 0, False
        for _ in range(100_000):
            masked_count += not env.action_masks()[action]
            _, _, terminated, _, info = env.step(action)
            if terminated:
                break
        assert terminated
        assert info["masked_actions"] == masked_count
        get_problem_fixtures(problem_spec).check_result(problem, env.result())


@pytest.mark.parametrize("copy_env", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copied_env_is_independent_and_deterministic(env_id, copy_env):
    env, rng = gym.make(env_id, workload=make_small_problem(env_id)), np.random.default_rng(0)
    env.reset(seed=1)
    for _ in range(10):
        env.step(sample_legal_actions(env.unwrapped.action_masks(), rng))
    copied_env, transitions, terminated = copy_env(env), [], False
    while not terminated:
        action = sample_legal_actions(env.unwrapped.action_masks(), rng)
        transitions.append((action, env.step(action)))
        terminated = transitions[-1][1][2]
    for action, outcome in transitions:
        np.testing.assert_equal(copied_env.step(action), outcome)
    np.testing.assert_equal(copied_env.reset(), env.reset())


def test_invalid_actions_and_call_order_raise(env_id):
    env = gym.make(env_id, workload=make_small_problem(env_id))
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    env.reset(seed=0)
    for action in (-1, env.action_space.n, 2**70):
        with pytest.raises(ValueError, match=rf"^action must be in \[0, {env.action_space.n}\), got {action}\.$"):
            env.step(action)
    with pytest.raises(RuntimeError, match="no result yet"):
        env.unwrapped.result()
    envs = gym.make_vec(env_id, 2, workload=make_small_problem(env_id))
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([0, 0])
    envs.reset(seed=0)
    for actions in ([0], [0, -1], [0, env.action_space.n]):
        with pytest.raises(ValueError, match="actions must be 2 integers"):
            envs.step(actions)


@pytest.mark.parametrize("max_episode_steps", [None, 25])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_vector_env_matches_sync_vector_env(env_id, mode, max_episode_steps):
    options = {"workload": make_small_problem(env_id), "max_episode_steps": max_episode_steps}
    native = gym.make_vec(env_id, 3, autoreset_mode=mode, **options)
    reference = SyncVectorEnv([lambda: gym.make(env_id, **options)] * 3, autoreset_mode=mode)
    np.testing.assert_equal(native.reset(seed=5), reference.reset(seed=5))
    rng, episode_count = np.random.default_rng(0), 0
    while episode_count < 6:
        np.testing.assert_equal(native.action_masks(), reference.call("action_masks"))
        actions = sample_legal_actions(native.action_masks(), rng)
        actual, expected = native.step(actions), reference.step(actions)
        for outcome in (actual, expected):
            outcome[4]["final_obs"] = list(outcome[4].get("final_obs", []))
        np.testing.assert_equal(actual, expected)
        ended = actual[2] | actual[3]
        episode_count += ended.sum()
        if mode is AutoresetMode.DISABLED and ended.any():
            observations = [envs.reset(options={"reset_mask": ended})[0] for envs in (native, reference)]
            np.testing.assert_equal(*observations)


def test_sb3_vec_env_matches_dummy_vec_env(env_id):
    native = queuegym.make_sb3_vec_env(env_id, 3, workload=make_small_problem(env_id))
    reference = DummyVecEnv([lambda: Monitor(gym.make(env_id, workload=make_small_problem(env_id)))] * 3)
    assert native.seed(5) == reference.seed(5)
    np.testing.assert_equal(native.reset(), reference.reset())
    assert native.has_attr("action_masks")
    assert not native.has_attr("no_such_thing")
    rng, episode_count = np.random.default_rng(0), 0
    while episode_count < 6:
        np.testing.assert_equal(native.env_method("action_masks"), reference.env_method("action_masks"))
        actions = sample_legal_actions(native.action_masks(), rng)
        actual, expected = native.step(actions), reference.step(actions)
        for actual_info, expected_info in zip(actual[3], expected[3], strict=True):
            if "episode" in expected_info:
                actual_episode, expected_episode = actual_info.pop("episode"), expected_info.pop("episode")
                assert actual_episode["l"] == expected_episode["l"]
                assert actual_episode["r"] == pytest.approx(expected_episode["r"], abs=1e-5)
        np.testing.assert_equal(actual, expected)
        episode_count += actual[2].sum()
