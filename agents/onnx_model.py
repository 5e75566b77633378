"""Validation and execution of an exported agent's ONNX model, which is untrusted input."""

import math
import os
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from queuegym.agents.agent_file import MODEL_FILE
from queuegym.envs.layout import Layout, Observation
from queuegym.errors import InputError

INPUT_NAMES = ("observation", "action_mask")
OUTPUT_NAME = "logits"
MAX_TENSOR_ELEMENTS = 2**28

# Standard operators that loop without a bound, draw random numbers, or call image and locale libraries.
_FORBIDDEN_OPERATORS = frozenset(
    "Loop Scan SequenceMap Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike "  # noqa: SIM905
    "ImageDecoder RegexFullMatch StringNormalizer".split()
)


class OnnxModel:
    """Maps batches of observations and masks to logits, with ONNX Runtime if it is installed and else with NumPy.

    Raises:
        InputError: `content` is corrupt, is not self-contained, or does not have the inputs of `layout`.
    """

    def __init__(self, content: bytes, layout: Layout) -> None:
        try:
            model = onnx.load_model_from_string(content)
            _validate_operators(model)
            onnx.checker.check_model(model)
            self._is_batched = _validate_inputs(model, layout)
            _validate_tensor_sizes(model)
            self._session = _create_session(model)
        except Exception as error:  # protobuf, onnx and onnxruntime have no common base class
            raise _make_model_error(error) from None

    def compute_logits(self, observations: Observation, masks: NDArray[np.bool_]) -> NDArray[np.float32]:
        if len(masks) > 1 and not self._is_batched:
            rows = zip(observations[:, None], masks[:, None], strict=True)
            return np.concatenate([self.compute_logits(*row) for row in rows])
        try:
            with np.errstate(all="ignore"):  # masked attention computes with infinities
                [logits] = self._session.run([OUTPUT_NAME], dict(zip(INPUT_NAMES, (observations, masks), strict=True)))
            if logits.shape != masks.shape:
                raise ValueError(f"its logits have the shape {logits.shape}, not {masks.shape}")
            return np.asarray(logits, np.float32)
        except Exception as error:
            raise _make_model_error(error) from None


def iterate_messages(message: Any) -> Iterator[Any]:
    """Yield a protobuf message and all messages nested in it."""
    yield message
    for descriptor, value in message.ListFields():
        if descriptor.message_type is not None:
            for child in value if descriptor.is_repeated else [value]:
                yield from iterate_messages(child)


def _make_model_error(error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0][:300] or type(error).__name__
    return InputError(f"The agent's {MODEL_FILE} cannot be used: {cause}. Create it with queuegym.save_agent.")


def _validate_operators(model: Any) -> None:
    for message in iterate_messages(model):
        if isinstance(message, onnx.TensorProto) and (message.data_location or message.external_data):
            raise ValueError(f"the tensor {message.name!r} refers to external data")
        if isinstance(message, onnx.FunctionProto | onnx.SparseTensorProto):
            raise ValueError(f"it contains a {type(message).__name__}")
        if isinstance(message, onnx.NodeProto):
            if message.domain or not onnx.defs.has(message.op_type):
                raise ValueError(f"{message.op_type!r} of the domain {message.domain!r} is a custom operator")
            if message.op_type in _FORBIDDEN_OPERATORS:
                raise ValueError(f"the operator {message.op_type} is not allowed")


def _validate_inputs(model: Any, layout: Layout) -> bool:
    """Return whether the batch size is variable. Otherwise it is 1."""
    shapes = {value.name: value.type.tensor_type.shape.dim for value in model.graph.input}
    actual = {name: [dimension.dim_value for dimension in shape[1:]] for name, shape in shapes.items()}
    expected = dict(zip(INPUT_NAMES, ([layout.observation_size], [layout.action_count]), strict=True))
    if actual != expected:
        raise ValueError(f"its inputs per step are {actual}, not {expected}")
    return not any(shape[0].dim_value for shape in shapes.values())


def _validate_tensor_sizes(model: Any) -> None:
    """Check the intermediate tensors whose shapes can be inferred."""
    for message in iterate_messages(onnx.shape_inference.infer_shapes(model, data_prop=True)):
        if isinstance(message, onnx.TensorShapeProto):
            element_count = math.prod(dimension.dim_value or 1 for dimension in message.dim)
            if element_count > MAX_TENSOR_ELEMENTS:
                raise ValueError(f"a tensor has {element_count:,} elements, and the limit is {MAX_TENSOR_ELEMENTS:,}")


def _create_session(model: Any) -> Any:
    if find_spec("onnxruntime") is None:
        from onnx.reference import ReferenceEvaluator

        return ReferenceEvaluator(model)
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # by default, ONNX Runtime uploads usage events
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4  # errors are raised, so they need no log
    options.add_session_config_entry("session.load_model_format", "ONNX")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
