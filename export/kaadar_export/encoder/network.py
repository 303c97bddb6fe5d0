"""`kaadar_train.features.network`, as a graph."""

import numpy as np
import spox.opset.ai.onnx.v17 as op
from spox import Var

from kaadar.model.card import Precision
from kaadar.model.frames import Array
from kaadar_export.constants import floats
from kaadar_train.features.encoder import NetworkEncoder

# Two products of full 8-bit values overflow the 16-bit sums of x86 processors without VNNI.
WEIGHT_LEVELS = 63
FEWEST_QUANTISED_WEIGHTS = 2**15  # a narrower layer gains no speed for its loss in precision

Layer = tuple[Array, Array]  # (inputs, outputs) weights, and a bias


def quantises(encoder: NetworkEncoder, precision: Precision) -> bool:
    """Fisher's few tanh units need every bit, so only a wide ReLU layer becomes int8."""
    network = encoder.network
    return (
        precision == "int8"
        and network.architecture.activation == "relu"
        and len(network.linears) > 1
        and next(network.linears.parameters()).numel() >= FEWEST_QUANTISED_WEIGHTS
    )


def encode(maps: Var, encoder: NetworkEncoder, precision: Precision) -> Var:
    network, architecture = encoder.network, encoder.network.architecture
    arrays = [parameter.numpy() for parameter in network.linears.parameters()]
    layers = [(weights.T, bias) for weights, bias in zip(arrays[::2], arrays[1::2], strict=True)]
    for layer in network.convolutions:
        assert not isinstance(layer.padding, str)
        axes = slice(1 if architecture.temporal else 0, None)  # over time alone, there are no rows
        kernels = floats(layer.weight[:, :, 0] if architecture.temporal else layer.weight)
        strides, pads = layer.stride[axes], layer.padding[axes] * 2
        maps = op.relu(op.conv(maps, kernels, floats(layer.bias), strides=strides, pads=pads))
    if filters := architecture.filters:
        weights, bias = layers[0]  # Conv puts the filters first, where training has them last
        by_filter = weights.reshape(-1, filters, len(bias)).transpose(1, 0, 2)
        layers[0] = by_filter.reshape(weights.shape), bias
    values = op.flatten(maps)
    if quantises(encoder, precision):
        values, following = _integer_layer(values, layers[0], layers[1], *encoder.widest_range)
        layers[:2] = [following]
    for depth, (weights, bias) in enumerate(layers, 1):
        activation = architecture.activation if depth < len(layers) else "tanh"
        values = getattr(op, activation)(op.gemm(values, floats(weights), floats(bias)))
    return op.lp_normalization(values) if architecture.unit_length else values


def _integer_layer(
    values: Var, layer: Layer, following: Layer, least: float, most: float
) -> tuple[Var, Layer]:
    """A ReLU layer in integers, and the following layer changed to take its output.

    The input's range is fixed, so that no frame's result depends on the others in its batch.
    """
    (weights, bias), (next_weights, next_bias) = layer, following
    step = np.float32((most - least) / 255 or 1)
    zero = op.constant(value=np.array(round(-least / step), np.uint8))
    weight_steps = np.abs(weights).max(axis=0).clip(min=1e-12) / WEIGHT_LEVELS
    levels = op.constant(value=np.round(weights / weight_steps).astype(np.int8))
    sums = op.matmul_integer(op.quantize_linear(values, floats(step), zero), levels, zero)
    # relu(s z + b) = s max(z, -b / s) + b, and the following layer can take on s and b.
    scales = step * weight_steps
    clipped = op.max([op.cast(sums, to=np.float32), floats(-bias / scales)])
    return clipped, (scales[:, None] * next_weights, next_bias + bias @ next_weights)
