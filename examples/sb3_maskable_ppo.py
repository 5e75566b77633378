"""Train an unmodified MaskablePPO on the native vector environment."""

import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize

import queuegym

from scoring import assert_outperforms_random

ENV_ID, WINDOW = "queuegym/ClusterAssisted-v0", 8

torch.set_num_threads(1)
envs = queuegym.make_sb3_vec_env(ENV_ID, num_envs=64, split="train", window=WINDOW)
model = MaskablePPO("MlpPolicy", VecNormalize(envs, norm_obs=False), n_steps=64, batch_size=512, n_epochs=4, seed=0)
model.learn(100_000)


def select_action(observation, env):
    return model.predict(observation, action_masks=env.unwrapped.action_masks(), deterministic=True)[0]


assert_outperforms_random(ENV_ID, lambda env: env, select_action, window=WINDOW)
