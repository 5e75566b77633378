"""A bound policy and its wrappers as one PyTorch module, and the conversion of that module to ONNX."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from functools import partial
from io import StringIO
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from queuegym.agents.module_agent import LogitFunction, is_torch_module, use_eval_mode
from queuegym.agents.onnx_model import INPUT_NAMES, OUTPUT_NAME, iterate_messages
from queuegym.envs.layout import Layout
from queuegym.envs.wrappers import EveryActionLegal, MaskInObservation
from queuegym.errors import InputError
from queuegym.evaluation.rebinding import is_sb3_instance

OPSET_VERSION = 20

type Transform = Callable[[Any, Tensor], tuple[Any, Tensor]]  # of observations and masks


class PolicyGraph(nn.Module):
    """Maps the unwrapped environment's observations and masks to the logits of `policy` inside `wrappers`.

    Raises:
        InputError: `policy` or one of `wrappers` cannot be stored.
    """

    def __init__(self, policy: Any, wrappers: list[Any]) -> None:
        super().__init__()
        self._compute_logits = LogitFunction(_get_logit_module(policy))
        self.network, self.device = self._compute_logits.module, self._compute_logits.device
        self._transforms = [_convert_wrapper(wrapper, self.device) for wrapper in wrappers]
        self.training = False

    def forward(self, observations: Tensor, masks: Tensor) -> Tensor:
        observations, masks = observations.clone(), masks.clone()  # the network may modify its arguments
        for transform in self._transforms:
            observations, masks = transform(observations, masks)
        logits: Tensor = self._compute_logits(observations, masks)
        return logits


def is_sb3_policy(policy: object) -> bool:
    return is_sb3_instance(policy, "base_class", "BaseAlgorithm") or is_sb3_instance(policy, "policies", "BasePolicy")


def _get_logit_module(policy: Any) -> Any:
    if is_sb3_policy(policy):
        return _Sb3Logits(getattr(policy, "policy", policy))
    if not is_torch_module(policy):
        raise InputError(
            f"{getattr(policy, '__name__', type(policy).__name__)} cannot be saved, because it is Python code. Bind "
            "a Stable-Baselines3 model, or an instance of torch.nn.Module whose forward returns logits."
        )
    return policy


class _Sb3Logits(nn.Module):
    """The logits or action values of a Stable-Baselines3 policy."""

    def __init__(self, policy: Any) -> None:
        super().__init__()
        if hasattr(policy, "lstm_actor"):
            raise InputError(f"{type(policy).__name__} cannot be saved, because it is recurrent.")
        if not hasattr(policy, "q_net") and not hasattr(policy, "action_net"):
            raise InputError(f"{type(policy).__name__} cannot be saved. Use MaskablePPO, PPO, A2C or DQN.")
        self.policy: Any = policy

    def forward(self, observations: Any) -> Any:
        from stable_baselines3.common.policies import BaseModel

        if hasattr(self.policy, "q_net"):
            return self.policy.q_net(observations)
        features = BaseModel.extract_features(self.policy, observations, self.policy.pi_features_extractor)
        return self.policy.action_net(self.policy.mlp_extractor.forward_actor(features))


def _convert_wrapper(wrapper: Any, device: torch.device) -> Transform:
    """Return the effect of `wrapper` on observations and masks. A subclass may have another effect."""
    wrapper_class = type(wrapper)
    if wrapper_class is MaskInObservation:
        dtype = getattr(torch, wrapper._mask_dtype.name)
        return lambda values, masks: ({wrapper._observation_key: values, wrapper._mask_key: masks.to(dtype)}, masks)
    if wrapper_class is EveryActionLegal:
        return lambda values, masks: (values, torch.ones_like(masks))
    if wrapper_class.__module__.startswith("sb3_contrib.") and wrapper_class.__name__ == "ActionMasker":
        return lambda values, masks: (values, masks)  # the verification compares its masks with the environment's
    if wrapper_class in (gym.wrappers.NormalizeObservation, gym.wrappers.vector.NormalizeObservation):
        normalize = _make_normalizer(wrapper.obs_rms, wrapper.epsilon, None, device)
        return lambda values, masks: (normalize(values), masks)
    if wrapper_class.__module__.startswith("stable_baselines3.") and wrapper_class.__name__ == "VecNormalize":
        make_normalizer = partial(_make_normalizer, epsilon=wrapper.epsilon, limit=wrapper.clip_obs, device=device)
        if not isinstance(wrapper.obs_rms, dict):
            normalize = make_normalizer(wrapper.obs_rms)
            return lambda values, masks: (normalize(values), masks)
        normalizers = {key: make_normalizer(wrapper.obs_rms[key]) for key in wrapper.norm_obs_keys}
        return lambda values, masks: (
            values | {key: normalizer(values[key]) for key, normalizer in normalizers.items()},
            masks,
        )
    raise InputError(
        f"The wrapper {wrapper_class.__name__} cannot be saved. Only VecNormalize, NormalizeObservation, "
        "MaskInObservation and EveryActionLegal can: move other transformations into the network's forward."
    )


def _make_normalizer(
    statistics: Any, epsilon: float, limit: float | None, device: torch.device
) -> Callable[[Tensor], Tensor]:
    """Return a function that normalises a tensor in the precision of `statistics`, as the wrappers do."""
    mean, scale = (torch.tensor(array, device=device) for array in (statistics.mean, np.sqrt(statistics.var + epsilon)))

    def normalize(values: Tensor) -> Tensor:
        normalized = ((values.to(mean.dtype) - mean) / scale).float()
        return normalized if limit is None else normalized.clamp(-float(limit), float(limit))

    return normalize


def export_graph(graph: PolicyGraph, layout: Layout) -> bytes:
    """Return `graph` as a serialized ONNX model. Its batch size is variable if `forward` permits that, and else 1.

    Raises:
        InputError: PyTorch cannot export `graph`. Unlike a trace, `torch.export` rejects data-dependent control flow.
    """

    def export_program(batch_size: int, dimension: Any) -> Any:
        observations = torch.zeros(batch_size, layout.observation_size, dtype=torch.float32, device=graph.device)
        masks = torch.ones(batch_size, layout.action_count, dtype=torch.bool, device=graph.device)
        with _restore_attributes(graph):
            return torch.export.export(graph, (observations, masks), dynamic_shapes=({0: dimension}, {0: dimension}))

    def convert_to_onnx(program: Any) -> Any:
        attention = torch.ops.aten.scaled_dot_product_attention.default
        if any(node.target == attention and node.meta["val"].ndim != 4 for node in program.graph.nodes):
            # The exporter translates this operator only for tensors with an axis of heads.
            program = program.run_decompositions({attention: torch.export.default_decompositions()[attention]})
        exported: Any = torch.onnx.export(
            program, input_names=INPUT_NAMES, output_names=[OUTPUT_NAME], opset_version=OPSET_VERSION, verbose=False
        )
        return exported.model_proto

    with use_eval_mode(list(graph.modules())), _silence_exporter():
        try:
            try:
                model = convert_to_onnx(export_program(2, torch.export.Dim.DYNAMIC))
            except Exception:  # `len(observations)`, for example, makes the batch size a constant
                model = convert_to_onnx(export_program(1, torch.export.Dim.STATIC))
        except InputError:
            raise
        except Exception as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0][:300]
            raise InputError(
                f"The network cannot be exported to ONNX ({cause}). forward must use only PyTorch operations, and "
                "must have no data-dependent control flow: replace an `if` or a slice on values with torch.where."
            ) from error
    for message in iterate_messages(model):  # the metadata has stack traces, with the user's paths and source code
        for name in {"metadata_props", "doc_string"} & set(message.DESCRIPTOR.fields_by_name):
            message.ClearField(name)
    return bytes(model.SerializeToString())


@contextmanager
def _restore_attributes(module: nn.Module) -> Iterator[None]:
    """Restore the attributes of `module` on exit, since `forward` may assign the exporter's fake tensors to them."""
    snapshots = [(vars(submodule), dict(vars(submodule))) for submodule in module.modules()]
    try:
        yield
    finally:
        for attributes, snapshot in snapshots:
            attributes.clear()
            attributes.update(snapshot)


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """Suppress the exporter's log messages, warnings and stderr, where it prints the graph of each failed attempt."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(previous_level)
