"""A model's graph has two halves, so that a device can keep one and build the other anew.

frames ─▶ encoder ─▶ features, contrast ─▶ classes ─▶ nearest, novelty, errors, confidence
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx
import spox

from kaadar.classes.examples import Examples
from kaadar.classes.gallery import Outputs
from kaadar.classes.model import Encoded
from kaadar.model.card import Intake, Precision
from kaadar.model.frames import Array, as_float32
from kaadar.model.session import INPUT, Session, open_session

# The defaults follow the newest onnx, which runtimes in the field do not know.
OPSET, IR_VERSION = 17, 8

# These names are part of the file format. Every node's name begins with that of its half.
ENCODER, CLASSES = "encoder/", "classes/"
FEATURES = "features"
CONTRAST = "contrast"  # one over the flatness: not above zero, or NaN, where nothing is shown


@dataclass(frozen=True)
class GraphEncoder:
    """An encoder that onnxruntime runs, just as it does when serving."""

    graph: onnx.GraphProto
    intake: Intake
    precision: Precision

    @cached_property
    def _session(self) -> Session:
        return open_session(as_model(self.graph).SerializeToString())

    def __call__(self, inputs: Array) -> Encoded:
        frames = as_float32(inputs).reshape(-1, *self.intake.input_shape)
        features, contrast = self._session.run([FEATURES, CONTRAST], {INPUT: frames})
        flatness = np.divide(1, contrast, np.full_like(contrast, np.inf), where=contrast > 0)
        return Encoded(features, flatness)

    def views(self, examples: Examples, seed: int) -> None:
        return None


def build_half(
    prefix: str, inputs: dict[str, spox.Var], outputs: dict[str, spox.Var]
) -> onnx.GraphProto:
    """Build a graph whose inner names begin with `prefix`. Unused inputs are left out."""
    graph = spox.build(inputs, outputs, drop_unused_inputs=True).graph
    # spox names each output through a copy, which onnxruntime does not always remove.
    copies = [node for node in graph.node if node.op_type == "Identity"]
    names = {node.input[0]: node.output[0] for node in copies}
    names |= {name: name for name in ("", *inputs)}
    for node in copies:
        graph.node.remove(node)
    for node in graph.node:
        node.name = prefix + node.name
        for values in (node.input, node.output):
            values[:] = [names.get(name, prefix + name) for name in values]
    return graph


def join(encoder: onnx.GraphProto, classes: onnx.GraphProto) -> onnx.ModelProto:
    features = next(each for each in encoder.output if each.name == FEATURES)
    by_name = {each.name: each for each in (*classes.output, features)}
    nodes = [*encoder.node, *classes.node]
    outputs = [by_name[name] for name in Outputs._fields if name in by_name]
    # spox lists these in no fixed order, and a model's id is the hash of its bytes.
    arrays = sorted(classes.initializer, key=lambda each: each.name)
    return as_model(onnx.helper.make_graph(nodes, "kaadar", encoder.input, outputs, arrays))


def encoder_half(whole: onnx.GraphProto) -> onnx.GraphProto:
    nodes = [node for node in whole.node if node.name.startswith(ENCODER)]
    features = next(each for each in whole.output if each.name == FEATURES)
    contrast = onnx.helper.make_tensor_value_info(CONTRAST, onnx.TensorProto.FLOAT, ["N"])
    return onnx.helper.make_graph(nodes, "encoder", whole.input, [features, contrast])


def as_model(graph: onnx.GraphProto) -> onnx.ModelProto:
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    return onnx.helper.make_model(
        graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="kaadar"
    )
