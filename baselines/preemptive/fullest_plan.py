"""`fullest-plan`: the greedy baseline of the assisted environment, which maximises the planned utilisation."""

from types import MappingProxyType

from queuegym.baselines.policy import EnvAgent, Policy
from queuegym.envs.layout import Observation
from queuegym.envs.preemptive.candidate_plans import find_max_utilization_action
from queuegym.envs.preemptive.queue_features import FeatureState
from queuegym.jit import Kernel


@Kernel
def _find_max_utilization_action(feature_state: FeatureState) -> int:
    return find_max_utilization_action(feature_state)


class FullestPlan(Policy):
    env_options = MappingProxyType({"assisted": True})

    def make_agent(self, env: object) -> FullestPlanAgent:
        return FullestPlanAgent(self, env)


class FullestPlanAgent(EnvAgent):
    def select_action(self, env_index: int, observation: Observation) -> int:
        return _find_max_utilization_action.unchecked(self.simulator.get_episode(env_index).feature_state)
