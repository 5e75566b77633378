"""The policy and the agent for the rules of `queuegym.preemptive.rules`."""

import numpy as np
from numpy.typing import NDArray

from queuegym.baselines.policy import EnvAgent, Policy
from queuegym.envs.layout import Observation
from queuegym.envs.preemptive.actions import ADMIT, INTERRUPT, PASS, REFUSE, START, PagingState
from queuegym.envs.preemptive.env import PreemptiveSimulator
from queuegym.envs.single import QueueEnv, get_simulator
from queuegym.errors import InputError
from queuegym.jit import Kernel, Records
from queuegym.preemptive.events import ARRIVAL
from queuegym.preemptive.replay import NO_HORIZONS, can_admit, replay_trace
from queuegym.preemptive.result import PreemptiveResult
from queuegym.preemptive.rules import WAITING_LIMIT, select_tasks, sort_queue
from queuegym.preemptive.state import Machine, allocate_scratch, copy_machine


@Kernel
def _find_next_action(
    machine: Machine,
    paging_states: Records[PagingState],
    action_count: int,
    scratch: Machine,
    rule: int,
    admit_all: bool,
    no_horizons: NDArray[np.float64],
) -> int:
    """Return the next action towards the selection of `rule`. Interruptions precede starts, to free CPUs."""
    paging_state = paging_states[0]
    if paging_state.decision_type == ARRIVAL:
        return action_count + (ADMIT if admit_all or can_admit(machine, scratch, rule, no_horizons) else REFUSE)
    copy_machine(machine, scratch, False)
    select_tasks(scratch, rule)
    sort_queue(scratch, WAITING_LIMIT)  # restore the page order
    for action_type in (INTERRUPT, START):
        for index in range(machine.state[0].queue_length):
            should_run = scratch.queue[index].selected
            if should_run == (action_type == START) and should_run != machine.queue[index].selected:
                is_on_page = paging_state.page_start <= index < paging_state.page_start + paging_state.window
                return int(
                    action_type * paging_state.window + index - paging_state.page_start
                    if is_on_page
                    else action_count + PASS
                )
    return action_count + PASS


class Heuristic(Policy):
    def __init__(self, rule: int, admit: str = "servable") -> None:
        self.rule, self.admit_all = rule, admit == "all"

    def make_agent(self, env: object) -> HeuristicAgent:
        self._get_validated_simulator(env)
        return HeuristicAgent(self, env)

    def replay(self, env: QueueEnv, episode_seed: int = 0) -> PreemptiveResult:
        simulator = self._get_validated_simulator(env)
        hidden_state = simulator.get_episode(0).hidden_state
        if len(hidden_state.outcomes) < len(hidden_state.trace):  # `reset` samples a range of the stream
            result = super().replay(env, episode_seed)
            assert isinstance(result, PreemptiveResult)
            return result
        cpus, checkpoint_cost = simulator.stream.cpus, simulator.config.checkpoint_cost
        hidden_state = replay_trace(
            hidden_state.trace, cpus, self.rule, admit_all=self.admit_all, checkpoint_cost=checkpoint_cost
        )
        return PreemptiveResult(simulator.stream, hidden_state)

    def _get_validated_simulator(self, env: object) -> PreemptiveSimulator:
        simulator = get_simulator(env)
        if not isinstance(simulator, PreemptiveSimulator):
            raise InputError(f"{type(self).__name__} supports only queuegym/Preemptive-v0.")
        if simulator.config.assisted:
            raise InputError("This heuristic selects the running tasks. Create the environment with assisted=False.")
        return simulator


class HeuristicAgent(EnvAgent):
    def __init__(self, heuristic: Heuristic, env: object) -> None:
        super().__init__(heuristic, env)
        self._arguments = (
            allocate_scratch(self.simulator.get_episode(0).machine),
            heuristic.rule,
            heuristic.admit_all,
            NO_HORIZONS,
        )

    def select_action(self, env_index: int, observation: Observation) -> int:
        episode = self.simulator.get_episode(env_index)
        return _find_next_action.unchecked(episode.machine, episode.paging_state, len(episode.mask), *self._arguments)
