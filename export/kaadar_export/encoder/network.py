"""`kaadar_train.features.network`, as a graph."""

import numpy as np
import spox.opset.ai.onnx.v17 as op
from spox import Var

from kaadar.model.card import Precision
from kaadar_export.constants import floats
from kaadar_export.encoder.quantising import integer_convolution, integer_layer, quantise
from kaadar_train.features.centring import FURTHEST
from kaadar_train.features.encoder import NetworkEncoder

FEWEST_QUANTISED_WEIGHTS = 2**15  # a narrower layer gains no speed for its loss in precision


def quantises(encoder: NetworkEncoder, precision: Precision) -> bool:
    """Fisher's few tanh units need every bit, so only wide ReLU layers become int8."""
    network = encoder.network
    return (
        precision == "int8"
        and network.architecture.activation == "relu"
        and len(network.linears) > 1
        and (
            bool(network.temporal)
            or next(network.linears.parameters()).numel() >= FEWEST_QUANTISED_WEIGHTS
        )
    )


def convolves_in_integers(encoder: NetworkEncoder, precision: Precision) -> bool:
    return precision == "int8" and bool(encoder.network.temporal)


def encode(maps: Var, encoder: NetworkEncoder, precision: Precision) -> Var:
    network, architecture = encoder.network, encoder.network.architecture
    arrays = [parameter.numpy() for parameter in network.linears.parameters()]
    layers = [(weights.T, bias) for weights, bias in zip(arrays[::2], arrays[1::2], strict=True)]
    if convolves_in_integers(encoder, precision):
        values = _along_time_in_integers(maps, encoder)
    else:
        values = op.flatten(_convolved(maps, encoder))
        if filters := architecture.filters:
            weights, bias = layers[0]  # Conv puts the filters first, where training has them last
            by_filter = weights.reshape(-1, filters, len(bias)).transpose(1, 0, 2)
            layers[0] = by_filter.reshape(weights.shape), bias
        if precision == "int8":
            values = quantise(values, encoder.widest_range)
    if precision == "int8":
        values, following = integer_layer(values, encoder.widest_range, layers[0], layers[1])
        layers[:2] = [following]
    for depth, (weights, bias) in enumerate(layers, 1):
        activation = architecture.activation if depth < len(layers) else "tanh"
        values = getattr(op, activation)(op.gemm(values, floats(weights), floats(bias)))
    return op.lp_normalization(values) if architecture.unit_length else values


def _convolved(maps: Var, encoder: NetworkEncoder) -> Var:
    is_temporal = bool(encoder.network.temporal)
    for layer in encoder.network.convolutions:
        assert not isinstance(layer.padding, str)
        axes = slice(1 if is_temporal else 0, None)  # over time alone, there are no rows
        kernels = floats(layer.weight[:, :, 0] if is_temporal else layer.weight)
        strides, pads = layer.stride[axes], layer.padding[axes] * 2
        maps = op.relu(op.conv(maps, kernels, floats(layer.bias), strides=strides, pads=pads))
    return maps


def _along_time_in_integers(maps: Var, encoder: NetworkEncoder) -> Var:
    """These layers are most of what a window costs, and take a third of the time in integers."""
    ranges = [(-FURTHEST, FURTHEST), *((0.0, peak) for peak in encoder.peaks), encoder.widest_range]
    levels = quantise(maps, ranges[0])
    for depth, layer in enumerate(encoder.network.convolutions):
        kernels, bias = layer.weight[:, :, 0].numpy(), np.asarray(layer.bias)
        levels = integer_convolution(
            levels, ranges[depth], ranges[depth + 1], (kernels, bias), layer.stride[1]
        )
    return op.flatten(op.transpose(levels, perm=[0, 2, 1]))
