"""The layout of observations and actions, which all environments share."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from queuegym.errors import make_unknown_name_error, validate_integer
from queuegym.jit import inlined

type Observation = NDArray[np.float32]


@dataclass(frozen=True)
class Layout:
    """The structure of the observations and actions for a page of `window` job slots and `sites` sites.

    An observation concatenates the features per slot, per slot and site, per site, and the global features. Each is
    in [0, 1]. Actions are numbered by verb, then slot, then site, and `plain_actions` follow them.

    Attributes:
        window: The number of job slots per page.
        sites: The number of sites or machines.
        verbs: The names of the action types that take a slot and a site.
        plain_actions: The names of the actions that take neither.
        job_features: The names of the features per slot.
        placement_features: The names of the features per slot and site.
        site_features: The names of the features per site.
        global_features: The names of the remaining features.
    """

    window: int
    sites: int
    verbs: tuple[str, ...]
    plain_actions: tuple[str, ...]
    job_features: tuple[str, ...]
    placement_features: tuple[str, ...]
    site_features: tuple[str, ...]
    global_features: tuple[str, ...]

    @cached_property
    def dtype(self) -> np.dtype[np.void]:
        """The structured dtype of one observation."""

        def make_fields(names: tuple[str, ...]) -> list[tuple[str, str]]:
            return [(name, "f4") for name in names]

        return np.dtype(
            [
                ("jobs", make_fields(self.job_features), (self.window,)),
                ("placements", make_fields(self.placement_features), (self.window, self.sites)),
                ("sites", make_fields(self.site_features), (self.sites,)),
                ("global", make_fields(self.global_features)),
            ]
        )

    @property
    def observation_size(self) -> int:
        """The length of an observation."""
        return self.dtype.itemsize // 4

    @property
    def action_count(self) -> int:
        """The size of the action space."""
        return len(self.verbs) * self.window * self.sites + len(self.plain_actions)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of "jobs", "placements", "sites" and "global" in an observation. The last axis is the feature."""
        return {
            "jobs": (self.window, len(self.job_features)),
            "placements": (self.window, self.sites, len(self.placement_features)),
            "sites": (self.sites, len(self.site_features)),
            "global": (len(self.global_features),),
        }

    @property
    def slices(self) -> dict[str, slice]:
        """The index range in an observation of each key of `shapes`."""
        return _make_consecutive_slices(self.shapes)

    @property
    def action_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape `(window, sites)` for each of `verbs`, and `(1,)` for each of `plain_actions`."""
        verb_shape: tuple[int, ...] = self.window, self.sites
        return dict.fromkeys(self.verbs, verb_shape) | dict.fromkeys(self.plain_actions, (1,))

    @property
    def action_slices(self) -> dict[str, slice]:
        """The index range in an action mask, or in a policy's logits, of each key of `action_shapes`."""
        return _make_consecutive_slices(self.action_shapes)

    def view(self, observation: Observation) -> NDArray[Any]:
        """View an observation as a structured array, as in `view(observation)["jobs"]["wait"]`.

        Args:
            observation: One observation, or a batch of them.

        Returns:
            An array with the fields "jobs", "placements", "sites" and "global".
        """
        return np.ascontiguousarray(observation, np.float32).view(self.dtype)[..., 0]

    def action(self, verb: str, slot: int = 0, site: int = 0) -> int:
        """Encode an action.

        Args:
            verb: One of `verbs` or `plain_actions`.
            slot: The job's index on the page.
            site: The index of the site or machine.

        Returns:
            The action's index in the action space.

        Raises:
            InputError: If `verb` is unknown, or `slot` or `site` is out of range.
        """
        if verb in self.plain_actions:
            return self.action_count - len(self.plain_actions) + self.plain_actions.index(verb)
        if verb not in self.verbs:
            raise make_unknown_name_error("verb", verb, self.verbs + self.plain_actions)
        slot = validate_integer("slot", slot, 0, self.window - 1)
        site = validate_integer("site", site, 0, self.sites - 1)
        return encode_action(self.verbs.index(verb), slot, site, self.window, self.sites)

    def describe(self, action: int) -> tuple[str, int | None, int | None]:
        """Decode an action.

        Args:
            action: An index in the action space.

        Returns:
            The verb, slot and site. For one of `plain_actions`, the slot and site are None.

        Raises:
            InputError: If `action` is out of range.
        """
        action = validate_integer("action", action, 0, self.action_count - 1)
        plain_index = action - (self.action_count - len(self.plain_actions))
        if plain_index >= 0:
            return self.plain_actions[plain_index], None, None
        verb, slot, site = decode_action(action, self.window, self.sites)
        return self.verbs[verb], slot, site


def _make_consecutive_slices(shapes: dict[str, tuple[int, ...]]) -> dict[str, slice]:
    slices, start = {}, 0
    for name, shape in shapes.items():
        slices[name] = slice(start, start + math.prod(shape))
        start = slices[name].stop
    return slices


@inlined
def encode_action(verb: int, slot: int, site: int, window: int, sites: int) -> int:
    return (verb * window + slot) * sites + site


@inlined
def decode_action(action: int, window: int, sites: int) -> tuple[int, int, int]:
    verb_and_slot, site = divmod(action, sites)
    verb, slot = divmod(verb_and_slot, window)
    return verb, slot, site


@inlined
def write_features(observation: Observation, start_index: int, features: tuple[float, ...]) -> int:
    """Write `features` starting at index `start_index`, and return the index after the last one."""
    for offset in range(len(features)):
        observation[np.uint64(start_index + offset)] = features[offset]  # unsigned: no negative-index check
    return start_index + len(features)


@inlined
def scale_logarithmically(value: float) -> float:
    """Approximate min(1, log2(1 + value) / 24): a minute is 0.25, an hour 0.49, a day 0.68 and 194 days 1.

    A float's bit pattern is a piecewise linear approximation of its logarithm, and is much faster to compute.
    """
    bits = np.float32(min(value + 1, 2**24)).view(np.int32)
    return float((bits - (127 << 23)) * (1 / (24 << 23)))
