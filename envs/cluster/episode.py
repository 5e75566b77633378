"""The episode state of the batch environments, and the paged action space of Cluster-v0 and Grid-v0."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuegym.batch.actions import apply_action
from queuegym.batch.state import NONE, Cluster, HiddenState, get_cluster, get_hidden_state
from queuegym.envs.cluster.actions import Page, decode_page_action, find_next_legal_page, schedule_starving_jobs
from queuegym.envs.cluster.reward import (
    AdvanceTime,
    RewardState,
    UpdateReward,
)
from queuegym.envs.simulator import TERMINATED, Progress
from queuegym.jit import Records, inlined


class ClusterEpisode(NamedTuple):
    cluster: Cluster
    page: Page
    mask: NDArray[np.bool_]
    progress: Records[Progress]
    # Hidden from agents.
    hidden_state: HiddenState
    reward_state: Records[RewardState]


@inlined
def get_episode(episodes: ClusterEpisode, env_index: int) -> ClusterEpisode:
    """Return views of the arrays of sub-environment `env_index`."""
    batched: Any = episodes
    pages = batched.page
    return ClusterEpisode(
        get_cluster(episodes.cluster, env_index),
        Page(pages.paging_state[env_index], pages.jobs[env_index], pages.starts[env_index]),
        batched.mask[env_index],
        batched.progress[env_index],
        get_hidden_state(episodes.hidden_state, env_index),
        batched.reward_state[env_index],
    )


@inlined
def apply_page_action(episode: ClusterEpisode, action: int, update_reward: UpdateReward, advance: AdvanceTime) -> None:
    """Apply a legal `action`, and advance to the next page with a legal action."""
    cluster, page, mask = episode.cluster, episode.page, episode.mask
    paging_state, reward_state = page.paging_state[0], episode.reward_state[0]
    if action == len(mask) - 1:
        paging_state.jobs_before_page += len(page.jobs)
        job = paging_state.job_after_page
    else:
        apply_action(cluster, decode_page_action(page, action))
        update_reward(reward_state, cluster, episode.hidden_state)
        job = _restart_paging(episode)
    while job == NONE or not find_next_legal_page(cluster, page, mask, job):
        if not advance(reward_state, cluster, episode.hidden_state):
            _terminate_episode(episode)
            break
        schedule_starving_jobs(cluster, page)
        update_reward(reward_state, cluster, episode.hidden_state)
        job = _restart_paging(episode)


@inlined
def _restart_paging(episode: ClusterEpisode) -> int:
    """Return the first job of the first page, after a change to the schedule."""
    paging_state = episode.page.paging_state[0]
    paging_state.jobs_before_page = 0
    paging_state.paging_round += 1
    state = episode.cluster.state[0]
    return state.oldest if state.oldest != NONE else state.first_forecast


@inlined
def reset_paging(episode: ClusterEpisode) -> None:
    """Set the paging state to the last page of an empty queue, on which PASS advances time to the first arrival."""
    episode.page.paging_state[0].job_after_page = NONE


@inlined
def _terminate_episode(episode: ClusterEpisode) -> None:
    episode.progress[0].status = TERMINATED
    episode.page.jobs[0] = NONE
    for action in range(len(episode.mask)):
        episode.mask[action] = action == len(episode.mask) - 1


@inlined
def get_fallback_action(episode: ClusterEpisode) -> int:
    """Return the first legal START action, or else PASS, which is legal in that case."""
    for action in range(episode.page.starts.size):
        if episode.mask[action]:
            return action
    return len(episode.mask) - 1


@inlined
def get_time(episode: ClusterEpisode) -> int:
    return episode.cluster.state[0].now
