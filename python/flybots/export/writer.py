"""Chooses the format by the file's name, and writes it."""

from pathlib import Path
from typing import Any, NamedTuple

from flybots._support.files import StrPath, check_writable, write_bytes
from flybots.export.header import c_header, identifier
from flybots.export.interface import Interface, interface_of
from flybots.export.onnx_model import onnx_model
from flybots.policy.pilots import as_network
from flybots.sim.options import TaskLike


class Exported(NamedTuple):
    path: Path
    interface: Interface | None
    """None if the policy's task is unknown."""
    earlier: Path | None
    """Where a different file of that name went."""


def export_policy(
    policy: Any,
    path: StrPath,
    *,
    task: TaskLike | None = None,
    name: str | None = None,
    vec_normalize: Any = None,
    **options: Any,
) -> Exported:
    """Writes an ONNX model or a C99 header, with the input scaling and the output clipping.

    Args:
        policy: An `MLPPolicy`, its file, a shipped policy's name, or an SB3 model or its zip.
        path: Ends in `.onnx` or `.h`.
        task: For a policy that does not say what it was trained on.
        name: The prefix of the header's C names. By default, the file's name.
        vec_normalize: As `MLPPolicy.load` takes it.
        **options: Task options, which override those stored in the policy. If it stores none,
            the actions get their units only if `vehicle` and `action_mode` are both given.
    """
    target = Path(path)
    suffix = target.suffix.lower()
    if suffix not in (".onnx", ".h"):
        raise ValueError(f"cannot export to {target}: the name must end in .onnx or .h")
    if name is not None and suffix != ".h":
        raise ValueError(
            "name is the prefix of the names in a C header, and does not apply to ONNX"
        )
    check_writable(target)
    network = as_network(policy, vec_normalize)
    interface = interface_of(network, task, **options)
    if suffix == ".h":
        content = c_header(network, interface, name or identifier(target.stem)).encode()
    else:
        content = onnx_model(network, interface)
    is_same = target.is_file() and target.read_bytes() == content
    return Exported(target, interface, write_bytes(target, content, keep_earlier=not is_same))
