"""`compare(episodes=N)`."""

import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from cli_runner import invoke_command

import queuegym
from queuegym.batch.metrics import breaks_starvation_guard
from queuegym.evaluation.problems import get_problem_spec

from helpers import assert_input_error, make_random_workload, record_episode
from problems import get_problem_fixtures
from user_agents import LastLegal


@pytest.mark.parametrize(
    ("problem_name", "heuristic", "options"),
    [
        ("cluster", "sjf", {}),
        ("cluster", "sjf", {"warm_start": True}),
        ("grid", "sjf", {"load": (0.8, 1.5)}),
        ("select", "f1", {"warm_start": True, "backfill": False}),
        ("preemptive", "edf", {}),
    ],
)
def test_every_agent_runs_the_seeded_episodes(problem_name, heuristic, options, tmp_path):
    problem_spec, options = get_problem_spec(problem_name), {"episode_jobs": 20, **options}
    problem = get_problem_fixtures(problem_spec).make_problem(0)
    agents = {"heuristic": heuristic, "random": "random", "class": LastLegal}
    comparison = queuegym.compare(problem, agents, env=problem_name, episodes=4, **options)
    env, metric = gym.make(problem_spec.env_id, workload=problem, **options), problem_spec.columns[0].metric
    for name, agent in agents.items():
        values = []
        for seed, result in enumerate(comparison.episode_results[name]):
            record_episode(env, queuegym.make_agent(agent, env), seed)
            pd.testing.assert_frame_equal(result.jobs, env.result().jobs)
            values.append(env.result().metrics[metric])
        assert len(set(values)) > 1
        assert comparison.metrics[name][metric] == pytest.approx(np.mean(values))
    queuegym.Report(comparison).save_all(tmp_path)
    assert pd.read_csv(tmp_path / "schedules" / "class.csv")["episode"].unique().tolist() == [0, 1, 2, 3]
    if problem_name == "grid":
        assert len(pd.read_csv(tmp_path / "sites.csv").groupby(["agent", "episode", "site"])) == 3 * 4 * 3


def test_ratio_interval_and_guard_aggregate_the_episodes():
    comparison = queuegym.compare(make_random_workload(0, 300, unit=600), ["easy", "lcfs"], episodes=2, episode_jobs=90)
    easy, lcfs = (comparison.episode_table.loc[name] for name in ("easy", "lcfs"))
    metrics, ratios = comparison.metrics["lcfs"], lcfs["bounded_slowdown"] / easy["bounded_slowdown"]
    assert metrics["ratio"] == pytest.approx(lcfs["bounded_slowdown"].mean() / easy["bounded_slowdown"].mean())
    # A quarter of the resamples of two episodes contain only the first, and a quarter only the second.
    assert [metrics["ratio_low"], metrics["ratio_high"]] == pytest.approx(sorted(ratios))
    assert metrics["max_wait"] == lcfs["max_wait"].max()
    assert breaks_starvation_guard(lcfs["max_wait"].max(), easy["max_wait"].max())
    assert (metrics["starves"], comparison.metrics["easy"]["starves"]) == (True, False)
    assert queuegym.Report(comparison).groups("width").query("agent == 'lcfs'")["jobs"].sum() == 180
    distinct_count = pd.concat([result.jobs["job_id"] for result in comparison.baseline_results]).nunique()
    assert any(f"{distinct_count} of their 180 jobs are distinct" in note for note in comparison.notes)


def test_one_episode_equals_the_default_episode_count():
    workload = make_random_workload(0)
    first, second = (queuegym.compare(workload, ["sjf"], episodes=count, episode_jobs=20) for count in (1, None))
    assert first.metrics == second.metrics


def test_command_outputs_state_the_episodes(tmp_path):
    arguments = "compare", "--agents", "sjf", "--split", "test", "--episodes", 30, "--episode-jobs", 300, "--warm-start"
    table = " ".join(invoke_command(*arguments, "--out", tmp_path).stdout.split())
    for fragment in ("30 episodes of", "paired over episodes", "warm_start=True", "The episodes overlap"):
        assert fragment in table
    assert "of the first episode" in (tmp_path / "report.html").read_text()
    summary, episodes = json.loads((tmp_path / "results.json").read_text()), pd.read_csv(tmp_path / "episodes.csv")
    assert summary["episodes"] == summary["metrics"]["sjf"]["episodes"] == len(episodes) == 30
    assert summary["metrics"]["sjf"]["mean_wait"] == pytest.approx(episodes["mean_wait"].mean())
    assert json.loads(invoke_command(*arguments, "--json").stdout) == summary["metrics"]


@pytest.mark.parametrize(
    ("arguments", "fragment"),
    [
        ("--episodes 0", "episodes must be"),
        ("--episodes 2 --episode-jobs 0", "episode_jobs must be"),
        ("--episodes 2 --episode-jobs 1000000", "must be less than"),
        ("--episodes 2 --env mapping", "does not apply"),
        ("--warm-start --env preemptive", "warm_start"),
        ("--no-backfill --env cluster", "backfill"),
    ],
)
def test_invalid_episode_options_are_rejected(arguments, fragment):
    assert_input_error(invoke_command("compare", "--agents", "random", *arguments.split()), fragment)
