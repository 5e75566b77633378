# RL Zoo has no MaskablePPO, so its PPO trains on an environment wrapped in EveryActionLegal.
queuegym/ClusterAssisted-v0:
  env_wrapper: queuegym.envs.wrappers.EveryActionLegal
  env_kwargs: { split: train, window: 4, reservation_depth: 0 }
  normalize: true
  policy: MlpPolicy
  n_envs: 32
  n_timesteps: 300000
  n_steps: 128
  learning_rate: 0.001
  gamma: 0.9
  batch_size: 512
  n_epochs: 4
