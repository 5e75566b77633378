"""An exported agent in an environment. Its model includes the observation wrappers that it was trained with."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from queuegym.agents.agent_file import SETTINGS_FILE, AgentFile
from queuegym.agents.module_agent import select_best_actions
from queuegym.agents.onnx_model import OnnxModel
from queuegym.baselines.policy import EnvAgent, Policy
from queuegym.envs.layout import Layout, Observation
from queuegym.envs.simulator import BatchedSimulator
from queuegym.envs.wrappers import EveryActionLegal
from queuegym.errors import InputError

# The values of `network["action_selection"]`. The last two take the highest logit among all actions; a masked
# action is then replaced as by `EveryActionLegal`, or passed to the environment.
BEST_LEGAL, NEAREST_LEGAL, UNMASKED = ACTION_SELECTIONS = ("best_legal", "nearest_legal", "unmasked")


def describe_layout(layout: Layout) -> dict[str, Any]:
    """Return the attributes of `layout` that define a model's inputs and outputs, as JSON values."""
    names = ("verbs", "plain_actions", "job_features", "placement_features", "site_features", "global_features")
    return {"window": layout.window, "sites": layout.sites} | {name: list(getattr(layout, name)) for name in names}


class OnnxAgent(EnvAgent):
    """Selects actions from the logits of the model in `agent_file`."""

    def __init__(self, policy: Policy, agent_file: AgentFile, env: Any) -> None:
        super().__init__(policy, env)
        trained_layout, self._selection = map(agent_file.network.get, ("layout", "action_selection"))
        if not isinstance(trained_layout, dict) or self._selection not in ACTION_SELECTIONS:
            raise InputError(f"The agent's {SETTINGS_FILE} has no valid 'network'. Copy or save the agent again.")
        for name, value in describe_layout(self.simulator.layout).items():
            if trained_layout.get(name) != value:
                raise InputError(
                    f"The agent was saved for {name}={trained_layout.get(name)!r}, but this environment has "
                    f"{name}={value!r}. Use the options and the number of sites or machines that it was trained with."
                )
        _reject_observation_wrappers(env)
        self.model = OnnxModel(agent_file.model, self.simulator.layout)

    def select_action(self, env_index: int, observation: Observation) -> int:
        masks = self.simulator.get_episode(env_index).mask[None]
        return self.replace_action(env_index, int(self._select_from_logits(observation[None], masks)[0]))

    def select_actions(self, observations: Observation) -> NDArray[np.int64]:
        actions = self._select_from_logits(observations, self.simulator.episodes.mask)
        if self._selection != NEAREST_LEGAL:
            return actions
        return np.array([self.replace_action(env_index, action) for env_index, action in enumerate(actions)])

    def replace_action(self, env_index: int, action: int) -> int:
        """Return the action that the agent sends when its model selects `action`."""
        if self._selection != NEAREST_LEGAL:
            return action
        return _SubEnvActionWrapper(self.simulator, env_index).action(action)

    def _select_from_logits(self, observations: Observation, masks: NDArray[np.bool_]) -> NDArray[np.int64]:
        logits = self.model.compute_logits(np.asarray(observations, np.float32), masks)
        return select_best_actions(logits, masks if self._selection == BEST_LEGAL else None)


class _SubEnvActionWrapper(EveryActionLegal):
    """`EveryActionLegal.action` for one episode of a simulator."""

    def __init__(self, simulator: BatchedSimulator, env_index: int) -> None:
        self.layout, self._mask = simulator.layout, simulator.get_episode(env_index).mask
        self._base_env = self  # type: ignore[assignment]

    def action_masks(self) -> NDArray[np.bool_]:
        return np.asarray(self._mask)


def _reject_observation_wrappers(env: Any) -> None:
    while env is not None:
        attributes = vars(env)
        if isinstance(env, gym.ObservationWrapper | gym.vector.VectorObservationWrapper) or attributes.get("norm_obs"):
            raise InputError(
                f"A saved agent applies its own wrappers to the original observations. Remove {type(env).__name__} "
                "from the environment."
            )
        env = attributes.get("env", attributes.get("venv"))
