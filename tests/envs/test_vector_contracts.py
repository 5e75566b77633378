"""The vector environments against Gymnasium's SyncVectorEnv and Stable-Baselines3's DummyVecEnv of Monitors."""

import copy

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from sb3_contrib import MaskablePPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

import queuegym
from queuegym.agents.ppo import SlotPolicy
from queuegym.evaluation.problems import PROBLEM_NAMES, get_problem_spec

from problems import cluster, grid, mapping, preemptive

NUM_ENVS = 3
ENV_OPTIONS = {
    "queuegym/Cluster-v0": {"workload": cluster.make_problem(0), "episode_jobs": 12},
    "queuegym/ClusterSelect-v0": {"workload": cluster.make_problem(0), "episode_jobs": 12},
    "queuegym/Grid-v0": {"workload": grid.make_problem(0), "episode_jobs": 12},
    "queuegym/Mapping-v0": {"workload": mapping.make_problem(1, task_count=12)},
    "queuegym/Preemptive-v0": {"workload": preemptive.make_problem(0), "episode_jobs": 12},
}


def test_every_problem_is_covered():
    assert ENV_OPTIONS.keys() == {get_problem_spec(name).env_id for name in PROBLEM_NAMES}


@pytest.fixture(params=ENV_OPTIONS)
def env_id(request):
    return request.param


def make_gym_pair(env_id, autoreset_mode=AutoresetMode.NEXT_STEP, **options):
    env_options = ENV_OPTIONS[env_id] | options
    reference = SyncVectorEnv([lambda: gym.make(env_id, **env_options)] * NUM_ENVS, autoreset_mode=autoreset_mode)
    return gym.make_vec(env_id, NUM_ENVS, autoreset_mode=autoreset_mode, **env_options), reference


def make_sb3_pair(env_id, **options):
    env_options = ENV_OPTIONS[env_id] | options
    reference = DummyVecEnv([lambda: Monitor(gym.make(env_id, **env_options))] * NUM_ENVS)
    pair = queuegym.make_sb3_vec_env(env_id, NUM_ENVS, **env_options), reference
    for envs in pair:
        envs.seed(5)
    return pair


def sample_actions(masks, rng):
    return (rng.random(np.shape(masks)) + masks).argmax(axis=-1)


def test_call_and_get_attr_match_sync_vector_env(env_id):
    native, reference = make_gym_pair(env_id, render_mode="ansi", max_episode_steps=1)
    np.testing.assert_equal(native.reset(seed=5), reference.reset(seed=5))
    for name in ("action_masks", "observation_space", "action_space", "layout", "render_mode", "metadata", "render"):
        np.testing.assert_equal(native.get_attr(name), reference.get_attr(name))
    assert native.np_random_seed == reference.np_random_seed == (5, 6, 7)
    assert [rng.random() for rng in native.np_random] == [rng.random() for rng in reference.np_random]
    np.testing.assert_equal(native.call("reset", seed=9), reference.call("reset", seed=9))
    np.testing.assert_equal(native.call("step", 0), reference.call("step", 0))
    with pytest.raises(AttributeError):
        native.get_attr("undefined")


def test_set_attr_matches_sync_vector_env(env_id):
    native, reference = make_gym_pair(env_id)
    for envs in (native, reference):
        envs.set_attr("label", ["a", "b", "c"])
        envs.set_attr("level", 2)
        envs.set_attr("np_random", [np.random.default_rng(seed) for seed in (3, 1, 2)])
        assert envs.get_attr("label") == ("a", "b", "c")
        assert envs.get_attr("level") == (2, 2, 2)
        with pytest.raises(ValueError, match="2"):
            envs.set_attr("label", [1, 2])
    np.testing.assert_equal(copy.deepcopy(native).reset(), reference.reset())
    for name in (*native.config.get_option_names(), "action_space", "action_masks"):
        with pytest.raises(AttributeError, match=f"{name} is fixed"):
            native.set_attr(name, 1)


def test_numpy_seeds_equal_python_seeds(env_id):
    envs, env = make_gym_pair(env_id)[0], gym.make(env_id, **ENV_OPTIONS[env_id])
    expected = envs.reset(seed=254)[0]
    for seed in (np.int64(254), np.uint8(254), np.array(254), np.arange(254, 257), list(np.arange(254, 257))):
        np.testing.assert_equal(envs.reset(seed=seed)[0], expected)
        assert envs.np_random_seed == (254, 255, 256)
    np.testing.assert_equal(env.reset(seed=np.int64(254))[0], expected[0])
    sb3_envs = make_sb3_pair(env_id)[0]
    sb3_envs.seed(np.int64(254))
    np.testing.assert_equal(sb3_envs.reset(), expected)
    for seed in (1.5, -1, [1, 2], [1, 2, "3"]):
        with pytest.raises(queuegym.InputError, match="seed"):
            envs.reset(seed=seed)
    assert envs.np_random_seed == (254, 255, 256)


def test_non_integer_actions_raise_type_error(env_id):
    env = gym.make(env_id, **ENV_OPTIONS[env_id])
    env.reset(seed=0)
    for action in (0.0, np.float32(0.9), np.array(0.0), "0", None):
        with pytest.raises(TypeError, match="action must be an integer"):
            env.step(action)
    for envs in (make_gym_pair(env_id)[0], make_sb3_pair(env_id)[0]):
        envs.reset()
        for actions in (np.zeros(3), [0, 0.9, 0], [np.nan] * 3, ["0"] * 3, np.zeros(3, bool)):
            with pytest.raises(TypeError, match="integer dtype"):
                envs.step(actions)
        assert len(envs.step(np.zeros(6, np.uint8)[::2])[0]) == NUM_ENVS


def test_reset_mask_matches_sync_vector_env(env_id):
    native, reference = make_gym_pair(env_id)
    mask = np.array([True, False, True])
    with pytest.raises(gym.error.ResetNeeded):
        native.reset(options={"reset_mask": mask})
    for envs in (native, reference):
        envs.reset(seed=5)
        envs.step([0, 0, 0])
    np.testing.assert_equal(*(envs.reset(seed=1, options={"reset_mask": mask}) for envs in (native, reference)))
    for invalid_mask in ([0, 1, 2], [True, False]):
        with pytest.raises(queuegym.InputError, match="reset_mask must have"):
            native.reset(options={"reset_mask": invalid_mask})


@pytest.mark.parametrize("mode", AutoresetMode)
def test_episode_statistics_and_results_match_single_envs(env_id, mode):
    envs, rng = RecordEpisodeStatistics(make_gym_pair(env_id, mode)[0]), np.random.default_rng(0)
    single_envs = [
        gym.wrappers.RecordEpisodeStatistics(gym.make(env_id, **ENV_OPTIONS[env_id])) for _ in range(NUM_ENVS)
    ]
    envs.reset(seed=5)
    for index, env in enumerate(single_envs):
        env.reset(seed=5 + index)
    done = np.zeros(NUM_ENVS, bool)
    while envs.episode_count < 7:
        is_stepped = ~done if mode is AutoresetMode.NEXT_STEP else np.ones(NUM_ENVS, bool)
        actions = sample_actions(envs.unwrapped.action_masks(), rng)
        _, _, done, _, infos = envs.step(actions)
        for index in np.flatnonzero(is_stepped):
            _, _, terminated, _, info = single_envs[index].step(actions[index])
            assert done[index] == terminated
            if terminated:
                assert infos["episode"]["l"][index] == info["episode"]["l"]
                assert infos["episode"]["r"][index] == pytest.approx(info["episode"]["r"])
                expected = single_envs[index].unwrapped.result()
                pd.testing.assert_frame_equal(envs.unwrapped.result(index).jobs, expected.jobs)
                single_envs[index].reset()
        for index in np.flatnonzero(~done):
            with pytest.raises(RuntimeError, match="no result yet"):
                envs.unwrapped.result(index)
        if mode is AutoresetMode.DISABLED and done.any():
            envs.reset(options={"reset_mask": done.copy()})


@pytest.mark.parametrize("max_episode_steps", [None, 5])
def test_sb3_attributes_and_methods_match_dummy_vec_env(env_id, max_episode_steps):
    native, reference = make_sb3_pair(env_id, max_episode_steps=max_episode_steps, render_mode="ansi")
    np.testing.assert_equal(native.reset(), reference.reset())
    rng = np.random.default_rng(0)
    while not all(reference.env_method("get_episode_lengths")):
        actions = sample_actions(native.env_method("action_masks"), rng)
        np.testing.assert_equal(native.step(actions)[:3], reference.step(actions)[:3])
    assert native.reset_infos == reference.reset_infos
    assert native.metadata == reference.metadata
    for indices in (None, 1, -1, [2, 0]):
        for name in ("action_masks", "render", "get_episode_lengths", "get_total_steps"):
            np.testing.assert_equal(*(envs.env_method(name, indices=indices) for envs in (native, reference)))
        for name in ("np_random_seed", "action_space", "layout", "episode_lengths"):
            assert native.get_attr(name, indices) == reference.get_attr(name, indices)
        for wrapper in (Monitor, TimeLimit, gym.Wrapper, gym.ActionWrapper):
            assert native.env_is_wrapped(wrapper, indices) == reference.env_is_wrapped(wrapper, indices)
    returns = [np.concatenate(envs.env_method("get_episode_rewards")) for envs in (native, reference)]
    np.testing.assert_allclose(*returns)
    np.testing.assert_equal(native.get_attr("action_masks", np.int64(1))[0](), reference.env_method("action_masks")[1])
    np.testing.assert_equal(*(envs.env_method("reset", seed=1, indices=[1]) for envs in (native, reference)))
    native.set_attr("label", "x", indices=1)
    assert native.get_attr("label", 1) == ["x"]
    assert not native.has_attr("label")
    with pytest.raises(IndexError):
        native.get_attr("layout", NUM_ENVS)


def test_sb3_result_is_available_until_the_next_step(env_id):
    envs, env = make_sb3_pair(env_id)[0], gym.make(env_id, **ENV_OPTIONS[env_id])
    envs.reset()
    env.reset(seed=6)
    rng, terminated = np.random.default_rng(0), False
    while not terminated:
        actions = sample_actions(envs.action_masks(), rng)
        envs.step(actions)
        terminated = env.step(actions[1])[2]
    (result,) = envs.env_method("result", indices=1)
    envs.step(actions)
    pd.testing.assert_frame_equal(result.jobs, env.unwrapped.result().jobs)
    with pytest.raises(RuntimeError, match="no result yet"):
        envs.env_method("result", indices=1)


class ConstantModel:
    def predict(self, observations, **kwargs):
        return np.zeros(len(observations), int), None


@pytest.mark.filterwarnings("ignore:The environment is already wrapped")
@pytest.mark.parametrize("wrap", [lambda envs: envs, VecMonitor])
def test_evaluate_policy_matches_dummy_vec_env(env_id, wrap):
    actual, expected = (
        evaluate_policy(ConstantModel(), wrap(envs), 5, return_episode_rewards=True) for envs in make_sb3_pair(env_id)
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=2e-6)


def test_slot_policy_and_its_model_can_be_saved_and_loaded(tmp_path):
    envs = make_sb3_pair("queuegym/Cluster-v0")[0]
    policy_kwargs = {"layout": envs.get_attr("layout")[0], "width": 8}
    model = MaskablePPO(SlotPolicy, envs, n_steps=4, batch_size=12, n_epochs=1, policy_kwargs=policy_kwargs).learn(12)
    model.save(tmp_path / "model.zip")
    model.policy.save(tmp_path / "policy.pt")
    loaded_model = MaskablePPO.load(tmp_path / "model.zip", envs)
    observations = torch.as_tensor(envs.reset())
    expected = model.policy.get_distribution(observations).distribution.logits
    for policy in (loaded_model.policy, SlotPolicy.load(tmp_path / "policy.pt")):
        assert torch.equal(policy.get_distribution(observations).distribution.logits, expected)
    assert loaded_model.learn(12).num_timesteps == 12
