"""Observe a graph: a node for each job on the page and each running job, and an edge between jobs of one user."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import queuegym


class JobGraph(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Graph(spaces.Box(0, np.inf, (4,)), spaces.Discrete(1))

    def observation(self, observation):
        state = self.unwrapped.get_state()
        jobs = np.concatenate([state.slots, state.running])  # node i is slot i, so a network can score the actions
        nodes = np.log1p([jobs["cpus"], jobs["request"], state.time - jobs["submit"], jobs["slot"] < 0], dtype="f4").T
        links = np.argwhere(jobs["user"][:, None] == jobs["user"]).astype(np.int32)
        return spaces.GraphInstance(nodes, np.zeros(len(links), np.int64), links)


env = JobGraph(queuegym.ClusterEnv(warm_start=True))
print(env.reset(seed=0)[0])
