"""`Gallery.judge`, as a graph."""

import numpy as np
import onnx
import spox
import spox.opset.ai.onnx.v17 as op

from kaadar.classes.gallery import Gallery
from kaadar.model.card import NO_OBJECT, Form
from kaadar_export.classes.autoassociators import reconstruction_errors
from kaadar_export.classes.stored import stacked_autoassociators
from kaadar_export.constants import floats
from kaadar_export.halves import CLASSES, CONTRAST, FEATURES, build_half


def compile_classes(gallery: Gallery, form: Form) -> onnx.GraphProto:
    arrays = stacked_autoassociators(gallery)
    shapes = {FEATURES: ("N", arrays["prototypes"].shape[2]), CONTRAST: ("N",)}
    shapes |= {name: values.shape for name, values in arrays.items()}
    inputs = {name: spox.argument(spox.Tensor(np.float32, shape)) for name, shape in shapes.items()}

    errors = reconstruction_errors(inputs[FEATURES], inputs, gallery, form)
    nearest = op.arg_min(errors, axis=0, keepdims=0)
    threshold = op.gather(floats(list(gallery.thresholds.values())), nearest)
    novelty = op.div(op.reduce_min(errors, axes=[0], keepdims=0), threshold)
    shows_object = op.greater(inputs[CONTRAST], floats(1 / gallery.flatness_limit))
    outputs = {
        "nearest": nearest,
        "novelty": op.where(shows_object, novelty, floats(NO_OBJECT)),
        "errors": op.transpose(errors, perm=[1, 0]),
    }
    graph = build_half(CLASSES, inputs, outputs)
    used = [each.name for each in graph.input if each.name in arrays]
    graph.initializer.extend(onnx.numpy_helper.from_array(arrays[name], name) for name in used)
    return graph
