"""A task of your own, in NumPy: circle a pole at a steady speed."""

import numpy as np

import flybots


class Orbit(flybots.Task):
    options = {"vehicle": "quad", "control_rate": 50, "max_episode_steps": 300}

    def spawn(self, random):
        return {
            "position": random.uniform([1, -1, 1.5], [3, 1, 2.5]),
            "radius": random.uniform(1.5, 2.5),  # not part of the state, so it is the task's own
        }

    def errors(self, drones):
        """How far each drone is from its circle, and from going round it at 2 m/s."""
        outward = drones.position * [1, 1, 0]
        outward /= np.linalg.norm(outward, axis=1, keepdims=True)
        on_circle = outward * drones.radius[:, None] + [0, 0, 2]
        along = outward[:, [1, 0, 2]] * [-2, 2, 0]
        return on_circle - drones.position, along - drones.velocity

    def observe(self, drones):
        position_error, velocity_error = self.errors(drones)
        return {
            "position_error": drones.to_body(position_error),
            "velocity_error": drones.to_body(velocity_error),
            "velocity": drones.to_body(drones.velocity) / 2,
            "up": drones.rotation[:, 2],
        }

    def reward(self, drones):
        position_error, velocity_error = self.errors(drones)
        return {
            "place": 1 / (1 + np.linalg.norm(position_error, axis=1)),
            "speed": 1 / (1 + np.linalg.norm(velocity_error, axis=1)),
            "calm": -0.05 * np.linalg.norm(drones.body_rates, axis=1),
        }

    def ending(self, drones):
        return {
            "ground_contact": drones.position[:, 2] < 0,
            "strayed": np.abs(drones.position).max(axis=1) > 6,
        }


if __name__ == "__main__":
    result = flybots.train(Orbit, timesteps=2_000_000, hidden_sizes=(64, 64))
    report = flybots.evaluate(Orbit, result.policy)
    print(f"return {report['mean_return']:.0f} of at most 600")
    print(f"{report['pct_time_limit']:.0f}% flew the whole episode")
