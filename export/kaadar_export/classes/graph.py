"""`Gallery.judge`, as a graph."""

import numpy as np
import onnx
import spox
import spox.opset.ai.onnx.v17 as op

from kaadar.classes.gallery import Gallery
from kaadar.model.card import NO_OBJECT, Form
from kaadar.model.confidence import LEAST_ERROR
from kaadar_export.classes.autoassociators import reconstruction_errors
from kaadar_export.classes.stored import stacked_autoassociators
from kaadar_export.constants import floats, integers
from kaadar_export.halves import CLASSES, CONTRAST, FEATURES, build_half

ROUNDING = 1e-5  # of exp() in float32, which must not lift a confidence past 1


def compile_classes(gallery: Gallery, form: Form) -> onnx.GraphProto:
    arrays = stacked_autoassociators(gallery)
    shapes = {FEATURES: ("N", arrays["prototypes"].shape[2]), CONTRAST: ("N",)}
    shapes |= {name: values.shape for name, values in arrays.items()}
    inputs = {name: spox.argument(spox.Tensor(np.float32, shape)) for name, shape in shapes.items()}

    errors = reconstruction_errors(inputs[FEATURES], inputs, gallery, form)
    if gallery.no_class:
        errors, no_class = op.split(errors, integers(len(gallery.classes), 1), outputs_count=2)
        no_class = op.squeeze(no_class, integers(0))
    nearest = op.arg_min(errors, axis=0, keepdims=0)
    threshold = op.gather(floats(list(gallery.thresholds.values())), nearest)
    if gallery.rest_threshold:
        factor = op.gather(floats(gallery.rest_factors), nearest)
        threshold = op.min([threshold, op.mul(no_class, factor)])
    elif gallery.no_class:
        threshold = op.min([threshold, no_class])
    # Only a frame of zeros can be rebuilt with no error at all, and unit features are never that.
    raised = errors if gallery.space == "unit" else op.add(errors, floats(LEAST_ERROR))
    least = op.reduce_min(raised, axes=[0], keepdims=0)
    novelty = op.div(least, threshold)
    odds = op.exp(op.div(raised, op.mul(least, floats(-1 / gallery.sharpness))))
    best_odds = floats(np.exp(-gallery.sharpness) * (1 - ROUNDING))
    shows_object = op.greater(inputs[CONTRAST], floats(1 / gallery.flatness_limit))
    outputs = {
        "nearest": nearest,
        "novelty": op.where(shows_object, novelty, floats(NO_OBJECT)),
        "errors": op.transpose(errors, perm=[1, 0]),
        "confidence": op.div(best_odds, op.reduce_sum(odds, integers(0), keepdims=0)),
    }
    if gallery.rest_threshold:
        outputs["rest"] = op.div(no_class, floats(gallery.rest_threshold))
    graph = build_half(CLASSES, inputs, outputs)
    used = [each.name for each in graph.input if each.name in arrays]
    graph.initializer.extend(onnx.numpy_helper.from_array(arrays[name], name) for name in used)
    return graph
