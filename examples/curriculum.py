"""Train MaskablePPO on two machine sizes with warm starts, and raise the load in three stages."""

from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize

import queuegym

workloads = [queuegym.generate_workload(4000, cpus=cpus) for cpus in (64, 256)]
options = {"workload": workloads, "split": "train", "episode_jobs": 128, "warm_start": True, "window": 8}
envs = queuegym.make_sb3_vec_env("queuegym/ClusterAssisted-v0", num_envs=32, **options)
model = MaskablePPO("MlpPolicy", VecNormalize(envs, norm_obs=False), n_steps=128, batch_size=512, n_epochs=4, seed=0)
for load_range in ((0.6, 0.8), (0.8, 1.0), (0.9, 1.1)):
    envs.set_load(load_range)  # applies to the episodes that start from now on
    model.learn(20_000, reset_num_timesteps=False)
comparison = queuegym.compare(workloads[1], {"curriculum": model, "easy": "easy"})
print(comparison.table["bounded_slowdown"])
