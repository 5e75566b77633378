"""Masked PPO with an attention policy in plain PyTorch, from training to a leaderboard row with its interval."""

import subprocess
import sys

import gymnasium as gym
import torch
from torch import nn
from torch.distributions import Categorical

import queuegym

# The learner.


class AttentionPolicy(nn.Module):
    """Each job slot attends to the others, and scores its own actions. A context token scores `pass` and the value."""

    def __init__(self, layout, width=32):
        super().__init__()
        self.slices, self.window = layout.slices, layout.window
        self.embed_job = nn.Linear(len(layout.job_features) + len(layout.placement_features), width)
        self.embed_context = nn.Linear(len(layout.site_features) + len(layout.global_features), width)
        self.attention_inputs = nn.Linear(width, 3 * width)
        self.mlp = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.job_head, self.context_head = nn.Linear(width, len(layout.verbs)), nn.Linear(width, 2)

    def forward(self, observations, masks):
        parts = {name: observations[:, indices] for name, indices in self.slices.items()}
        jobs = torch.cat([parts[name].unflatten(1, (self.window, -1)) for name in ("jobs", "placements")], 2)
        context = torch.cat([parts["sites"], parts["global"]], 1)[:, None]
        tokens = torch.cat([self.embed_context(4 * context - 2), self.embed_job(4 * jobs - 2)], 1)
        is_present = torch.cat([torch.ones_like(masks[:, :1]), jobs[..., 0] > 0], 1)
        attended = nn.functional.scaled_dot_product_attention(
            *self.attention_inputs(tokens).chunk(3, 2), attn_mask=is_present[:, None]
        )
        tokens = self.mlp(tokens + attended)
        pass_logit, value = self.context_head(tokens[:, 0]).unbind(1)
        logits = torch.cat([self.job_head(tokens[:, 1:]).transpose(1, 2).flatten(1), pass_logit[:, None]], 1)
        return logits.masked_fill(~masks, -1e9), value


@torch.no_grad()
def collect_rollout(policy, envs, observations, step_count, gamma=0.98, gae_lambda=0.9):
    """Return the last observations, and the observations, masks, actions, log-probabilities, advantages and returns."""
    rows, rewards, discounts = [], [], []
    for _ in range(step_count):
        inputs = torch.tensor(observations), torch.tensor(envs.unwrapped.action_masks())
        logits, values = policy(*inputs)
        distribution = Categorical(logits=logits)
        actions = distribution.sample()
        rows.append((*inputs, actions, distribution.log_prob(actions), values))
        observations, reward, terminated, _, _ = envs.step(actions.numpy())
        rewards.append(torch.tensor(reward).float())
        discounts.append(gamma * ~torch.tensor(terminated))
    *columns, values = map(torch.stack, zip(*rows, strict=True))
    next_values = policy(torch.tensor(observations), torch.tensor(envs.unwrapped.action_masks()))[1]
    advantages, advantage = torch.empty_like(values), 0
    for step in reversed(range(step_count)):
        advantage = rewards[step] + discounts[step] * (next_values + gae_lambda * advantage) - values[step]
        advantages[step], next_values = advantage, values[step]
    return observations, [column.flatten(0, 1) for column in (*columns, advantages, advantages + values)]


def train_policy(policy, envs, update_count):
    optimizer = torch.optim.Adam(policy.parameters(), 3e-3)
    last_observations, _ = envs.reset(seed=0)
    for _ in range(update_count):
        last_observations, rollout = collect_rollout(policy, envs, last_observations, 64)
        for indices in torch.cat([torch.randperm(len(rollout[0])) for _ in range(2)]).split(1024):
            observations, masks, actions, old_log_probs, advantages, returns = (column[indices] for column in rollout)
            logits, values = policy(observations, masks)
            distribution = Categorical(logits=logits)
            ratios = (distribution.log_prob(actions) - old_log_probs).exp()
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
            surrogate = torch.min(ratios * advantages, ratios.clamp(0.8, 1.2) * advantages)
            loss = (0.5 * (values - returns) ** 2 - surrogate - 0.01 * distribution.entropy()).mean()
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(policy.parameters(), 0.5)
            optimizer.step()


# Training, saving and evaluation.

torch.manual_seed(0)
torch.set_num_threads(1)
options = {"split": "train", "window": 8, "reservation_depth": 0, "warm_start": True, "autoreset_mode": "SameStep"}
envs = gym.wrappers.vector.NormalizeReward(gym.make_vec("queuegym/ClusterAssisted-v0", num_envs=128, **options))
policy = AttentionPolicy(envs.unwrapped.layout)
train_policy(policy, envs, update_count=20)
queuegym.save_agent(queuegym.bind_agent(policy, envs), "runs/attention")
command = [sys.executable, "-m", "queuegym", "benchmark", "--tasks", "cluster", "--agents", "runs/attention"]
subprocess.run(command, check=True)
