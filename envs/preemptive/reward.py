"""Dense rewards that sum to the fraction served, minus `loss_penalty` times the fraction admitted and then lost.

Work is rewarded as it is executed, and the reward is reversed if its task is lost. A task is rewarded at completion.
"""

from collections.abc import Mapping
from typing import Protocol

from queuegym.jit import Float64, Struct, inlined, make_record_dtype
from queuegym.preemptive.state import Counters

OBJECTIVES = ("work", "tasks")
DEFAULT_LOSS_PENALTY = 1.0


class RewardState(Struct, Protocol):
    per_work: Float64  # the reward per CPU-second
    per_task: Float64  # the reward per served task
    loss_penalty: Float64
    last_return: Float64  # the episode's return at the previous step


REWARD_STATE_DTYPE = make_record_dtype(RewardState)


def compute_objective_value(
    metrics: Mapping[str, float], objective: str = "work", loss_penalty: float = DEFAULT_LOSS_PENALTY
) -> float:
    """Return the sum of the rewards of an episode that covers the whole stream."""
    served, refused, lost = (metrics[f"{outcome}_{objective}"] for outcome in ("served", "refused", "lost"))
    return (served - loss_penalty * lost) / (served + refused + lost)


@inlined
def collect_reward(reward_state: RewardState, counters: Counters) -> float:
    """Return the reward accrued since the previous call."""
    episode_return = reward_state.per_work * (counters.useful_work - reward_state.loss_penalty * counters.lost_work)
    episode_return += reward_state.per_task * (counters.served_tasks - reward_state.loss_penalty * counters.lost_tasks)
    reward = episode_return - reward_state.last_return
    reward_state.last_return = episode_return
    return reward
