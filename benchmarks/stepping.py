"""Measure the steps per second of an environment on recorded random legal actions, including resets."""

from typing import Any

import gymnasium as gym
import numpy as np

import queuegym

from common import measure_min_seconds

ENV_IDS = [f"queuegym/{name}-v0" for name in ("Cluster", "Grid", "Mapping", "Preemptive")]


def measure_single_rate(env_id: str, step_count: int = 100_000, **options: Any) -> float:
    env = gym.make(env_id, **options)
    env.action_space.seed(0)
    select_action = (
        queuegym.make_agent("random", env).act
        if env_id.startswith("queuegym/")
        else lambda _: env.action_space.sample()
    )
    actions = []
    observation, _ = env.reset(seed=0)
    for _ in range(step_count):
        actions.append(int(select_action(observation)))
        observation, _, terminated, truncated, _ = env.step(actions[-1])
        if terminated or truncated:
            observation, _ = env.reset()

    def replay_actions() -> None:
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return step_count / measure_min_seconds(replay_actions)


def measure_vector_rate(
    env_id: str, num_envs: int = 256, step_count: int = 4000, use_sb3: bool = False, **options: Any
) -> float:
    envs: Any = (queuegym.make_sb3_vec_env if use_sb3 else gym.make_vec)(env_id, num_envs, **options)

    def reset_envs() -> None:
        if use_sb3:
            envs.seed(0)
        envs.reset(**({} if use_sb3 else {"seed": 0}))

    rng, actions = np.random.default_rng(0), []
    reset_envs()
    for _ in range(step_count):
        masks = envs.action_masks()
        actions.append((rng.random(masks.shape, np.float32) + masks).argmax(axis=1))
        envs.step(actions[-1])

    def replay_actions() -> None:
        reset_envs()
        for batch in actions:
            envs.step(batch)

    return num_envs * step_count / measure_min_seconds(replay_actions)
