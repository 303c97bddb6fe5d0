"""The one front end: raw frames to range-Doppler maps, for training and for serving alike."""

import math
from functools import lru_cache, partial

import numpy as np

from kaadar.errors import FrameError
from kaadar.radar.description import FrontEnd, Radar
from kaadar.radar.transforms import DopplerTransform, RangeTransform
from kaadar.radar.words import Array, paired, samples_of, with_sign
from kaadar.text import dimensions

VALUES_AT_ONCE = 2**16  # of raw frames, which then stay in the cache through every step


def check_raw(shape: tuple[int, ...], kind: str, radar: Radar) -> None:
    """Refuse a frame that is not the radar's. `kind` is NumPy's letter for its type."""
    is_words = radar.words is not None and kind in "iu"
    wanted = radar.raw_shape if is_words else radar.sample_shape
    forms = [wanted, (math.prod(wanted),)] if is_words else [wanted]
    if radar.words:
        forms.append((radar.chirps, len(radar.transmitters), *wanted[1:]))
    is_shaped = _squeezed(shape) in map(_squeezed, forms)
    if not (is_shaped and (is_words or (kind == "c") == radar.is_complex)):
        numbers = {"c": "complex", "f": "floating-point"}.get(kind, "whole")
        raise FrameError(
            f"the frame is {dimensions(shape)} {numbers} numbers, but the model takes raw {radar}"
        )


def form_maps(frames: Array, front_end: FrontEnd) -> Array:
    """(N, ...) raw frames as (N, channels, ranges, Doppler bins) float32 magnitudes.

    The first channel is the mean over the antennas. Each other one is the beam of a pair of
    receivers, which is as strong as the first for an echo from ahead and weaker to one side.
    """
    check_raw(frames.shape[1:], frames.dtype.kind, front_end.radar)
    maps = np.empty((len(frames), *front_end.map_shape), np.float32)
    step = max(VALUES_AT_ONCE // math.prod(frames.shape[1:]), 1)
    with np.errstate(all="ignore"):  # what is not finite stays so, and is refused later
        for start in range(0, len(frames), step):
            _form(frames[start : start + step], front_end, maps[start : start + step])
    return maps


def _form(frames: Array, front_end: FrontEnd, maps: Array) -> None:
    radar, doppler = front_end.radar, _doppler_transform(front_end.radar.chirps)
    bins, order = _range_bins(frames, front_end)
    cells = doppler(bins.reshape(len(frames), radar.chirps, -1))
    cells = cells.reshape(*cells.shape[:2], len(radar.transmitters), len(radar.receivers), -1)
    channels = [np.abs(cells).reshape(*cells.shape[:2], -1, cells.shape[-1])]
    for first, second in front_end.pairs:
        beams = cells[:, :, :, first] * np.complex64(1j)
        beams += cells[:, :, :, second]
        channels.append(np.abs(beams))
    for number, magnitudes in enumerate(channels):
        count = magnitudes.shape[2]
        weights = np.full(count, 1 / count / (math.sqrt(2) if number else 1), np.float32)
        mean = (weights @ magnitudes).take(doppler.order, axis=1)
        maps[:, number] = mean.swapaxes(1, 2)[:, order]


def _range_bins(frames: Array, front_end: FrontEnd) -> tuple[Array, Array | slice]:
    """Complex bins by frame, chirp, antenna and range; and which of those are kept, in order."""
    radar, words = front_end.radar, front_end.radar.words
    if radar.points:
        return frames.astype(np.complex64, copy=False), slice(front_end.bins)
    if words and frames.dtype.kind in "iu":
        if words.lanes == 2 and radar.is_complex and radar.samples % 2 == 0:
            transform = _range_transform(front_end, are_words=True)
            return transform(with_sign(frames, words)), transform.order
        frames = samples_of(frames, radar)
    samples = frames.reshape(len(frames), *radar.sample_shape)
    if radar.maker == "Infineon":
        samples = samples.swapaxes(1, 2)
    if radar.is_complex:
        values = np.ascontiguousarray(samples, np.complex64).view(np.float32)
    else:  # the converter's resting level differs from board to board
        values = np.ascontiguousarray(samples, np.float32)
        values = values - values.mean(axis=-1, keepdims=True)
    transform = _range_transform(front_end, are_words=False)
    return transform(values), transform.order


@lru_cache(maxsize=8)
def _range_transform(front_end: FrontEnd, are_words: bool) -> RangeTransform:
    radar = front_end.radar
    plan = partial(RangeTransform, radar.samples, front_end.bins)
    if are_words and radar.words:
        return plan(partial(paired, q_first=radar.words.q_first), run=2, parts=2)
    if radar.is_complex:
        return plan(lambda values: values.view(np.complex64), run=1, parts=2)
    return plan(lambda values: values, run=1, parts=1)


_doppler_transform = lru_cache(maxsize=8)(DopplerTransform)


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]
