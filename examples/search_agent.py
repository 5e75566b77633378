"""A rollout agent: it tries each waiting job in sampled futures, in which EASY schedules the remaining jobs."""

import numpy as np

import queuegym


def compute_return(simulation, action):
    total_reward, terminated = 0.0, False
    while not terminated:
        _, reward, terminated, _, _ = simulation.step(action)
        total_reward, action = total_reward + reward, 0  # always selecting the oldest job is EASY
    return total_reward


def select_action(env, sample_count=8):
    actions = np.flatnonzero(env.action_masks())
    if len(actions) == 1:
        return actions[0]
    # Every action is evaluated with the same seeds, so that the differences are not sampling noise.
    returns = [sum(compute_return(env.fork(seed), action) for seed in range(sample_count)) for action in actions]
    return actions[np.argmax(returns)]


env = queuegym.ClusterSelectEnv(split="validation", episode_jobs=256, window=8, warm_start=True)
slowdowns = {"search": [], "easy": [], "random": []}
for name, values in slowdowns.items():
    for episode_seed in range(8):
        observation, info = env.reset(seed=episode_seed)
        agent = None if name == "search" else queuegym.make_agent(name, env)
        while "metrics" not in info:
            observation, _, _, _, info = env.step(agent.act(observation) if agent else select_action(env))
        values.append(info["metrics"]["bounded_slowdown"])
    print(f"{name:>6}: mean bounded slowdown {np.mean(values):.1f}")
if np.mean(slowdowns["search"]) >= np.mean(slowdowns["random"]):
    raise SystemExit("The search agent's mean bounded slowdown is not lower than that of random.")
