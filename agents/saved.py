"""`SavedAgent`: an agent directory as a policy."""

from typing import Any

from queuegym.agents.agent_file import EXPORTED_ALGO, SETTINGS_FILE, AgentFile
from queuegym.baselines.policy import Policy
from queuegym.envs.single import QueueEnv, get_simulator
from queuegym.errors import InputError
from queuegym.protocols import Agent, Result
from queuegym.workloads.sites import Site


class SavedAgent(AgentFile, Policy):
    """A trained agent. `SavedAgent.load(directory)` reads one. Only `ppo` and `dap` agents import PyTorch."""

    @property
    def accepts_restrictions(self) -> bool:
        """Whether the agent selects among the environment's actions, instead of defining its own schedule."""
        return self.algo in ("ppo", EXPORTED_ALGO)

    @property
    def grid_options(self) -> dict[str, Any]:
        """The `sites` and `homes` of an exported agent's training environment, for workloads that have no sites."""
        try:
            options = dict(self.training.get("grid_options", {}))
            if options.get("sites", "partitions") != "partitions":  # never a path: loading reads no other file
                options["sites"] = [Site(**site) for site in options["sites"]]
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The agent's {SETTINGS_FILE} has invalid grid_options ({error}). Copy it again."
            ) from None
        return options

    def restore(self) -> Any:
        """Build the policy that the weights belong to.

        Returns:
            A policy whose class depends on `algo`: a `GatedPolicy` for "es", a `Dap` for "dap", and this object for
            "ppo" and "onnx", whose network is built for each environment by `make_agent`.

        Raises:
            InputError: The weights or the feature names do not match the policy.
        """
        policy: Policy
        if self.accepts_restrictions:
            return self
        if self.algo == "dap":
            from queuegym.agents import dap

            policy = dap.restore_policy(self)
        else:
            from queuegym.agents.gate import storage

            policy = storage.restore_policy(self)
        policy.env_options = self.env_options
        return policy

    def make_agent(self, env: Any) -> Agent:
        if self.algo == EXPORTED_ALGO:
            from queuegym.agents.onnx_agent import OnnxAgent

            return OnnxAgent(self, self, env)
        if self.algo == "ppo":
            from queuegym.agents.network import NetworkAgent, restore_actor

            return NetworkAgent(self, env, restore_actor(self, get_simulator(env).layout))
        policy: Policy = self.restore()
        return policy.make_agent(env)

    def replay(self, env: QueueEnv, episode_seed: int = 0) -> Result:
        policy: Policy = self.restore()
        return super().replay(env, episode_seed) if policy is self else policy.replay(env, episode_seed)
