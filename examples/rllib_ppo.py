"""Train RLlib's PPO with the action-masking module from `ray.rllib.examples`."""

import gymnasium as gym
import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule
from ray.tune.registry import register_env

from queuegym.envs.wrappers import MaskInObservation

from scoring import assert_outperforms_random

ENV_ID, WINDOW = "queuegym/ClusterAssisted-v0", 8


def wrap_env(env):
    env = gym.wrappers.NormalizeObservation(env)
    return MaskInObservation(env, observation_key="observations", mask_dtype="float32")


def make_env(_):
    return wrap_env(gym.wrappers.NormalizeReward(gym.make(f"queuegym:{ENV_ID}", split="train", window=WINDOW)))


torch.set_num_threads(1)
ray.init(address="local", include_dashboard=False, _node_ip_address="127.0.0.1")
register_env("cluster", make_env)
algorithm = (
    PPOConfig()
    .environment("cluster")
    .env_runners(num_env_runners=0, num_envs_per_env_runner=16)
    .rl_module(rl_module_spec=RLModuleSpec(ActionMaskingTorchRLModule, model_config={"fcnet_hiddens": [64, 64]}))
    .training(lr=1e-3, gamma=0.95, lambda_=0.95, train_batch_size_per_learner=4096, minibatch_size=512, num_epochs=4)
    .debugging(seed=0)
    .build_algo()
)
for _ in range(30):
    algorithm.train()
module = algorithm.get_module()


def select_action(observation, _):
    batch = {"obs": {key: torch.from_numpy(value)[None] for key, value in observation.items()}}
    return module.forward_inference(batch)["action_dist_inputs"].argmax().item()


assert_outperforms_random(ENV_ID, wrap_env, select_action, window=WINDOW)
