"""An interface in words, for the header's comment, the ONNX model and the terminal."""

import itertools
import math
from collections.abc import Iterator

from flybots._support.checks import counted
from flybots.export.interface import SENSOR_NOISE, Interface


def describe(interface: Interface | None) -> list[str]:
    """Paragraphs of plain text; those that begin with two spaces are a list's items."""
    if interface is None:
        return [
            "A flybots policy. It scales its observation, and keeps its action within its bounds.",
            "Its file does not name its task, so the observation's layout, the control rate, the "
            "smoothing and the action's units are unknown. To have them, export it with --task, "
            "--vehicle, --action-mode and any other option that it was trained with.",
        ]
    return [
        _origin(interface),
        f"Run it at {interface.control_rate:g} Hz. Units are SI, world z is up, and the body axes "
        "are forward, left, up.",
        *_observation(interface),
        *_sensors(interface),
        *_delays(interface),
        *_action(interface),
        *_controller(interface),
    ]


def _origin(interface: Interface) -> str:
    task = interface.task
    if interface.base != task:
        task += f", which extends {interface.base}"
    flown = f"the vehicle {interface.vehicle}"
    if interface.track:
        flown += f" and the track {interface.track}"
    if interface.gates:
        flown += f" ({counted(len(interface.gates), 'gate')})"
    if interface.path:
        flown += f" and the path {interface.path}"
    if interface.from_policy:
        return f"A flybots policy for {task}, trained on {flown}."
    return (
        f"A policy that does not say what it was trained on, exported for {task}"
        + (f" with {flown}" if interface.vehicle else "")
        + ". What follows holds if the options not given at export were the task's defaults."
    )


def _observation(interface: Interface) -> Iterator[str]:
    yield "Observation, unscaled (the policy scales it):"
    for part in interface.frame:
        yield f"  [{part.start}..{part.start + part.size - 1}] {part.name}: {part.meaning}"
    if interface.history > 1:
        last = sum(part.size for part in interface.observation) - 1
        spans = [(after + 1, age) for after, age in itertools.pairwise(interface.ages)]
        ages = ", ".join(f"{a}" if a == b else f"the mean of {a} to {b}" for a, b in spans)
        yield (
            f"  [{interface.frame_size}..{last}] the history of earlier steps, by their age in "
            f"steps: {ages}. Each entry holds the policy's output in that step, before smoothing, "
            "and then that step's values of the parts above. Before the first step, the output is "
            "zeros and the parts are those of the first observation."
        )


def _sensors(interface: Interface) -> Iterator[str]:
    if camera := interface.camera:
        focal = camera.width / 2 / math.tan(math.radians(camera.fov_deg) / 2)
        x, y = camera.width / 2, camera.height / 2
        yield (
            f"The camera is a pinhole at the centre of mass, with no distortion: {camera.width} x "
            f"{camera.height} square pixels, and {camera.fov_deg:g} degrees across the width, so "
            f"the focal length is {focal:.6g} pixels. It looks along the body's forward axis, "
            f"tilted up by {camera.tilt_deg:g} degrees, and sees nothing beyond {camera.far:g} m. "
            "With u to the right and v down, in pixels from the image's top-left corner, the "
            f"optical axis is at ({x:g}, {y:g}), and the first pixel's centre at (0.5, 0.5). "
            "Rectify another camera's image to this one. The IMU is at the centre of mass too, in "
            "the body axes, and a level drone at rest reads +g on the accelerometer's z."
        )
        if interface.sensing == "detections":
            yield (
                f"A corner at (u, v) is given as ((u - {x:g}) / {x:g}, (v - {y:g}) / {x:g}) with "
                "the flag 1, and one that is not seen has the flag 0. The corners are "
                "those of the next gate's opening, midway through the frame's depth; of a round "
                "gate, those of the square about it. The next gate changes as the drone's centre "
                "passes through, and your detector must keep that count."
            )
    if interface.mask_shape:
        (rows, columns), side = interface.mask_shape, interface.mask_pooling
        pooling = (
            f"Pool it along each axis: pixel c, from 0, is at s = (c + 0.5) / {side} - 0.5, and "
            f"with f = s - floor(s) it adds (1 - f) / {side} of itself to cell floor(s) and "
            f"f / {side} to the next. A cell beyond the edge is the one at the edge. "
        )
        yield (
            "For the mask, a pixel is 1 if it shows the frame of any gate, and else 0. "
            + (pooling if side > 1 else "")
            + f"That gives {rows} rows of {columns}, the top row first and each from the left."
        )
    if noise := interface.sensor_flaws:
        levels = ", ".join(f"{k} {value:g} {SENSOR_NOISE[k][1]}" for k, value in noise.items())
        yield f"It was trained with sensor noise: {levels}. The export adds no noise."


def _delays(interface: Interface) -> Iterator[str]:
    delays = {"sensing": interface.observation_delay, "commands": interface.action_delay}
    lags = [f"{seconds:g} s in {what}" for what, seconds in delays.items() if seconds]
    least, most = interface.action_delay_range
    if most:
        lags.append(f"{least:g} to {most:g} s in commands")
    if lags:
        yield f"It expects the drone to lag by {' and '.join(lags)}. The export adds no delay."


def _action(interface: Interface) -> Iterator[str]:
    if not interface.action:
        yield (
            "What its actions command is unknown. To have their units, export it with both "
            "--vehicle and --action-mode, and any other option that it was trained with."
        )
        return
    alpha = interface.action_smoothing
    start = ", ".join(f"{value:.6g}" for value in interface.initial_action)
    yield "The action is clipped to -1..1. " + (
        f"Smooth it: applied = {alpha:g} x action + {1 - alpha:g} x previous applied, "
        f"starting from ({start})."
        if alpha < 1
        else "It is applied as it is, with no smoothing."
    )
    yield (
        f"What an applied action of -1, 0 and 1 commands (mode {interface.action_mode}); it is "
        "linear in between:"
    )
    for i, c in enumerate(interface.action):
        yield f"  [{i}] {c.name}: {c.at_minus_one:.6g}, {c.at_zero:.6g}, {c.at_one:.6g} {c.unit}"


def _controller(interface: Interface) -> Iterator[str]:
    if interface.tune:
        settings = ", ".join(f"{key}={value:g}" for key, value in interface.tune.items())
        yield (
            f"It was trained with the controller {interface.controller}, and expects the drone's "
            f"firmware to have the same tune: {settings}."
        )
    elif interface.controller:
        yield (
            f"It was trained with the controller {interface.controller}, which no firmware "
            "matches. For a real drone, train with its firmware's controller."
        )
