"""Measure `get_state()`, and the share of an episode's CPU time that `info["metrics"]` takes."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from stepping import ENV_IDS

REPEAT_COUNT = 15


def measure_cpu_seconds(function: Callable[..., object], *args: object) -> float:
    start_time = time.process_time()
    function(*args)
    return time.process_time() - start_time


def replay_episode(env: Any, actions: list[int], with_state: bool) -> None:
    env.reset(seed=0)
    for action in actions:
        if with_state:
            env.unwrapped.get_state()
        env.step(action)


def print_costs(env_id: str) -> None:
    env: Any = gym.make(env_id)
    rng, actions, terminated = np.random.default_rng(0), [], False
    env.reset(seed=0)
    while not terminated:
        actions.append(int(rng.choice(env.unwrapped.action_masks().nonzero()[0])))
        terminated = env.step(actions[-1])[2]
    functions = (
        partial(replay_episode, env, actions, False),
        partial(env.unwrapped.simulator.capture_metrics, 0),
        partial(replay_episode, env, actions, True),
    )
    episode, metrics, with_state = np.min([list(map(measure_cpu_seconds, functions)) for _ in range(REPEAT_COUNT)], 0)
    print(
        f"{env_id}: episode {episode * 1e3:.1f} ms, metrics {metrics * 1e6:.0f} µs ({metrics / episode:.1%}), "
        f"get_state {(with_state - episode) / len(actions) * 1e6:.0f} µs"
    )


if __name__ == "__main__":
    for name in ENV_IDS:
        print_costs(name)
