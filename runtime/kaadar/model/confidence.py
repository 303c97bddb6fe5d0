"""How sure it is that the nearest class is the right one, and not another of the model's."""

import numpy as np

from kaadar.model.frames import Array

# About what held-out chips give, and so what a model with no sharpness of its own gets.
USUAL_SHARPNESS = 4.5
LEAST_ERROR = 1e-12  # keeps a perfect fit from dividing by zero


def class_odds(errors: Array, sharpness: float) -> Array:
    """From (N, classes) errors: a softmax before it is normalised, in units of the least error."""
    errors = errors + LEAST_ERROR
    return np.exp(errors * (-sharpness / np.minimum.reduce(errors, axis=1, keepdims=True)))


def confidence(errors: Array, sharpness: float = USUAL_SHARPNESS) -> Array:
    odds = class_odds(errors, sharpness)
    return np.maximum.reduce(odds, axis=1) / np.add.reduce(odds, axis=1)
