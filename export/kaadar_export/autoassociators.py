"""`kaadar_train.autoassociators`, as a graph.

All classes go through each product together, as (classes, N, ...), so the number of nodes does not
grow with them. A class with fewer prototypes than the others is padded with zeros.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import spox.opset.ai.onnx.v17 as op
from spox import Var
from torch import Tensor

from kaadar.card import Form
from kaadar.errors import ModelError
from kaadar.frames import Array
from kaadar_export.constants import floats, integers
from kaadar_train.autoassociators import Autoassociator, Polynomial, quadratic_form
from kaadar_train.kernels import LEAST_EXPONENT, Kernel

MAX_QUADRATIC_BYTES = 256 * 2**20


def reconstruction_errors(
    features: Var, classes: Sequence[Autoassociator], form: Form, unit_length: bool
) -> Var:
    """The (classes, N) errors of (N, D) features."""
    kernel, prototypes = classes[0].kernel, _stack(each.prototypes.T for each in classes)
    polynomials = [each.polynomial for each in classes if each.polynomial]
    readouts = [each.readout for each in classes]
    if not polynomials:  # KAA-1 has one form only
        rebuilt = op.matmul(_products(features, classes, prototypes), floats(_stack(readouts)))
    elif form == "quadratic":
        rebuilt = _quadratic(_products(features, classes, prototypes), polynomials, readouts)
    else:
        factors = [
            _stack(p.projection for p in polynomials),
            _stack(p.anchors for p in polynomials),
        ]
        if not prototypes.shape[2] > 4 * factors[0].shape[2] > 0:  # else two products cost less
            factors = [factors[0] @ factors[1]]
        vector = _stack(each.vector[None] for each in polynomials)
        if unit_length and len(factors) == 1 and _is_tame(kernel):
            roots = _roots_on_the_sphere(features, prototypes, kernel.width, factors[0], vector)
        else:
            roots = _products(features, classes, prototypes)
            for factor in factors:
                roots = op.matmul(roots, floats(factor))
            roots = op.add(roots, floats(vector))
        rebuilt = op.matmul(op.mul(roots, roots), floats(_stack(readouts)))  # φ = (k U + u)²
    return op.reduce_sum_square(op.sub(rebuilt, features), axes=[2], keepdims=0)


def _products(features: Var, classes: Sequence[Autoassociator], prototypes: Array) -> Var:
    """k, as (classes, N, M), for (classes, D, M) prototypes."""
    kernel = classes[0].kernel
    if kernel.name != "gaussian":
        dots = op.matmul(features, floats(prototypes / kernel.width))
        if kernel.name == "sigmoid":
            return op.tanh(dots)
        return op.pow(op.add(dots, floats(1)), floats(kernel.degree))
    # |x|² + |p|² - 2 x·p would cancel in float32 if all lay far from the origin.
    centre = np.mean([each.prototypes.mean(dim=0).numpy() for each in classes], axis=0)
    features, prototypes = op.sub(features, floats(centre)), prototypes - centre[:, None]
    own = op.mul(op.reduce_sum_square(features, axes=[1]), floats(1 / kernel.width))
    theirs = floats(np.square(prototypes).sum(axis=1, keepdims=True) / kernel.width)
    dots = op.matmul(features, floats(2 * prototypes / kernel.width))
    return op.exp(op.clip(op.sub(op.sub(dots, theirs), own), floats(LEAST_EXPONENT)))


def _is_tame(kernel: Kernel) -> bool:
    """Whether no two points of the unit ball, at most 2 apart, reach the exponent's clamp."""
    return kernel.name == "gaussian" and -4 / kernel.width >= LEAST_EXPONENT


def _roots_on_the_sphere(
    features: Var, prototypes: Array, width: float, matrix: Array, vector: Array
) -> Var:
    """k U + u in three nodes where the general way has ten; nodes are what a lone frame pays for.

    As |x| = 1, k = exp(2 x·p / width) times a constant, which U takes on. One more prototype, at
    the origin, has k = 1 and so carries u.
    """
    constants = np.exp(-(1 + np.square(prototypes).sum(axis=1)) / width)
    weights = np.pad(2 * prototypes / width, [(0, 0), (0, 0), (0, 1)])
    matrix = np.concatenate([constants[:, :, None] * matrix, vector], axis=1)
    return op.matmul(op.exp(op.matmul(features, floats(weights))), floats(matrix))


def _quadratic(products: Var, polynomials: Sequence[Polynomial], readouts: list[Tensor]) -> Var:
    """Equation 12 to the letter: k W_d k + β_d k + c_d for every output d."""
    classes, (prototypes, outputs) = len(readouts), max(readout.shape for readout in readouts)
    if (size := 4 * classes * outputs * prototypes**2) > MAX_QUADRATIC_BYTES:
        raise ModelError(
            f"the quadratic form would take {size / 2**20:,.0f} MiB ({classes} classes x "
            f"{outputs} outputs x {prototypes}² prototypes), past the limit of "
            f"{MAX_QUADRATIC_BYTES // 2**20} MiB; the factored form is the same function"
        )
    weights, betas, constants = map(
        _stack, zip(*map(quadratic_form, polynomials, readouts), strict=True)
    )
    side_by_side = weights.transpose(0, 2, 1, 3).reshape(classes, prototypes, -1)
    left = op.reshape(
        op.matmul(products, floats(side_by_side)), integers(0, 0, outputs, prototypes)
    )
    second = op.squeeze(op.matmul(left, op.unsqueeze(products, integers(3))), integers(3))
    first = op.matmul(products, floats(betas.transpose(0, 2, 1)))
    return op.add(op.add(second, first), floats(constants[:, None]))


def _stack(tensors: Iterable[Tensor]) -> Array:
    arrays = [tensor.numpy() for tensor in tensors]
    largest = np.max([array.shape for array in arrays], axis=0)
    return np.stack([np.pad(a, [(0, more) for more in largest - a.shape]) for a in arrays])
