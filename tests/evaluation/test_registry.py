"""Agent names, their options, and users' scoring functions."""

import json
from fractions import Fraction

import pytest

import queuegym
from queuegym import InputError
from queuegym.evaluation import registry

from helpers import (
    assert_input_error,
    make_evaluation_env,
    make_random_workload,
    record_episode,
    run_command,
    simulate_start_times,
)

LOG = make_random_workload(0)


def score_area(job):
    """Smallest area first."""
    return job.request * job.cpus


def score_wfp3(job):
    return -((job.wait / job.request) ** 3) * job.cpus


def score_area_in_python(job):
    return Fraction(job.request) * Fraction(job.cpus)


@pytest.fixture(autouse=True)
def clear_registrations():
    yield
    registry._registered.clear()


@pytest.mark.parametrize(
    ("rule", "equivalent_agent", "compiles"),
    [
        (score_area, "easy-saf", True),
        (score_wfp3, "easy-wfp3", True),
        (lambda job: job.user_usage, "easy-fairshare", True),
        (score_area_in_python, "easy-saf", False),
    ],
)
def test_scoring_function_orders_easy_backfilling(rule, equivalent_agent, compiles, caplog):
    caplog.set_level("INFO", "queuegym")
    env = make_evaluation_env(LOG, window=3)
    agent = queuegym.make_agent(rule, env)
    record_episode(env, agent)
    assert (
        env.unwrapped.result().jobs["start"].tolist()
        == simulate_start_times(LOG, agent)
        == simulate_start_times(LOG, equivalent_agent)
    )
    assert ("plain Python" not in caplog.text) == compiles


def test_rule_receives_the_logs_user_ids():
    log = queuegym.load_workload(LOG.jobs.assign(user=LOG.jobs["cpus"] * 1000), LOG.cpus)
    assert simulate_start_times(log, lambda job: job.request * job.user / 1000) == simulate_start_times(log, "easy-saf")


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda job: job.run, "A job has: submit, request"),
        (lambda job: 1 / (job.cpus - job.cpus), "divided by zero"),
        (lambda job: None, "TypeError"),
        (lambda job, now: 0, "one argument"),
    ],
)
def test_failing_rule_raises(rule, message):
    with pytest.raises(InputError, match=message):
        queuegym.simulate(LOG, rule)


def test_rules_and_classes_can_be_registered():
    class FirstLegalAgent:
        def __init__(self, env):
            self.masks = env.unwrapped.action_masks

        def act(self, observation):
            return self.masks().argmax()

    queuegym.register_agent("my-area", score_area)
    queuegym.register_agent("first", FirstLegalAgent)
    assert simulate_start_times(LOG, "my-area:limit=1min") == simulate_start_times(LOG, "easy-saf:limit=60")
    assert simulate_start_times(LOG, "first") == simulate_start_times(LOG, FirstLegalAgent)
    assert queuegym.list_agents("queuegym/Cluster-v0")[-2].description == "Smallest area first."
    with pytest.raises(InputError, match="cannot be registered"):
        queuegym.register_agent("EASY", score_area)


@pytest.mark.parametrize("name", ["EASY-SAF:Limit=1min", "easy_saf: limit = 60s", "easy-saf:limit=1m,"])
def test_name_parsing_ignores_case_spaces_and_separators(name):
    assert (
        simulate_start_times(LOG, name)
        == simulate_start_times(LOG, "easy-saf:limit=60")
        != simulate_start_times(LOG, "easy-saf")
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tabu:draw=5", "Did you mean 'draws'. Choose from: draws, seed"),
        ("tabu:draws=many", "draws must be an integer"),
        ("tabu:draws=-1", "draws must be an integer"),
        ("tabu:draws", "as in tabu:draws=100"),
        ("tabu:draws=1:draws=2", "one value"),
        ("easy-saf:limit=2 fortnights", "limit must be a duration"),
        ("conservativ", "Did you mean 'conservative'"),
        ("x" * 5000, "Unknown agent"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_name_or_option_error_gives_the_valid_form(name, message):
    with pytest.raises(InputError, match=message):
        queuegym.simulate(LOG, name)


def test_command_loads_a_rule_from_a_file(tmp_path):
    (tmp_path / "my_rules.py").write_text("def shortest_area(job):\n    return job.request * job.cpus\n")
    agents = "easy-saf:limit=9h,my_rules.py:shortest_area:limit=9h,tabu:draws=5,seed=2"
    metrics = json.loads(run_command("compare", "--agents", agents, "--json", cwd=tmp_path).stdout)
    built_in, custom, _ = metrics.values()
    assert custom == built_in
    assert list(metrics)[2] == "tabu:draws=5,seed=2"
    assert_input_error(run_command("compare", "--agents", "my_rules.py:area", cwd=tmp_path), "It has: shortest_area")


def test_agents_command_lists_each_agent_with_its_options():
    entries_by_name = {
        entry["name"]: entry for entry in json.loads(run_command("agents", "--env", "cluster", "--json").stdout)
    }
    assert list(entries_by_name) == queuegym.list_agents("queuegym/Cluster-v0")
    assert (entries_by_name["tabu"]["env"], entries_by_name["tabu"]["options"]["draws"]) == (
        "queuegym/Cluster-v0",
        "100",
    )
    assert all(entry["description"] for entry in entries_by_name.values())
    assert "limit=24h" in run_command("agents").stdout
