"""Train PPO or DQN, which do not support action masks: `python sb3_without_masks.py ppo|dqn`."""

import sys

import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from queuegym.envs.wrappers import EveryActionLegal

from scoring import assert_outperforms_random

# Without masks, training converges more reliably if every action starts a job.
ENV_ID, ENV_OPTIONS = "queuegym/ClusterAssisted-v0", {"window": 4, "reservation_depth": 0}

torch.set_num_threads(1)
envs = make_vec_env(ENV_ID, 32, env_kwargs={"split": "train", **ENV_OPTIONS}, wrapper_class=EveryActionLegal)
envs = VecNormalize(envs, gamma=0.9)
if sys.argv[1] == "ppo":
    model = PPO("MlpPolicy", envs, learning_rate=1e-3, n_steps=128, batch_size=512, n_epochs=4, gamma=0.9, seed=0)
else:
    # Rewards are delayed by many steps, so DQN needs multi-step returns.
    optimizer_options = {"learning_rate": 3e-4, "batch_size": 512, "gamma": 0.9, "n_steps": 10, "train_freq": 2}
    exploration_options = {"exploration_fraction": 0.5, "exploration_final_eps": 0.2, "buffer_size": 300_000}
    model = DQN("MlpPolicy", envs, seed=0, **optimizer_options, **exploration_options)
model.learn(300_000)


def select_action(observation, _):
    return model.predict(envs.normalize_obs(observation), deterministic=True)[0]


assert_outperforms_random(ENV_ID, EveryActionLegal, select_action, **ENV_OPTIONS)
