"""The C pilot's share for the tasks that fly to a goal, which may move."""

import math

import numpy as np

from flybots.export.c_text import TaskCode, literals
from flybots.model.path import FlightPath
from flybots.sim.vecsim import VecSim

_FIELDS = """\
  float goal[4]; /* where the task wants the drone now: x, y, z in m, and a heading in rad */
  int has_goal, steps_at_rest;
"""

_HEADING_ERROR = """
/* Each round adds the sine of what is left of the angle, which converges cubically. */
static inline float ${name}_heading_error(const ${name}_pilot *pilot) {
  const float c = ${name}_cos(pilot->goal[3] / ${NAME}_TURN), ahead = pilot->rotation[0];
  const float s = ${name}_sin(pilot->goal[3] / ${NAME}_TURN), left = pilot->rotation[3];
  const float x = c * ahead + s * left, y = s * ahead - c * left;
  const float length = ${name}_sqrt(x * x + y * y) + 1e-15f;
  float turns = y < 0.0f ? -0.25f : 0.25f;
  for (int i = 0; i < 4; ++i) {
    turns += (y * ${name}_cos(turns) - x * ${name}_sin(turns)) / (length * ${NAME}_TURN);
  }
  return turns * ${NAME}_TURN;
}
"""

_SET_GOAL = """
/* In m, and rad from world x towards y. Returns 0, or -1 if a number is not finite. */
static inline int ${name}_set_goal(${name}_pilot *pilot, const float position[3], float heading) {
  if (!${name}_is_sound(position, 3) || !${name}_is_sound(&heading, 1)) return -1;
  ${name}_copy(position, 3, pilot->goal);
  pilot->goal[3] = heading;
  pilot->has_goal = 1;
  pilot->steps_at_rest = pilot->finished = 0;
  return 0;
}
"""

_CURVE = """
/* On each axis: the centre, the amplitudes of the cosine and the sine, and the frequency. */
static inline void ${name}_find_goal(float time, float goal[4]) {
  static const float curve[3][4] = {
%(rows)s
  };
  for (int i = 0; i < 3; ++i) {
    const float *c = curve[i];
    goal[i] = c[0] + c[1] * ${name}_cos(c[3] * time) + c[2] * ${name}_sin(c[3] * time);
  }
  goal[3] = %(heading)s;
}
"""

_PATH = """
/* A cubic spline. Each piece has its starting time, and then x, y, z and yaw, each by the powers
 * of the time since then. */
static const float ${name}_path[%(count)d][17] = {
%(rows)s
};

static inline void ${name}_find_goal(float time, float goal[4]) {
  const float end = %(end)s;
  const float t = %(is_closed)d ? time - end * (float)(long)(time / end) : time < end ? time : end;
  int low = 0, high = %(count)d;
  while (high - low > 1) {
    const int middle = (low + high) / 2;
    *(${name}_path[middle][0] <= t ? &low : &high) = middle;
  }
  const float s = t - ${name}_path[low][0], *c = ${name}_path[low] + 1;
  for (int i = 0; i < 4; ++i, c += 4) goal[i] = c[0] + s * (c[1] + s * (c[2] + s * c[3]));
  goal[3] += %(heading)s;
}
"""

_FOLLOW = """\
  const float time = (float)pilot->steps * %s;
  ${name}_find_goal(time, pilot->goal);
"""

_AHEAD = """\
float ahead[4];
  ${name}_find_goal(time + %s, ahead);
  ${name}_offset(rotation, pose->position, ahead, out);"""

_REST = """\
  float way[3];
  ${name}_offset(rotation, pose->position, pilot->goal, way);
  const float turn = %(has_heading)d ? ${name}_heading_error(pilot) : 0.0f;
  const int is_at_rest = pilot->steps > 0 && ${name}_dot(way, way) < %(radius2)s &&
      turn * turn < 0.09f && ${name}_dot(pose->velocity, pose->velocity) < %(speed2)s;
  pilot->steps_at_rest = is_at_rest ? pilot->steps_at_rest + !pilot->finished : 0;
  pilot->finished |= pilot->steps_at_rest >= %(steps)d;
"""

_TOUCHDOWN = """\
  const float *at = pose->position;
  pilot->finished |= pilot->steps > 0 && at[2] <= %s && at[0] * at[0] + at[1] * at[1] <= %s &&
      ${name}_dot(pose->velocity, pose->velocity) < %s;
"""


def goal_code(sim: VecSim) -> TaskCode:
    options = sim.options
    heading = literals(options["heading"])
    parts = {
        "goal": "${name}_offset(rotation, pose->position, pilot->goal, out);",
        "velocity": "${name}_into(rotation, pose->velocity, out);",
        "heading_error": "*out = ${name}_heading_error(pilot);",
    }
    if "path" in options:
        path: FlightPath | None = options["path"]
        progress = _FOLLOW % literals(sim.dt)
        if path and not path.is_closed:
            last = min(math.ceil(path.duration / sim.dt - 1e-9), 10**9)
            progress += f"  pilot->finished = pilot->steps >= {last}u;\n"
        return TaskCode(
            parts | {"goal_ahead": _AHEAD % literals(options["lookahead"])},
            fields=_FIELDS.partition("\n")[0] + "\n",
            functions=_HEADING_ERROR + (_path(path, heading) if path else _curve(sim, heading)),
            start="  ${name}_find_goal(0.0f, pilot->goal);\n",
            progress=progress,
        )

    first = [*options.get("goal", (0, 0, 0)), options["heading"]]
    start = "".join(f"  pilot->goal[{i}] = {literals(x)};\n" for i, x in enumerate(first))
    start += f"  pilot->has_goal = {'goal_distance' not in options:d};\n"
    functions, progress = _HEADING_ERROR + _SET_GOAL, ""
    if "hold_time" in options:
        progress = _REST % {
            "has_heading": options["observe_heading"],
            "radius2": literals(options["goal_radius"] ** 2),
            "speed2": literals(options["goal_speed"] ** 2),
            "steps": min(math.ceil(options["hold_time"] / sim.dt - 1e-9), 10**9),
        }
    if "pad_radius" in options:  # the pad is the origin
        limits = options["ground_height"], options["pad_radius"] ** 2, options["landing_speed"] ** 2
        functions, progress = _HEADING_ERROR, _TOUCHDOWN % tuple(map(literals, limits))
    return TaskCode(
        parts,
        fields=_FIELDS,
        functions=functions,
        start=start + "  pilot->steps_at_rest = 0;\n",
        refusal="  if (!pilot->has_goal) return -1;\n",
        progress=progress,
    )


def _curve(sim: VecSim, heading: str) -> str:
    """As a `Pilot` has it by default. A drone starts with its goal's velocity, which with the
    goal's position gives each axis's phase."""
    options = {**sim.options, "path_variation": 0, "drones": 1}
    plain = VecSim(sim.base, threads=1, **options)
    centre, frequency = np.array(options["path_centre"]), np.array(options["path_frequency"])
    cosine = plain.get_task_state()["goal"][0] - centre
    sine = plain.get_state()["velocity"][0] / np.maximum(math.tau * frequency, 1e-30)
    rows = (f"    {{{literals(row)}}}," for row in np.c_[centre, cosine, sine, frequency])
    return _CURVE % {"rows": "\n".join(rows), "heading": heading}


def _path(path: FlightPath, heading: str) -> str:
    knots, pieces = path.pieces()
    rows = (
        "  {" + ",\n   ".join(map(literals, [knot, *piece])) + "},"
        for knot, piece in zip(knots, pieces, strict=False)
    )
    numbers = {"count": len(pieces), "end": literals(knots[-1]), "is_closed": path.is_closed}
    return _PATH % (numbers | {"rows": "\n".join(rows), "heading": heading})
