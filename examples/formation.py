"""Three drones with one policy and no leader gather into a triangle, wherever they meet."""

import numpy as np

import flybots


class Triangle(flybots.Task):
    options = {
        "drones": 3,
        "vehicle": "quad",
        "control_rate": 50,
        "max_episode_steps": 200,
    }

    def spawn(self, random):
        angle = random.shared(random.uniform(0, 2 * np.pi)) + 2 * np.pi / 3 * random.seat
        corner = np.column_stack([np.cos(angle), np.sin(angle), 0 * angle])
        return {"position": 2.5 * corner + random.normal(0, 0.5, 3), "corner": corner}

    def error(self, drones):
        """From each drone to where the others would have it."""
        centre = drones.position - drones.corner
        return drones.others(centre).mean(axis=1) - centre

    def observe(self, drones):
        return {
            "error": drones.to_body(self.error(drones)),
            "velocity": drones.to_body(drones.velocity),
            "up": drones.rotation[:, 2] - [0, 0, 1],
        }

    def reward(self, drones):
        error = self.error(drones)
        return {
            "place": 1 / (1 + np.linalg.norm(error, axis=1)),
            "approach": 1 / (1 + np.linalg.norm(error - drones.velocity, axis=1)),
        }

    def ending(self, drones):
        return {"tumbled": drones.rotation[:, 2, 2] < 0}

    def success(self, drones):
        return np.linalg.norm(self.error(drones), axis=1) < 0.2


if __name__ == "__main__":
    # They work together, so no seat goes to an earlier copy of the policy, as one does in a race.
    result = flybots.train(Triangle, timesteps=2_000_000, hidden_sizes=(32, 32), past_seats=0)
    print(f"{flybots.evaluate(Triangle, result.policy)['pct_success']:.0f}% end in their places")
