"""`kaadar_train.features`, as a graph."""

import numpy as np
import spox.opset.ai.onnx.v17 as op
from spox import Var
from torch import nn

from kaadar.card import Precision
from kaadar_export.constants import floats
from kaadar_train.model import Encoder

# Two products of full 8-bit values overflow the 16-bit sums of x86 processors without VNNI.
WEIGHT_LEVELS = 63
FEWEST_QUANTISED_WEIGHTS = 2**15  # a narrower layer gains no speed for its loss in precision


def quantises(encoder: Encoder, precision: Precision) -> bool:
    if encoder.network.architecture.activation == "tanh":  # Fisher's few features need every bit
        return False
    first = next(encoder.network.linears.parameters(), None)
    return precision == "int8" and first is not None and first.numel() >= FEWEST_QUANTISED_WEIGHTS


def encode(maps: Var, encoder: Encoder, precision: Precision) -> Var:
    network = encoder.network
    if shared := network.shared:
        weights, bias = floats(shared.weight), floats(shared.bias)
        maps = op.relu(
            op.conv(
                maps,
                weights,
                bias,
                strides=shared.stride,
                pads=[network.architecture.stride // 2] * 4,
            )
        )
    values = op.flatten(maps)
    hidden = getattr(op, network.architecture.activation)
    for depth, linear in enumerate(network.linears, 1):
        assert isinstance(linear, nn.Linear)
        if depth == 1 and quantises(encoder, precision):
            values = _integer_layer(values, linear, *encoder.widest_range)
        else:
            values = op.gemm(values, floats(linear.weight.T), floats(linear.bias))
        values = hidden(values) if depth < len(network.linears) else op.tanh(values)
    return op.lp_normalization(values) if network.architecture.unit_length else values


def _integer_layer(values: Var, linear: nn.Linear, least: float, most: float) -> Var:
    """The range is fixed, so that no frame's result depends on the others in its batch."""
    step = np.float32((most - least) / 255 or 1)
    zero = op.constant(value=np.array(round(-least / step), np.uint8))
    weights = linear.weight.numpy().T
    weight_steps = np.abs(weights).max(axis=0).clip(min=1e-12) / WEIGHT_LEVELS
    levels = op.constant(value=np.round(weights / weight_steps).astype(np.int8))
    sums = op.matmul_integer(op.quantize_linear(values, floats(step), zero), levels, zero)
    scaled = op.mul(op.cast(sums, to=np.float32), floats(step * weight_steps))
    return op.add(scaled, floats(linear.bias))
