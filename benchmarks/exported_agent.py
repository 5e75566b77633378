"""The CPU time of `act` for a live PyTorch agent and for its export, on ONNX Runtime and on the NumPy evaluator."""

import tempfile
import time
from unittest.mock import patch

import torch
from torch import nn

import queuegym
from queuegym.evaluation.export.saving import save_agent

CALL_COUNT, ROUND_COUNT = 100, 5


class AttentionPolicy(nn.Module):
    def __init__(self, layout):
        super().__init__()
        self.window, self.feature_count = layout.window, len(layout.job_features)
        self.layers = nn.Sequential(
            nn.Linear(self.feature_count, 32),
            nn.TransformerEncoderLayer(32, 4, 64, batch_first=True),
            nn.Flatten(),
            nn.Linear(32 * layout.window, layout.action_count),
        )

    def forward(self, observations):
        return self.layers(observations[:, : self.window * self.feature_count].unflatten(1, (self.window, -1)))


def make_mlp(layout):
    layers = nn.Linear(layout.observation_size, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh()
    return nn.Sequential(*layers, nn.Linear(64, layout.action_count))


def measure_microseconds(agent, observation):
    start_time = time.process_time()
    for _ in range(CALL_COUNT):
        agent.act(observation)
    return (time.process_time() - start_time) / CALL_COUNT * 1e6


def main():
    torch.set_num_threads(1)
    env = queuegym.ClusterEnv(queuegym.generate_workload(1000))
    observation, _ = env.reset(seed=0)
    for name, make_network in {"MLP": make_mlp, "attention": AttentionPolicy}.items():
        live_agent = queuegym.bind_agent(make_network(env.layout).eval(), env)
        with tempfile.TemporaryDirectory() as directory:
            save_agent(live_agent, directory)
            agents = {"PyTorch": queuegym.make_agent(live_agent, env), "saved": queuegym.make_agent(directory, env)}
            with patch("queuegym.agents.onnx_model.find_spec", return_value=None):
                agents["saved, NumPy evaluator"] = queuegym.make_agent(directory, env)
        rounds = [[measure_microseconds(agent, observation) for agent in agents.values()] for _ in range(ROUND_COUNT)]
        for label, times in zip(agents, zip(*rounds, strict=True), strict=True):
            print(f"{name:10} {label:23} {min(times):7.0f} µs")


if __name__ == "__main__":
    main()
