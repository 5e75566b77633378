"""`random`: a uniformly random legal action, in any environment."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from queuegym.baselines.agent_spec import SEED_OPTION, AgentOption, AgentSpec
from queuegym.baselines.policy import EnvAgent, Policy
from queuegym.envs.layout import Observation
from queuegym.envs.simulator import RUNNING, Episode
from queuegym.envs.single import QueueEnv
from queuegym.jit import Kernel, inlined
from queuegym.jit.interrupts import INITIAL_POLL_STATE, poll_interrupt
from queuegym.protocols import Result
from queuegym.rng import RngState, draw_integer, make_rng_state

_RANDOM_ACTION = -1
_WORK_PER_ACTION = 2048


@inlined
def _sample_legal_action(mask: NDArray[np.bool_], rng_state: RngState) -> int:
    legal_count = 0
    for action in range(len(mask)):
        legal_count += mask[action]
    remaining_count, action = draw_integer(rng_state, legal_count), -1
    while remaining_count >= 0:
        action += 1
        remaining_count -= mask[action]
    return action


@Kernel
def _select_action(mask: NDArray[np.bool_], rng_state: RngState) -> int:
    return _sample_legal_action(mask, rng_state)


@functools.cache
def _build_replay_kernel(step_episode: Callable[[Episode, int], float]) -> Callable[[Episode, RngState, int], None]:
    def run_random_actions(episode: Episode, rng_state: RngState, action: int) -> None:
        """Take random actions until termination, or take only `action` unless it is `_RANDOM_ACTION`.

        The second mode lets a replay reset the episode without compiling the `step` kernel.
        """
        poll_state = INITIAL_POLL_STATE
        while episode.progress[0].status == RUNNING:
            poll_state = poll_interrupt(poll_state, _WORK_PER_ACTION)
            step_episode(episode, _sample_legal_action(episode.mask, rng_state) if action == _RANDOM_ACTION else action)
            if action != _RANDOM_ACTION:
                break

    return Kernel(run_random_actions, threaded=True)


class RandomPolicy(Policy):
    def __init__(self, seed: int = 0, **env_options: Any) -> None:
        self.seed = seed
        # A disabled option does not override the environment's value.
        self.env_options = {
            name: value for name, value in env_options.items() if value is not None and value is not False
        }

    def make_agent(self, env: Any) -> RandomAgent:
        return RandomAgent(self, env)

    def replay(self, env: QueueEnv, episode_seed: int = 0) -> Result:
        simulator = env.simulator
        kernel, rng_state = _build_replay_kernel(simulator.kernels.step_episode), make_rng_state(self.seed)

        def run_kernel(action: int) -> None:
            kernel(simulator.get_episode(0), rng_state, action)

        with simulator.lock_for_replay():
            simulator.begin_episode(0, np.random.default_rng(episode_seed), {}, run_kernel)
            run_kernel(_RANDOM_ACTION)
        return env.result()


class RandomAgent(EnvAgent):
    def __init__(self, policy: RandomPolicy, env: Any) -> None:
        super().__init__(policy, env)
        self._rng_state = make_rng_state(policy.seed)

    def select_action(self, env_index: int, observation: Observation) -> int:
        return _select_action.unchecked(self.simulator.get_episode(env_index).mask, self._rng_state)


def make_random_spec(**env_options: AgentOption) -> AgentSpec:
    """Return the spec of `random`. Its name accepts `env_options`, so that it can be a trained agent's control."""
    return AgentSpec(
        "random", RandomPolicy, "A uniformly random legal action", "", {"seed": SEED_OPTION, **env_options}
    )
