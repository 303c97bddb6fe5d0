"""Thresholds for "unknown", from the errors of frames that nothing was fitted on.

A class rarely has enough such frames to show its own 99th percentile. So each class gives only
the centre and spread of its log errors, and all classes together give the shape of the tail.
"""

import math
from collections.abc import Sequence

import numpy as np

from kaadar.classes.settings import CALIBRATION
from kaadar.errors import SettingError
from kaadar.model.frames import Array

BLANK = 1e-5  # how far from 1 rounding can put a constant frame's flatness


def check_share(name: str, share: float) -> None:
    if not 0 < share < 1:
        raise SettingError(f"{name} is a share between 0 and 1, and not a percentage; got {share}")


def allow_for_drift(errors: Array) -> Array:
    """Errors from blocks within the training recordings, spread as a new recording's would be."""
    logs = np.log(errors.clip(min=1e-30))
    return np.exp(logs.mean() + CALIBRATION.drift * (logs - logs.mean()))


def set_thresholds(
    held_out: Sequence[Array], ceilings: Sequence[float], accept: float, least: float
) -> list[float]:
    """Each class's threshold, from its errors on held-out frames and its `ceiling`.

    Errors under `least` are rounding, and count as that.
    """
    logs = [np.log(errors.clip(min=least)) for errors in held_out]
    counts = np.array([len(each) for each in logs])
    centres, spreads = _centres(logs, counts), _spreads(logs, counts)
    scores = [
        (each - centre) / (spread * math.sqrt(1 - 1 / len(each)))
        for each, centre, spread in zip(logs, centres, spreads, strict=True)
        if len(each) > 1
    ]
    tail = _tail(np.concatenate([[], *scores]), accept)
    thresholds = []
    for each, centre, spread, most in zip(logs, centres, spreads, ceilings, strict=True):
        threshold = math.exp(centre + tail * spread * math.sqrt(1 + 1 / len(each)))
        thresholds.append(min(threshold, max(most, least)))
    return thresholds


def ceiling(noise: Array, decoys: Array) -> float:
    """A wide guess, from few frames or a long tail, must not let in what has these errors."""
    limits = [math.inf]
    if len(noise):
        limits.append(CALIBRATION.noise_margin * np.quantile(noise, CALIBRATION.noise_accepted))
    if len(decoys):
        limits.append(np.quantile(decoys, CALIBRATION.decoys_accepted))
    return float(min(limits))


def floor(errors: Array, accept: float, confused: float, is_joining: bool) -> float:
    """No ceiling may shut a class out of most of its own frames, which had these errors.

    The share that is `confused` with other classes does not count. No threshold could make those
    frames right, and their errors are as large as those of noise.
    """
    share = min(accept, CALIBRATION.least_accepted) * (1 - confused)
    if is_joining:  # a working model, which a handful of examples must not open to noise
        return float(np.quantile(errors, share * max(1 - CALIBRATION.unsure / len(errors), 0)))
    return float(np.quantile(errors, share)) * (1 + 1 / len(errors))


def _centres(logs: list[Array], counts: Array) -> Array:
    """Each class's mean. A gap to the others' that chance could explain is mostly closed."""
    means = np.array([each.mean() for each in logs])
    common = np.median(means)
    gaps, doubt = means - common, np.minimum(CALIBRATION.doubt / counts, CALIBRATION.most_doubt)
    return common + gaps * gaps**2 / (gaps**2 + doubt)


def _spreads(logs: list[Array], counts: Array) -> Array:
    squares = counts * np.array([each.var() for each in logs])
    borrowed = CALIBRATION.borrowed_frames
    common = (squares.sum() + 2 * CALIBRATION.usual_spread**2) / ((counts - 1).sum() + 2)
    return np.sqrt((squares + borrowed * common) / (counts - 1 + borrowed))


def _tail(scores: Array, accept: float) -> float:
    """The score that a new frame stays under with probability `accept`."""
    share = CALIBRATION.tail_share
    if 1 - accept < share and share * len(scores) >= CALIBRATION.fewest_in_tail:
        # The few highest scores are too chancy to go by, so an exponential is fitted to the tail.
        start = np.quantile(scores, 1 - share)
        excess = (scores - start).clip(min=0).mean() / share
        return float(start + excess * math.log(share / (1 - accept)))
    rank = (len(scores) + 1) * accept
    if 1 <= rank <= len(scores):
        return float(np.interp(rank, np.arange(1, len(scores) + 1), np.sort(scores)))
    student = student_quantile(len(scores) + 2, accept)  # too few to show it, so assume the shape
    return max(student, *scores) if accept > 0.5 and len(scores) else student


def student_quantile(freedom: int, share: float) -> float:
    """The inverse of Student's t distribution, which NumPy lacks."""
    # With t = √freedom tan θ, the density of θ is a power of cos θ on a finite range.
    angles = np.linspace(-math.pi / 2, math.pi / 2, 20_001)
    masses = np.cumsum(np.cos((angles[1:] + angles[:-1]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(share * masses[-1], masses, angles[1:]))


def shows_object(flatness: Array) -> Array:
    """Which of a class's examples are neither blank nor far flatter than the rest."""
    usable = np.isfinite(flatness) & (np.abs(flatness - 1) > BLANK)
    if usable.any() and (usual := 1 - np.quantile(flatness[usable], 0.9, method="lower")) > 0:
        usable &= 1 - flatness >= CALIBRATION.stray_contrast * usual
    return usable


def flatness_limit(flatness: Array) -> float:
    """Frames far flatter than a class's own are blank, or are in the wrong scale."""
    values = flatness[shows_object(flatness)]
    quantile = CALIBRATION.flatness_quantile
    seen = float(np.quantile(values, quantile, method="lower")) if len(values) else 1.0
    if seen < 1:
        return 1 - (1 - seen) * CALIBRATION.least_contrast
    return seen / CALIBRATION.least_contrast  # the class has no contrast, or has negative values
