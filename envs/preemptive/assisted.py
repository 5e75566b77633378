"""The step kernels for `assisted=True`: the agent refuses an arrival, or admits it under a candidate plan.

The plan selects the running tasks until the next admission. An arrival with no feasible plan is refused without a step.
"""

from queuegym.envs.layout import Observation
from queuegym.envs.preemptive.candidate_plans import build_candidate_plans, write_candidate_plans
from queuegym.envs.preemptive.episode import PreemptiveEpisode, advance_episode
from queuegym.envs.preemptive.reward import collect_reward
from queuegym.jit import inlined
from queuegym.preemptive.events import ARRIVAL, FINISHED, INTERRUPTION, apply_admission, dispatch_tasks
from queuegym.preemptive.rules import select_tasks


@inlined
def step_episode(episode: PreemptiveEpisode, action: int) -> float:
    machine = episode.machine
    hidden_state = episode.hidden_state
    paging_state = episode.paging_state[0]
    arrival_statistics = episode.feature_state.arrival_statistics[0]
    should_admit = action < arrival_statistics.candidate_count
    if should_admit:
        arrival_statistics.rule = episode.feature_state.candidates[action].rule
    arrival_statistics.candidate_count = 0
    while True:
        if paging_state.decision_type == INTERRUPTION:
            select_tasks(machine, arrival_statistics.rule)
            dispatch_tasks(machine, hidden_state)
        else:
            apply_admission(machine, hidden_state, should_admit)
            should_admit = False
        advance_episode(episode)
        if paging_state.decision_type == ARRIVAL:
            build_candidate_plans(machine, episode.feature_state)
        if paging_state.decision_type == FINISHED or arrival_statistics.candidate_count > 0:
            break
    for slot in range(len(episode.mask) - 1):
        episode.mask[slot] = slot < arrival_statistics.candidate_count
    return collect_reward(episode.reward_state[0], hidden_state.counters[0])


@inlined
def get_fallback_action(episode: PreemptiveEpisode) -> int:
    """Return the action that admits the arrival under the first candidate plan."""
    return 0


@inlined
def write_episode_observation(episode: PreemptiveEpisode, observation: Observation) -> None:
    write_candidate_plans(episode.machine, episode.feature_state, observation)
