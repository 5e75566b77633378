"""Record a heuristic's episodes as a Minari dataset, and train a network on it by behaviour cloning."""

import os
import tempfile
import warnings

import gymnasium as gym
import minari
import numpy as np
import torch
from minari.data_collector import EpisodeBuffer

import queuegym
from queuegym.envs.wrappers import MaskInObservation

from scoring import assert_outperforms_random

ENV_ID, DATASET_ID = "queuegym/Cluster-v0", "queuegym/cluster/easy-saf-v0"
HEURISTIC = "easy-saf"


def record_episode(env, agent, seed):
    observations, actions, rewards, terminated = [env.reset(seed=seed)[0]], [], [], False
    while not terminated:
        actions.append(agent.act(observations[-1]["observation"]))
        observation, reward, terminated, _, _ = env.step(actions[-1])
        observations.append(observation)
        rewards.append(reward)
    is_last_step = np.arange(len(actions)) == len(actions) - 1
    return EpisodeBuffer(
        seed=seed,
        observations={key: np.array([item[key] for item in observations]) for key in observation},
        actions=np.array(actions),
        rewards=rewards,
        terminations=is_last_step,
        truncations=np.zeros_like(is_last_step),
    )


warnings.filterwarnings("ignore", ".* is set to None")  # optional dataset metadata, such as the author
with tempfile.TemporaryDirectory() as directory:
    os.environ["MINARI_DATASETS_PATH"] = directory  # remove this line to keep the dataset
    env = MaskInObservation(gym.make(ENV_ID, split="train"))
    agent = queuegym.make_agent(HEURISTIC, env)
    buffers = [record_episode(env, agent, seed) for seed in range(30)]
    minari.create_dataset_from_buffers(DATASET_ID, buffers, env, algorithm_name=HEURISTIC)
    dataset = minari.load_dataset(DATASET_ID)
    dataset.recover_environment()
    episodes = list(dataset.iterate_episodes())

features, masks = (
    torch.from_numpy(np.vstack([episode.observations[key][:-1] for episode in episodes]))
    for key in ("observation", "action_mask")
)
actions = torch.from_numpy(np.concatenate([episode.actions for episode in episodes]))

torch.set_num_threads(1)
torch.manual_seed(0)
network = torch.nn.Sequential(
    torch.nn.Linear(features.shape[1], 256), torch.nn.ReLU(), torch.nn.Linear(256, masks.shape[1])
)
optimizer = torch.optim.Adam(network.parameters(), 3e-3)
for _ in range(20):
    for batch_indices in torch.randperm(len(actions)).split(256):
        optimizer.zero_grad()
        logits = network(features[batch_indices]).masked_fill(~masks[batch_indices], -1e9)
        torch.nn.functional.cross_entropy(logits, actions[batch_indices]).backward()
        optimizer.step()


def select_action(observation, _):
    logits = network(torch.from_numpy(observation["observation"]))
    return logits.masked_fill(~torch.from_numpy(observation["action_mask"]), -torch.inf).argmax().item()


assert_outperforms_random(ENV_ID, MaskInObservation, select_action)
