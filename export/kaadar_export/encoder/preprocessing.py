"""`kaadar_train.features.preprocessing`, as a graph."""

import numpy as np
import spox.opset.ai.onnx.v17 as op
from spox import Var

from kaadar_export.constants import floats, integers
from kaadar_train.features.preprocessing import LEAST_VARIATION, SKEW_WEIGHT, TINY, Preprocessing


def preprocess(inputs: Var, plan: Preprocessing) -> tuple[Var, Var]:
    """The (N, planes, rows, columns) maps, and each input's contrast: one over its flatness."""
    if plan.intake.window > 1:
        inputs = op.reshape(inputs, integers(0, -1, *plan.intake.shape[1:]))
    compressed = op.relu(inputs) if plan.square_roots else inputs
    for _ in range(plan.square_roots):
        compressed = op.sqrt(compressed)
    pooled = _pool(compressed, plan)

    contrast, varying = floats(np.inf), pooled
    if plan.square_roots:
        level = _mean(pooled if plan.pools_all else compressed)
        for _ in range(plan.square_roots):
            level = op.mul(level, level)
        contrast = op.div(_mean(inputs), level)
    if plan.guards_skew:
        values = op.reshape(inputs, integers(0, 1, 1, -1))
        standard = op.instance_normalization(values, floats([1]), floats([0]), epsilon=TINY)
        skew = _mean(op.mul(op.mul(standard, standard), standard))
        contrast = op.add(op.exp(op.mul(op.asinh(skew), floats(-SKEW_WEIGHT))), floats(1))
    if plan.map_shape[0] > 1 or not plan.square_roots:  # else normalising removes the mean
        varying = _remove_baseline(pooled, plan)
    if plan.needs_variation:
        least = op.mul(_norm(pooled), floats(LEAST_VARIATION))
        contrast = op.where(op.less(least, _norm(varying)), contrast, floats(0))
    return pooled if plan.raw else _normalise(varying, plan), contrast


def _pool(inputs: Var, plan: Preprocessing) -> Var:
    """Mean pooling of (N, planes, height, width), where time and channels share the planes."""
    (time, *cell), (channels, height, width) = plan.pool, plan.intake.shape
    if time > 1:  # onnxruntime pools in three dimensions slowly, so time gets its own pass
        steps = plan.pooled_shape[0]
        if steps * time < plan.intake.window:
            first, stop = plan.skipped * channels, (plan.skipped + steps * time) * channels
            inputs = op.slice(inputs, integers(first), integers(stop), integers(1))
        by_time = op.reshape(inputs, integers(0, steps, time, channels * height * width))
        inputs = op.reduce_mean(by_time, axes=[2])
        inputs = op.reshape(inputs, integers(0, plan.map_shape[0], height, width))
    return inputs if cell == [1, 1] else op.average_pool(inputs, kernel_shape=cell, strides=cell)


def _remove_baseline(pooled: Var, plan: Preprocessing) -> Var:
    if plan.intake.window == 1:
        return op.sub(pooled, op.reduce_mean(pooled, axes=[2, 3]))
    by_time = op.reshape(pooled, integers(0, plan.pooled_shape[0], -1))
    moving = op.sub(by_time, op.reduce_mean(by_time, axes=[1]))
    return op.reshape(moving, integers(0, *plan.map_shape))


def _normalise(maps: Var, plan: Preprocessing) -> Var:
    if plan.gains:
        maps = op.mul(maps, floats(np.tile(plan.gains, plan.pooled_shape[0]).reshape(-1, 1, 1)))
    several = plan.map_shape[0] > 1  # planes, which are normalised as one
    maps = op.reshape(maps, integers(0, 1, -1)) if several else maps
    maps = op.instance_normalization(maps, floats([1]), floats([0]), epsilon=TINY)
    return op.reshape(maps, integers(0, *plan.map_shape)) if several else maps


def _mean(values: Var) -> Var:
    return op.reduce_mean(values, axes=[1, 2, 3], keepdims=0)


def _norm(values: Var) -> Var:
    return op.reduce_l2(values, axes=[1, 2, 3], keepdims=0)
