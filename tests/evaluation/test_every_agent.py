"""Properties that every registered agent must have."""

import copy

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import queuegym
from queuegym.evaluation.problems import PROBLEM_NAMES, get_problem_spec
from queuegym.evaluation.registry import make_policy

from helpers import record_episode
from problems import get_problem_fixtures

CASES = [
    (problem_spec, name)
    for problem_spec in map(get_problem_spec, PROBLEM_NAMES)
    for name in queuegym.list_agents(problem_spec.name)
]
pytestmark = pytest.mark.parametrize(
    ("problem_spec", "name"), CASES, ids=[f"{problem_spec.name}-{name}" for problem_spec, name in CASES]
)


def make_env(problem_spec, name, problem, **options):
    return problem_spec.make_evaluation_env(problem, **make_policy(name, problem_spec).env_options, **options)


@pytest.mark.parametrize("seed", range(4))
def test_schedule_is_valid_deterministic_and_equal_through_step(problem_spec, name, seed):
    problem = get_problem_fixtures(problem_spec).make_problem(seed)
    result = queuegym.simulate(problem, name, env=problem_spec.name)
    get_problem_fixtures(problem_spec).check_result(problem, result)
    pd.testing.assert_frame_equal(queuegym.simulate(problem, name, env=problem_spec.name).jobs, result.jobs)
    env = make_env(problem_spec, name, problem)
    record_episode(env, queuegym.make_agent(name, env))
    pd.testing.assert_frame_equal(env.result().jobs, result.jobs)


@pytest.mark.parametrize("seed", range(3))
def test_observations_and_actions_do_not_depend_on_hidden_state(problem_spec, name, seed):
    fixtures = get_problem_fixtures(problem_spec)
    problem = fixtures.make_problem(seed)
    env = make_env(problem_spec, name, problem)
    steps = record_episode(env, queuegym.make_agent(name, env))
    if env.result().partly_clairvoyant:
        pytest.skip("the agent is labelled clairvoyant")
    times = sorted({step.time for step in steps})
    cutoff_time = times[len(times) // 2]
    other_env = make_env(problem_spec, name, fixtures.perturb_future(problem, env.result(), cutoff_time))
    other_steps = record_episode(other_env, queuegym.make_agent(name, other_env))
    early_steps, other_early_steps = (
        [step[:4] for step in run if step.time < cutoff_time] for run in (steps, other_steps)
    )
    assert early_steps
    assert early_steps == other_early_steps
    assert not other_env.result().jobs.equals(env.result().jobs)


def test_agent_runs_consecutive_episodes_in_evaluate_policy(problem_spec, name):
    problem = get_problem_fixtures(problem_spec).make_problem(0)
    env = make_env(problem_spec, name, problem)
    agent = queuegym.make_agent(name, env)
    returns, _ = evaluate_policy(agent, Monitor(env), 2, return_episode_rewards=True)
    if name != "random":
        loss = problem_spec.compute_loss(queuegym.simulate(problem, name, env=problem_spec.name).metrics, {})
        assert returns == pytest.approx([-loss, -loss], rel=1e-5, abs=1e-5)
    assert len(returns) == 2


def test_agent_steps_a_vector_env_and_can_be_copied_with_it(problem_spec, name):
    options = make_policy(name, problem_spec).env_options
    envs = gym.make_vec(problem_spec.env_id, 2, workload=get_problem_fixtures(problem_spec).make_problem(0), **options)
    agent = queuegym.make_agent(name, envs)
    observations, _ = envs.reset(seed=0)
    for _ in range(5):
        observations, *_ = envs.step(agent.act(observations))
    copied_envs, copied_agent = copy.deepcopy((envs, agent))
    for _ in range(300):
        actions = agent.act(observations)
        assert envs.action_masks()[[0, 1], actions].all()
        np.testing.assert_equal(copied_agent.act(observations), actions)
        copied_envs.step(actions)
        observations, *_ = envs.step(actions)
