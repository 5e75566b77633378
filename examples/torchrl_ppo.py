"""Train TorchRL's PPO with `MaskedCategorical`."""

import gymnasium as gym
import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import ActionMask, GymWrapper, SerialEnv, TransformedEnv
from torchrl.modules import MLP, MaskedCategorical, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from queuegym.envs.wrappers import MaskInObservation

from scoring import assert_outperforms_random

ENV_ID, ENV_OPTIONS = "queuegym/ClusterAssisted-v0", {"window": 4, "reservation_depth": 0}

observation_statistics = gym.wrappers.NormalizeObservation(gym.make(ENV_ID, **ENV_OPTIONS)).obs_rms


def wrap_env(env):
    env = gym.wrappers.NormalizeObservation(env)
    env.obs_rms = observation_statistics  # shared, so that evaluation uses the normalisation of training
    return MaskInObservation(env)


def make_env():
    env = gym.wrappers.NormalizeReward(gym.make(ENV_ID, split="train", **ENV_OPTIONS), gamma=0.9)
    return TransformedEnv(GymWrapper(wrap_env(env), categorical_action_encoding=True), ActionMask())


torch.set_num_threads(1)
torch.manual_seed(0)
envs = SerialEnv(8, make_env)
envs.set_seed(0)
observation_size, action_count = envs.observation_spec["observation"].shape[-1], envs.action_spec.space.n
network = MLP(observation_size, action_count, num_cells=[64, 64])
actor = ProbabilisticActor(
    TensorDictModule(network, ["observation"], ["logits"]),
    in_keys={"logits": "logits", "mask": "action_mask"},
    distribution_class=MaskedCategorical,
    return_log_prob=True,
)
critic = ValueOperator(MLP(observation_size, 1, num_cells=[64, 64]), ["observation"])
advantage = GAE(gamma=0.9, lmbda=0.95, value_network=critic)
loss = ClipPPOLoss(actor, critic, normalize_advantage=True, entropy_coeff=0.0, loss_critic_type="l2")
optimizer = torch.optim.Adam(loss.parameters(), 1e-3)

for batch in Collector(
    envs, actor, frames_per_batch=4096, total_frames=4096 * 45, auto_register_policy_transforms=False
):
    with torch.no_grad():
        batch = advantage(batch).reshape(-1)
    for _ in range(4):
        for batch_indices in torch.randperm(len(batch)).split(512):
            losses = loss(batch[batch_indices])
            optimizer.zero_grad()
            (losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]).backward()
            optimizer.step()


def select_action(observation, _):
    logits = network(torch.from_numpy(observation["observation"]))
    return logits.masked_fill(~torch.from_numpy(observation["action_mask"]), -torch.inf).argmax().item()


assert_outperforms_random(ENV_ID, wrap_env, select_action, **ENV_OPTIONS)
