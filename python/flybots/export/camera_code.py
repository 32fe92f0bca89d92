"""C that turns what a drone's detector finds into the start of a policy's frame."""

import string

from flybots.export.interface import Interface
from flybots.sim.codes import COMPUTED_IN_PYTHON

_MASK = string.Template("""
/* Writes the mask's part of a frame. `image` is row by row, and not 0 where it shows a gate. */
static inline void ${name}_see_mask(
    const unsigned char image[${NAME}_CAMERA_HEIGHT * ${NAME}_CAMERA_WIDTH], float *mask) {
  const int rows = ${NAME}_MASK_ROWS, columns = ${NAME}_MASK_COLUMNS, p = ${NAME}_MASK_POOLING;
  for (int i = 0; i < rows * columns; ++i) mask[i] = 0.0f;
  for (int i = 0; i < ${NAME}_CAMERA_HEIGHT * ${NAME}_CAMERA_WIDTH; ++i) {
    /* The pixel's place, in 1 / 2p of a cell, from the middle of the cell before the first. */
    const int y = 2 * (i / ${NAME}_CAMERA_WIDTH) + 1 + p;
    const int x = 2 * (i % ${NAME}_CAMERA_WIDTH) + 1 + p;
    for (int n = 0; n < 4 && image[i]; ++n) {
      const int row = y / (2 * p) - n / 2, column = x / (2 * p) - n % 2;
      const float down = (float)(n / 2 ? 2 * p - y % (2 * p) : y % (2 * p)) / (2.0f * p * p);
      const float across = (float)(n % 2 ? 2 * p - x % (2 * p) : x % (2 * p)) / (2.0f * p * p);
      mask[(row < 0 ? 0 : row < rows ? row : rows - 1) * columns +
           (column < 0 ? 0 : column < columns ? column : columns - 1)] += down * across;
    }
  }
}
""")

_CORNERS = string.Template("""
/* Writes corners and corners_seen, 12 numbers, from u and v in pixels of each corner in turn. */
static inline void ${name}_see_corners(const float pixels[8], const int seen[4], float *corners) {
  const float middle[2] = {0.5f * ${NAME}_CAMERA_WIDTH, 0.5f * ${NAME}_CAMERA_HEIGHT};
  for (int i = 0; i < 4; ++i) corners[8 + i] = seen[i] ? 1.0f : 0.0f;
  for (int i = 0; i < 8; ++i) {
    corners[i] = seen[i / 2] ? (pixels[i] - middle[i % 2]) / middle[0] : 0.0f;
  }
$filling}
""")

_FILLING = """\
  const float count = corners[8] + corners[9] + corners[10] + corners[11];
  for (int axis = 0; axis < 2 && count > 0.0f; ++axis) {
    float *at = corners + axis;
    const float sum = at[0] + at[2] + at[4] + at[6];
    for (int i = 0; i < 4; ++i) {
      if (!seen[i]) at[2 * i] = count > 2.5f ? sum - 2.0f * at[2 * ((i + 2) % 4)] : sum / count;
    }
  }
"""


def camera_code(interface: Interface, name: str) -> str:
    """Empty without a camera, or if a task in Python processes the image in its own way."""
    built_in = [part.name for part in interface.frame if part.meaning != COMPUTED_IN_PYTHON]
    parts = {"pixels": {"mask"}, "detections": {"corners", "corners_seen"}}.get(interface.sensing)
    if not parts or not parts.issubset(built_in):
        return ""
    template = _MASK if interface.sensing == "pixels" else _CORNERS
    filling = _FILLING if interface.fill_corners else ""
    return template.substitute(name=name, NAME=name.upper(), filling=filling)
