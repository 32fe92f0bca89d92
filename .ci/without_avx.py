"""Run under an emulated CPU that lacks AVX: flybots must choose `baseline`, and fly on it."""

import flybots

assert flybots.backends.available() == ("baseline", "reference"), flybots.backends.available()
report = flybots.evaluate("race", "race", episodes=4, max_episode_steps=400, obs_noise=True)
assert report["mean_gates"] > 5, report
print(f"baseline passed {report['mean_gates']} gates on a CPU without AVX")
