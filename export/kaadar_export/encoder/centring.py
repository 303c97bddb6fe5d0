"""`kaadar_train.features.centring`, as a graph."""

import math

import spox.opset.ai.onnx.v17 as op
from spox import Var

from kaadar_export.constants import floats, integers
from kaadar_train.features.centring import FURTHEST, LEAST_SPREAD, Centring


def centre(windows: Var, plan: Centring) -> tuple[Var, Var]:
    """The (N, values, time) maps, and each window's contrast: one over its flatness."""
    (values, _, steps), window = plan.map_shape, plan.intake.window
    if left_over := window % plan.pool:
        windows = op.slice(windows, integers(left_over), integers(window), integers(1))
    if plan.pool > 1:
        by_step = op.reshape(windows, integers(0, steps, plan.pool, values))
        windows = op.reduce_mean(by_step, axes=[2], keepdims=0)
    centred = op.sub(windows, op.reduce_mean(windows, axes=[1, 2]))
    centred = op.clip(centred, floats(-FURTHEST), floats(FURTHEST))
    length = op.reduce_l2(centred, axes=[1, 2], keepdims=0)
    contrast = op.mul(length, floats(1 / LEAST_SPREAD / math.sqrt(values * steps)))
    return op.transpose(centred, perm=[0, 2, 1]), contrast
