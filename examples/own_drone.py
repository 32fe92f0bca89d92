"""Your own airframe: train it to hover although its numbers are only roughly known."""

from pathlib import Path

import flybots

vehicle = flybots.Vehicle.load(Path(__file__).with_name("my_drone.toml"))
print(f"{vehicle.name}: thrust-to-weight {vehicle.thrust_to_weight:.1f}")

rough = {"vehicle": vehicle, "randomize": 0.1, "gust_speed": 1.0, "action_delay": 0.02}
learned = flybots.train("hover", **rough).policy
for name, policy in {"learned": learned, "cascaded": "cascaded"}.items():
    report = flybots.evaluate("hover", policy, **rough)
    print(f"{name}: return {report['mean_return']:.0f}, ends {report['final_distance']:.2f} m off")
