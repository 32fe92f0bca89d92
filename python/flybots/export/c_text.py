"""What the parts of a C header share: literals, a stand-in for libm, and a task's pieces."""

import string
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

MATHS = string.Template("""
/* Heron's method, from a first guess that halves the exponent. */
static inline float ${name}_sqrt(float x) {
  union { float value; unsigned bits; } root;
  if (x < 1e-30f) return 0.0f;
  root.value = x;
  root.bits = 0x1fbd1df5u + (root.bits >> 1);
  for (int i = 0; i < 3; ++i) root.value = 0.5f * (root.value + x / root.value);
  return root.value;
}

/* exp(-x) for x >= 0: a series at a 64th of the argument, squared six times. */
static inline float ${name}_decay(float x) {
  const float y = ${name}_clip(x, 18.0f) * -0.015625f;
  float e = y * (1.0f + y * (0.5f + y * (1.0f / 6 + y * (1.0f / 24 + y * (1.0f / 120)))));
  for (int i = 0; i < 6; ++i) e *= e + 2.0f;
  return 1.0f + e;
}

/* The sine and cosine of an angle in whole turns, under 1e9. */
#define ${NAME}_TURN 6.2831855f
static inline float ${name}_sin(float turns) {
  float x = turns - (float)(long)(turns + (turns < 0.0f ? -0.5f : 0.5f)), sum = 1.0f;
  x = ${NAME}_TURN * (x > 0.25f ? 0.5f - x : x < -0.25f ? -0.5f - x : x);
  for (int n = 12; n > 0; n -= 2) sum = 1.0f - sum * x * x / (float)(n * (n + 1));
  return x * sum;
}
static inline float ${name}_cos(float turns) { return ${name}_sin(turns + 0.25f); }

static inline float ${name}_dot(const float a[3], const float b[3]) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

/* A world vector in the axes of a rotation matrix, which is row by row. */
static inline void ${name}_into(const float rotation[9], const float world[3], float out[3]) {
  for (int i = 0; i < 3; ++i) {
    out[i] = rotation[i] * world[0] + rotation[3 + i] * world[1] + rotation[6 + i] * world[2];
  }
}

/* The same for `to` minus `from`. */
static inline void ${name}_offset(const float rotation[9], const float from[3], const float to[3],
    float out[3]) {
  const float way[3] = {to[0] - from[0], to[1] - from[1], to[2] - from[2]};
  ${name}_into(rotation, way, out);
}

/* The rotation matrix of a turn about the vertical. */
static inline void ${name}_yaw_matrix(float yaw, float rotation[9]) {
  rotation[0] = rotation[4] = ${name}_cos(yaw / ${NAME}_TURN);
  rotation[3] = ${name}_sin(yaw / ${NAME}_TURN);
  rotation[1] = -rotation[3];
  rotation[2] = rotation[5] = rotation[6] = rotation[7] = 0.0f;
  rotation[8] = 1.0f;
}

static inline void ${name}_copy(const float *from, int count, float *to) {
  for (int i = 0; i < count; ++i) to[i] = from[i];
}

/* Whether each magnitude is under 1e9, so that nothing computed from them overflows. */
static inline int ${name}_is_sound(const float *values, int count) {
  return ${name}_all_below(values, count, 0x4e6e6b28ul);
}
""")


class TaskCode(NamedTuple):
    """Pieces of C. `${name}` and `${NAME}` stand for the header's prefix.

    Statements may use `pilot`, `pose`, and `rotation`, the drone's matrix.
    """

    parts: dict[str, str]
    """For each part of a frame, the statements that write it to `out`."""
    types: str = ""
    fields: str = ""
    """Of the pilot's struct."""
    functions: str = ""
    start: str = ""
    refusal: str = ""
    """Statements that return -1 if the pilot cannot fly now."""
    progress: str = ""
    """Statements that take the task on to the pose, before the frame is written."""


def literals(values: ArrayLike) -> str:
    """The shortest digits that give the same float32 back."""
    # `str` of a float32 always has a point or an exponent, as a C float needs.
    return ", ".join(f"{value!s}f" for value in np.asarray(values, np.float32).ravel())
