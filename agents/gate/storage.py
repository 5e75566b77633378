"""Conversion between `GatedPolicy` and the contents of an agent directory."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from queuegym.agents.agent_file import AgentFile, Weights
from queuegym.agents.gate.policy import GATE_INPUTS, RANK_INPUTS, WEIGHTS_DTYPE, GatedPolicy
from queuegym.agents.gate.predictor import PREDICTOR_INPUTS

NETWORK_METADATA = {
    "features": {"predictor": list(PREDICTOR_INPUTS), "rank": list(RANK_INPUTS), "gate": list(GATE_INPUTS)}
}


def _iter_weight_arrays(weights: NDArray[np.void]) -> Iterator[tuple[str, NDArray[np.float32]]]:
    for name in WEIGHTS_DTYPE.names or ():
        if layers := weights[name].dtype.names:
            yield from ((f"{name}.{layer}", weights[name][layer][0]) for layer in layers)
        else:
            yield name, weights[name][0]


def make_weight_dict(weights: NDArray[np.void]) -> Weights:
    return {name: array.copy() for name, array in _iter_weight_arrays(weights)}


def restore_policy(agent_file: AgentFile) -> GatedPolicy:
    agent_file.validate_features(NETWORK_METADATA["features"])
    weights = np.zeros(1, WEIGHTS_DTYPE)
    agent_file.validate_weights({name: array.shape for name, array in _iter_weight_arrays(weights)})
    for name, array in _iter_weight_arrays(weights):
        array[...] = agent_file.weights[name]
    return GatedPolicy(weights)
