"""Networks with one hidden layer, evaluated inside kernels."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from queuegym.jit import Struct, inlined

type Features = tuple[float, ...]


class Network(Struct, Protocol):
    """The weights of `direct @ x + output @ relu(x @ hidden + hidden_bias) + bias`."""

    hidden: NDArray[np.float32]
    hidden_bias: NDArray[np.float32]
    output: NDArray[np.float32]
    direct: NDArray[np.float32]
    bias: NDArray[np.float32]


def make_network_dtype(input_count: int, hidden_count: int, output_count: int) -> np.dtype[np.void]:
    """Return the dtype of a `Network` with these layer sizes."""
    shapes = {
        "hidden": (input_count, hidden_count),
        "hidden_bias": (hidden_count,),
        "output": (output_count, hidden_count),
        "direct": (output_count, input_count),
        "bias": (output_count,),
    }
    return np.dtype([(name, "f4", shape) for name, shape in shapes.items()])


@inlined
def store_features(features: Features, inputs: NDArray[np.float32]) -> None:
    for index in range(len(features)):
        inputs[index] = features[index]


@inlined
def compute_hidden_layer(network: Network, inputs: NDArray[np.float32], hidden: NDArray[np.float32]) -> None:
    for unit in range(network.hidden.shape[1]):
        total = network.hidden_bias[unit]
        for index in range(network.hidden.shape[0]):
            total += network.hidden[index, unit] * inputs[index]
        hidden[unit] = max(total, np.float32(0))


@inlined
def compute_output(network: Network, inputs: NDArray[np.float32], hidden: NDArray[np.float32], output: int) -> float:
    direct = indirect = np.float32(0)
    for index in range(network.hidden.shape[0]):
        direct += network.direct[output, index] * inputs[index]
    for unit in range(network.hidden.shape[1]):
        indirect += network.output[output, unit] * hidden[unit]
    return float(direct + indirect + network.bias[output])


@inlined
def log2(value: float) -> float:
    """Approximate log2 of a positive `value` from its float32 bits, linearly between powers of two."""
    return float((np.float32(value).view(np.int32) - (127 << 23)) * (1 / (1 << 23)))
