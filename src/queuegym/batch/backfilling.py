"""EASY backfilling around one given job, for the environments that apply it themselves."""

from queuegym.batch.actions import HOLD, START, Action, apply_action
from queuegym.batch.events import advance_time
from queuegym.batch.queries import find_best_start, find_oldest_startable_job, find_start_site
from queuegym.batch.state import NONE, Cluster, HiddenState
from queuegym.jit import Kernel, inlined
from queuegym.jit.interrupts import INITIAL_POLL_STATE, poll_interrupt


@inlined
def start_or_backfill(cluster: Cluster, head: int, backfill: bool) -> bool:
    """Start the waiting job `head` and return True, if it fits now.

    Otherwise return False. With `backfill`, first hold `head` and start the jobs that do not delay it, oldest first.
    """
    job, now = head, cluster.state[0].now
    while job != NONE:
        site = find_start_site(cluster, job)
        action = Action(START, job, site, now)
        if site == NONE:
            if not backfill or find_oldest_startable_job(cluster) == NONE:
                return False
            site, time = find_best_start(cluster, job)
            action = Action(HOLD, job, site, time)
        apply_action(cluster, action)
        if job == head and action.action_type == START:
            return True
        job = find_oldest_startable_job(cluster)
    return False


def _replay_easy(cluster: Cluster, hidden_state: HiddenState) -> None:
    state, poll_state = cluster.state[0], INITIAL_POLL_STATE
    while advance_time(cluster, hidden_state):
        poll_state = poll_interrupt(poll_state, 1 + state.arrived_count - state.started_count)
        while state.oldest != NONE and start_or_backfill(cluster, state.oldest, True):
            pass


replay_easy = Kernel(_replay_easy, threaded=True)
