"""A policy as one C99 header, which includes nothing and allocates nothing."""

import re
import string
import textwrap
from collections.abc import Iterator

from flybots.export.c_text import literals
from flybots.export.camera_code import camera_code
from flybots.export.description import describe
from flybots.export.interface import Interface
from flybots.export.pilot_code import pilot_code
from flybots.policy.layers import layers_of
from flybots.policy.mlp import MLPPolicy

_WIDTH = 100

_TEMPLATE = string.Template("""\
/*
$description
 *
 * Written by `flybots export`. C99, with no dependencies and no allocation.
 */
#ifndef FLYBOTS_${NAME}_H
#define FLYBOTS_${NAME}_H

$macros

$arrays

#define ${NAME}_BITS_OF_1E30 0x7149f2caul
#define ${NAME}_BITS_OF_INFINITY 0x7f800000ul
typedef char ${name}_needs_a_32_bit_int[sizeof(unsigned) == 4 && sizeof(float) == 4 ? 1 : -1];

/* Whether each magnitude is below the float whose bits are `limit`. A NaN's never is. It compares
 * integers, read through volatile, since -ffast-math lets a compiler drop a test on floats. */
static inline int ${name}_all_below(const float *values, int count, unsigned long limit) {
  const volatile unsigned char *byte = (const volatile unsigned char *)values;
  for (int i = 0; i < count; ++i) {
    unsigned bits;
    for (int n = 0; n < 4; ++n) ((unsigned char *)&bits)[n] = *byte++;
    if ((bits & 0x7ffffffful) >= limit) return 0;
  }
  return 1;
}

static inline float ${name}_clip(float x, float limit) {
  return x > limit ? limit : x < -limit ? -limit : x;
}
$functions
/* The weights are a row of `outputs` numbers for each input. Returns 0 on overflow, which an
 * activation function or the final clip could hide. */
static inline int ${name}_layer(const float *in, int inputs, const float *weights,
    const float *bias, float *out, int outputs) {
  for (int j = 0; j < outputs; ++j) out[j] = 0.0f;
  for (int i = 0; i < inputs; ++i) {
    for (int j = 0; j < outputs; ++j) out[j] += in[i] * weights[i * outputs + j];
  }
  for (int j = 0; j < outputs; ++j) out[j] += bias[j];
  return ${name}_all_below(out, outputs, ${NAME}_BITS_OF_INFINITY);
}

/* The layers' values. They would not fit on a flight controller's stack. */
typedef struct {
  float a[$even_width], b[$odd_width];
} ${name}_workspace;

/* Returns 0. If an input is NaN, infinite or 1e30 or more in magnitude, or if a layer overflows,
 * it returns -1 and leaves the action as it was. Re-entrant, with a workspace for each caller. */
static inline int ${name}_act_r(${name}_workspace *workspace,
    const float observation[${NAME}_OBSERVATION_SIZE], float action[${NAME}_ACTION_SIZE]) {
  float *a = workspace->a, *b = workspace->b;
  if (!${name}_all_below(observation, ${NAME}_OBSERVATION_SIZE, ${NAME}_BITS_OF_1E30)) return -1;
  for (int i = 0; i < ${NAME}_OBSERVATION_SIZE; ++i) {
    a[i] = $scaled;
  }
$layers
  for (int i = 0; i < ${NAME}_ACTION_SIZE; ++i) action[i] = $output;
  return 0;
}

/* As ${name}_act_r, with one static workspace. Not re-entrant. */
static inline int ${name}_act(const float observation[${NAME}_OBSERVATION_SIZE],
    float action[${NAME}_ACTION_SIZE]) {
  static ${name}_workspace workspace;
  return ${name}_act_r(&workspace, observation, action);
}
$control
#endif
""")

_STATE = string.Template("""
/* One for each drone. Make it static: it is too large for a small stack. The functions that take a
 * state are re-entrant. */
typedef struct {
  float applied[${NAME}_ACTION_SIZE]; /* the smoothed action */
  float observation[${NAME}_OBSERVATION_SIZE];
  float past[$memory][${NAME}_ACTION_SIZE + ${NAME}_FRAME_SIZE]; /* ring of action, frame */
  int oldest;
  int has_started;
  ${name}_workspace workspace;
} ${name}_state;

/* Call it at the start of each flight. */
static inline void ${name}_reset(${name}_state *state) {
  static const float hover[${NAME}_ACTION_SIZE] = {$initial};
  for (int i = 0; i < ${NAME}_ACTION_SIZE; ++i) state->applied[i] = hover[i];
  state->oldest = 0;
  state->has_started = 0;
}

/* As ${name}_act_r, but it takes only the newest frame, and keeps any history itself. A frame
 * that it refuses does not enter the history. */
static inline int ${name}_step(${name}_state *state, const float frame[${NAME}_FRAME_SIZE],
    float action[${NAME}_ACTION_SIZE]) {
  static const int ages[${NAME}_HISTORY] = {$ages}; /* in steps */
  const int memory = $memory, actions = ${NAME}_ACTION_SIZE, stride = actions + ${NAME}_FRAME_SIZE;
  float *seen = state->observation, *kept = state->past[state->oldest];
  for (int n = 0; n < memory && !state->has_started; ++n) {
    for (int i = 0; i < stride; ++i) state->past[n][i] = i < actions ? 0.0f : frame[i - actions];
  }
  for (int i = 0; i < ${NAME}_FRAME_SIZE; ++i) *seen++ = frame[i];
  for (int n = 1; n < ${NAME}_HISTORY; ++n, seen += stride) {
    const float weight = 1.0f / (float)(ages[n] - ages[n - 1]);
    for (int i = 0; i < stride; ++i) seen[i] = 0.0f;
    for (int age = ages[n - 1] + 1; age <= ages[n]; ++age) {
      const float *then = state->past[(state->oldest + memory - age) % memory];
      for (int i = 0; i < stride; ++i) seen[i] += weight * then[i];
    }
  }
  if (${name}_act_r(&state->workspace, state->observation, action) != 0) return -1;
  for (int i = 0; i < stride; ++i) {
    kept[i] = i < actions ? ${name}_clip(action[i], 1.0f) : frame[i - actions];
  }
  state->oldest = (state->oldest + 1) % memory;
  state->has_started = 1;
  return 0;
}
""")

_COMMAND = string.Template("""
/* What an applied action of -1, 0 and 1 commands. */
static const float ${name}_commands[${NAME}_ACTION_SIZE][3] = {
$commands
};

/* Call it once for each action: it smooths the action, and converts it to physical units. Returns
 * 0. If the action is not finite, it returns -1 and changes nothing. */
static inline int ${name}_command(${name}_state *state, const float action[${NAME}_ACTION_SIZE],
    float command[${NAME}_ACTION_SIZE]) {
  if (!${name}_all_below(action, ${NAME}_ACTION_SIZE, ${NAME}_BITS_OF_INFINITY)) return -1;
  for (int i = 0; i < ${NAME}_ACTION_SIZE; ++i) {
    const float *at = ${name}_commands[i];
    const float applied = ${NAME}_ACTION_SMOOTHING * ${name}_clip(action[i], 1.0f) +
        (1.0f - ${NAME}_ACTION_SMOOTHING) * state->applied[i];
    state->applied[i] = applied;
    command[i] = at[1] + applied * (applied > 0.0f ? at[2] - at[1] : at[1] - at[0]);
  }
  return 0;
}
""")

_GATES = string.Template("""
/* The gates in the order raced, world frame, m: the top-right, top-left, bottom-left and
 * bottom-right corner of each opening, as seen flying through. */
#define ${NAME}_GATE_COUNT $count
static const float ${name}_gates[${NAME}_GATE_COUNT][4][3] = {
$gates
};
""")

_TANH = string.Template("""
/* To 3e-7, from e = exp(2 |x|) - 1: a series at a 32nd of the argument, doubled five times. */
static inline float ${name}_tanh(float x) {
  const float y = ${name}_clip(x < 0.0f ? -x : x, 9.0f) * 0.0625f;
  float e = y * (1.0f + y * (0.5f + y * (1.0f / 6 + y * (1.0f / 24 + y * (1.0f / 120 +
      y * (1.0f / 720))))));
  for (int i = 0; i < 5; ++i) e *= e + 2.0f;
  return (x < 0.0f ? -e : e) / (e + 2.0f);
}
""")

_ELU = string.Template("""
/* From e = exp(x) - 1: a series at a 64th of the argument, doubled six times. */
static inline float ${name}_elu(float x) {
  const float y = ${name}_clip(x, 18.0f) * 0.015625f;
  float e = y * (1.0f + y * (0.5f + y * (1.0f / 6 + y * (1.0f / 24 + y * (1.0f / 120)))));
  for (int i = 0; i < 6; ++i) e *= e + 2.0f;
  return x > 0.0f ? x : $leak * e;
}
""")

_RECTIFIER = string.Template("""
static inline float ${name}_rectifier(float x) { return x > 0.0f ? x : $leak * x; }
""")


def identifier(text: str) -> str:
    """The nearest C name."""
    name = re.sub("[^A-Za-z0-9]+", "_", text).strip("_")[:32]
    return name if name[:1].isalpha() else f"policy_{name}".rstrip("_")


def c_header(policy: MLPPolicy, interface: Interface | None, name: str) -> str:
    """Every name in it begins with `name`, so that several policies can be included together."""
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,39}", name):
        raise ValueError(f"name must be a letter, then up to 39 letters, digits or _; got {name!r}")
    functions = ""
    if policy.output == "tanh" or (policy.hidden_sizes and policy.activation == "tanh"):
        functions += _TANH.substitute(name=name)
    if policy.hidden_sizes and policy.activation != "tanh":
        hidden = _ELU if policy.activation == "elu" else _RECTIFIER
        functions += hidden.substitute(name=name, leak=literals(policy.leak))

    scaled = f"(observation[i] - {name}_centre[i]) * {name}_gain[i]"
    if policy.input_limit is not None:
        scaled = f"{name}_clip({scaled}, {literals(min(policy.input_limit, 1e38))})"
    last = f"{'ba'[len(policy.hidden_sizes) % 2]}[i]"
    return _TEMPLATE.substitute(
        name=name,
        NAME=name.upper(),
        description=_comment(describe(interface)),
        macros="\n".join(_macros(policy, interface, name.upper())),
        arrays="\n".join(_arrays(policy, name)),
        functions=functions,
        even_width=max(policy.sizes[::2]),
        odd_width=max(policy.sizes[1::2]),
        scaled=scaled,
        layers="\n".join(_layers(policy, name)),
        output=_output(policy, name, last),
        control=_control(interface, name) if interface else "",
    )


def _output(policy: MLPPolicy, name: str, last: str) -> str:
    low, high = f"{name}_low[i]", f"{name}_high[i]"
    if not policy.has_own_bounds:
        return f"{name}_tanh({last})" if policy.output == "tanh" else f"{name}_clip({last}, 1.0f)"
    if policy.output == "tanh":
        return f"{low} +\n      0.5f * ({name}_tanh({last}) + 1.0f) * ({high} - {low})"
    return f"{last} < {low} ? {low} :\n      {last} > {high} ? {high} : {last}"


def _control(interface: Interface, name: str) -> str:
    names = {"name": name, "NAME": name.upper()}
    text = _STATE.substitute(
        names,
        initial=literals(interface.initial_action or 0),
        ages=", ".join(map(str, interface.ages)),
        memory=max(interface.ages[-1], 1),
    )
    text += camera_code(interface, name)
    if interface.action:
        commands = (f"  {{{literals(channel[2:])}}}," for channel in interface.action)
        text += _COMMAND.substitute(names, commands="\n".join(commands))
    if interface.gates:
        corners = ([f"{{{literals(corner)}}}" for corner in gate] for gate in interface.gates)
        gates = ("  {" + ",\n   ".join(gate) + "}," for gate in corners)
        text += _GATES.substitute(names, count=len(interface.gates), gates="\n".join(gates))
    return text + pilot_code(interface, name)


def _comment(paragraphs: list[str]) -> str:
    """Names are users' text: no character is kept that could end the comment or join lines."""
    lines: list[str] = []
    for paragraph in paragraphs:
        plain = re.sub(r"[^ -~]|[*?\\]", "_", paragraph)
        is_item = plain.startswith("  ")
        if lines and not is_item:
            lines.append(" *")
        indent = " *     " if is_item else " * "
        lines += textwrap.wrap(plain, _WIDTH, initial_indent=" * ", subsequent_indent=indent)
    return "\n".join(lines)


def _macros(policy: MLPPolicy, interface: Interface | None, prefix: str) -> Iterator[str]:
    yield f"#define {prefix}_OBSERVATION_SIZE {policy.observation_size}"
    yield f"#define {prefix}_ACTION_SIZE {policy.action_size}"
    if interface is None:
        return
    yield f"#define {prefix}_FRAME_SIZE {interface.frame_size}"
    yield f"#define {prefix}_HISTORY {interface.history}"
    yield f"#define {prefix}_CONTROL_RATE_HZ {literals(interface.control_rate)}"
    yield f"#define {prefix}_ACTION_SMOOTHING {literals(interface.action_smoothing)}"
    if camera := interface.camera:
        yield f"#define {prefix}_CAMERA_WIDTH {camera.width}"
        yield f"#define {prefix}_CAMERA_HEIGHT {camera.height}"
        yield f"#define {prefix}_CAMERA_FOV_DEG {literals(camera.fov_deg)}"
        yield f"#define {prefix}_CAMERA_TILT_DEG {literals(camera.tilt_deg)}"
    if interface.mask_shape:
        yield f"#define {prefix}_MASK_ROWS {interface.mask_shape[0]}"
        yield f"#define {prefix}_MASK_COLUMNS {interface.mask_shape[1]}"
        yield f"#define {prefix}_MASK_POOLING {interface.mask_pooling}"
    yield "\n/* Where each part of the observation starts. */"
    taken = set()
    for part in interface.frame:
        name = identifier(part.name).upper()
        while name in taken:
            name += f"_{part.start}"
        taken.add(name)
        yield f"#define {prefix}_AT_{name} {part.start}"


def _arrays(policy: MLPPolicy, name: str) -> Iterator[str]:
    arrays = {"centre": policy.input_centre, "gain": policy.input_gain}
    if policy.has_own_bounds:
        arrays |= {"low": policy.output_low, "high": policy.output_high}
    for layer, (weights, bias) in enumerate(layers_of(policy.parameters, policy.sizes)):
        arrays |= {f"weights{layer}": weights.ravel(), f"bias{layer}": bias}
    for key, values in arrays.items():
        yield f"static const float {name}_{key}[{values.size}] = {{"
        yield from (f"  {literals(values[at : at + 6])}," for at in range(0, values.size, 6))
        yield "};"


def _layers(policy: MLPPolicy, name: str) -> Iterator[str]:
    activation = f"{name}_{policy.activation_family}"
    for layer, inputs in enumerate(policy.sizes[:-1]):
        source, target = "ab"[layer % 2], "ba"[layer % 2]
        if layer > 0:
            yield f"  for (int i = 0; i < {inputs}; ++i) {source}[i] = {activation}({source}[i]);"
        weights = f"{name}_weights{layer}, {name}_bias{layer}"
        outputs = policy.sizes[layer + 1]
        yield f"  if (!{name}_layer({source}, {inputs}, {weights}, {target}, {outputs})) return -1;"
