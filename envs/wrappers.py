"""Wrappers that adapt the environments to RL libraries. `docs/libraries.md` lists the wrapper for each library."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import NDArray

from queuegym.envs.arguments import validate_action
from queuegym.envs.layout import Observation
from queuegym.envs.single import QueueEnv
from queuegym.errors import InputError, make_unknown_name_error

MASK_DTYPES = ("bool", "int8", "float32")


def _unwrap_env(env: Any) -> QueueEnv:
    base_env = getattr(env, "unwrapped", None)
    if not isinstance(base_env, QueueEnv):
        raise InputError(f"{env!r} is not a single queuegym environment. Create one with gym.make.")
    return base_env


class MaskInObservation(gym.ObservationWrapper[dict[str, NDArray[Any]], Any, Observation], RecordConstructorArgs):
    """Replace each observation with a dict of the observation and the action mask.

    Args:
        env: A single queuegym environment, which may be wrapped.
        observation_key: The key of the original observation.
        mask_key: The key of the action mask.
        mask_dtype: "bool", "int8" or "float32".

    Raises:
        InputError: If `env` is not a single queuegym environment, the keys are equal, or `mask_dtype` is unknown.
    """

    def __init__(
        self,
        env: gym.Env[Observation, Any],
        observation_key: str = "observation",
        mask_key: str = "action_mask",
        mask_dtype: str = "bool",
    ) -> None:
        action_count = _unwrap_env(env).layout.action_count
        if mask_dtype not in MASK_DTYPES:
            raise make_unknown_name_error("mask_dtype", mask_dtype, MASK_DTYPES)
        if observation_key == mask_key:
            raise InputError(f"observation_key and mask_key are both '{mask_key}'. They must differ.")
        RecordConstructorArgs.__init__(self, observation_key=observation_key, mask_key=mask_key, mask_dtype=mask_dtype)
        super().__init__(env)
        self._observation_key, self._mask_key, self._mask_dtype = observation_key, mask_key, np.dtype(mask_dtype)
        self._get_action_masks = env.get_wrapper_attr("action_masks")
        mask_space = spaces.Box(0, 1, (action_count,), self._mask_dtype.type)
        dict_space: spaces.Space[Any] = spaces.Dict({observation_key: env.observation_space, mask_key: mask_space})
        self.observation_space = dict_space

    def observation(self, observation: Observation) -> dict[str, NDArray[Any]]:
        return {self._observation_key: observation, self._mask_key: self._get_action_masks().astype(self._mask_dtype)}


class EveryActionLegal(gym.ActionWrapper[Observation, Any, int], RecordConstructorArgs):
    """Replace each masked action with the nearest legal action, for algorithms that do not support masks.

    The replacement has the same verb, the nearest slot and then the nearest site. If no action with that verb is
    legal, it is the first legal plain action, such as `pass`, or else the first legal action. Without this wrapper,
    the environment maps all masked actions to one fallback action, so an algorithm cannot distinguish them.

    Args:
        env: A single queuegym environment, which may be wrapped.

    Raises:
        InputError: If `env` is not a single queuegym environment.
    """

    def __init__(self, env: gym.Env[Observation, Any]) -> None:
        self._base_env = _unwrap_env(env)
        RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def action(self, action: Any) -> int:
        mask, layout = self._base_env.action_masks(), self._base_env.layout
        action_index = validate_action(action, len(mask))
        if mask[action_index]:
            return action_index
        actions_per_verb, plain_start = layout.window * layout.sites, len(mask) - len(layout.plain_actions)
        if action_index < plain_start:
            verb_start = action_index - action_index % actions_per_verb
            if len(legal_offsets := mask[verb_start : verb_start + actions_per_verb].nonzero()[0]):
                slots, sites = np.divmod(legal_offsets, layout.sites)
                slot, site = divmod(action_index - verb_start, layout.sites)
                distances = abs(slots - slot) * layout.sites + abs(sites - site)
                return int(verb_start + legal_offsets[distances.argmin()])
        plain_mask = mask[plain_start:]
        return int(plain_start + plain_mask.argmax() if plain_mask.any() else mask.argmax())

    def action_masks(self) -> NDArray[np.bool_]:
        return np.ones(self._base_env.layout.action_count, np.bool_)
