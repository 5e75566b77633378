"""`simulate`, `compare`, `benchmark`, `sweep` and an `env.step` loop give the same metrics for every kind of agent."""

import pickle
import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import queuegym
from queuegym.evaluation.benchmark import BenchmarkTask, compute_leaderboard, group_agents_by_problem
from queuegym.evaluation.problems import PROBLEM_NAMES, get_problem_spec
from queuegym.sweep.payloads import UserCode
from queuegym.sweep.tasks import EvaluationTask

from problems import get_problem_fixtures
from user_agents import ENV_IDS, MODEL_KINDS, TRAINING_OPTIONS, LastLegal, make_model, score_job

HEURISTICS = {"cluster": "easy-saf", "grid": "easy-saf", "mapping": "sufferage", "preemptive": "edf", "select": "f1"}
RULES = {
    "cluster": score_job,
    "grid": score_job,
    "select": score_job,
    "mapping": lambda best, second, completions: best / second,
}
KINDS = ("name", "rule", "class", "bound_class", *MODEL_KINDS)
CASES = [(name, kind) for name in PROBLEM_NAMES for kind in KINDS if kind != "rule" or name in RULES]


def run_episode(env, act):
    (observation, _), terminated = env.reset(seed=0), False
    while not terminated:
        observation, _, terminated, _, _ = env.step(act(observation))
    return env.unwrapped.result().metrics


def make_case(problem_spec, kind, problem, training_problem):
    """Return the agent, and the metrics of a loop that uses neither `bind_agent` nor `simulate`."""
    options = {} if kind in ("name", "rule", "class") else TRAINING_OPTIONS[problem_spec.name]
    full_episode_options = (
        {"episode_jobs": None} if "episode_jobs" in problem_spec.config_class.get_option_names() else {}
    )
    env = gym.make(ENV_IDS[problem_spec.name], workload=problem, **full_episode_options, **options)
    if kind in ("name", "rule"):
        agent = HEURISTICS.get(problem_spec.name, problem_spec.baseline) if kind == "name" else RULES[problem_spec.name]
        return agent, run_episode(env, queuegym.make_agent(agent, env).act)
    if kind in ("class", "bound_class"):
        training_env = gym.make(ENV_IDS[problem_spec.name], workload=training_problem, **options)
        agent = LastLegal if kind == "class" else queuegym.bind_agent(LastLegal, training_env)
        return agent, run_episode(env, LastLegal(env).act)
    model, wrap = make_model(problem_spec.name, kind, training_problem)
    frames = [np.zeros(env.observation_space.shape, np.float32)]

    def act(observation):
        if kind == "normalised":
            observation = model.get_env().normalize_obs(observation)
        if kind == "stacked":
            frames.append(observation)
            observation = np.concatenate(frames[-2:])
        masks = {} if kind == "wrapped" else {"action_masks": env.unwrapped.action_masks()}
        return model.predict(observation, deterministic=True, **masks)[0]

    return model, run_episode(wrap(env), act)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("problem_name", "kind"), CASES)
def test_every_interface_gives_the_metrics_of_a_step_loop(problem_name, kind, seed, tmp_path, monkeypatch):
    problem_spec = get_problem_spec(problem_name)
    problem = get_problem_fixtures(problem_spec).make_problem(seed)
    agent, expected = make_case(problem_spec, kind, problem, get_problem_fixtures(problem_spec).make_problem(seed + 10))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys.modules[__name__], "AGENT_UNDER_TEST", agent, raising=False)
    source = f"from {__name__} import AGENT_UNDER_TEST as agent\n"
    (tmp_path / "mine.py").write_text(source)
    agent_name = agent if kind == "name" else "mine.py:agent"

    baseline_loss = problem_spec.compute_loss(
        queuegym.simulate(problem, problem_spec.baseline, env=problem_name).metrics, {}
    )
    task = BenchmarkTask("task", problem_name, problem_spec.baseline, baseline_loss, (), lambda: problem)
    serialized_agent = agent_name if kind == "name" else UserCode(agent_name, {"mine.py": source.encode()})
    actual = {
        "simulate": queuegym.simulate(problem, agent, env=problem_name).metrics,
        "compare": queuegym.compare(problem, {"mine": agent}, env=problem_name).metrics["mine"],
        "benchmark": compute_leaderboard(task, group_agents_by_problem([agent_name], [task])[problem_name], None)[
            0
        ].loc[agent_name],
        "sweep": EvaluationTask(problem_name, "all", serialized_agent, 0, {}).run(problem_spec, problem),
    }
    if kind not in ("name", "rule", "class", "stacked"):
        env = problem_spec.make_evaluation_env(problem, **TRAINING_OPTIONS[problem_name])
        actual["make_agent"] = run_episode(env, queuegym.make_agent(agent, env).act)
    for interface, metrics in actual.items():
        assert {name: metrics[name] for name in expected} == expected, interface


@pytest.mark.parametrize("problem_name", ["cluster", "grid", "preemptive", "select"])
def test_episode_jobs_selects_the_same_jobs_for_every_agent(problem_name):
    problem_spec = get_problem_spec(problem_name)
    problem = get_problem_fixtures(problem_spec).make_problem(0)
    agents = {"heuristic": HEURISTICS[problem_name], "random": "random", "class": LastLegal}
    comparison = queuegym.compare(problem, agents, env=problem_name, episode_jobs=20)
    env = gym.make(problem_spec.env_id, workload=problem, episode_jobs=20)
    expected = run_episode(env, queuegym.make_agent(agents["heuristic"], env).act)
    job_ids = env.unwrapped.result().jobs["job_id"].tolist()
    assert job_ids[0] > 1
    assert comparison.problem.jobs["job_id"].tolist() == job_ids
    assert all(result.jobs["job_id"].tolist() == job_ids for result in comparison.results.values())
    assert queuegym.simulate(problem, agents["heuristic"], env=problem_name, episode_jobs=20).metrics == expected


def test_presets_apply_to_a_users_agent_and_not_to_heuristics():
    log, env_id = queuegym.generate_workload(600, load=1.2), "queuegym/ClusterAssisted-v0"
    comparison = queuegym.compare(log, {"mine": LastLegal, "random": "random", "fcfs": "fcfs"}, env=env_id)
    for name, agent in (("mine", LastLegal), ("random", "random")):
        assert comparison.results[name].metrics == queuegym.simulate(log, agent, env=env_id).metrics
        assert comparison.results[name].metrics != queuegym.simulate(log, agent).metrics
        if name == "random":
            assert (
                EvaluationTask(env_id, "all", name, 0, {}).run(get_problem_spec(env_id), log)["bounded_slowdown"]
                == (comparison.metrics[name]["bounded_slowdown"])
            )
    assert comparison.results["fcfs"].metrics == queuegym.simulate(log, "fcfs").metrics
    assert comparison.controls == ["random:work_conserving=yes:starvation_limit=24h"]


def test_bound_agent_gets_the_test_split_and_a_random_control():
    log = queuegym.generate_workload(1000)
    training_env = gym.make("queuegym/ClusterAssisted-v0", workload=log, split="train", window=4)
    agent = pickle.loads(pickle.dumps(queuegym.bind_agent(LastLegal, training_env)))
    comparison = queuegym.compare(log, {"mine": agent, "easy": "easy"})
    assert (comparison.problem.part, len(comparison.problem)) == ("test", 300)
    (control,) = comparison.controls
    assert control == "random:window=4:work_conserving=yes:starvation_limit=24h"
    assert comparison.results[control].metrics == queuegym.simulate(log.split("test"), control).metrics
    assert not any("Not a fair test" in note for note in comparison.notes)
    assert any("Not a fair test: mine" in note for note in queuegym.compare(log, {"mine": agent}, split="all").notes)


def test_problem_options_of_a_bound_agent_apply_to_heuristics():
    stream = get_problem_fixtures(get_problem_spec("preemptive")).make_problem(0)
    training_env = gym.make("queuegym/Preemptive-v0", workload=replace(stream, name="training"), checkpoint_cost=3)
    comparison = queuegym.compare(
        stream, {"mine": queuegym.bind_agent(LastLegal, training_env), "edf": "edf"}, split="all"
    )
    assert comparison.results["edf"].metrics == queuegym.simulate(stream, "edf", checkpoint_cost=3).metrics
    assert comparison.results["edf"].metrics != queuegym.simulate(stream, "edf").metrics
