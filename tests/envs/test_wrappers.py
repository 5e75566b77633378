"""EveryActionLegal and MaskInObservation."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from queuegym import InputError
from queuegym.envs.wrappers import EveryActionLegal, MaskInObservation

from helpers import make_evaluation_env, make_workload

ENV_IDS = [env_id for env_id in gym.registry if env_id.startswith("queuegym/")]


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_every_action_legal_replaces_only_masked_actions(env_id):
    env, rng = EveryActionLegal(gym.make(env_id)), np.random.default_rng(0)
    env.reset(seed=0)
    for action in rng.integers(env.action_space.n, size=200):
        assert all(
            env.action(legal_action) == legal_action for legal_action in np.flatnonzero(env.unwrapped.action_masks())
        )
        _, _, terminated, _, info = env.step(action)
        assert info["masked_actions"] == 0
        if terminated:
            env.reset()


def test_masked_action_maps_to_same_verb_at_nearest_slot():
    env = EveryActionLegal(make_evaluation_env(make_workload(4, (0, 5, 5, 1), (0, 5, 5, 2))))
    layout = env.unwrapped.layout
    assert layout.describe(env.action(layout.action("start", 9)))[:2] == ("start", 1)
    reserve_action = layout.action("reserve", 0)
    assert layout.describe(env.action(reserve_action))[:2] == ("start", 0)  # pass is masked: no event is pending
    env.step(layout.action("start", 0))
    assert layout.describe(env.action(reserve_action))[0] == "pass"


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped version")
@pytest.mark.parametrize("env_id", ENV_IDS)
def test_observation_contains_the_mask(env_id):
    env = MaskInObservation(gym.make(env_id), observation_key="obs", mask_key="mask", mask_dtype="float32")
    check_env(env, skip_render_check=True)
    observation = env.step(env.reset(seed=0)[0]["mask"].argmax())[0]
    assert observation["mask"].tolist() == env.unwrapped.action_masks().tolist()
    assert gym.make(env.spec).observation_space == env.observation_space


def test_wrapper_rejects_non_queuegym_env():
    with pytest.raises(InputError, match="not a single queuegym environment"):
        MaskInObservation(gym.make("CartPole-v1"))
