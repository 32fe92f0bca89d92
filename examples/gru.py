"""Trains a GRU to follow a moving goal through 40 ms of delay and gusts, on drones that differ in
mass and thrust. It descends the task's cost through the closed loop, and needs torch."""

import torch

import flybots

CONDITIONS = {"action_mode": "rates", "action_delay": 0.04, "gust_speed": 1.0, "randomize": 0.1}
COST = {"distance_weight": 1.0, "speed_weight": 0.0, "tilt_weight": 0.0, "yaw_rate_weight": 0.05}
# Short episodes show it more starts, and a lower tilt limit leaves a margin.
TRAINING = {"max_episode_steps": 200, "max_tilt_deg": 60, "spawn_distance": 0.5}
DRONES, WINDOW, UPDATES, UNITS = 64, 32, 600, 64


class Policy(torch.nn.Module):
    def __init__(self, sim: flybots.VecSim) -> None:
        super().__init__()
        self.centre = torch.tensor(sim.observation_centre)
        self.spread = torch.tensor(sim.observation_spread)
        self.gru = torch.nn.GRUCell(sim.observation_size, UNITS)
        self.head = torch.nn.Linear(UNITS, sim.action_size)

    def forward(self, observation, memory):
        memory = self.gru((observation - self.centre) / self.spread, memory)
        return self.head(memory).tanh(), memory


torch.manual_seed(0)
torch.set_num_threads(1)  # more only slow a network this small
env = flybots.torch.Env("trajectory", DRONES, **CONDITIONS, **COST, **TRAINING)
policy = Policy(env.sim)
optimiser = torch.optim.Adam(policy.parameters(), betas=(0.9, 0.99))
schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, UPDATES, pct_start=0.1)

observation, memory = env.reset(), torch.zeros(DRONES, UNITS)
for _ in range(UPDATES):
    costs = []
    for _ in range(WINDOW):
        action, memory = policy(observation, memory)
        observation, _, terminated, truncated, info = env.step(action)
        memory = memory * ~(terminated | truncated)[:, None]  # a new episode is a new drone
        costs.append(info["cost"])
    optimiser.zero_grad()
    torch.stack(costs).mean().backward()
    torch.nn.utils.clip_grad_norm_(policy.parameters(), 1.0)
    optimiser.step()
    schedule.step()
    observation, memory = env.detach(), memory.detach()

test = flybots.torch.Env("trajectory", 256, seed=1000, autoreset=False, **CONDITIONS)
observation, memory = test.reset(), torch.zeros(test.num_envs, UNITS)
with torch.no_grad():
    for _ in range(test.sim.options["max_episode_steps"]):
        action, memory = policy(observation, memory)
        observation, _, terminated, _, info = test.step(action)
print(f"tracking error {info['tracking_error'].mean():.3f} m")
print(f"{terminated.sum()} of {test.num_envs} drones crashed")
