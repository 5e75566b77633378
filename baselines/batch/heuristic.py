"""The base class of batch heuristics, which run both in a compiled replay and through `env.step`.

A heuristic is a function `select_action(policy_state, cluster)` that returns one legal action, or PASS to end the
decision point. A replay applies the action directly. An agent pages to the job and returns the action index.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from queuegym.baselines.policy import EnvAgent, Policy
from queuegym.batch.actions import PASS, Action, apply_action
from queuegym.batch.events import advance_time
from queuegym.batch.state import NONE, Cluster, HiddenState
from queuegym.envs.cluster.actions import Page
from queuegym.envs.cluster.simulator import ClusterSimulator
from queuegym.envs.layout import Observation, encode_action
from queuegym.envs.single import QueueEnv, get_simulator
from queuegym.errors import InputError
from queuegym.jit import Int64, Kernel, Records, Struct, make_record_dtype
from queuegym.jit.interrupts import INITIAL_POLL_STATE, poll_interrupt
from queuegym.protocols import Result

type PolicyState = Any  # arrays, or a NamedTuple of them
type SelectAction = Callable[[PolicyState, Cluster], Action]


class PendingAction(Struct, Protocol):
    """The action whose job an agent is paging to, and the episode and paging round in which it was selected."""

    episode: Int64
    paging_round: Int64
    action_type: Int64
    job: Int64
    site: Int64


type ReplayKernel = Kernel[[PolicyState, Cluster, HiddenState], None]
type StepKernel = Kernel[[PolicyState, Records[PendingAction], Cluster, Page, NDArray[np.bool_]], int]

PENDING_ACTION_DTYPE = make_record_dtype(PendingAction)
NEW_EPISODE = -1  # returned instead of an action index if the policy state belongs to an earlier episode


def _make_replay_kernel(select_action: SelectAction, work_per_job: int) -> ReplayKernel:
    def replay(policy_state: PolicyState, cluster: Cluster, hidden_state: HiddenState) -> None:
        state, poll_state = cluster.state[0], INITIAL_POLL_STATE
        while advance_time(cluster, hidden_state):
            while state.oldest != NONE or state.first_forecast != NONE:
                poll_state = poll_interrupt(poll_state, work_per_job * (1 + state.arrived_count - state.started_count))
                action = select_action(policy_state, cluster)
                if action.action_type == PASS:
                    break
                apply_action(cluster, action)

    return Kernel(replay, threaded=True)


def _make_step_kernel(select_action: SelectAction) -> StepKernel:
    def select_action_index(
        policy_state: PolicyState,
        pending_actions: Records[PendingAction],
        cluster: Cluster,
        page: Page,
        mask: NDArray[np.bool_],
    ) -> int:
        pending, paging_round = pending_actions[0], page.paging_state[0].paging_round
        if pending.episode != cluster.state[0].episode:
            return NEW_EPISODE
        if page.jobs[0] == NONE:
            return len(mask) - 1
        if pending.paging_round != paging_round:
            action = select_action(policy_state, cluster)
            pending.paging_round = paging_round
            pending.action_type, pending.job, pending.site = action.action_type, action.job, action.site
        window, site_count = page.starts.shape
        for slot in range(window):
            if pending.action_type != PASS and page.jobs[slot] == pending.job:
                return encode_action(pending.action_type, slot, pending.site, window, site_count)
        return len(mask) - 1

    return Kernel(select_action_index)


class Heuristic(Policy):
    """A batch policy defined by one compiled function.

    A subclass sets `select_action = staticmethod(function)`, where `function` is `@inlined`, and implements
    `make_state`. `replay_kernel(policy_state, cluster, hidden_state)` then simulates a whole episode.
    """

    select_action: ClassVar[staticmethod[[PolicyState, Cluster], Action]]
    work_per_job: ClassVar[int] = 1  # estimated visits to each waiting job per action; sets the interrupt poll rate
    max_reservations: int | None = 0  # the maximum number of simultaneous holds and reservations; None if unbounded
    work_conserving = False  # whether it never passes while a job can start

    replay_kernel: ClassVar[ReplayKernel]
    step_kernel: ClassVar[StepKernel]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "select_action" in vars(cls):
            cls.replay_kernel = _make_replay_kernel(cls.select_action, cls.work_per_job)
            cls.step_kernel = _make_step_kernel(cls.select_action)

    @abstractmethod
    def make_state(self, cluster: Cluster) -> PolicyState:
        """Return the first argument of `select_action`, initialised for a new episode."""

    def make_agent(self, env: Any) -> HeuristicAgent:
        self._get_validated_simulator(env)
        return HeuristicAgent(self, env)

    def replay(self, env: QueueEnv, episode_seed: int = 0) -> Result:
        simulator = self._get_validated_simulator(env)
        with simulator.lock_for_replay():
            cluster, hidden_state = simulator.start_episode(0, np.random.default_rng(episode_seed))
            self.replay_kernel(self.make_state(cluster), cluster, hidden_state)
        return simulator.get_result(0)

    def _get_validated_simulator(self, env: Any) -> ClusterSimulator:
        simulator = get_simulator(env)
        if not isinstance(simulator, ClusterSimulator):
            raise InputError(f"{type(self).__name__} supports only batch environments, such as queuegym/Cluster-v0.")
        config, depth = simulator.config, simulator.config.reservation_depth
        partition_count = simulator.layout.sites if simulator.get_episode(0).cluster.state["confined"][0] else 1
        is_restrictive = {
            "reservation_depth": depth is not None
            and (self.max_reservations is None or self.max_reservations * partition_count > depth),
            "work_conserving": config.work_conserving and not self.work_conserving,
            "starvation_limit": config.starvation_limit is not None,
        }
        if conflicts := [option for option, restricts in is_restrictive.items() if restricts]:
            raise InputError(
                f"This environment's {' and '.join(conflicts)} would change the heuristic's schedule. "
                "Use an environment with the default options, such as queuegym/Cluster-v0."
            )
        return simulator


class HeuristicAgent(EnvAgent):
    """Runs a `Heuristic` through `env.step`, with one policy state per sub-environment."""

    def __init__(self, heuristic: Heuristic, env: Any) -> None:
        super().__init__(heuristic, env)
        self.heuristic = heuristic
        self._policy_states: dict[int, tuple[PolicyState, Records[PendingAction]]] = {}

    def select_action(self, env_index: int, observation: Observation) -> int:
        episode = self.simulator.get_episode(env_index)
        if env_index in self._policy_states:
            action = self.heuristic.step_kernel.unchecked(
                *self._policy_states[env_index], episode.cluster, episode.page, episode.mask
            )
            if action != NEW_EPISODE:
                return action
        pending_actions = np.full(1, NONE, PENDING_ACTION_DTYPE)
        pending_actions["episode"] = episode.cluster.state["episode"]
        self._policy_states[env_index] = self.heuristic.make_state(episode.cluster), pending_actions
        action = self.select_action(env_index, observation)
        if 0 <= pending_actions["job"][0] < min(episode.page.jobs[0], episode.cluster.state["job_count"][0]):
            # Another agent has paged past the selected job. Discard the policy state, which assumes its action ran.
            del self._policy_states[env_index]
            return action if episode.mask[action] else int(episode.mask.argmax())
        return action
