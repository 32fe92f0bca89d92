"""The C pilot's share for a race: the course, the count of gates, and the observation."""

from flybots.export.c_text import TaskCode, literals
from flybots.export.obstacle_code import obstacle_code
from flybots.sim.vecsim import VecSim
from flybots.track import PlacedGate

_TYPES = """
typedef struct {
  float position[3];
  float axes[9];  /* a rotation matrix, whose columns are right, the way through, and up */
  float level[9]; /* that of its yaw alone */
} ${name}_gate;

/* Position, yaw, pitch and roll. Then half the opening's width and height, the radius of a
 * waypoint, and the widths of a bar and of the stand. Last, whether it is round, and the first gate
 * that has its frame. */
static const struct {
  float pose[6], half_width, half_height, radius, bar, stand;
  int is_round, frame;
} ${name}_track_gates[${NAME}_GATE_COUNT] = {
%(gates)s
};
"""

_FIELDS = """\
  int next_gate; /* from 0. Set it where a referee counts the passes */
  int gates_passed, laps;
  ${name}_gate gates[${NAME}_GATE_COUNT];
  float last_position[3];
"""

_FUNCTIONS = """
static const float ${name}_world_origin[3] = {0, 0, 0};

/* Says where a gate has been found to be, in m and rad. At a yaw of 0 it is passed along world y.
 * Pitch raises the way through, and roll lowers the right side. Returns 0, or -1 for bad input. */
static inline int ${name}_place_gate(${name}_pilot *pilot, int index, const float position[3],
    float yaw, float pitch, float roll) {
  const float angles[3] = {yaw, pitch / ${NAME}_TURN, roll / ${NAME}_TURN};
  if (index < 0 || index >= ${NAME}_GATE_COUNT) return -1;
  if (!${name}_is_sound(position, 3) || !${name}_is_sound(angles, 3)) return -1;
  ${name}_gate *gate = &pilot->gates[index];
  ${name}_copy(position, 3, gate->position);
  ${name}_yaw_matrix(yaw, gate->level);
  const float cos_pitch = ${name}_cos(angles[1]), sin_pitch = ${name}_sin(angles[1]);
  const float cos_roll = ${name}_cos(angles[2]), sin_roll = ${name}_sin(angles[2]);
  for (int row = 0; row < 9; row += 3) {
    const float *level = gate->level + row, up = level[2] * cos_pitch - level[1] * sin_pitch;
    gate->axes[row] = level[0] * cos_roll - up * sin_roll;
    gate->axes[row + 1] = level[1] * cos_pitch + level[2] * sin_pitch;
    gate->axes[row + 2] = up * cos_roll + level[0] * sin_roll;
  }
  return 0;
}

/* The share of a straight path at which it passes the next gate, or -1 if it does not. */
static inline float ${name}_find_pass(const ${name}_pilot *pilot, const float from[3],
    const float to[3]) {
  const int index = pilot->next_gate;
  const ${name}_gate *gate = &pilot->gates[index];
  const float radius = ${name}_track_gates[index].radius;
  const float width = ${name}_track_gates[index].half_width;
  const float height = ${name}_track_gates[index].half_height;
  float start[3], end[3], path[3];
  ${name}_offset(gate->axes, gate->position, from, start);
  ${name}_offset(gate->axes, gate->position, to, end);
  for (int i = 0; i < 3; ++i) path[i] = end[i] - start[i];
  if (radius > 0.0f) {
    const float length2 = ${name}_dot(path, path) + 1e-20f;
    const float closest = -${name}_dot(start, path) / length2;
    for (int i = 0; i < 3; ++i) end[i] = start[i] + closest * path[i];
    const float slack = radius * radius - ${name}_dot(end, end);
    const float half = ${name}_sqrt(slack / length2);
    if (slack < 0.0f || closest - half > 1.0f || closest + half < 0.0f) return -1.0f;
    return closest > half ? closest - half : 0.0f;
  }
  if (start[1] > 0.0f || end[1] <= 0.0f) return -1.0f;
  const float share = -start[1] / path[1];
  const float x = start[0] + share * path[0], z = start[2] + share * path[2];
  if (${name}_track_gates[index].is_round) return x * x + z * z <= width * width ? share : -1.0f;
  return x * x <= width * width && z * z <= height * height ? share : -1.0f;
}

/* One step may pass several gates, but a frame only once. */
static inline void ${name}_count_passes(${name}_pilot *pilot, const float to[3]) {
  const int is_whole_track = %(is_whole_track)d, laps = %(laps)d; /* 0 is no limit */
  float *from = pilot->last_position;
  for (int n = 0; n < ${NAME}_GATE_COUNT && pilot->steps > 0; ++n) {
    const int frame = ${name}_track_gates[pilot->next_gate].frame;
    const float share = ${name}_find_pass(pilot, from, to);
    if (share < 0.0f) break;
    for (int i = 0; i < 3; ++i) from[i] += share * (to[i] - from[i]);
    pilot->gates_passed += 1;
    pilot->next_gate = (pilot->next_gate + 1) %% ${NAME}_GATE_COUNT;
    if (pilot->next_gate == 0) pilot->laps += is_whole_track;
    const int is_over = is_whole_track ? laps > 0 && pilot->laps >= laps : pilot->next_gate == 0;
    pilot->finished |= is_over;
    if (is_over || ${name}_track_gates[pilot->next_gate].frame == frame) break;
  }
  ${name}_copy(to, 3, from);
}

/* Of the gate that comes `ahead` after the next. */
static inline void ${name}_see_gate(const ${name}_pilot *pilot, const ${name}_pose *pose,
    int ahead, float out[12]) {
  const int index = (pilot->next_gate + ahead) %% ${NAME}_GATE_COUNT;
  const ${name}_gate *gate = &pilot->gates[index];
  const float shape[2] = {${name}_track_gates[index].half_width,
      ${name}_track_gates[index].half_height};
  float centre[3];
  ${name}_offset(pilot->rotation, pose->position, gate->position, centre);
  for (int i = 0; i < 3; ++i) {
    const float *r = pilot->rotation + i, *a = gate->axes;
    const float right = (r[0] * a[0] + r[3] * a[3] + r[6] * a[6]) * shape[0];
    const float up = (r[0] * a[2] + r[3] * a[5] + r[6] * a[8]) * shape[1];
    out[i] = centre[i] + right + up;
    out[3 + i] = centre[i] - right + up;
    out[6 + i] = centre[i] - right - up;
    out[9 + i] = centre[i] + right - up;
  }
}

/* From a point to a solid's nearest one, in the world frame. Zero inside it. The shape is the half
 * extents of a box, which is grown sideways by shape[3], and then all round by shape[4]. */
static inline void ${name}_way_to(const float centre[3], const float axes[9], const float shape[5],
    const float point[3], float way[3]) {
  float own[3];
  ${name}_offset(axes, point, centre, own);
  for (int i = 0; i < 3; ++i) own[i] -= ${name}_clip(own[i], shape[i]);
  for (int n = 0; n < 2; ++n) {
    const float up = n ? own[2] : 0.0f, grown = shape[3 + n];
    const float length = ${name}_sqrt(own[0] * own[0] + own[1] * own[1] + up * up);
    for (int i = 0; i < 2 + n; ++i) own[i] *= length > grown ? 1.0f - grown / length : 0.0f;
  }
  for (int i = 0; i < 3; ++i) way[i] = ${name}_dot(axes + 3 * i, own);
}

/* The same for the post from the ground up to a gate's lowest bar. */
static inline void ${name}_way_to_stand(const ${name}_pilot *pilot, int index, const float point[3],
    float way[3]) {
  const ${name}_gate *gate = &pilot->gates[index];
  const float right = gate->axes[6] < 0.0f ? -gate->axes[6] : gate->axes[6];
  const float up = gate->axes[8] < 0.0f ? -gate->axes[8] : gate->axes[8];
  const int is_on_side = right > up + 1e-3f;
  const float *axis = gate->axes + (is_on_side ? 0 : 2);
  const float reach = (axis[6] < 0.0f ? -1.0f : 1.0f) * (${name}_track_gates[index].bar +
      (is_on_side ? ${name}_track_gates[index].half_width
                  : ${name}_track_gates[index].half_height));
  float centre[3], shape[5];
  for (int i = 0; i < 3; ++i) centre[i] = gate->position[i] - reach * axis[3 * i];
  shape[0] = shape[1] = 0.5f * ${name}_track_gates[index].stand;
  shape[2] = centre[2] > 0.0f ? 0.5f * centre[2] : 0.0f;
  shape[3] = shape[4] = 0.0f;
  centre[2] -= shape[2];
  ${name}_way_to(centre, gate->level, shape, point, way);
}

static inline void ${name}_see_obstacles(const ${name}_pilot *pilot, const ${name}_pose *pose,
    float scale, float out[13]) {
  const int next_frame = ${name}_track_gates[pilot->next_gate].frame;
  for (int n = 0; n < 3; ++n, out += 4) {
    float tip[3], way[3];
    for (int i = 0; i < 3; ++i) tip[i] = pose->position[i] + 0.25f * (float)n * pose->velocity[i];
    for (int i = 0; i < 4; ++i) out[i] = 0.0f;
    for (int index = 0; index < ${NAME}_GATE_COUNT; ++index) {
      if (${name}_track_gates[index].frame != index) continue;
      if (${name}_track_gates[index].stand > 0.0f) {
        ${name}_way_to_stand(pilot, index, tip, way);
        ${name}_add_proximity(pilot, way, scale, out);
      }
      if (${name}_track_gates[index].radius > 0.0f || index == next_frame) continue;
      for (int i = 0; i < 3; ++i) way[i] = pilot->gates[index].position[i] - tip[i];
      ${name}_add_proximity(pilot, way, scale, out);
    }
%(see_each_obstacle)s\
  }
  *out = pose->position[2] > 0.0f ? ${name}_decay(pose->position[2] / scale) : 1.0f;
}
"""

_START = """\
  pilot->next_gate = pilot->gates_passed = pilot->laps = 0;
  for (int i = 0; i < ${NAME}_GATE_COUNT; ++i) {
    const float *at = ${name}_track_gates[i].pose;
    ${name}_place_gate(pilot, i, at, at[3], at[4], at[5]);
  }
"""

_NEXT = "pilot->gates[pilot->next_gate]"
_POSITION = f"for (int i = 0; i < 3; ++i) out[i] = pose->position[i] - {_NEXT}.position[i];"
_TURNED = {
    "position": "${name}_offset(%(axes)s,\n      %(origin)s, pose->position, out);",
    "velocity": "${name}_into(%(axes)s, pose->velocity, out);",
    "rotation": """\
for (int i = 0; i < 9; ++i) {
    const float *axis = %(axes)s + i / 3, *column = rotation + i %% 3;
    out[i] = axis[0] * column[0] + axis[3] * column[3] + axis[6] * column[6];
  }""",
}
"""In the axes of the next gate's yaw."""


def race_code(sim: VecSim) -> TaskCode:
    options, track = sim.options, sim.get_track()
    raced = track.placed_gates()[: len(sim.get_scenery().gates)]
    obstacles = obstacle_code(track.placed_obstacles())
    numbers = {
        "gates": "\n".join(_row(gate, options["frame_width"]) for gate in raced),
        "see_each_obstacle": obstacles.parts.get("obstacles", ""),
        "is_whole_track": len(raced) == len(track.gates),
        "laps": options["laps"],
    }
    pose_parts = {"position": _POSITION} if options["relative_position"] else {}
    if options["relative_heading"]:
        origin = f"{_NEXT}.position" if options["relative_position"] else "${name}_world_origin"
        frame = {"axes": f"{_NEXT}.level", "origin": origin}
        pose_parts = {part: code % frame for part, code in _TURNED.items()}
    later = f"for (int n = 1; n < {options['gates_ahead']}; ++n)"
    scale = literals(options["obstacle_scale"])
    return TaskCode(
        parts={
            **pose_parts,
            "gate_corners": "${name}_see_gate(pilot, pose, 0, out);",
            "later_corners": later + " ${name}_see_gate(pilot, pose, n, out + 12 * (n - 1));",
            "obstacles": f"${{name}}_see_obstacles(pilot, pose, {scale}, out);",
        },
        types=_TYPES % numbers + obstacles.types,
        fields=_FIELDS + obstacles.fields,
        functions=obstacles.functions + _FUNCTIONS % numbers,
        start=_START + obstacles.start,
        refusal="  if ((unsigned)pilot->next_gate >= ${NAME}_GATE_COUNT) return -1;\n",
        progress="  ${name}_count_passes(pilot, pose->position);\n",
    )


def _row(gate: PlacedGate, frame_width: float) -> str:
    pose = literals([*gate.position, gate.yaw, gate.pitch, gate.roll])
    bar = frame_width if gate.frame_width is None else gate.frame_width
    sizes = literals([gate.width / 2, gate.height / 2, gate.radius, bar, gate.stand])
    return f"  {{{{{pose}}},\n   {sizes}, {gate.is_round:d}, {gate.frame_index}}},"
