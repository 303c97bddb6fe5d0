"""How sure it is that the nearest class is the right one, and not another of the model's."""

import numpy as np

from kaadar.model.frames import Array

# About what held-out chips give, and so what a model with no sharpness of its own gets.
USUAL_SHARPNESS = 4.0
LEAST_ERROR = 1e-12  # keeps a perfect fit from dividing by zero


def class_probabilities(errors: Array, sharpness: float) -> Array:
    """From (N, classes) errors. A softmax, in units of the least error."""
    errors = errors + LEAST_ERROR
    odds = np.exp(sharpness * (1 - errors / errors.min(axis=1, keepdims=True)))
    return odds / odds.sum(axis=1, keepdims=True)


def confidence(errors: Array, sharpness: float = USUAL_SHARPNESS) -> Array:
    return np.max(class_probabilities(errors, sharpness), axis=1)
