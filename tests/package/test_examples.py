"""The fast examples. `make examples` runs the slower ones, and those that need other RL libraries."""

import ast
import re
import runpy
import subprocess
from functools import partial

import numpy as np
import pytest
import torch
from cli_runner import invoke_command

import queuegym

from manual import ROOT

EXAMPLES = ROOT / "examples"
# The functions and classes of each example that are its learner.
LEARNERS = {
    "fairness_reward.py": (),
    "graph_observation.py": (),
    "curriculum.py": (),
    "attention_ppo.py": ("AttentionPolicy", "collect_rollout", "train_policy"),
    "search_agent.py": ("compute_return", "select_action"),
}


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    """Yield a function that runs an example as a script in this process, and returns its variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)

    def run_example(name):
        return runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    yield run_example
    torch.set_num_threads(thread_count)


def train_for_one_update(train, *arguments, minutes, **options):
    return train(*arguments, steps=1, **options)


def test_maskable_ppo_outperforms_random_agent(run_example, capsys):
    run_example("sb3_maskable_ppo.py")  # exits with status 1 otherwise
    assert "Bounded slowdown: learned" in capsys.readouterr().out


@pytest.mark.parametrize("name", LEARNERS)
def test_example_has_at_most_15_lines_beyond_its_learner_and_uses_public_names(name):
    source = (EXAMPLES / name).read_text()
    _, *statements = ast.parse(source).body  # without the docstring
    lines = [
        line
        for node in statements
        if not isinstance(node, ast.Import | ast.ImportFrom) and getattr(node, "name", None) not in LEARNERS[name]
        for line in ast.get_source_segment(source, node).splitlines()
    ]
    assert 0 < sum(bool(line.strip()) for line in lines) <= 15
    assert set(re.findall(r"\bqueuegym\.(\w+)", source)) <= set(queuegym.__all__)


def test_fairness_reward_weights_users_equally_and_ranks_the_agents(run_example, monkeypatch):
    monkeypatch.setattr(queuegym, "generate_workload", partial(queuegym.generate_workload, 1500))
    monkeypatch.setattr(queuegym, "train", partial(train_for_one_update, queuegym.train))
    variables = run_example("fairness_reward.py")
    weights, comparison = variables["user_weights"], variables["comparison"]
    assert (
        np.ptp(variables["workload"].split("fit").jobs.groupby("user")["user"].agg(lambda u: weights[u].sum())) < 1e-6
    )
    jobs = comparison.results["fair"].jobs
    slowdowns = np.maximum(1, (jobs["end"] - jobs["submit"]) / np.maximum(jobs["end"] - jobs["start"], 10))
    assert comparison.table["objective"]["fair"] == pytest.approx((weights[jobs["user"]] * slowdowns).mean())
    assert list(comparison.ranks) == sorted(
        comparison.ranks, key=lambda name: tuple(comparison.table.loc[name, ["starves", "objective"]])
    )


def test_graph_observation_links_the_jobs_of_each_user(run_example):
    env = run_example("graph_observation.py")["env"]
    agent = queuegym.make_agent("easy", env.unwrapped)
    for _ in range(100):
        graph, *_ = env.step(agent.act(np.zeros(1)))
        state = env.unwrapped.get_state()
        _, job_counts = np.unique([*state.slots["user"], *state.running["user"]], return_counts=True)
        assert env.observation_space.contains(graph)
        assert (len(graph.nodes), len(graph.edge_links)) == (job_counts.sum(), (job_counts**2).sum())


def test_curriculum_ends_at_the_highest_load_and_is_evaluated_on_the_test_split(run_example):
    variables = run_example("curriculum.py")
    assert variables["envs"].get_attr("config")[0].load == (0.9, 1.1)
    comparison = variables["comparison"]
    assert comparison.problem.part == "test"
    assert comparison.table["bounded_slowdown"]["curriculum"] < comparison.table["bounded_slowdown"]["easy"]


def test_search_agent_outperforms_random_agent(run_example):
    slowdowns = run_example("search_agent.py")["slowdowns"]
    assert np.mean(slowdowns["search"]) < np.mean(slowdowns["random"])


def test_attention_policy_has_a_leaderboard_row_with_an_interval(run_example, monkeypatch):
    results = []
    monkeypatch.setattr(subprocess, "run", lambda command, check: results.append(invoke_command(*command[3:])))
    run_example("attention_ppo.py")
    assert results[-1].returncode == 0, results[-1].stderr
    row = next(line for line in results[-1].stdout.splitlines() if "runs/attention" in line)
    ratio, low, high = map(float, re.search(r"([\d.]+) \(([\d.]+)\D+([\d.]+)\)", row).groups())
    assert 0 < low < ratio < high
