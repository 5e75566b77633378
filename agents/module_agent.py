"""A user's PyTorch module as an agent. Importing this module does not import PyTorch."""

import inspect
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from queuegym.errors import InputError

_EVAL_MODE_LOCK = threading.RLock()  # threads may share a module, and they share the fast-path flag


def is_torch_module(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def is_logit_module(value: object) -> bool:
    """Return whether `value` is a PyTorch module without an `act` or `predict` method.

    The class is inspected, because an instance attribute `act` is usually an activation function.
    """
    if not is_torch_module(value):
        return False
    module_class = type(_get_uncompiled_module(value))
    return not hasattr(module_class, "act") and not hasattr(module_class, "predict")


def get_mask_function(env: Any) -> Callable[[], NDArray[np.bool_]]:
    """Return the outermost `action_masks` method of a single or vector environment."""
    get_masks: Callable[[], NDArray[np.bool_]] = (
        env.get_wrapper_attr("action_masks") if isinstance(env, gym.Env) else env.unwrapped.action_masks
    )
    return get_masks


def select_best_actions(logits: NDArray[Any], masks: NDArray[np.bool_] | None) -> NDArray[np.int64]:
    """Return the first index of the highest logit in each row, among those that `masks` allows if it is given."""
    if masks is not None:
        logits = np.where(masks, np.maximum(logits, np.finfo(logits.dtype).min), -np.inf)
    if np.isnan(logits).any():
        raise InputError("The agent's network returned NaN as the logit of an action. Check its weights and inputs.")
    return np.asarray(logits.argmax(axis=1))


@contextmanager
def use_eval_mode(submodules: Sequence[Any]) -> Iterator[None]:
    """Disable training mode and gradients for `list(module.modules())`, and restore each mode afterwards.

    The fast path of attention layers is disabled too: at padded positions, its output differs from that in training.
    """
    import torch

    with _EVAL_MODE_LOCK, torch.no_grad():
        training_modules = [module for module in submodules if module.training]
        used_fast_path = torch.backends.mha.get_fastpath_enabled()
        try:
            torch.backends.mha.set_fastpath_enabled(False)
            if training_modules:
                submodules[0].eval()
            yield
        finally:
            torch.backends.mha.set_fastpath_enabled(used_fast_path)
            for module in training_modules:
                module.training = True


class LogitFunction:
    """Calls a module's `forward` with tensors on its device and in its precision, and returns the logits."""

    def __init__(self, module: Any) -> None:
        import torch

        self.module = _get_uncompiled_module(module)
        parameters = inspect.signature(self.module.forward).parameters.values()
        self.takes_masks = sum(parameter.kind <= parameter.POSITIONAL_OR_KEYWORD for parameter in parameters) > 1
        tensors = (*module.parameters(), *module.buffers(), torch.empty(0, dtype=torch.float32))
        reference = next(tensor for tensor in tensors if tensor.is_floating_point())
        self.device, self.dtype = reference.device, reference.dtype

    def __call__(self, observations: Any, masks: Any) -> Any:
        import torch

        observations = _map_values(
            lambda value: value.to(self.dtype) if value.is_floating_point() else value, observations
        )
        output = self.module(observations, masks) if self.takes_masks else self.module(observations)
        logits = output[0] if isinstance(output, tuple | list) and output else output
        if not isinstance(logits, torch.Tensor) or not logits.is_floating_point() or logits.shape != masks.shape:
            actual = f"{logits.dtype} {tuple(logits.shape)}" if torch.is_tensor(logits) else type(logits).__name__
            raise InputError(
                f"{type(self.module).__name__}.forward returned {actual}, but the logits must be a float tensor of "
                f"shape {tuple(masks.shape)}. If it was trained with other options, pass it to queuegym.bind_agent."
            )
        return logits.float()


class ModuleAgent:
    """Selects the legal action to which a module gives the highest logit."""

    def __init__(self, module: Any, env: Any) -> None:
        self._compute_logits, self._get_masks = LogitFunction(module), get_mask_function(env)
        self._submodules = list(module.modules())

    def act(self, observation: Any) -> Any:
        """Return the action for an observation, or an array of actions for a vector environment's batch."""
        import torch

        masks = np.asarray(self._get_masks(), np.bool_)
        is_single = masks.ndim == 1

        def to_tensor(array: Any) -> Any:  # a copy, because `forward` may modify its arguments
            return torch.tensor(array[None] if is_single else array, device=self._compute_logits.device)

        with use_eval_mode(self._submodules):
            logits = self._compute_logits(_map_values(to_tensor, observation), to_tensor(masks))
        actions = select_best_actions(logits.numpy(force=True), masks)
        return int(actions[0]) if is_single else actions

    def predict(self, observation: Any, state: Any = None, *_: Any, **__: Any) -> tuple[Any, Any]:
        """Return `(action, state)`, as a Stable-Baselines3 model does."""
        return np.asarray(self.act(observation)), state


def _get_uncompiled_module(module: Any) -> Any:
    """Unwrap a `torch.compile` wrapper, which hides the signature of `forward`."""
    return getattr(module, "_orig_mod", module)


def _map_values(function: Callable[[Any], Any], observation: Any) -> Any:
    if isinstance(observation, dict):
        return {key: _map_values(function, value) for key, value in observation.items()}
    return function(observation)
