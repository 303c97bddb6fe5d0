"""`kaadar_train.features.centring`, as a graph."""

import spox.opset.ai.onnx.v17 as op
from spox import Var

from kaadar_export.constants import floats, integers
from kaadar_train.features.centring import FURTHEST, LEAST_SPREAD, Centring


def centre(windows: Var, plan: Centring, is_clipped: bool) -> tuple[Var, Var]:
    """The (N, values, time) maps, and each window's contrast: one over its flatness.

    Maps that go on to be quantised need not be clipped here, since that saturates.
    """
    (values, _, steps), window = plan.map_shape, plan.intake.window
    if left_over := window % plan.pool:
        windows = op.slice(windows, integers(left_over), integers(window), integers(1))
    if plan.pool > 1:
        by_step = op.reshape(windows, integers(0, steps, plan.pool, values))
        windows = op.reduce_mean(by_step, axes=[2], keepdims=0)
    centred = op.sub(windows, op.reduce_mean(windows, axes=[1, 2]))
    contrast = op.mul(op.reduce_max(centred, axes=[1, 2], keepdims=0), floats(1 / LEAST_SPREAD))
    if is_clipped:
        centred = op.clip(centred, floats(-FURTHEST), floats(FURTHEST))
    return op.transpose(centred, perm=[0, 2, 1]), contrast
