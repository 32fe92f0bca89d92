"""Numbers that the core decides."""

from flybots import _core_baseline as _core

ACTION_SIZE = _core.ACTION_SIZE
FLYING = _core.FLYING
"""The reason of a drone that has not ended."""
NEVER, SAME_STEP, NEXT_STEP = _core.NEVER, _core.SAME_STEP, _core.NEXT_STEP
"""When an ended drone restarts."""
COMPUTED_IN_PYTHON = "as the task's observe() gives"
"""The meaning of an observation's part that is not the base's own. Policy files store it."""
