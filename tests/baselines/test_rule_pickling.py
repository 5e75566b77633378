"""Agents made from scoring functions can be pickled and deep-copied in the middle of an episode."""

import copy
import pickle
import sys
from pathlib import Path
from types import ModuleType

import pandas as pd
import pytest

import queuegym
from queuegym.evaluation.problems import get_problem_spec

from helpers import run_python
from problems import get_problem_fixtures

RULES = {
    "batch, static": ("cluster", lambda job: job.request * job.cpus),
    "batch, dynamic": ("cluster", lambda job: job.request - job.wait),
    "batch, Python": ("cluster", lambda job: pd.Series([job.request, job.wait]).max()),
    "mapping": ("mapping", lambda best, second, times: best - second),
    "mapping, Python": ("mapping", lambda best, second, times: best - pd.Series(times).min() / 2),
}


def start_episode(problem_name, rule):
    """Return the environment, the agent and the observation after 20 steps."""
    problem_spec = get_problem_spec(problem_name)
    env = problem_spec.make_evaluation_env(get_problem_fixtures(problem_spec).make_problem(0))
    agent, (observation, _) = queuegym.make_agent(rule, env), env.reset(seed=0)
    for _ in range(20):
        observation, _, terminated, _, _ = env.step(agent.act(observation))
    assert not terminated
    return env, agent, observation


def finish_episode(env, agent, observation):
    terminated = False
    while not terminated:
        observation, _, terminated, _, _ = env.step(agent.act(observation))
    return env.unwrapped.result().jobs["start"].tolist()


@pytest.fixture(scope="module")
def episodes():
    """For each rule, return a deep copy and a pickle from the middle of an episode, and that episode's start times."""
    states = {name: start_episode(*arguments) for name, arguments in RULES.items()}
    return {name: (copy.deepcopy(state), pickle.dumps(state), finish_episode(*state)) for name, state in states.items()}


@pytest.mark.parametrize("name", RULES)
def test_deep_copy_finishes_the_episode_identically(episodes, name):
    state, _, expected = episodes[name]
    assert finish_episode(*state) == expected


def test_pickle_finishes_the_episode_identically_in_a_new_process(episodes, tmp_path, monkeypatch):
    rule_module = ModuleType("unimportable_rules")  # as after loading `rules.py:score` by path
    rule_module.__file__ = str(tmp_path / "rules.py")
    monkeypatch.setitem(sys.modules, rule_module.__name__, rule_module)
    exec("SIGN = -1\ndef score(job): return SIGN * job.request", vars(rule_module))
    state = start_episode("cluster", rule_module.score)
    cases = [*(case[1:] for case in episodes.values()), (pickle.dumps(state), finish_episode(*state))]
    (tmp_path / "states").write_bytes(pickle.dumps([pickled for pickled, _ in cases]))
    program = (
        "import pickle, sys\nfrom baselines.test_rule_pickling import finish_episode\n"
        "print([finish_episode(*pickle.loads(state)) for state in pickle.load(open(sys.argv[1], 'rb'))])"
    )
    process = run_python("-c", program, tmp_path / "states", cwd=Path(__file__).parents[1])
    assert process.stdout.strip() == str([expected for _, expected in cases]), process.stderr
