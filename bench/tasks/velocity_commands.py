"""Track a joystick's velocity and yaw rate, with the rewards that legged robots are trained on."""

import numpy as np

import flybots


class VelocityCommands(flybots.Task):
    options = {"vehicle": "quad", "control_rate": 50, "max_episode_steps": 200, "randomize": 0.1}
    scales = {"linear": 1.0, "yaw": 0.5, "wobble": -0.01, "action_rate": -0.05}

    def spawn(self, random):
        return {
            "position": [0.0, 0.0, 10.0],
            "command": random.uniform([-2, -2, -1, -1], [2, 2, 1, 1]),
        }

    def observe(self, drones):
        return np.concatenate(
            (
                drones.to_body(drones.velocity) * 0.5,
                drones.body_rates * 0.25,
                -drones.rotation[:, 2, :],
                drones.to_body(drones.command[:, :3]) * 0.5,
                drones.command[:, 3:],
                drones.action,
            ),
            axis=-1,
        ).astype(np.float32)

    def reward(self, drones):
        return {
            name: scale * getattr(self, f"_reward_{name}")(drones)
            for name, scale in self.scales.items()
        }

    def ending(self, drones):
        return {"upside_down": drones.rotation[:, 2, 2] < 0.0}

    def _reward_linear(self, drones):
        error = np.sum(np.square(drones.command[:, :3] - drones.velocity), axis=1)
        return np.exp(-error / 2.0)

    def _reward_yaw(self, drones):
        return np.exp(-np.square(drones.command[:, 3] - drones.body_rates[:, 2]) / 0.5)

    def _reward_wobble(self, drones):
        return np.sum(np.square(drones.body_rates[:, :2]), axis=1)

    def _reward_action_rate(self, drones):
        return np.sum(np.square(drones.action - drones.previous_action), axis=1)
