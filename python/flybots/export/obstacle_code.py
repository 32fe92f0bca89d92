"""The C pilot's share for a track's obstacles."""

from collections.abc import Sequence

from flybots.export.c_text import TaskCode, literals
from flybots.track import PlacedObstacle

_TYPES = """
typedef struct {
  float position[3], axes[9];
} ${name}_obstacle;

/* Position and yaw. Then the half extents of a box, which is grown sideways by `girth` and all
 * round by `swell`. */
#define ${NAME}_OBSTACLE_COUNT %d
static const struct {
  float pose[4], core[3], girth, swell;
} ${name}_track_obstacles[${NAME}_OBSTACLE_COUNT] = {
%s
};
"""

_FUNCTIONS = """
/* Says where an obstacle's centre has been found to be. Returns 0, or -1 for bad input. */
static inline int ${name}_place_obstacle(${name}_pilot *pilot, int index, const float position[3],
    float yaw) {
  if (index < 0 || index >= ${NAME}_OBSTACLE_COUNT) return -1;
  if (!${name}_is_sound(position, 3) || !${name}_is_sound(&yaw, 1)) return -1;
  ${name}_copy(position, 3, pilot->obstacles[index].position);
  ${name}_yaw_matrix(yaw, pilot->obstacles[index].axes);
  return 0;
}

/* From a point to the obstacle's nearest one, in the world frame. Zero inside it. */
static inline void ${name}_way_to(const ${name}_pilot *pilot, int index, const float point[3],
    float way[3]) {
  const ${name}_obstacle *obstacle = &pilot->obstacles[index];
  const float grown[2] = {${name}_track_obstacles[index].girth,
      ${name}_track_obstacles[index].swell};
  float own[3];
  ${name}_offset(obstacle->axes, point, obstacle->position, own);
  for (int i = 0; i < 3; ++i) {
    own[i] -= ${name}_clip(own[i], ${name}_track_obstacles[index].core[i]);
  }
  for (int n = 0; n < 2; ++n) { /* sideways, and then all round */
    const float up = n ? own[2] : 0.0f;
    const float length = ${name}_sqrt(own[0] * own[0] + own[1] * own[1] + up * up);
    for (int i = 0; i < 2 + n; ++i) own[i] *= length > grown[n] ? 1.0f - grown[n] / length : 0.0f;
  }
  for (int i = 0; i < 3; ++i) way[i] = ${name}_dot(obstacle->axes + 3 * i, own);
}
"""

_START = """\
  for (int i = 0; i < ${NAME}_OBSTACLE_COUNT; ++i) {
    const float *at = ${name}_track_obstacles[i].pose;
    ${name}_place_obstacle(pilot, i, at, at[3]);
  }
"""

_SEE_EACH = """\
    for (int index = 0; index < ${NAME}_OBSTACLE_COUNT; ++index) {
      ${name}_way_to(pilot, index, tip, way);
      ${name}_add_proximity(pilot, way, scale, out);
    }
"""


def obstacle_code(obstacles: Sequence[PlacedObstacle]) -> TaskCode:
    """Its part `obstacles` adds them to the proximity features about `tip`."""
    if not obstacles:  # C has no empty arrays
        return TaskCode({})
    return TaskCode(
        {"obstacles": _SEE_EACH},
        types=_TYPES % (len(obstacles), "\n".join(map(_row, obstacles))),
        fields="  ${name}_obstacle obstacles[${NAME}_OBSTACLE_COUNT];\n",
        functions=_FUNCTIONS,
        start=_START,
    )


def _row(obstacle: PlacedObstacle) -> str:
    x, y, z = obstacle.half_extent
    core, girth, swell = {
        "box": ((x, y, z), 0, 0),
        "cylinder": ((0, 0, z), x, 0),
        "sphere": ((0, 0, 0), 0, x),
    }[obstacle.shape]
    pose = literals([*obstacle.position, obstacle.yaw])
    return f"  {{{{{pose}}}, {{{literals(core)}}}, {literals([girth, swell])}}},"
