"""The step kernels for `assisted=False`: the agent admits or refuses each arrival, and selects each running task."""

from queuegym.envs.layout import Observation
from queuegym.envs.preemptive.actions import ADMIT, PASS, REFUSE, find_next_legal_page, restrict_mask
from queuegym.envs.preemptive.episode import PreemptiveEpisode, advance_episode
from queuegym.envs.preemptive.observation import write_observation
from queuegym.envs.preemptive.reward import collect_reward
from queuegym.jit import inlined
from queuegym.preemptive.events import ARRIVAL, INTERRUPTION, apply_admission, dispatch_tasks
from queuegym.preemptive.replay import can_admit
from queuegym.preemptive.rules import WAITING_LIMIT, sort_queue


@inlined
def step_episode(episode: PreemptiveEpisode, action: int) -> float:
    machine, paging_state, mask, page_start = episode.machine, episode.paging_state[0], episode.mask, 0
    if paging_state.decision_type == ARRIVAL:
        apply_admission(machine, episode.hidden_state, action == len(mask) + ADMIT)
    elif action == len(mask) + PASS:
        page_start = paging_state.page_start + paging_state.window
    else:
        task = machine.queue[paging_state.page_start + action % paging_state.window]
        task.selected = not task.running
    while True:
        if paging_state.decision_type == INTERRUPTION:
            if find_next_legal_page(machine, paging_state, mask, page_start):
                break
            dispatch_tasks(machine, episode.hidden_state)
        advance_episode(episode)
        sort_queue(machine, WAITING_LIMIT)
        page_start = 0
        if paging_state.decision_type != INTERRUPTION:
            break
    if paging_state.decision_type == ARRIVAL:
        paging_state.servable = can_admit(
            machine, episode.feature_state.scratch, WAITING_LIMIT, episode.feature_state.horizons[:0]
        )
        restrict_mask(mask, ADMIT, REFUSE)
    return collect_reward(episode.reward_state[0], episode.hidden_state.counters[0])


@inlined
def get_fallback_action(episode: PreemptiveEpisode) -> int:
    """At an arrival, return ADMIT if it is servable, else REFUSE. Otherwise return the first legal START or PASS."""
    paging_state = episode.paging_state[0]
    if paging_state.decision_type == ARRIVAL:
        return len(episode.mask) + (ADMIT if paging_state.servable else REFUSE)
    for action in range(paging_state.window):
        if episode.mask[action]:
            return action
    return len(episode.mask) + PASS


@inlined
def write_episode_observation(episode: PreemptiveEpisode, observation: Observation) -> None:
    write_observation(episode.machine, episode.paging_state[0], episode.feature_state, observation)
