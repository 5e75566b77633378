"""The episode state and the step kernels of Mapping-v0."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from queuegym.envs.layout import Observation
from queuegym.envs.mapping.actions import NEXT, REMAP, Page, prepare_batch, remove_task, write_mask
from queuegym.envs.mapping.observation import write_observation
from queuegym.envs.mapping.reward import PAGING_PENALTY, RewardState, collect_reward, update_task_cost
from queuegym.envs.simulator import TERMINATED, Progress
from queuegym.jit import Records, inlined
from queuegym.mapping.actions import assign_task, estimate_ready_times, unmap_queued_tasks
from queuegym.mapping.events import advance_to_next_event
from queuegym.mapping.state import HiddenState, System, compute_expected_time, get_hidden_state, get_system


class MappingEpisode(NamedTuple):
    system: System
    page: Page
    mask: NDArray[np.bool_]
    progress: Records[Progress]
    # Hidden from agents.
    hidden_state: HiddenState
    reward_state: RewardState


@inlined
def get_episode(episodes: MappingEpisode, env_index: int) -> MappingEpisode:
    batched: Any = episodes  # each array has a leading axis of sub-environments
    pages, reward_states = batched.page, batched.reward_state
    return MappingEpisode(
        get_system(episodes.system, env_index),
        Page(
            pages.paging_state[env_index],
            pages.order[env_index],
            pages.keys[env_index],
            pages.pricing[env_index],
            pages.relative_times[env_index],
        ),
        episodes.mask[env_index],
        batched.progress[env_index],
        get_hidden_state(episodes.hidden_state, env_index),
        RewardState(reward_states.totals[env_index], reward_states.task_costs[env_index]),
    )


@inlined
def step_episode(episode: MappingEpisode, action: int) -> float:
    system, page, reward_state = episode.system, episode.page, episode.reward_state
    state = system.state[0]
    paging_state = page.paging_state[0]
    previous_batch_count = system.state[0].batch_count
    penalty = 0.0
    if action == len(episode.mask) + REMAP:
        unmap_queued_tasks(system)
    elif action != len(episode.mask) + NEXT:
        slot, machine = divmod(action, len(system.machines))
        task = page.order[paging_state.page_start + slot]
        assign_task(system, task, machine)
        update_task_cost(reward_state, system, task, system.machines[machine].ready)
        remove_task(system, page, paging_state.page_start + slot, machine)
    elif state.unmapped_count > 0:
        paging_state.page_start += paging_state.window
        penalty = PAGING_PENALTY * reward_state.totals[0].shaped
    if state.unmapped_count == 0 and not advance_to_next_event(system, episode.hidden_state):
        episode.progress[0].status = TERMINATED
        estimate_ready_times(system)
        state.may_remap = False
        state.batch_count += 1
    if state.batch_count != previous_batch_count:
        prepare_batch(system, page)
    write_mask(system, page, episode.mask)
    return collect_reward(reward_state, system, page) - penalty


@inlined
def get_fallback_action(episode: MappingEpisode) -> int:
    """Return the action that maps slot 0 to the legal machine with the minimum completion time, or else NEXT."""
    system, page = episode.system, episode.page
    action, min_completion = len(episode.mask) + NEXT, np.inf
    for machine in range(len(system.machines)):
        if episode.mask[machine]:
            completion = system.machines[machine].ready + compute_expected_time(
                system, page.order[page.paging_state[0].page_start], machine
            )
            if completion < min_completion:
                action, min_completion = machine, completion
    return action


@inlined
def write_episode_observation(episode: MappingEpisode, observation: Observation) -> None:
    write_observation(episode.system, episode.page, observation)


@inlined
def get_time(episode: MappingEpisode) -> float:
    return float(episode.system.state[0].now)
