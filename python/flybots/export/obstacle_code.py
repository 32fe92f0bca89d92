"""The C pilot's share for a track's obstacles."""

from collections.abc import Sequence

from flybots.export.c_text import TaskCode, literals
from flybots.track import PlacedObstacle

_TYPES = """
typedef struct {
  float position[3], axes[9];
} ${name}_obstacle;

/* Position and yaw, and then a shape as ${name}_way_to takes it. */
#define ${NAME}_OBSTACLE_COUNT %d
static const struct {
  float pose[4], shape[5];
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
"""

_START = """\
  for (int i = 0; i < ${NAME}_OBSTACLE_COUNT; ++i) {
    const float *at = ${name}_track_obstacles[i].pose;
    ${name}_place_obstacle(pilot, i, at, at[3]);
  }
"""

_SEE_EACH = """\
    for (int index = 0; index < ${NAME}_OBSTACLE_COUNT; ++index) {
      const ${name}_obstacle *one = &pilot->obstacles[index];
      ${name}_way_to(one->position, one->axes, ${name}_track_obstacles[index].shape, tip, way);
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
    shapes = {"box": (x, y, z, 0, 0), "cylinder": (0, 0, z, x, 0), "sphere": (0, 0, 0, 0, x)}
    pose, shape = literals([*obstacle.position, obstacle.yaw]), literals(shapes[obstacle.shape])
    return f"  {{{{{pose}}}, {{{shape}}}}},"
