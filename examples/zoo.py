"""Train with RL Zoo's command and the hyperparameters in `zoo.yml`."""

import subprocess
import sys
import tempfile
from pathlib import Path

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from queuegym.envs.wrappers import EveryActionLegal

from scoring import assert_outperforms_random

ENV_ID, ENV_OPTIONS = "queuegym/ClusterAssisted-v0", {"window": 4, "reservation_depth": 0}

with tempfile.TemporaryDirectory() as directory:
    command = [sys.executable, "-m", "rl_zoo3.train", "--algo", "ppo", "--env", ENV_ID, "--gym-packages", "queuegym"]
    command += ["--conf-file", Path(__file__).with_suffix(".yml"), "--log-folder", directory]
    subprocess.run([*command, "--seed", "0", "--eval-freq", "-1", "--num-threads", "1", "--verbose", "0"], check=True)
    model = PPO.load(next(Path(directory).rglob("*.zip")))
    normalizer = VecNormalize.load(
        next(Path(directory).rglob("vecnormalize.pkl")), make_vec_env(ENV_ID, env_kwargs=ENV_OPTIONS)
    )


def select_action(observation, _):
    return model.predict(normalizer.normalize_obs(observation), deterministic=True)[0]


assert_outperforms_random(ENV_ID, EveryActionLegal, select_action, **ENV_OPTIONS)
