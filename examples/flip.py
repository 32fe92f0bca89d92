"""Finds the open-loop actions of a flip by gradients through the physics. It needs torch."""

import torch

import flybots

SECONDS = 1.5
step = flybots.torch.Dynamics(vehicle="racer", action_mode="rates", control_rate=50)
start = step.first_state()
actions = torch.zeros(round(SECONDS / step.dt), 1, 4, requires_grad=True)
THRUST_AND_ROLL = torch.tensor([1, 1, 0, 0])

optimiser = torch.optim.Adam([actions], lr=0.1, betas=(0.9, 0.9))
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 400)
for _ in range(400):
    flight = step.unroll(start, THRUST_AND_ROLL * actions.tanh())
    end = {name: steps[-1, 0] for name, steps in flight.items()}
    roll = flight["body_rates"][..., 0].sum() * step.dt
    place = [3 * end["position"], 3 * end["quaternion"][:3], roll[None] - 2 * torch.pi]
    loss = torch.cat([*place, end["velocity"], end["body_rates"] / 3]).square().sum()
    optimiser.zero_grad()
    (loss + 0.01 * actions.diff(dim=0).square().sum()).backward()
    optimiser.step()
    schedule.step()

sim = flybots.VecSim("free", **step.options)  # the result, flown by plain steps
upright = []
for action in actions.detach().tanh().numpy():
    observation = sim.step(action)[0][0]
    upright.append(observation[sim.observation_slices["rotation"]][-1])
state = {name: torch.tensor(rows) for name, rows in sim.get_state().items()}
print(f"greatest tilt {torch.tensor(min(upright)).acos().rad2deg():.0f} degrees")
print(f"ends {state['position'].norm():.3f} m from its start at {state['velocity'].norm():.3f} m/s")
