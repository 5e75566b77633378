"""Overlapping calls on one environment raise, and leave its state valid."""

import copy
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest

import queuegym
from queuegym.envs import vector
from queuegym.envs.sb3 import make_sb3_vec_env
from queuegym.evaluation.problems import get_problem_spec
from queuegym.evaluation.registry import make_policy

from problems import cluster, get_problem_fixtures, mapping

ENV_ID = "queuegym/Cluster-v0"


def call_in_thread(function):
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function).result(timeout=120)


def intercept_calls(monkeypatch, owner, name, concurrent_calls):
    """Assert, within each call of `owner.name`, that `concurrent_calls` raise in another thread. Return a call log."""
    original, call_log = getattr(owner, name), []

    def intercept(*args, **kwargs):
        for call in concurrent_calls:
            with pytest.raises(RuntimeError, match="in use by another thread"):
                call_in_thread(call)
        call_log.append(name)
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, intercept)
    return call_log


@pytest.mark.parametrize("env_id", [env_id for env_id in gym.registry if env_id.startswith("queuegym/")])
def test_calls_during_reset_raise(env_id, monkeypatch):
    workload = get_problem_fixtures(get_problem_spec(env_id)).make_problem(0)
    env = gym.make(env_id, workload=workload, render_mode="ansi").unwrapped
    agent = queuegym.make_agent("random", env)
    observation, _ = env.reset(seed=0)
    expected = copy.deepcopy(env)
    calls = [env.reset, lambda: env.step(0), env.result, env.render, env.action_masks, lambda: agent.act(observation)]
    call_log = intercept_calls(monkeypatch, env.simulator, "_reset_episode", [*calls, lambda: copy.deepcopy(env)])
    np.testing.assert_equal(env.reset(), expected.reset())
    assert call_log
    np.testing.assert_equal(call_in_thread(lambda: env.step(0)), expected.step(0))


@pytest.mark.parametrize("make_envs", [gym.make_vec, make_sb3_vec_env])
def test_calls_during_vector_step_raise(make_envs, monkeypatch):
    envs, expected = (make_envs(ENV_ID, 2, workload=cluster.make_problem(0)) for _ in range(2))
    envs.reset()
    expected.reset()
    expected_outcome = expected.step([0, 0])
    calls = [envs.reset, lambda: envs.step([1, 1]), envs.action_masks]
    call_log = intercept_calls(monkeypatch, vector, "run_in_threads", calls)
    np.testing.assert_equal(envs.step([0, 0]), expected_outcome)
    assert call_log


@pytest.mark.parametrize(
    ("problem_name", "agent_name"), [("cluster", "easy"), ("cluster", "random"), ("mapping", "min-min")]
)
def test_calls_during_replay_raise(problem_name, agent_name, monkeypatch):
    problem_spec = get_problem_spec(problem_name)
    env = problem_spec.make_evaluation_env(
        mapping.make_problem(0) if problem_name == "mapping" else cluster.make_problem(0)
    )
    policy = make_policy(agent_name, problem_spec)
    expected = policy.replay(env).metrics
    calls = [env.reset, lambda: env.step(0), lambda: policy.replay(env)]
    if problem_name == "mapping":
        call_log = intercept_calls(monkeypatch, env.simulator.scenario, "reset_episode", calls)
    else:
        call_log = intercept_calls(monkeypatch, env.simulator, "_prepare_sampler", calls)
    assert policy.replay(env).metrics == env.result().metrics == expected
    assert call_log


def test_interrupted_reset_requires_another_reset(monkeypatch):
    env = gym.make(ENV_ID, workload=cluster.make_problem(0)).unwrapped
    env.reset(seed=0)
    expected = copy.deepcopy(env)
    with pytest.raises(queuegym.InputError, match="first_job"):
        env.reset(options={"first_job": -1})
    np.testing.assert_equal(env.step(0), expected.step(0))

    def interrupt(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(env.simulator, "reset_in_kernel", interrupt)
        with pytest.raises(KeyboardInterrupt):
            env.reset()
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    np.testing.assert_equal(call_in_thread(lambda: env.reset(seed=1)), expected.reset(seed=1))


def test_failed_replay_requires_a_reset_and_releases_the_lock():
    env = gym.make(ENV_ID, workload=cluster.make_problem(0)).unwrapped
    expected = env.reset(seed=0)
    with pytest.raises(KeyboardInterrupt), env.simulator.lock_for_replay():
        raise KeyboardInterrupt
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    np.testing.assert_equal(call_in_thread(lambda: env.reset(seed=0)), expected)
