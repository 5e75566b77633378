"""Users' objectives and job features. Every stepped environment has both, so that they share one set of kernels."""

import copy
import gc
import logging
import math
import pickle
from dataclasses import replace

import gymnasium as gym
import numba
import numpy as np
import pytest

import queuegym
from queuegym.envs.function_codec import decode_functions
from queuegym.envs.simulator import TERMINATED
from queuegym.errors import InputError
from queuegym.workloads.forecasts import FORECAST_EVENT_DTYPE
from queuegym.workloads.generator import generate_workload

_BUILT_IN_LOG = generate_workload()[:400]
LOG = replace(_BUILT_IN_LOG, jobs=_BUILT_IN_LOG.jobs.assign(job_id=np.arange(400) + 7000))
FAILING_SUBMIT = float(LOG.jobs["submit"].iloc[9])  # of job 7009
WEIGHTS = {"odd": 3.0}  # Numba cannot compile a function that reads a dict


def get_cost(job):
    return (1 + job.user % 2) * math.sqrt(job.wait) / job.run - job.cpus / 100


def get_python_cost(job):
    return (1 + job.user % 2 * (WEIGHTS["odd"] - 2)) * math.sqrt(job.wait) / job.run - job.cpus / 100


def get_size(job):
    return 1 / job.cpus


def get_python_urgency(job):
    return job.wait / (job.wait + WEIGHTS["odd"])


def compute_expected_cost(jobs):
    wait, run = jobs["start"] - jobs["submit"], jobs["end"] - jobs["start"]
    return ((1 + jobs["user"] % 2) * np.sqrt(wait) / run - jobs["cpus"] / 100).mean()


def make_env(env_class=queuegym.ClusterEnv, workload=LOG, **options):
    defaults = {"objective": get_cost, "job_features": [get_size, get_python_urgency], "episode_jobs": 60}
    return env_class(workload=workload, **defaults | options)


def run_episode(env, step_limit=100_000):
    """Take random legal actions, and return the observations and the rewards."""
    rng, observations, rewards = np.random.default_rng(0), [], []
    for _ in range(step_limit):
        observation, reward, terminated, _, _ = env.step(rng.choice(np.flatnonzero(env.action_masks())))
        observations.append(observation)
        rewards.append(reward)
        if terminated:
            break
    return np.array(observations), np.array(rewards)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"objective": get_python_cost},
        {"warm_start": True},
        {"workload": lambda rng: LOG[: int(rng.integers(20, 90))], "episode_jobs": None, "load": (1.0, 2.0)},
        {"env_class": queuegym.GridEnv, "workload": None},
    ],
)
def test_rewards_sum_to_the_negated_mean_objective(options):
    env = make_env(**options)
    for seed in range(2):
        env.reset(seed=seed)
        total_reward, result = run_episode(env)[1].sum(), env.result()
        assert -total_reward == pytest.approx(compute_expected_cost(result.jobs))
        assert -total_reward == pytest.approx(result.metrics["objective"])


def test_linear_objective_matches_the_rewards_and_features_of_the_named_objective():
    custom_env, named_env = make_env(objective=lambda job: job.wait), make_env(objective="mean_wait", job_features=[])
    for env in (custom_env, named_env):
        env.reset(seed=1)
    (observations, rewards), (named_observations, named_rewards) = run_episode(custom_env), run_episode(named_env)
    assert rewards == pytest.approx(named_rewards, abs=1e-6)
    view, named_view = custom_env.layout.view(observations), named_env.layout.view(named_observations)
    for name in named_env.layout.job_features:
        assert np.array_equal(view["jobs"][name], named_view["jobs"][name])
    assert all(np.array_equal(view[group], named_view[group]) for group in ("placements", "sites", "global"))
    assert "objective" not in named_env.result().metrics


def test_features_describe_waiting_jobs_and_are_zero_in_other_slots():
    env = make_env(episode_jobs=None, workload=LOG[:60])
    first_job, events = LOG.jobs.iloc[0], np.zeros(1, FORECAST_EVENT_DTYPE)
    for name in ("user", "cpus", "request"):
        events[name] = first_job[name]
    events["submit"] = events["expires"] = LOG.jobs["submit"].iloc[50]
    events["probability"] = 0.5
    env.simulator.set_forecast_events(events)
    env.reset(seed=0)
    jobs = env.layout.view(run_episode(env)[0])["jobs"]
    is_waiting = jobs["present"] == 1
    assert {0, 0.5, 1} == set(jobs["present"].ravel())
    assert jobs["get_size"][is_waiting] == pytest.approx(1 / (jobs["width"][is_waiting] * LOG.cpus))
    assert np.array_equal(jobs["get_python_urgency"] > 0, jobs["wait"] > 0)
    assert not jobs["get_size"][~is_waiting].any()


def test_hidden_run_times_do_not_change_features():
    observations = []
    for factor in (100, 200):
        jobs = LOG.jobs.assign(request=10**8, run=factor * 10**5)
        env = make_env(workload=replace(LOG, jobs=jobs), episode_jobs=None)
        env.reset(seed=0)
        observations.append(run_episode(env, 40)[0])
    assert np.array_equal(*observations)


def test_feature_names_are_unique_and_determine_option_conflicts():
    def wait(job):
        return 0.0

    config = queuegym.ClusterEnv.simulator_class.config_class(job_features=[wait, lambda job: 0, lambda job: 1])
    assert [feature.name for feature in config.job_features] == ["wait_2", "lambda", "lambda_2"]
    assert not config.find_conflicting_options({"job_features": [wait, lambda job: 0.5, lambda job: 0.5]})
    assert config.find_conflicting_options({"job_features": [wait]}) == ["job_features"]


def test_copies_and_pickles_continue_the_episode():
    env = make_env(objective=lambda job: job.wait * WEIGHTS["odd"])
    env.reset(seed=2)
    run_episode(env, 20)
    copied_envs = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = run_episode(env)
    addresses = [instance.simulator.episodes.reward_state["function"].item() for instance in (env, *copied_envs)]
    assert addresses[0] == addresses[1] != addresses[2]
    del env
    gc.collect()
    for copied_env in copied_envs:
        assert all(map(np.array_equal, run_episode(copied_env), expected, strict=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": lambda job: 1 / (job.submit - FAILING_SUBMIT)}, "objective lambda failed for job 7009.*ZeroDiv"),
        ({"objective": lambda job: math.inf if job.submit == FAILING_SUBMIT else WEIGHTS["odd"]}, "inf for job 7009"),
        (
            {"job_features": [get_size, lambda job: 2 * (job.submit == FAILING_SUBMIT)]},
            "lambda returned 2.0 for job 7009",
        ),
        ({"job_features": [lambda job: math.nan * WEIGHTS["odd"]]}, r"returned nan for job 7005.*\[0, 1\]"),
        ({"job_features": [lambda job: job.run]}, "failed for job 7005.*run time of a waiting job is hidden"),
    ],
)
def test_invalid_value_names_the_function_and_the_job_and_requires_a_reset(options, message):
    env = copy.deepcopy(make_env(**options))
    with pytest.raises(InputError, match=message):  # noqa: PT012
        env.reset(options={"first_job": 5})
        run_episode(env)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    if "objective" in options:
        with pytest.raises(InputError, match=message):
            queuegym.simulate(LOG, "easy", **options)


def test_vector_env_matches_the_single_env_and_reports_errors_from_worker_threads(monkeypatch):
    monkeypatch.setattr("queuegym.envs.threads.MIN_ENVS_PER_THREAD", 1)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)
    envs = make_env(lambda **options: gym.make_vec("queuegym/Cluster-v0", 2, **options), episode_jobs=10)
    env, terminated = make_env(episode_jobs=10), False
    envs.reset(seed=3), env.reset(seed=4)
    for _ in range(80):
        actions = envs.action_masks().argmax(axis=1)
        observations, rewards, *_ = envs.step(actions)
        observation, reward, terminated = (env.reset()[0], 0, False) if terminated else env.step(actions[1])[:3]
        assert np.array_equal(observations[1], observation)
        assert rewards[1] == reward
    monkeypatch.delitem(WEIGHTS, "odd")
    # Terminate environment 0 and empty its page, so that only the worker thread fails.
    envs.simulator.episodes.progress["status"][0] = TERMINATED
    envs.simulator.episodes.page.jobs[0] = -1
    with pytest.raises(InputError, match=r"get_python_urgency failed for job 7\d\d\d.*KeyError"):  # noqa: PT012
        for _ in range(3):
            envs.step(envs.action_masks().argmax(axis=1))


def test_compare_ranks_by_the_objective_with_one_notice(caplog):
    def reward_waiting(job):
        return -job.wait * WEIGHTS["odd"]

    with caplog.at_level(logging.INFO, "queuegym"):
        comparison = queuegym.compare(LOG, ["easy", "fcfs"], objective=reward_waiting)
    assert caplog.text.count("cannot compile reward_waiting") == (not numba.config.DISABLE_JIT)
    table = comparison.table.loc[["easy", "fcfs"]]
    assert table["objective"].to_numpy() == pytest.approx(-3 * table["mean_wait"].to_numpy())
    assert comparison.ranks["fcfs"] == 1


def test_annotation_that_only_type_checkers_resolve_is_ignored(caplog):
    def get_wait(job: UndefinedJob) -> float:  # noqa: F821
        return job.wait

    with caplog.at_level(logging.INFO, "queuegym"):
        metrics = queuegym.simulate(LOG, "easy", objective=get_wait).metrics
    assert metrics["objective"] == pytest.approx(metrics["mean_wait"])
    assert "cannot compile" not in caplog.text


@pytest.mark.parametrize("predicate", [lambda job: job.cpus == 1, lambda job: float(job.cpus == 1)])
def test_predicate_is_compiled(predicate, caplog):
    with caplog.at_level(logging.INFO, "queuegym"):
        metrics = queuegym.simulate(LOG, "easy", objective=predicate, job_features=[predicate]).metrics
    assert metrics["objective"] == pytest.approx((LOG.jobs["cpus"] == 1).mean())
    assert "cannot compile" not in caplog.text


def test_changed_closure_variable_is_compiled_again():
    def get_constant(job):
        return constant

    for constant in (1.0, 2.0):
        assert queuegym.simulate(LOG, "easy", objective=get_constant).metrics["objective"] == pytest.approx(constant)


@pytest.mark.parametrize(
    ("env_id", "options", "message"),
    [
        ("Cluster-v0", {"job_features": get_size}, "must be a list of functions"),
        ("Cluster-v0", {"objective": [get_cost]}, "must be a name, a mapping"),
        ("Cluster-v0", {"objective": lambda: 0}, "must take one argument"),
        ("Cluster-v0", decode_functions({"job_features": [{"function": "mine"}]}), "mine.*Pass job_features"),
        ("Mapping-v0", {"objective": get_cost}, "does not accept a function"),
        ("Preemptive-v0", {"objective": get_cost}, "does not accept a function"),
    ],
)
def test_invalid_option_is_rejected(env_id, options, message):
    with pytest.raises(InputError, match=message):
        gym.make(f"queuegym/{env_id}", **options)
