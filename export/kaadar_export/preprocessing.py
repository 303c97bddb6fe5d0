"""`kaadar_train.preprocessing`, as a graph."""

import math

import numpy as np
import spox.opset.ai.onnx.v17 as op
from spox import Var

from kaadar_export.constants import floats, integers
from kaadar_train.preprocessing import LEAST_LEVEL, LEAST_MEAN, NO_MAGNITUDES, TINY, Preprocessing


def preprocess(inputs: Var, plan: Preprocessing) -> tuple[Var, Var]:
    """The (N, planes, rows, columns) maps, and the (N, 1) flatness."""
    planes = inputs
    if plan.intake.window > 1:
        planes = op.reshape(inputs, integers(0, -1, *plan.intake.shape[1:]))
    compressed = op.relu(planes) if plan.square_roots else planes
    for _ in range(plan.square_roots):
        compressed = op.sqrt(compressed)
    pooled = _pool(compressed, plan)

    time, channels, rows, columns = plan.pooled_shape
    level = op.reduce_mean(pooled, axes=[1, 2, 3])
    if plan.intake.window > 1:
        by_time = op.reshape(pooled, integers(0, time, channels * rows * columns))
        moving = op.sub(by_time, op.reduce_mean(by_time, axes=[1]))
        varying = op.reshape(moving, integers(0, *plan.map_shape))
    else:
        varying = op.sub(pooled, level if channels == 1 else op.reduce_mean(pooled, axes=[2, 3]))
    if plan.gains:
        varying = op.mul(varying, floats(np.tile(plan.gains, time).reshape(-1, 1, 1)))

    flat = op.flatten(varying)
    root_size = math.sqrt(math.prod(plan.map_shape))
    spread = op.add(op.mul(op.reduce_l2(flat, axes=[1]), floats(1 / root_size)), floats(TINY))
    spread = op.reshape(spread, integers(0, 1, 1, 1))
    height = op.add(level if plan.square_roots else op.abs(level), floats(LEAST_LEVEL))
    flatness = op.div(height, spread)
    if plan.square_roots:
        mean = op.reduce_mean(planes, axes=[1, 2, 3])
        least_mean = op.mul(op.pow(level, floats(2**plan.square_roots)), floats(LEAST_MEAN))
        flatness = op.where(op.less(mean, least_mean), floats(NO_MAGNITUDES), flatness)
    return pooled if plan.raw else op.div(varying, spread), op.flatten(flatness)


def _pool(inputs: Var, plan: Preprocessing) -> Var:
    """Mean pooling of (N, planes, height, width), where time and channels share the planes."""
    (time, *cell), (channels, height, width) = plan.pool, plan.intake.shape
    if time > 1:  # onnxruntime pools in three dimensions slowly, so time gets its own pass
        by_time = op.reshape(inputs, integers(0, 1, plan.intake.window, channels * height * width))
        inputs = op.average_pool(by_time, kernel_shape=[time, 1], strides=[time, 1])
        inputs = op.reshape(inputs, integers(0, plan.map_shape[0], height, width))
    return inputs if cell == [1, 1] else op.average_pool(inputs, kernel_shape=cell, strides=cell)
