"""`flybots list`."""

import argparse

from flybots._support.checks import counted, name_of
from flybots._support.files import shipped
from flybots.cli import report
from flybots.model.vehicle import Vehicle
from flybots.policy.mlp import MLPPolicy
from flybots.policy.pilots import pretrained
from flybots.sim.options import built_in_tasks
from flybots.track import RANDOM, Track

EXAMPLE = "flybots list"
TAKES_TASK = False


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no flags of its own."""


def run(arguments: argparse.Namespace) -> int:
    tracks = {name: _describe_track(Track.load(name)) for name in shipped("tracks")}
    catalogue = {
        "tasks": {name: task.description for name, task in built_in_tasks().items()},
        "vehicles": {name: _describe_vehicle(Vehicle.load(name)) for name in shipped("vehicles")},
        "tracks": tracks | {RANDOM.name: "4 to 8 gates, new in every episode"},
        "policies": {name: _describe_policy(pretrained(name)) for name in shipped("policies")},
    }
    if arguments.json:
        report.print_json(catalogue)
        return 0
    console = report.console()
    width = 2 + max(len(name) for entries in catalogue.values() for name in entries)
    for kind, entries in catalogue.items():
        console.print(kind.capitalize(), style="bold")
        for name, description in entries.items():
            console.print(f"  {name:{width}}{description}")
    return 0


def _describe_vehicle(vehicle: Vehicle) -> str:
    return f"{vehicle.mass:g} kg, thrust-to-weight {vehicle.thrust_to_weight:.1f}"


def _describe_track(track: Track) -> str:
    gates = counted(len(track.gates), "waypoint" if track.gates[0].radius else "gate")
    return f"{gates}, {counted(len(track.obstacles), 'obstacle')}" if track.obstacles else gates


def _describe_policy(policy: MLPPolicy) -> str:
    track = f" on {name_of(course)}" if (course := policy.options.get("track")) else ""
    return f"{policy.task}{track}, flying {policy.options['vehicle'].name}"
