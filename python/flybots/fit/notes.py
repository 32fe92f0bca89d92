"""What a user should know about a fit, beyond its figures."""

from collections.abc import Iterator, Sequence

from flybots.fit.airframe import moved_axes
from flybots.fit.dynamics import fastest_speed
from flybots.fit.flight_log import FlightLog
from flybots.fit.motors import LONGEST_STEP, Motors, with_speeds
from flybots.fit.validation import Comparison, force_figures, pooled
from flybots.model.vehicle import Vehicle

TYPICAL = (
    "The inertia, the X layout, the yaw torque and the radius are those of a typical drone of this "
    "mass and size, as is all else that stays as given. Correct what you know in vehicle.toml."
)


def on_vehicle(
    flights: Sequence[FlightLog], given: Vehicle, motors: Motors | None
) -> Iterator[str]:
    moved = moved_axes([with_speeds(flight, motors) for flight in flights])
    if axes := [axis for axis, shows in zip("xyz", moved, strict=True) if not shows]:
        yield f"Too little motion along body {', '.join(axes)}: that drag stays as given."
    if motors:
        yield from _on_motors(flights, given, motors)
    elif (fastest := fastest_speed(flights)) > 1.01 * given.max_rotor_speed:
        yield (
            f"The four rotors reach {fastest:.0f} rad/s together, so max_rotor_speed is raised to "
            f"that from {given.max_rotor_speed:.0f}. The true limit may be higher still."
        )


def on_errors(comparisons: Sequence[Comparison]) -> Iterator[str]:
    figures = force_figures(pooled(comparisons))
    fitted, given = figures["with_residuals"], figures["given_vehicle"]
    if any(fitted[axes] > 1.1 * given[axes] + 1e-4 for axes in fitted):
        yield "The given vehicle predicts the held-out forces better: fit more varied flights."


def _on_motors(flights: Sequence[FlightLog], given: Vehicle, motors: Motors) -> Iterator[str]:
    if all(flight.measured_speeds is None for flight in flights):
        yield (
            "With no rotor speeds, the thrust is measured but the thrust coefficient is not: it "
            "stays near the given one, and sets the scale of the simulated speeds."
        )
    if (reach := motors.flown[1]) < 0.9:
        yield (
            f"The commands reach {reach:.0%}, so max_rotor_speed is extrapolated from the thrust "
            f"curve: {motors.top_speed:.0f} rad/s, where {given.max_rotor_speed:.0f} was given. "
            "Fly with bursts of full throttle to measure it."
        )
    if not motors.shows_lag:
        is_slow = any(flight.step > LONGEST_STEP for flight in flights if flight.commands)
        cause = "are logged at under 20 Hz" if is_slow else "change too little"
        yield f"The commands {cause}, so the motor lag stays as given."
