"""The episode state of Preemptive-v0, shared by the plain and the assisted step kernels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuegym.envs.preemptive.actions import PagingState, restrict_mask
from queuegym.envs.preemptive.queue_features import FeatureState, get_feature_state, record_arrival
from queuegym.envs.preemptive.reward import RewardState
from queuegym.envs.simulator import TERMINATED, Progress
from queuegym.jit import Records, inlined
from queuegym.jit.numpy_generator import GeneratorHandle, draw_index
from queuegym.preemptive.events import ARRIVAL, FINISHED, INTERRUPTION, advance_to_next_decision
from queuegym.preemptive.state import HiddenState, Machine, get_hidden_state, get_machine, reset_state


class PreemptiveEpisode(NamedTuple):
    machine: Machine
    paging_state: Records[PagingState]
    feature_state: FeatureState
    mask: NDArray[np.bool_]
    progress: Records[Progress]
    # Hidden from agents.
    hidden_state: HiddenState
    reward_state: Records[RewardState]


@inlined
def get_episode(episodes: PreemptiveEpisode, env_index: int) -> PreemptiveEpisode:
    batched: Any = episodes  # each array has a leading axis of sub-environments
    return PreemptiveEpisode(
        get_machine(episodes.machine, env_index),
        batched.paging_state[env_index],
        get_feature_state(episodes.feature_state, env_index),
        batched.mask[env_index],
        batched.progress[env_index],
        get_hidden_state(episodes.hidden_state, env_index),
        batched.reward_state[env_index],
    )


@inlined
def reset_episode(
    episode: PreemptiveEpisode, first_task_count: int, generator: GeneratorHandle, first_task: int
) -> None:
    """Start at `first_task`, or at a uniformly drawn task if it is negative."""
    reset_state(
        episode.machine, episode.hidden_state, draw_index(generator, first_task_count) if first_task < 0 else first_task
    )
    statistics = episode.feature_state.arrival_statistics[0]
    statistics.arrival_count = statistics.rule = statistics.candidate_count = 0
    statistics.mean_request = statistics.mean_work = statistics.mean_interarrival_time = 0.0
    statistics.last_arrival = episode.machine.state[0].now
    episode.reward_state[0].last_return = 0
    # At an interruption with an empty queue, the last action advances time to the first arrival.
    episode.paging_state[0].decision_type = INTERRUPTION


@inlined
def advance_episode(episode: PreemptiveEpisode) -> None:
    """Advance to the next decision point, or terminate the episode."""
    paging_state = episode.paging_state[0]
    paging_state.decision_type = advance_to_next_decision(episode.machine, episode.hidden_state)
    paging_state.page_start = 0
    if paging_state.decision_type == ARRIVAL:
        record_arrival(episode.machine, episode.feature_state)
    elif paging_state.decision_type == FINISHED:
        episode.progress[0].status = TERMINATED
        restrict_mask(episode.mask, -1, -1)


@inlined
def get_time(episode: PreemptiveEpisode) -> int:
    return int(episode.machine.state[0].now)
