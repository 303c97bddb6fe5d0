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
from kaadar_train.kernels import LEAST_EXPONENT

MAX_QUADRATIC_BYTES = 256 * 2**20


def reconstruction_errors(features: Var, classes: Sequence[Autoassociator], form: Form) -> Var:
    """The (classes, N) errors of (N, D) features."""
    products = _kernel_products(features, classes)
    polynomials = [each.polynomial for each in classes if each.polynomial]
    readouts = [each.readout for each in classes]
    if not polynomials:  # KAA-1 has one form only
        reconstructions = op.matmul(products, floats(_stack(readouts)))
    elif form == "factored":
        reconstructions = op.matmul(_factored(products, polynomials), floats(_stack(readouts)))
    else:
        reconstructions = _quadratic(products, polynomials, readouts)
    return op.reduce_sum_square(op.sub(reconstructions, features), axes=[2], keepdims=0)


def _kernel_products(features: Var, classes: Sequence[Autoassociator]) -> Var:
    kernel = classes[0].kernel
    if kernel.name != "gaussian":
        prototypes = _stack(each.prototypes.T for each in classes)
        dots = op.matmul(features, floats(prototypes / kernel.width))
        if kernel.name == "sigmoid":
            return op.tanh(dots)
        return op.pow(op.add(dots, floats(1)), floats(kernel.degree))

    # |x|² + |p|² - 2 x·p cancels in float32 when all lie far from the origin.
    centre = np.mean([each.prototypes.mean(dim=0).numpy() for each in classes], axis=0)
    if centre @ centre > kernel.width:
        features = op.sub(features, floats(centre))
    else:
        centre = np.zeros_like(centre)
    prototypes = _stack(
        each.prototypes.T - each.prototypes.new_tensor(centre)[:, None] for each in classes
    )
    # With |x|² and 1 beside x, one product gives the whole exponent.
    norms = np.square(prototypes).sum(axis=1, keepdims=True)
    weights = np.concatenate([2 * prototypes, -np.ones_like(norms), -norms], axis=1) / kernel.width
    widened = op.concat([features, op.reduce_sum_square(features, axes=[1])], axis=1)
    widened = op.pad(widened, integers(0, 0, 0, 1), floats(1))
    return op.exp(op.clip(op.matmul(widened, floats(weights)), floats(LEAST_EXPONENT)))


def _factored(products: Var, polynomials: Sequence[Polynomial]) -> Var:
    """φ = (k U + u)². Where prototypes far outnumber components, U stays in two factors."""
    matrices = [
        _stack(each.projection for each in polynomials),
        _stack(each.anchors for each in polynomials),
    ]
    _, prototypes, components = matrices[0].shape
    for matrix in matrices if prototypes > 4 * components > 0 else [matrices[0] @ matrices[1]]:
        products = op.matmul(products, floats(matrix))
    roots = op.add(products, floats(_stack(each.vector[None] for each in polynomials)))
    return op.mul(roots, roots)


def _quadratic(products: Var, polynomials: Sequence[Polynomial], readouts: list[Tensor]) -> Var:
    """Equation 12 to the letter: k W_d k + β_d k + c_d for every output d."""
    classes, (prototypes, outputs) = len(readouts), max(readout.shape for readout in readouts)
    if (size := 4 * classes * outputs * prototypes**2) > MAX_QUADRATIC_BYTES:
        raise ModelError(
            f"the quadratic form would take {size / 2**20:,.0f} MiB ({classes} classes x {outputs} "
            f"outputs x {prototypes}² prototypes), past the limit of {MAX_QUADRATIC_BYTES // 2**20} "
            "MiB; the factored form is the same function"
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
