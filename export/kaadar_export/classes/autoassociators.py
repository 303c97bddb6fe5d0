"""`kaadar.classes.autoassociators`, as a graph.

All classes go through each product together, as (classes, N, ...), so the number of nodes does not
grow with them. The file holds each fitted array once, as it was fitted, so that enrolling can read
it back. Nodes that only rearrange those arrays run once, when a runtime loads the file.
"""

from collections.abc import Mapping

import numpy as np
import spox.opset.ai.onnx.v17 as op
from spox import Var

from kaadar.classes.autoassociators import Autoassociator, quadratic_form
from kaadar.classes.gallery import Gallery
from kaadar.classes.kernels import LEAST_EXPONENT, Kernel
from kaadar.errors import ModelError
from kaadar.model.card import Form
from kaadar_export.classes.stored import stack
from kaadar_export.constants import floats, integers

MAX_QUADRATIC_BYTES = 256 * 2**20


def reconstruction_errors(
    features: Var, stored: Mapping[str, Var], gallery: Gallery, form: Form
) -> Var:
    """The (classes, N) errors of (N, D) features. `stored` has the stacked autoassociators."""
    classes = [each.autoassociator for each in gallery.learnt]
    prototypes = op.transpose(stored["prototypes"], perm=[0, 2, 1])  # (classes, D, M)
    if gallery.settings.kaa == 1:  # which has one form only
        rebuilt = op.matmul(_products(features, prototypes, classes), stored["readout"])
    elif form == "quadratic":
        rebuilt = _quadratic(_products(features, prototypes, classes), classes)
    else:
        projection, anchors = stored["projection"], stored["anchors"]
        vector = op.add(op.matmul(stored["offset"], anchors), floats(1))
        count = max(len(each.prototypes) for each in classes)
        # With few components against the prototypes, two thin products cost less than one.
        is_thin = count > 4 * gallery.settings.components
        factors = [projection, anchors] if is_thin else [op.matmul(projection, anchors)]
        if gallery.space == "unit" and not is_thin and _is_tame(gallery.kernel):
            roots = _roots_on_the_sphere(features, prototypes, gallery.kernel, factors[0], vector)
        else:
            roots = _products(features, prototypes, classes)
            for factor in factors:
                roots = op.matmul(roots, factor)
            roots = op.add(roots, vector)
        rebuilt = op.matmul(op.mul(roots, roots), stored["readout"])  # φ = (k U + u)²
    return op.reduce_sum_square(op.sub(rebuilt, features), axes=[2], keepdims=0)


def _products(features: Var, prototypes: Var, classes: list[Autoassociator]) -> Var:
    """k, as (classes, N, M)."""
    kernel = classes[0].kernel
    if kernel.name != "gaussian":
        dots = op.matmul(features, op.div(prototypes, floats(kernel.width)))
        if kernel.name == "sigmoid":
            return op.tanh(dots)
        return op.pow(op.add(dots, floats(1)), floats(kernel.degree))
    # |x|² + |p|² - 2 x·p would cancel in float32 if all lay far from the origin.
    centre = np.mean([each.prototypes.mean(axis=0) for each in classes], axis=0)
    features = op.sub(features, floats(centre))
    prototypes = op.sub(prototypes, floats(centre[:, None]))
    own, theirs = (
        op.mul(op.reduce_sum_square(values, axes=[1]), floats(1 / kernel.width))
        for values in (features, prototypes)
    )
    dots = op.matmul(features, op.mul(prototypes, floats(2 / kernel.width)))
    return op.exp(op.clip(op.sub(op.sub(dots, theirs), own), floats(LEAST_EXPONENT)))


def _is_tame(kernel: Kernel) -> bool:
    """Whether no two points of the unit ball, at most 2 apart, reach the exponent's clamp."""
    return kernel.name == "gaussian" and -4 / kernel.width >= LEAST_EXPONENT


def _roots_on_the_sphere(
    features: Var, prototypes: Var, kernel: Kernel, matrix: Var, vector: Var
) -> Var:
    """k U + u in three nodes where the general way has ten; nodes are what a lone frame pays for.

    As |x| = 1, k = exp(2 x·p / width) times a constant, which U takes on. One more prototype, at
    the origin, has k = 1 and so carries u.
    """
    lengths = op.transpose(op.reduce_sum_square(prototypes, axes=[1]), perm=[0, 2, 1])
    constants = op.exp(op.div(op.add(lengths, floats(1)), floats(-kernel.width)))
    weights = op.pad(op.mul(prototypes, floats(2 / kernel.width)), integers(0, 0, 0, 0, 0, 1))
    matrix = op.concat([op.mul(constants, matrix), vector], axis=1)
    return op.matmul(op.exp(op.matmul(features, weights)), matrix)


def _quadratic(products: Var, classes: list[Autoassociator]) -> Var:
    """Equation 12 to the letter: k W_d k + β_d k + c_d for every output d."""
    count, (prototypes, outputs) = len(classes), max(each.readout.shape for each in classes)
    if (size := 4 * count * outputs * prototypes**2) > MAX_QUADRATIC_BYTES:
        raise ModelError(
            f"the quadratic form would take {size / 2**20:,.0f} MiB ({count} classes x "
            f"{outputs} outputs x {prototypes}² prototypes), past the limit of "
            f"{MAX_QUADRATIC_BYTES // 2**20} MiB; the factored form is the same function"
        )
    forms = [quadratic_form(each.polynomial, each.readout) for each in classes if each.polynomial]
    weights, betas, constants = map(stack, zip(*forms, strict=True))
    side_by_side = weights.transpose(0, 2, 1, 3).reshape(count, prototypes, -1)
    left = op.reshape(
        op.matmul(products, floats(side_by_side)), integers(0, 0, outputs, prototypes)
    )
    second = op.squeeze(op.matmul(left, op.unsqueeze(products, integers(3))), integers(3))
    first = op.matmul(products, floats(betas.transpose(0, 2, 1)))
    return op.add(op.add(second, first), floats(constants[:, None]))
