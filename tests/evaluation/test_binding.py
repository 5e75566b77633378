"""`bind_agent` on the wrappers and vector environments that users train in, and the seeding of users' policies."""

import os
import random
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

import queuegym
from queuegym import InputError, bind_agent, simulate
from queuegym.batch.metrics import breaks_starvation_guard
from queuegym.envs.wrappers import EveryActionLegal
from queuegym.evaluation.problems import get_problem_spec
from queuegym.sweep.cells import build_cells
from queuegym.sweep.payloads import UserCode
from queuegym.sweep.plan import read_plan
from queuegym.sweep.tasks import EvaluationTask

from helpers import make_random_workload, simulate_start_times
from user_agents import LastLegal, make_model

LOG, TRAINING_LOG = make_random_workload(0, unit=600), make_random_workload(1, unit=600)
OPTIONS = {"window": 4, "work_conserving": True}


def make_env(workload=TRAINING_LOG):
    return gym.make("queuegym/Cluster-v0", workload=workload, **OPTIONS)


class HashingPolicy:
    """A policy whose action is a hash of the observation, and is often masked."""

    def act(self, observation):
        return int(np.abs(observation).sum() * 1000) % 4


def run_episode(env, act):
    (observation, _), terminated = env.reset(seed=0), False
    while not terminated:
        observation, _, terminated, _, _ = env.step(act(observation))
    return env.unwrapped.result().jobs["start"].tolist()


def test_gymnasium_normalisation_is_frozen_and_the_training_env_is_unchanged(tmp_path):
    monitor = Monitor(gym.wrappers.TimeLimit(make_env(), 5), str(tmp_path / "monitor.csv"))
    training_env = gym.wrappers.NormalizeObservation(EveryActionLegal(monitor))
    training_env.reset(seed=0)
    for _ in range(4):
        training_env.step(0)
    statistics, count = training_env.obs_rms, training_env.obs_rms.count

    def act(observation):
        return HashingPolicy().act(np.float32((observation - statistics.mean) / np.sqrt(statistics.var + 1e-8)))

    expected = run_episode(EveryActionLegal(make_env(LOG)), act)
    assert simulate_start_times(LOG, bind_agent(HashingPolicy(), training_env)) == expected
    assert expected != run_episode(EveryActionLegal(make_env(LOG)), HashingPolicy().act)
    assert (training_env.obs_rms.count, training_env.update_running_mean, monitor.total_steps) == (count, True, 4)
    training_env.close()


def test_gymnasium_vector_normalisation_is_applied():
    envs = gym.wrappers.vector.NormalizeObservation(
        gym.make_vec("queuegym/Cluster-v0", 3, workload=TRAINING_LOG, **OPTIONS)
    )
    envs.reset(seed=0)
    for _ in range(9):
        envs.step(envs.unwrapped.action_masks().argmax(axis=1))
    agent = bind_agent(HashingPolicy, envs)
    actual = simulate_start_times(LOG, agent)
    envs.update_running_mean = False
    assert actual == run_episode(
        make_env(LOG), lambda observation: HashingPolicy().act(envs.observations(observation[None])[0])
    )


def test_references_to_the_training_env_are_redirected():
    training_env = make_env()
    expected = run_episode(env := make_env(LOG), LastLegal(env).act)
    assert simulate_start_times(LOG, bind_agent(LastLegal(training_env), training_env)) == expected
    with pytest.raises(InputError, match="holds an environment of its own"):
        simulate(LOG, LastLegal(training_env))

    class FirstUnmaskedPolicy:
        def predict(self, observation, action_masks):
            return action_masks.argmax()

    masked_env = ActionMasker(training_env, lambda _: training_env.unwrapped.action_masks())
    expected = run_episode(env, lambda _: env.unwrapped.action_masks().argmax())
    assert simulate_start_times(LOG, bind_agent(FirstUnmaskedPolicy(), masked_env)) == expected


@pytest.mark.filterwarnings("ignore:.*use of fork")  # a spawned worker would import PyTorch again
def test_environments_in_subprocesses_are_bound_or_rejected():
    def make_subprocess_envs(wrapper):
        keywords = {"env_kwargs": {"workload": TRAINING_LOG, **OPTIONS}, "vec_env_kwargs": {"start_method": "fork"}}
        return make_vec_env("queuegym/Cluster-v0", vec_env_cls=SubprocVecEnv, wrapper_class=wrapper, **keywords)

    supported_envs, unsupported_envs = map(make_subprocess_envs, (EveryActionLegal, gym.wrappers.NormalizeObservation))
    try:
        expected = run_episode(EveryActionLegal(make_env(LOG)), HashingPolicy().act)
        assert simulate_start_times(LOG, bind_agent(HashingPolicy, supported_envs)) == expected
        with pytest.raises(InputError, match="NormalizeObservation of this SubprocVecEnv is in another process"):
            bind_agent(HashingPolicy, unsupported_envs)
    finally:
        supported_envs.close()
        unsupported_envs.close()


def test_model_loaded_without_its_statistics_is_rejected(tmp_path):
    model, _ = make_model("cluster", "normalised", TRAINING_LOG)
    model.learn(64)
    model.save(tmp_path / "model")
    model.get_env().save(tmp_path / "statistics")
    loaded_model = MaskablePPO.load(tmp_path / "model", device="cpu")
    with pytest.raises(InputError, match="loaded without their statistics"):
        simulate(LOG, loaded_model, window=3)
    envs = VecNormalize.load(tmp_path / "statistics", model.get_env().venv)
    assert simulate_start_times(LOG, bind_agent(loaded_model, envs)) == simulate_start_times(LOG, model)
    with pytest.raises(InputError, match="window=3"):
        simulate(LOG, model, window=5)


def test_invalid_bind_agent_arguments_raise():
    with pytest.raises(InputError, match="is not an agent"):
        bind_agent(3, make_env())
    with pytest.raises(InputError, match="is not a queuegym environment"):
        bind_agent(LastLegal, gym.make("CartPole-v1"))
    with pytest.raises(InputError, match="different options"):
        bind_agent(LastLegal, gym.vector.SyncVectorEnv([make_env, lambda: gym.make("queuegym/Cluster-v0", window=4)]))
    with pytest.raises(InputError, match="trained for --env cluster, not for mapping"):
        simulate(None, bind_agent(LastLegal, make_env()), env="mapping")


RANDOM_SOURCES = {
    "constructor": "self.rng.random()",
    "numpy": "np.random.random()",
    "random": "random.random()",
    "torch": "torch.rand(1).item()",
    "action space": "self.env.action_space.sample() / self.env.action_space.n",
    "environment": "self.env.unwrapped.np_random.random()",
}


@pytest.mark.parametrize("source", RANDOM_SOURCES)
def test_sweep_seed_determines_every_source_of_randomness(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    code = (
        "import random, numpy as np, torch\nclass Mine:\n"
        "    def __init__(self, env, seed=5):\n        self.env, self.rng = env, np.random.default_rng(seed)\n"
        "    def act(self, observation):\n        legal = self.env.unwrapped.action_masks().nonzero()[0]\n"
        f"        return legal[int({RANDOM_SOURCES[source]} * len(legal))]\n"
    )
    agent, problem_spec = UserCode("mine.py:Mine", {"mine.py": code.encode()}), get_problem_spec("cluster")
    waits = [
        EvaluationTask("cluster", "all", agent, seed, {}).run(problem_spec, LOG)["mean_wait"] for seed in (0, 1, 2, 1)
    ]
    assert len(set(waits)) == 3
    states = random.getstate(), np.random.get_state()[1].tobytes(), torch.get_rng_state().tolist()
    assert waits[1] == waits[3] == simulate(LOG, "mine.py:Mine:seed=1").metrics["mean_wait"]
    assert states == (random.getstate(), np.random.get_state()[1].tobytes(), torch.get_rng_state().tolist())


def test_sweep_uses_the_test_split_for_a_bound_agent_in_a_file(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import gymnasium as gym, queuegym\nclass Policy:\n    def act(self, observation):\n        return 0\n"
        "agent = queuegym.bind_agent(Policy, gym.make('queuegym/Cluster-v0', split='train'))\n"
    )
    (tmp_path / "study.toml").write_text('agents = ["easy", "mine.py:agent"]')
    assert [cell.labels["split"] for cell in build_cells(read_plan(tmp_path / "study.toml"))] == ["test", "test"]


def test_edited_rule_file_and_its_sibling_module_are_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    rule, sibling = tmp_path / "rules.py", tmp_path / "rule_constants.py"
    for own_sign, sibling_sign, equivalent_agent in (("+", "+", "easy-sjf"), ("-", "+", None), ("-", "-", "easy-sjf")):
        rule.write_text(f"from rule_constants import SIGN\ndef score(job):\n    return {own_sign}SIGN * job.request\n")
        sibling.write_text(f"SIGN = {sibling_sign}1\n")
        for path in (rule, sibling):
            os.utime(path, (1e9, 1e9))
        assert simulate_start_times(LOG, f"{rule}:score") == simulate_start_times(
            LOG, equivalent_agent or (lambda job: -job.request)
        )


def test_ranks_follow_the_objective_with_starving_agents_last():
    log = queuegym.generate_workload(3000, load=0.95)
    comparison = queuegym.compare(log, ["random", "fcfs", "easy", "easy-saf", "easy-saf:limit=12h", "easy:limit=none"])
    table = comparison.table.loc[list(comparison.ranks)]
    assert table["starves"].tolist() == sorted(table["starves"])
    assert all(group["bounded_slowdown"].is_monotonic_increasing for _, group in table.groupby("starves"))
    assert table["bounded_slowdown"].idxmin() == "easy-saf"
    assert table.loc["easy-saf", "starves"]
    assert comparison.ranks["easy"] == comparison.ranks["easy:limit=none"]
    max_wait_comparison = queuegym.compare(log, ["easy-saf:limit=12h", "easy", "conservative"], objective="max_wait")
    assert max_wait_comparison.table.loc[list(max_wait_comparison.ranks), "max_wait"].is_monotonic_increasing


@pytest.mark.parametrize(
    ("max_wait", "baseline_max_wait", "expected"),
    [(3600, 0, False), (3601, 0, True), (3601, 1800, True), (8000, 4000, False), (8001, 4000, True)],
)
def test_starvation_guard_allows_twice_the_baseline_max_wait_or_one_hour(max_wait, baseline_max_wait, expected):
    assert breaks_starvation_guard(max_wait, baseline_max_wait) == expected


def test_derived_starvation_limit_satisfies_the_guard_in_every_period():
    log = queuegym.generate_workload()
    hours = int(get_problem_spec("cluster").make_training_data(log, {}).options["starvation_limit"].removesuffix("h"))
    for first_index in range(0, 14_000, 2800):
        period = log[first_index : first_index + 2800]
        max_waits = [simulate(period, name).metrics["max_wait"] for name in (f"easy-saf:limit={hours}h", "easy")]
        assert max_waits[0] <= 2 * max_waits[1]
