"""Thresholds for "unknown", from the errors of frames that nothing was fitted on.

A class rarely has enough such frames to show its own 99th percentile. So each class gives only
the centre and spread of its log errors, and all classes together give the shape of the tail.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit
from torch import Tensor

from kaadar.errors import SettingError
from kaadar.frames import Array

# Neighbouring frames are near copies, so a class's mean is far less sure than its count suggests.
DOUBT, MOST_DOUBT = 8.0, 0.3
BORROWED_FRAMES = 200  # how many frames' worth the other classes' spread counts for
USUAL_SPREAD = 0.5  # of log errors, for when there is next to nothing to go by
DRIFT = 1.2
LEAST_ACCEPTED = 0.9  # of a class so faint that its own worst frames fit no better than noise
JUNK_ACCEPTED = 0.001
BLANK = 1e-5  # how far from 1 rounding can put a constant frame's flatness
LEAST_CONTRAST = 0.5  # against the least seen, in 1 - flatness


def check_accept(accept: float) -> None:
    if not 0 < accept < 1:
        raise SettingError(f"accept is a share between 0 and 1, such as 0.99; got {accept}")


def allow_for_drift(errors: Tensor) -> Tensor:
    """Errors from blocks within the training recordings, spread as a new recording's would be."""
    logs = errors.clamp(min=1e-30).log()
    return (logs.mean() + DRIFT * (logs - logs.mean())).exp()


def set_thresholds(
    held_out: Sequence[Tensor], junk: Sequence[Tensor | None], accept: float, least: float
) -> list[float]:
    """Each class's threshold, from its errors on held-out frames and on junk.

    Errors under `least` are rounding, and count as that.
    """
    logs = [np.log(errors.numpy().clip(min=least)) for errors in held_out]
    counts = np.array([len(each) for each in logs])
    centres, spreads = _centres(logs, counts), _spreads(logs, counts)
    scores = [
        (each - centre) / (spread * math.sqrt(1 - 1 / len(each)))
        for each, centre, spread in zip(logs, centres, spreads, strict=True)
        if len(each) > 1
    ]
    tail = _tail(np.concatenate([[], *scores]), accept)
    thresholds = []
    for each, centre, spread, noise in zip(logs, centres, spreads, junk, strict=True):
        threshold = math.exp(centre + tail * spread * math.sqrt(1 + 1 / len(each)))
        if noise is not None:  # a wide guess, from few frames or a long tail, must not let noise in
            seen = math.exp(np.quantile(each, min(accept, LEAST_ACCEPTED))) * (1 + 1 / len(each))
            threshold = min(threshold, max(0.8 * float(noise.quantile(JUNK_ACCEPTED)), seen))
        thresholds.append(threshold)
    return thresholds


def _centres(logs: list[Array], counts: Array) -> Array:
    """Each class's mean. A gap to the others' that chance could explain is mostly closed."""
    means = np.array([each.mean() for each in logs])
    common = np.median(means)
    gaps, doubt = means - common, np.minimum(DOUBT / counts, MOST_DOUBT)
    return common + gaps * gaps**2 / (gaps**2 + doubt)


def _spreads(logs: list[Array], counts: Array) -> Array:
    squares = counts * np.array([each.var() for each in logs])
    common = (squares.sum() + 2 * USUAL_SPREAD**2) / ((counts - 1).sum() + 2)
    return np.sqrt((squares + BORROWED_FRAMES * common) / (counts - 1 + BORROWED_FRAMES))


def _tail(scores: Array, accept: float) -> float:
    """The score that a new frame stays under with probability `accept`."""
    rank = (len(scores) + 1) * accept
    if 1 <= rank <= len(scores):
        return float(np.interp(rank, np.arange(1, len(scores) + 1), np.sort(scores)))
    student = float(stdtrit(len(scores) + 2, accept))  # too few to show it, so assume the shape
    return max(student, *scores) if accept > 0.5 and len(scores) else student


def flatness_limit(flatness: Tensor) -> float:
    """Frames far flatter than a class's own are blank, or are decibels taken for magnitudes."""
    values = flatness.numpy()
    values = values[np.isfinite(values) & (np.abs(values - 1) > BLANK)]  # blanks set no precedent
    seen = float(np.quantile(values, 0.99, method="lower")) if len(values) else 1.0
    if seen < 1:
        return 1 - (1 - seen) * LEAST_CONTRAST
    return seen / LEAST_CONTRAST  # the class's own frames have no contrast, or negative values
