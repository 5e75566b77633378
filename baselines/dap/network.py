"""The classifier that predicts whether a candidate job arrives (Section 2.4, Equation 4 and Table 1)."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from queuegym.baselines.dap.patterns import CandidateFeatures
from queuegym.baselines.torch_threads import use_one_torch_thread

# Table 1: the widths of the hidden layers.
ARCHITECTURES = {"a": (10,), "b": (10,) * 5, "c": (25,), "d": (10,) * 10}
GROUP_BUCKETS = 8
INPUT_SIZE = 7 + GROUP_BUCKETS
BATCH_SIZE = 512
LEARNING_RATE = 0.01


def encode_features(inputs: Sequence[CandidateFeatures]) -> Tensor:
    """Return the paper's seven inputs, scaled to about 1. `group` is categorical, so it is one-hot encoded."""
    priority, cpus, run, group, position, period, length = np.array(inputs, float).T
    numeric_features = (
        np.arcsinh(priority),
        np.log(cpus) / 2 - 1,
        np.log(run) / 3 - 2,
        np.log(period) / 3 - 3,
        2 * np.log(position) - 5,
        2 * np.log(length) - 5,
        np.log1p(np.maximum(position - length, 0)),  # the miss count
    )
    groups = np.eye(GROUP_BUCKETS)[group.astype(np.int64) % GROUP_BUCKETS]
    return torch.tensor(np.column_stack([*numeric_features, groups]), dtype=torch.float32)


class AppearanceNetwork(nn.Module):
    """Outputs the logit of the probability that a candidate job arrives. The hidden layers use tanh."""

    def __init__(self, architecture: str = "b", seed: int = 0) -> None:
        super().__init__()
        self.generator = torch.Generator().manual_seed(seed)  # not the global generator, which threads share
        sizes = (INPUT_SIZE, *ARCHITECTURES[architecture], 1)
        self.weights = nn.ParameterList(
            nn.init.xavier_uniform_(torch.empty(outputs, inputs), generator=self.generator)
            for inputs, outputs in pairwise(sizes)
        )
        self.biases = nn.ParameterList(torch.zeros(outputs) for outputs in sizes[1:])
        self._layers = list(zip(self.weights, self.biases, strict=True))  # faster to iterate than a ParameterList

    def forward(self, inputs: Tensor) -> Tensor:
        for weight, bias in self._layers[:-1]:
            inputs = torch.tanh(nn.functional.linear(inputs, weight, bias))
        return nn.functional.linear(inputs, *self._layers[-1])[:, 0]

    def compute_objective(
        self, inputs: Tensor, appeared: Tensor, penalty: float, example_count: int | None = None
    ) -> Tensor:
        """Return Equation 4 with lambda = `penalty` and m = `example_count`, which defaults to the batch size."""
        squared_norm = torch.stack([weight.square().sum() for weight, _ in self._layers]).sum()
        cross_entropy = nn.functional.binary_cross_entropy_with_logits(self(inputs), appeared)
        return cross_entropy + penalty / (2 * (example_count or len(inputs))) * squared_norm

    @use_one_torch_thread()
    def fit(
        self, inputs: Tensor, appeared: Tensor, penalty: float, step_count: int, on_step: Callable[[float], None]
    ) -> None:
        """Minimize Equation 4 from the current weights, with Adam on random batches."""
        optimizer = torch.optim.Adam(self.parameters(), fused=True)
        for step in range(step_count):
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / step_count)
            batch = torch.randint(len(inputs), (min(BATCH_SIZE, len(inputs)),), generator=self.generator)
            objective = self.compute_objective(inputs[batch], appeared[batch], penalty, len(inputs))
            optimizer.zero_grad()
            objective.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            on_step(objective.item())

    @use_one_torch_thread()
    @torch.inference_mode()
    def predict_probabilities(self, inputs: Sequence[CandidateFeatures]) -> list[float]:
        return torch.sigmoid(self(encode_features(inputs))).tolist()
