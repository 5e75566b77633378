"""The policy's weights as a PyTorch module, and the supervised training of its predictor."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from queuegym.baselines.torch_threads import use_one_torch_thread

PREDICTOR_STEPS, BATCH_SIZE, LEARNING_RATE = 1500, 1024, 0.01


class SmallNetwork(nn.Module):
    """The batched PyTorch equivalent of the network in `layers`."""

    def __init__(self, network: NDArray[np.void]) -> None:
        super().__init__()
        self.weights = nn.ParameterDict({name: torch.tensor(network[name][0]) for name in network.dtype.names or ()})

    def forward(self, inputs: Tensor) -> Tensor:
        weights = self.weights
        hidden = torch.relu(inputs @ weights["hidden"] + weights["hidden_bias"])
        outputs: Tensor = hidden @ weights["output"].T + inputs @ weights["direct"].T + weights["bias"]
        return outputs


class GatedPolicyModule(nn.Module):
    """The `predictor` and `gate` networks, and the weights of the score (`rank`) and starvation limit (`limit`)."""

    def __init__(self, weights: NDArray[np.void]) -> None:
        super().__init__()
        self.predictor, self.gate = SmallNetwork(weights["predictor"]), SmallNetwork(weights["gate"])
        self.rank, self.limit = (nn.Parameter(torch.tensor(weights[name][0])) for name in ("rank", "limit"))

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the gate's logit for each row of `GATE_INPUTS`. A positive logit allows the job to start."""
        logits: Tensor = self.gate(inputs)[..., 0]
        return logits


@use_one_torch_thread()
def fit_predictor(
    predictor: NDArray[np.void],
    inputs: NDArray[np.float32],
    targets: NDArray[np.float32],
    sample_weights: NDArray[np.float64],
    rng: np.random.Generator,
    device: str,
) -> None:
    """Train `predictor` in place to output log2 of the expected `targets`. Rows are sampled by `sample_weights`."""
    network = SmallNetwork(predictor).to(device)
    optimizer = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=0.01, fused=True)
    input_tensor, target_tensor = torch.tensor(inputs, device=device), torch.tensor(targets, device=device)
    batches = rng.choice(len(inputs), (PREDICTOR_STEPS, BATCH_SIZE), p=sample_weights / sample_weights.sum())
    for step, rows in enumerate(batches):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / PREDICTOR_STEPS)
        # Tweedie loss with power 1.5: large targets dominate a Poisson loss, and outliers dominate a gamma loss.
        half_log = network(input_tensor[rows]) * (math.log(2) / 2)
        loss = (target_tensor[rows] * torch.exp(-half_log) + torch.exp(half_log)).mean()
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
    for name, weight in network.weights.items():
        predictor[name][0] = weight.detach().cpu().numpy()
