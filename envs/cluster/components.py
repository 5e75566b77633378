"""Build the kernels of a batch environment from an action space, a reward and an observation.

Each combination is compiled separately, so unused components add no overhead to a step.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from queuegym.batch.episode_reset import ScenarioTable, start_episode
from queuegym.batch.state import Cluster
from queuegym.envs.cluster.actions import Page
from queuegym.envs.cluster.episode import (
    ClusterEpisode,
    apply_page_action,
    get_episode,
    get_fallback_action,
    get_time,
    reset_paging,
)
from queuegym.envs.cluster.reward import AdvanceTime, RewardComponent, UpdateReward, collect_reward, reset_reward_state
from queuegym.envs.layout import Observation
from queuegym.envs.simulator import StepKernels
from queuegym.jit import inlined
from queuegym.jit.numpy_generator import GeneratorHandle

# An `inlined` function that writes every element of the observation. It has no access to the hidden state.
type ObservationComponent = Callable[[Cluster, Page, Observation], None]


class ActionComponent(NamedTuple):
    """The `inlined` functions that define an action space."""

    # Applies a legal action and advances to the next decision point, through the reward's two functions.
    apply: Callable[[ClusterEpisode, int, UpdateReward, AdvanceTime], None]
    get_fallback_action: Callable[[ClusterEpisode], int]
    reset: Callable[[ClusterEpisode], None]  # after it, the last action must advance to the first decision point


PAGED_ACTIONS = ActionComponent(apply_page_action, get_fallback_action, reset_paging)


@cache
def build_step_kernels(
    actions: ActionComponent, reward: RewardComponent, write_observation: ObservationComponent
) -> StepKernels:
    (apply_action, get_fallback, reset_actions), (update_reward, advance) = actions, reward

    @inlined
    def step_episode(episode: ClusterEpisode, action: int) -> float:
        apply_action(episode, action, update_reward, advance)
        return collect_reward(episode.reward_state[0])

    @inlined
    def observe(episode: ClusterEpisode, observation: Observation) -> None:
        write_observation(episode.cluster, episode.page, observation)

    @inlined
    def reset_episode(
        episode: ClusterEpisode, table: ScenarioTable, generator: GeneratorHandle, first_job: int
    ) -> None:
        start_episode(table, episode.cluster, episode.hidden_state, generator, first_job)
        reset_reward_state(episode.reward_state[0], episode.cluster)
        reset_actions(episode)

    return StepKernels(get_episode, step_episode, get_fallback, observe, get_time, reset_episode)
