"""`Pilot` in C: from a drone's pose to a command. tests/export compares it with the core."""

import string

from flybots.export.c_text import MATHS, TaskCode, literals
from flybots.export.goal_code import goal_code
from flybots.export.interface import Interface
from flybots.export.race_code import race_code
from flybots.sim.codes import COMPUTED_IN_PYTHON
from flybots.sim.vecsim import VecSim

_PILOT = """
#define ${NAME}_HAS_PILOT 1

/* What the drone has measured. World z is up, and the body axes are forward, left, up. */
typedef struct {
  float position[3], velocity[3]; /* world frame, m and m/s */
  float quaternion[4];            /* body to world: x, y, z, w */
  float body_rates[3];            /* rad/s */
} ${name}_pose;
%(types)s
/* One for each drone. Make it static. */
typedef struct {
  unsigned steps; /* flown so far */
  int finished;   /* the task is done, though ${name}_fly goes on giving commands */
%(fields)s\
  float rotation[9], frame[${NAME}_FRAME_SIZE], action[${NAME}_ACTION_SIZE];
  ${name}_state state;
} ${name}_pilot;

/* Adds one thing, at `way` in the world frame, to four proximity features. */
static inline void ${name}_add_proximity(const ${name}_pilot *pilot, const float way[3],
    float scale, float sum[4]) {
  const float distance2 = ${name}_dot(way, way) / (scale * scale);
  const float weight = distance2 < 36.0f ? ${name}_decay(0.5f * distance2) : 0.0f;
  float seen[3];
  ${name}_into(pilot->rotation, way, seen);
  for (int i = 0; i < 3; ++i) sum[i] += seen[i] * weight / scale;
  sum[3] += weight;
}
%(functions)s
/* Call it before each flight. It also brings back the course or the goal that was exported. */
static inline void ${name}_start(${name}_pilot *pilot) {
  ${name}_reset(&pilot->state);
  for (int i = 0; i < ${NAME}_ACTION_SIZE; ++i) pilot->action[i] = 0.0f;
  pilot->steps = 0;
  pilot->finished = 0;
%(start)s\
}

/* Call it at ${NAME}_CONTROL_RATE_HZ. Returns 0, and the command in physical units. If a number is
 * NaN or 1e9 or more in magnitude, the quaternion is zero, or a goal has yet to be set, it returns
 * -1 and changes nothing. It also returns -1 if the network overflows. */
static inline int ${name}_fly(${name}_pilot *pilot, const ${name}_pose *pose,
    float command[${NAME}_ACTION_SIZE]) {
  const float *q = pose->quaternion;
  float *rotation = pilot->rotation, *out;
  if (!${name}_is_sound(pose->position, 3) || !${name}_is_sound(pose->velocity, 3)) return -1;
  if (!${name}_is_sound(q, 4) || !${name}_is_sound(pose->body_rates, 3)) return -1;
  const float norm2 = ${name}_dot(q, q) + q[3] * q[3];
  if (norm2 < 1e-12f) return -1;
%(refusal)s\
  /* Dividing a unit quaternion by its norm would only add rounding. */
  const float two = norm2 > 0.999998f && norm2 < 1.000002f ? 2.0f : 2.0f / norm2;
  for (int i = 0; i < 3; ++i) {
    const int j = (i + 1) %% 3, k = (i + 2) %% 3;
    rotation[4 * i] = 1.0f - two * (q[j] * q[j] + q[k] * q[k]);
    rotation[3 * j + k] = two * (q[j] * q[k] - q[i] * q[3]);
    rotation[3 * k + j] = two * (q[j] * q[k] + q[i] * q[3]);
  }
%(progress)s
%(frame)s
  if (${name}_step(&pilot->state, pilot->frame, pilot->action) != 0) return -1;
  pilot->steps += 1;
  return ${name}_command(&pilot->state, pilot->action, command);
}
"""

_PARTS = {
    "position": "${name}_copy(pose->position, 3, out);",
    "velocity": "${name}_copy(pose->velocity, 3, out);",
    "rotation": "${name}_copy(rotation, 9, out);",
    "body_rates": "${name}_copy(pose->body_rates, 3, out);",
    "previous_action": "for (int i = 0; i < 4; ++i) out[i] = ${name}_clip(pilot->action[i], 1.0f);",
}
"""For any task that does not write them in its own way."""

_RIVAL_FIELDS = """\
  int rival_count;    /* set these two before each step: the other drones that fly, */
  float rivals[7][6]; /* each with its position and velocity in the world frame */
"""

_RIVAL_REFUSAL = """\
  if (pilot->rival_count < 0 || pilot->rival_count > 7) return -1;
  for (int n = 0; n < pilot->rival_count; ++n) {
    if (!${name}_is_sound(pilot->rivals[n], 6)) return -1;
  }
"""

_RIVAL_FUNCTIONS = """
/* The `count` nearest, the nearest first. */
static inline void ${name}_see_rivals(const ${name}_pilot *pilot, const ${name}_pose *pose,
    int count, float *out) {
  for (unsigned taken = 0; count > 0; --count, out += 6) {
    int nearest = -1;
    float least = 1e30f;
    for (int n = 0; n < pilot->rival_count; ++n) {
      ${name}_offset(pilot->rotation, pose->position, pilot->rivals[n], out);
      if (taken >> n & 1u || ${name}_dot(out, out) >= least) continue;
      least = ${name}_dot(out, out);
      nearest = n;
    }
    for (int i = 0; i < 6; ++i) out[i] = i == 0 ? -20.0f : 0.0f;
    if (nearest < 0) continue;
    taken |= 1u << nearest;
    ${name}_offset(pilot->rotation, pose->position, pilot->rivals[nearest], out);
    ${name}_offset(pilot->rotation, pose->velocity, pilot->rivals[nearest] + 3, out + 3);
  }
}

static inline void ${name}_see_traffic(const ${name}_pilot *pilot, const ${name}_pose *pose,
    float scale, float out[12]) {
  for (int i = 0; i < 12; ++i) out[i] = 0.0f;
  for (int n = 0; n < 3 * pilot->rival_count; ++n) {
    const float *rival = pilot->rivals[n / 3], horizon = 0.15f * (float)(n % 3);
    float way[3];
    for (int i = 0; i < 3; ++i) {
      way[i] = rival[i] - pose->position[i] + horizon * (rival[3 + i] - pose->velocity[i]);
    }
    ${name}_add_proximity(pilot, way, scale, out + 4 * (n % 3));
  }
}
"""

_NO_TRACK = """
/* There is no ${name}_fly, since no course is known. Export with --task and --track to have it. */
"""


def pilot_code(interface: Interface, name: str) -> str:
    """Empty unless the frame follows from a pose, and the actions' units are known."""
    is_own = any(part.meaning == COMPUTED_IN_PYTHON for part in interface.frame)
    if is_own or interface.sensing != "state" or not interface.action:
        return ""
    names = {"name": name, "NAME": name.upper()}
    sim = VecSim(interface.base, threads=1, **interface.options)
    if sim.has_gates and not interface.gates:
        return string.Template(_NO_TRACK).substitute(names)
    # A policy's file may list other parts than the base's, which the code below would not fill.
    own = [(part, at.start, at.stop - at.start) for part, at in sim.observation_slices.items()]
    if [part[:3] for part in interface.observation] != own:
        return ""
    has_goal = "goal" in sim.get_task_state()
    task = race_code(sim) if sim.has_gates else goal_code(sim) if has_goal else TaskCode({})
    if sim.options["rivals_observed"] or sim.options["observe_traffic"]:
        task = _with_rivals(task, sim)
    parts = _PARTS | task.parts
    if any(part.name not in parts for part in interface.frame):  # it does not follow from a pose
        return ""
    frame = (
        f"  out = pilot->frame + {part.start}; /* {part.name} */\n  {parts[part.name]}\n"
        for part in interface.frame
    )
    text = _PILOT % (task._asdict() | {"frame": "".join(frame)})
    return MATHS.substitute(names) + string.Template(text).substitute(names)


def _with_rivals(task: TaskCode, sim: VecSim) -> TaskCode:
    count, scale = sim.options["rivals_observed"], literals(5 * sim.vehicle.radius)
    parts = {
        "rivals": f"${{name}}_see_rivals(pilot, pose, {count}, out);",
        "traffic": f"${{name}}_see_traffic(pilot, pose, {scale}, out);",
    }
    return task._replace(
        parts=task.parts | parts,
        fields=task.fields + _RIVAL_FIELDS,
        functions=task.functions + _RIVAL_FUNCTIONS,
        start=task.start + "  pilot->rival_count = 0;\n",
        refusal=task.refusal + _RIVAL_REFUSAL,
    )
