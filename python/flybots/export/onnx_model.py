"""A policy as an ONNX model, for any batch size."""

import json
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flybots._support.checks import import_extra
from flybots.export.description import describe
from flybots.export.interface import Interface
from flybots.policy.layers import layers_of
from flybots.policy.mlp import MLPPolicy

# Old enough for the runtimes on companion computers, and pinned so that files do not change.
OPSET = 13
IR_VERSION = 7


def onnx_model(policy: MLPPolicy, interface: Interface | None) -> bytes:
    """From `observation` (batch x size) to `action` (batch x 4), both float32."""
    onnx = import_extra("onnx", "onnx", "exporting to ONNX")
    nodes: list[Any] = []
    constants: list[Any] = []

    def apply(operator: str, *operands: ArrayLike, **attributes: float) -> None:
        """To the last node's output, and these constants."""
        step = f"{operator.lower()}{len(nodes)}"
        names = [f"{step}_operand{i}" for i in range(len(operands))]
        arrays = (np.asarray(operand, np.float32) for operand in operands)
        constants.extend(map(onnx.numpy_helper.from_array, arrays, names))
        source = nodes[-1].output[0] if nodes else "observation"
        nodes.append(onnx.helper.make_node(operator, [source, *names], [step], step, **attributes))

    apply("Sub", policy.input_centre)
    apply("Mul", policy.input_gain)
    if policy.input_limit is not None:
        limit = min(policy.input_limit, 1e38)
        apply("Clip", -limit, limit)
    for layer, (weights, bias) in enumerate(layers_of(policy.parameters, policy.sizes)):
        if layer > 0 and policy.activation == "leaky_relu":
            apply("LeakyRelu", alpha=policy.leak)
        elif layer > 0 and policy.activation == "elu":
            apply("Elu", alpha=policy.leak)
        elif layer > 0:
            apply(policy.activation.capitalize())
        apply("Gemm", weights, bias)
    if policy.output == "tanh":
        apply("Tanh")
    low, high = policy.output_low, policy.output_high
    if policy.has_own_bounds:
        if policy.output == "tanh":
            apply("Mul", (high - low) / 2)
            apply("Add", (high + low) / 2)
        apply("Max", low)
        apply("Min", high)
    else:
        apply("Clip", -1, 1)
    nodes[-1].output[0] = "action"

    inputs, outputs = (
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", size])]
        for name, size in (("observation", policy.observation_size), ("action", policy.action_size))
    )
    model = onnx.helper.make_model(
        onnx.helper.make_graph(nodes, "policy", inputs, outputs, constants),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="flybots",
        doc_string="\n".join(describe(interface)).encode(errors="replace").decode(),
    )
    facts = interface.to_dict() if interface else {}
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})
    return bytes(model.SerializeToString())
