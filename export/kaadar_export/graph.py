"""`kaadar_train.model`, as a graph."""

from functools import reduce

import numpy as np
import onnx
import spox
import spox.opset.ai.onnx.v17 as op

from kaadar.card import NO_OBJECT, Form, Precision
from kaadar.session import INPUT
from kaadar_export.autoassociators import reconstruction_errors
from kaadar_export.constants import floats
from kaadar_export.features import encode
from kaadar_export.preprocessing import preprocess
from kaadar_train.model import Model

# The defaults follow the newest onnx, which runtimes in the field do not know.
OPSET, IR_VERSION = 17, 8


def build_graph(model: Model, form: Form, precision: Precision) -> onnx.ModelProto:
    encoder = model.encoder
    inputs = spox.argument(spox.Tensor(np.float32, ("N", *model.intake.input_shape)))
    maps, conditions = preprocess(inputs, encoder.preprocessing, model.flatness_limit)
    features = encode(maps, encoder, precision)

    classes = [each.autoassociator for each in model.classes]
    errors = reconstruction_errors(
        features, classes, form, encoder.network.architecture.unit_length
    )
    nearest = op.arg_min(errors, axis=0, keepdims=0)
    threshold = op.gather(floats([each.threshold for each in model.classes]), nearest)
    novelty = op.div(op.reduce_min(errors, axes=[0], keepdims=0), threshold)
    outputs = {
        "nearest": nearest,
        "novelty": op.where(reduce(op.and_, conditions), novelty, floats(NO_OBJECT)),
        "errors": op.transpose(errors, perm=[1, 0]),
        "features": features,
    }
    graph = spox.build({INPUT: inputs}, outputs)
    _drop_identities(graph.graph)
    graph.ir_version, graph.producer_name = IR_VERSION, "kaadar"
    graph.opset_import[0].version = OPSET  # spox states only the least that the operators need
    return graph


def _drop_identities(graph: onnx.GraphProto) -> None:
    """spox names each output through a copy, which onnxruntime does not always remove."""
    copies = [node for node in graph.node if node.op_type == "Identity"]
    names = {node.input[0]: node.output[0] for node in copies}
    for node in copies:
        graph.node.remove(node)
    for node in graph.node:
        for values in (node.input, node.output):
            values[:] = [names.get(name, name) for name in values]
