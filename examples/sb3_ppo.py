"""Stable-baselines3 on a flybots task, with no glue."""

from stable_baselines3 import PPO

import flybots

env = flybots.sb3.VecEnv("hover", num_envs=256)
model = PPO("MlpPolicy", env, n_steps=32, batch_size=1024, n_epochs=4, learning_rate=1e-3, seed=0)
model.learn(400_000)
report = flybots.evaluate("hover", model)
print(f"return {report['mean_return']:.0f}; doing nothing returns 32")
