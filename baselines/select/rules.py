"""Queue orders as selection rules: each selects the job with the lowest score among the `window` oldest."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from queuegym.baselines.batch.custom import CustomOrder
from queuegym.baselines.batch.ordered import BACKFILL, BLOCK, OrderedHeuristic
from queuegym.baselines.batch.orders import FCFS, compute_dynamic_score, compute_static_score, is_static_order
from queuegym.baselines.batch.queue_settings import QueueSettings
from queuegym.baselines.batch.user_score import NanScoreError
from queuegym.baselines.policy import EnvAgent, Policy
from queuegym.batch.backfilling import start_or_backfill
from queuegym.batch.events import advance_time
from queuegym.batch.state import NONE, Cluster, HiddenState
from queuegym.envs.layout import Observation
from queuegym.envs.select.env import SelectSimulator
from queuegym.envs.single import QueueEnv, get_simulator
from queuegym.errors import InputError
from queuegym.jit import Kernel, Records, inlined
from queuegym.jit.interrupts import INITIAL_POLL_STATE, poll_interrupt
from queuegym.protocols import Result


@inlined
def _find_lowest_score(settings: QueueSettings, cluster: Cluster, window: int) -> tuple[int, int]:
    """Return the slot and the job that the rule selects. At least one job must be waiting."""
    state = cluster.state[0]
    best_slot, best_job, best_score, job = 0, state.oldest, 0.0, state.oldest
    if (
        settings.order == FCFS
        or cluster.jobs[job].next == NONE
        or state.now - cluster.jobs[job].submit > settings.limit
    ):
        return best_slot, best_job
    for slot in range(window):
        if job == NONE:
            break
        record = cluster.jobs[job]
        if is_static_order(settings.order):
            score = compute_static_score(settings, record, cluster.users[record.user], state)
        else:
            score = compute_dynamic_score(settings, record, cluster.users[record.user], state)
        if slot == 0 or score < best_score:
            best_slot, best_job, best_score = slot, job, score
        job = record.next
    return best_slot, best_job


@Kernel
def _select_slot(settings: Records[QueueSettings], cluster: Cluster, window: int) -> int:
    if cluster.state[0].oldest == NONE:
        return window - 1  # the only legal action of a terminated episode
    return _find_lowest_score(settings[0], cluster, window)[0]


def _replay_selections(
    settings: Records[QueueSettings], cluster: Cluster, hidden_state: HiddenState, window: int, backfill: bool
) -> None:
    state, job, poll_state = cluster.state[0], NONE, INITIAL_POLL_STATE
    while advance_time(cluster, hidden_state):
        while state.oldest != NONE:
            poll_state = poll_interrupt(poll_state, 1 + state.arrived_count - state.started_count)
            if job == NONE:
                job = _find_lowest_score(settings[0], cluster, window)[1]
            if not start_or_backfill(cluster, job, backfill):
                break
            job = NONE


_replay_kernel = Kernel(_replay_selections, threaded=True)


class SelectionRule(Policy):
    """The order and the `limit` of `heuristic` as a policy for ClusterSelect-v0. Its `mode` is ignored."""

    def __init__(self, heuristic: OrderedHeuristic) -> None:
        self.heuristic = heuristic

    def make_agent(self, env: Any) -> SelectionAgent:
        return SelectionAgent(self, env)

    def replay(self, env: QueueEnv, episode_seed: int = 0) -> Result:
        simulator = _get_select_simulator(env)
        with simulator.lock_for_replay(), self.convert_score_errors():
            cluster, hidden_state = simulator.start_episode(0, np.random.default_rng(episode_seed))
            settings = self.heuristic.make_state(cluster).settings
            _replay_kernel(settings, cluster, hidden_state, simulator.config.window, simulator.config.backfill)
        return simulator.get_result(0)

    @contextmanager
    def convert_score_errors(self) -> Iterator[None]:
        """Replace the kernels' `NanScoreError` with an `InputError` that names the user's function."""
        try:
            yield
        except NanScoreError:
            assert isinstance(self.heuristic, CustomOrder)
            raise self.heuristic.make_nan_error() from None


def make_selection_rule(order: int, limit: int | None = None) -> SelectionRule:
    return SelectionRule(OrderedHeuristic(order, BLOCK, limit))


class EasyBaseline(SelectionRule):
    """Cluster-v0's `easy`. A replay backfills even if the environment has `backfill=False`."""

    def __init__(self) -> None:
        super().__init__(OrderedHeuristic(FCFS, BACKFILL))

    def make_agent(self, env: Any) -> SelectionAgent:
        if not _get_select_simulator(env).config.backfill:
            raise InputError("easy cannot step an environment with backfill=False. Use fcfs, or backfill=True.")
        return super().make_agent(env)

    def replay(self, env: QueueEnv, episode_seed: int = 0) -> Result:
        return self.heuristic.replay(env, episode_seed)


class SelectionAgent(EnvAgent):
    """Runs a `SelectionRule` through `env.step`. It has no per-episode state."""

    policy: SelectionRule

    @cached_property
    def _settings(self) -> Records[QueueSettings]:
        return self.policy.heuristic.make_state(self.simulator.get_episode(0).cluster).settings

    def select_action(self, env_index: int, observation: Observation) -> int:
        episode = self.simulator.get_episode(env_index)
        try:
            return _select_slot.unchecked(self._settings, episode.cluster, len(episode.mask))
        except NanScoreError:
            with self.policy.convert_score_errors():  # entered only on failure, because it costs more than the kernel
                raise

    def __getstate__(self) -> dict[str, Any]:
        """Omit `_settings`, which has the address of a user's function in this process."""
        return {name: value for name, value in vars(self).items() if name != "_settings"}


def _get_select_simulator(env: Any) -> SelectSimulator:
    simulator = get_simulator(env)
    if not isinstance(simulator, SelectSimulator):
        raise InputError("This agent supports only queuegym/ClusterSelect-v0.")
    return simulator
