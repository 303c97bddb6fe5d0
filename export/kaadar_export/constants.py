"""Numbers as nodes of a graph."""

from typing import Any

import numpy as np
import spox.opset.ai.onnx.v17 as op
from spox import Var

from kaadar.model.frames import Array


def without_denormals(values: Any) -> Array:
    array = np.asarray(values, np.float32)
    denormal = np.abs(array) < np.finfo(np.float32).tiny  # would slow every product it is in
    return np.where(denormal, np.float32(0), array)


def floats(values: Any) -> Var:
    return op.constant(value=without_denormals(values))


def integers(*values: int) -> Var:
    return op.constant(value=np.array(values, np.int64))
