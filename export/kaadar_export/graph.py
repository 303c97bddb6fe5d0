"""`kaadar_train.model`, as a graph."""

import numpy as np
import onnx
import spox
import spox.opset.ai.onnx.v17 as op

from kaadar.card import Form, Precision
from kaadar.session import INPUT
from kaadar_export.autoassociators import reconstruction_errors
from kaadar_export.constants import floats
from kaadar_export.features import encode
from kaadar_export.preprocessing import preprocess
from kaadar_train.model import Model

# The defaults follow the newest onnx, which runtimes in the field do not know.
OPSET, IR_VERSION = 17, 8


def build_graph(model: Model, form: Form, precision: Precision) -> onnx.ModelProto:
    inputs = spox.argument(spox.Tensor(np.float32, ("N", *model.intake.input_shape)))
    maps, flatness = preprocess(inputs, model.encoder.preprocessing)
    features = encode(maps, model.encoder, precision)
    autoassociators = [each.autoassociator for each in model.classes]
    errors = op.transpose(reconstruction_errors(features, autoassociators, form), perm=[1, 0])

    nearest = op.arg_min(errors, axis=1, keepdims=0)
    threshold = op.gather(floats([each.threshold for each in model.classes]), nearest)
    limits = op.gather(floats([each.limits for each in model.classes]), nearest)
    likeness = op.matmul(features, floats(model.encoder.junk_direction[:, None]))
    signs = op.concat([flatness, likeness], axis=1)
    excess = op.reduce_max(op.thresholded_relu(op.div(signs, limits)), axes=[1], keepdims=0)
    least = op.reduce_min(errors, axes=[1], keepdims=0)
    novelty = op.max([op.div(least, threshold), excess])

    outputs = {"nearest": nearest, "novelty": novelty, "errors": errors, "features": features}
    graph = spox.build({INPUT: inputs}, outputs)
    graph.ir_version, graph.producer_name = IR_VERSION, "kaadar"
    graph.opset_import[0].version = OPSET  # spox states only the least that the operators need
    return graph
