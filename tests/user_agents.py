"""One agent of each kind that users write, for each environment. Commands load this file as FILE.py:NAME."""

import gymnasium as gym
import numpy as np

import queuegym
from queuegym.envs.wrappers import EveryActionLegal, MaskInObservation
from queuegym.evaluation.problems import PROBLEM_NAMES, get_problem_spec

ENV_IDS = {name: get_problem_spec(name).env_id for name in PROBLEM_NAMES}
TRAINING_OPTIONS = {name: {} for name in PROBLEM_NAMES} | {
    "cluster": {"window": 3, "work_conserving": True, "starvation_limit": "2h"},
    "grid": {"window": 2, "reservation_depth": 1, "work_conserving": True},
    "mapping": {"window": 1, "mode": "immediate"},
    "preemptive": {"assisted": True},
    "select": {"window": 3, "backfill": False},
}
MODEL_KINDS = ("model", "normalised", "wrapped", "mask_in_observation", "stacked")


def score_job(job):
    return job.request * job.cpus


class LastLegal:
    """Selects the legal action of the first type in the highest slot, or otherwise the first legal action."""

    def __init__(self, env):
        self.get_masks, self.layout = env.unwrapped.action_masks, env.unwrapped.layout

    def act(self, observation):
        legal_actions = self.get_masks().nonzero()[0]
        first_type_actions = legal_actions[legal_actions < self.layout.window * self.layout.sites]
        return first_type_actions[-1] if len(first_type_actions) else legal_actions[0]


def make_model(problem_name, kind, workload):
    """Return a seeded, untrained model with normalisation statistics from 40 steps, and its single-env wrapper."""
    from sb3_contrib import MaskablePPO
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

    options = {"workload": workload, **TRAINING_OPTIONS[problem_name]}
    wrapper = {"wrapped": EveryActionLegal, "mask_in_observation": MaskInObservation}.get(kind)
    if wrapper:
        envs = make_vec_env(lambda: gym.make(ENV_IDS[problem_name], **options), 2, seed=0, wrapper_class=wrapper)
    else:
        envs = queuegym.make_sb3_vec_env(ENV_IDS[problem_name], 2, **options)
        envs.seed(0)
    if kind == "normalised":
        envs = VecNormalize(envs)
        envs.reset()
        for _ in range(40):
            envs.step(np.argmax(envs.env_method("action_masks"), axis=1))
    if kind == "stacked":
        envs = VecFrameStack(envs, 2)
    policy = "MultiInputPolicy" if kind == "mask_in_observation" else "MlpPolicy"
    algorithm = PPO if kind == "wrapped" else MaskablePPO
    model = algorithm(policy, envs, n_steps=32, seed=0, device="cpu", policy_kwargs={"net_arch": [8]})
    return model, wrapper or (lambda env: env)
