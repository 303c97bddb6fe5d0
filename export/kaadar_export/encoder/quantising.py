"""ReLU layers in 8-bit integers.

Each layer's range is fixed, so that no frame's result depends on the others in its batch.
"""

import numpy as np
import spox.opset.ai.onnx.v17 as op
from spox import Var

from kaadar.model.frames import Array
from kaadar_export.constants import floats

# Two products of full 8-bit values overflow the 16-bit sums of x86 processors without VNNI.
WEIGHT_LEVELS = 63

Range = tuple[float, float]  # the least and the most that 8 bits are to hold
Layer = tuple[Array, Array]  # weights, and a bias


def quantise(values: Var, held: Range) -> Var:
    return op.quantize_linear(values, floats(_step(held)), _zero(held))


def integer_convolution(levels: Var, held: Range, given: Range, layer: Layer, stride: int) -> Var:
    """Along the last axis, with (outputs, inputs, width) weights.

    The `given` range begins at zero, so saturating to it is the ReLU.
    """
    kernels, bias = layer
    weights, steps = _weight_levels(kernels, axes=(1, 2))
    offsets = np.round(bias / (_step(held) * steps)).clip(-(2**30), 2**30).astype(np.int32)
    return op.qlinear_conv(
        levels, floats(_step(held)), _zero(held),
        weights, floats(steps), op.const(np.zeros(len(steps), np.int8)),
        floats(_step(given)), _zero(given), op.const(offsets),
        strides=[stride], pads=[kernels.shape[2] // 2] * 2,
    )  # fmt: skip


def integer_layer(levels: Var, held: Range, layer: Layer, following: Layer) -> tuple[Var, Layer]:
    """A dense layer of (inputs, outputs) weights, and the next one changed to take its output."""
    (matrix, bias), (next_matrix, next_bias) = layer, following
    weights, steps = _weight_levels(matrix, axes=(0,))
    sums = op.matmul_integer(levels, weights, _zero(held))
    # relu(s z + b) = s max(z, -b / s) + b, and the following layer can take on s and b.
    scales = _step(held) * steps
    clipped = op.max([op.cast(sums, to=np.float32), floats(-bias / scales)])
    return clipped, (scales[:, None] * next_matrix, next_bias + bias @ next_matrix)


def _step(held: Range) -> np.float32:
    return np.float32((held[1] - held[0]) / 255 or 1)


def _zero(held: Range) -> Var:
    return op.const(np.array(round(-held[0] / _step(held)), np.uint8))


def _weight_levels(weights: Array, axes: tuple[int, ...]) -> tuple[Var, Array]:
    """Weights as integers, and for each output what one step is worth."""
    steps = np.abs(weights).max(axis=axes, keepdims=True).clip(min=1e-12) / WEIGHT_LEVELS
    return op.const(np.round(weights / steps).astype(np.int8)), steps.ravel()
