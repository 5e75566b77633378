"""The action space of ClusterSelect-v0: action i selects the i-th oldest waiting job, which starts when it fits."""

from queuegym.batch.backfilling import start_or_backfill
from queuegym.batch.resources import find_earliest_start
from queuegym.batch.state import NONE
from queuegym.envs.cluster.components import ActionComponent
from queuegym.envs.cluster.episode import ClusterEpisode
from queuegym.envs.cluster.reward import AdvanceTime, UpdateReward
from queuegym.envs.simulator import TERMINATED
from queuegym.jit import inlined


@inlined
def apply_selection(episode: ClusterEpisode, action: int, update_reward: UpdateReward, advance: AdvanceTime) -> None:
    """Advance until the job in slot `action` has started and another job waits. A reset selects an empty slot."""
    cluster, reward_state, job = episode.cluster, episode.reward_state[0], episode.page.jobs[action]
    backfill = episode.page.paging_state[0].reservation_depth > 0
    is_resetting = job == NONE  # a warm start has waiting jobs, but the first arrival is not processed yet
    while True:
        if job != NONE and start_or_backfill(cluster, job, backfill):
            job = NONE
        update_reward(reward_state, cluster, episode.hidden_state)
        if job == NONE and cluster.state[0].oldest != NONE and not is_resetting:
            break
        is_resetting = False
        if not advance(reward_state, cluster, episode.hidden_state):
            episode.progress[0].status = TERMINATED
            break
    _fill_slots(episode)


@inlined
def _fill_slots(episode: ClusterEpisode) -> None:
    """Fill the page with the oldest waiting jobs. Slots that were empty and remain empty are not written."""
    cluster, page, mask = episode.cluster, episode.page, episode.mask
    job, last_slot = cluster.state[0].oldest, len(mask) - 1
    for slot in range(len(mask)):
        if job == NONE and page.jobs[slot] == NONE:
            break
        page.jobs[slot], mask[slot] = job, job != NONE
        if job != NONE:
            page.starts[slot, 0] = find_earliest_start(cluster, job, 0)
            job = cluster.jobs[job].next
    page.paging_state[0].job_after_page = job
    mask[last_slot] = page.jobs[last_slot] != NONE or page.jobs[0] == NONE  # a terminal mask must not be all false


@inlined
def get_oldest_slot(episode: ClusterEpisode) -> int:
    return 0


@inlined
def clear_slots(episode: ClusterEpisode) -> None:
    episode.page.paging_state[0].forced_hold = NONE
    for slot in range(len(episode.mask)):
        episode.page.jobs[slot], episode.mask[slot] = NONE, False


SELECT_ACTIONS = ActionComponent(apply_selection, get_oldest_slot, clear_slots)
