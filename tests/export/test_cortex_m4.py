"""The C header on an emulated flight controller, built with the flags that firmwares use."""

import shutil
import string
import subprocess
from pathlib import Path

import numpy as np
import pytest

import flybots
from flybots import MLPPolicy
from flybots.export import export_policy
from support.headers import STRICT

unicorn = pytest.importorskip("unicorn")
pytestmark = pytest.mark.skipif(
    not shutil.which("arm-none-eabi-gcc"), reason="needs Debian's gcc-arm-none-eabi"
)

GCC = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
SHIPPED = sorted(file.stem for file in Path(flybots.__file__).parent.glob("data/policies/*.npz"))
OVERFLOWS = ["tanh", "relu", "leaky_relu", "elu", "output"]
NAMES = SHIPPED + OVERFLOWS

ACT, RESET, STEP, COMMAND, SEE_AND_STEP, START, FLY = range(7)
REPLY = np.dtype([("status", "i4"), ("stack", "i4"), ("out", "f4", 4)])
CODE, OUT, IN, RETURN, STACK_TOP, MEMORY = 0x10000, 0x1000, 0x2000, 0x4000, 0x10000, 8 << 20
PAINT = b"\xa5" * 8192
UNTOUCHED = 7
# Quiet NaNs of both signs, a signalling NaN, and both infinities.
NOT_FINITE = np.array([0x7FC00000, 0xFFC00000, 0x7F800001, 0x7F800000, 0xFF800000], "u4").view("f4")

CALLER = string.Template("""
#include "$p.h"
static int call_$p(int function, const float *in, float *out) {
  static ${p}_state state;
  if (function == 0) return ${p}_act(in, out);
  if (function == 1) ${p}_reset(&state);
  if (function == 2) return ${p}_step(&state, in, out);
  if (function == 3) return ${p}_command(&state, in, out);
#ifdef ${P}_CAMERA_WIDTH
  if (function == 4) {
    static float frame[${P}_FRAME_SIZE];
#ifdef ${P}_MASK_ROWS
    ${p}_see_mask((const unsigned char *)in, frame);
#else
    static int seen[4];
    for (int i = 0; i < 4; ++i) seen[i] = in[8 + i] > 0.0f;
    ${p}_see_corners(in, seen, frame);
#endif
    return ${p}_step(&state, frame, out);
  }
#endif
#ifdef ${P}_HAS_PILOT
  static ${p}_pilot pilot;
  if (function == 5) ${p}_start(&pilot);
  if (function == 6) return ${p}_fly(&pilot, (const ${p}_pose *)in, out);
#endif
  return 0;
}
""")
ENTRY = string.Template("""
int entry(int policy, int function, const float *in, float *out) {
  static int (*const calls[])(int, const float *, float *) = {$calls};
  return calls[policy](function, in, out);
}

/* GCC may turn a loop into a call of one of these. */
void *memset(void *to, int value, unsigned count) {
  while (count--) ((volatile char *)to)[count] = (char)value;
  return to;
}
void *memmove(void *to, const void *from, unsigned count) {
  for (unsigned n = 0; n < count; ++n) {
    const unsigned i = to < from ? n : count - 1 - n;
    ((volatile char *)to)[i] = ((const char *)from)[i];
  }
  return to;
}
void *memcpy(void *to, const void *from, unsigned count) { return memmove(to, from, count); }
""")


def overflowing(where):
    """A first input of 1e25 gives an infinity in one layer, and with a second of -1e25 a NaN."""
    layers = {} if where == "output" else {"hidden_sizes": [1], "activation": where}
    policy = MLPPolicy(18, 4, task="hover", **layers)
    weights = 18 * policy.sizes[1]
    policy.parameters = np.where(np.arange(policy.parameter_count) < weights, 1e20, 0.5)
    return policy


def course_for(policy):
    return {"track": "split-s"} if policy.options.get("track") == "random" else {}


@pytest.fixture(scope="module")
def policies():
    return {n: flybots.pretrained(n) if n in SHIPPED else overflowing(n) for n in NAMES}


@pytest.fixture(scope="module")
def source(policies, tmp_path_factory):
    file = tmp_path_factory.mktemp("firmware") / "policies.c"
    prefixes = [f"p{i}" for i in range(len(policies))]
    for prefix, policy in zip(prefixes, policies.values(), strict=True):
        export_policy(policy, file.with_name(f"{prefix}.h"), **course_for(policy))
    callers = "".join(CALLER.substitute(p=p, P=p.upper()) for p in prefixes)
    file.write_text(callers + ENTRY.substitute(calls=", ".join(f"call_{p}" for p in prefixes)))
    return file


@pytest.fixture(scope="module", params=["-Os", "-O2", "-Ofast"])
def board(request, source):
    """A function that makes calls of `(function, input)` in turn, on one policy."""
    elf, image = source.with_suffix(".elf"), source.with_suffix(".bin")
    # Painting would miss the part of a frame that is reserved and never written.
    flags = [request.param, *STRICT[1:], "-ffp-contract=fast", "-Wstack-usage=256"]
    link = ["-nostdlib", f"-Wl,-Ttext={CODE:#x},--entry=entry"]
    subprocess.run([*GCC, *flags, *link, source, "-o", elf], check=True)
    subprocess.run(["arm-none-eabi-objcopy", "-O", "binary", elf, image], check=True)
    entry = int.from_bytes(elf.read_bytes()[24:28], "little")

    arm = unicorn.arm_const
    cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
    cpu.ctl_set_cpu_model(arm.UC_CPU_ARM_CORTEX_M4)
    cpu.mem_map(0, MEMORY)
    cpu.mem_write(CODE, image.read_bytes())

    def call(name, function, values):
        cpu.mem_write(IN, np.asarray(values, np.float32).tobytes().ljust(4096, b"\0"))
        cpu.mem_write(OUT, np.full(4, UNTOUCHED, np.float32).tobytes())
        cpu.mem_write(STACK_TOP - len(PAINT), PAINT)
        registers = {"R0": NAMES.index(name), "R1": function, "R2": IN, "R3": OUT}
        for register, value in (registers | {"SP": STACK_TOP, "LR": RETURN | 1}).items():
            cpu.reg_write(getattr(arm, f"UC_ARM_REG_{register}"), value)
        cpu.emu_start(entry, RETURN)
        status = np.uint32(cpu.reg_read(arm.UC_ARM_REG_R0)).view("i4")
        stack = len(cpu.mem_read(STACK_TOP - len(PAINT), len(PAINT)).lstrip(PAINT[:1]))
        return status, stack, np.frombuffer(cpu.mem_read(OUT, 16), np.float32)

    return lambda name, *calls: np.array([call(name, *each) for each in calls], REPLY)


def spoilt(values):
    """Copies with each kind of bad number first, in the middle and last."""
    for bad in NOT_FINITE:
        for at in (0, len(values) // 2, -1):
            copy = np.array(values, np.float32)
            copy[at] = bad
            yield copy


def assert_refused(replies):
    assert (replies["status"] == -1).all()
    assert (replies["out"] == UNTOUCHED).all()


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_policy_acts_as_in_python_on_a_small_stack(board, policies, name):
    policy = policies[name]
    sim = flybots.VecSim(policy.task, threads=1, **policy.options)
    observation = sim.reset(0)[0]
    replies = board(
        name,
        (ACT, observation),
        (RESET, []),
        (STEP, observation[: sim.frame_size]),
        (COMMAND, policy.act(observation)),
        (SEE_AND_STEP, np.ones(1024)),
    )
    assert not replies["status"].any()
    np.testing.assert_allclose(replies["out"][[0, 2]], [policy.act(observation)] * 2, atol=2e-5)
    assert 0 < replies["stack"].max() < 800


@pytest.mark.parametrize("name", ["hover", "trajectory", "race", "race-generalist", "race-rivals"])
def test_the_pilot_commands_as_in_python_and_refuses_nan(board, policies, name):
    pilot = flybots.Pilot(policies[name], **course_for(policies[name]))
    poses = np.float32(np.random.default_rng(0).normal(size=(3, 13)))
    bad = [(FLY, pose) for pose in spoilt(poses[0])]
    replies = board(name, (START, []), *bad, *[(FLY, pose) for pose in poses])
    assert_refused(replies[1:-3])
    wanted = [pilot.step(*np.split(pose, [3, 6, 10])).values for pose in poses]
    np.testing.assert_allclose(replies["out"][-3:], wanted, rtol=0, atol=1e-4)
    assert 0 < replies["stack"].max() < 800


@pytest.mark.parametrize("name", ["hover", "race", "race-pixels"])
def test_nan_and_infinity_are_refused_and_leave_no_trace(board, policies, name):
    size = policies[name].observation_size
    assert_refused(board(name, *[(ACT, bad) for bad in spoilt(np.zeros(size))]))

    frame_size = flybots.VecSim(policies[name].task, **policies[name].options).frame_size
    frame, action = np.linspace(0, 0.5, frame_size), [0.3, -0.2, 0.1, 0.5]
    good = [(STEP, frame), (COMMAND, action)]
    bad = [(STEP, x) for x in spoilt(frame)] + [(COMMAND, x) for x in spoilt(action)]
    replies = board(name, (RESET, []), *bad, *good, *bad, *good)[1:].reshape(2, -1)
    assert_refused(replies[:, :-2])
    undisturbed = board(name, (RESET, []), *good, *good)[1:].reshape(2, 2)
    assert not undisturbed["status"].any()
    np.testing.assert_array_equal(replies[:, -2:]["out"], undisturbed["out"])


def test_a_corner_that_is_not_finite_is_refused_only_if_it_was_seen(board):
    pixels = np.linspace(10, 50, 8)
    calls = [(SEE_AND_STEP, [*bad, 1, 1, 1, 1]) for bad in spoilt(pixels)]
    assert_refused(board("race-detections", (RESET, []), *calls)[1:])
    calls = [(SEE_AND_STEP, [first, *pixels[1:], 0, 1, 1, 1]) for first in (0, np.nan, np.inf)]
    replies = board("race-detections", *[x for call in calls for x in ((RESET, []), call)])[1::2]
    assert not replies["status"].any()
    assert (replies["out"] == replies["out"][0]).all()


@pytest.mark.parametrize("where", OVERFLOWS)
def test_an_overflow_inside_the_network_is_refused(board, where):
    replies = board(where, (ACT, [1e25]), (ACT, [-1e25]), (ACT, [1e25, -1e25]), (ACT, []))
    assert_refused(replies[:3])
    assert replies[3]["status"] == 0
