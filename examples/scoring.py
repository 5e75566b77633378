"""The evaluation that all examples share: a comparison with random legal actions on the test split."""

import sys
from statistics import fmean

import gymnasium as gym

import queuegym


def assert_outperforms_random(env_id, wrap_env, select_action, **env_options):
    """Run `select_action(observation, env)` on `wrap_env(env)`. Exit with status 1 unless it outperforms `random`."""
    env = wrap_env(gym.make(env_id, split="test", episode_jobs=None, **env_options))
    (observation, _), terminated = env.reset(seed=0), False
    while not terminated:
        observation, _, terminated, _, _ = env.step(select_action(observation, env))
    learned_slowdown = env.unwrapped.result().metrics["bounded_slowdown"]
    results = (
        queuegym.simulate(None, f"random:seed={seed}", env=env_id, split="test", **env_options) for seed in range(5)
    )
    random_slowdown = fmean(result.metrics["bounded_slowdown"] for result in results)
    print(f"Bounded slowdown: learned {learned_slowdown:.1f}, random {random_slowdown:.1f}")
    if learned_slowdown >= random_slowdown:
        sys.exit("The trained agent's bounded slowdown is not lower than the random agent's.")
