"""The one rule that turns users' arrays into a model's frames, wherever they come from."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kaadar.errors import FrameError
from kaadar.model.card import Intake, Scale
from kaadar.text import dimensions

Array = NDArray[Any]
Frames = NDArray[np.float32]

NOT_FINITE = "the frame holds NaN or infinity"


def as_numbers(values: ArrayLike) -> Array:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise FrameError("frames given as one array must all have the same shape") from error
    if array.dtype.kind not in "uifcb":
        raise FrameError(f"frames must hold numbers, got {array.dtype}")
    return array


def frame_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Channels, height and width of a frame that may leave out the first one or two."""
    if not 1 <= len(shape) <= 3 or 0 in shape:
        raise FrameError(f"a frame has 1 to 3 axes, none empty; got {dimensions(shape)}")
    channels, height, width = (1, 1, *shape)[-3:]
    return channels, height, width


def check_shape(shape: tuple[int, ...], intake: Intake) -> tuple[int, int, int]:
    """Give a frame's full shape, or say how it differs from the model's."""
    given, wanted = frame_shape(shape), intake.shape
    croppable = given[0] == wanted[0] and given[1] >= wanted[1] and given[2] >= wanted[2]
    if given != wanted and not (intake.crop and croppable):
        raise FrameError(
            f"the frame is {dimensions(given)} (channels x height x width), but the model "
            f"takes {dimensions(wanted)}{' or larger' if intake.crop else ''}"
        )
    return given


def centre_crop(frames: Array, height: int, width: int, margin: int = 0) -> Array:
    """Cut out the centre, with as much of `margin` around it as there is on both sides."""
    top, left = (frames.shape[-2] - height) // 2, (frames.shape[-1] - width) // 2
    rows, columns = min(margin, top), min(margin, left)
    return frames[..., top - rows : top + height + rows, left - columns : left + width + columns]


def as_float32(frames: Array) -> Frames:
    """Native, C-ordered float32; complex values become their magnitude."""
    if frames.dtype.itemsize <= 4:
        return np.ascontiguousarray(frames, np.float32)
    with np.errstate(over="ignore"):  # too large becomes infinite, which is refused later
        real = np.abs(frames) if frames.dtype.kind == "c" else frames
        return np.ascontiguousarray(real, dtype=np.float32)


def in_scale(frames: Array, scale: Scale) -> Frames:
    """Complex frames as the magnitudes, powers or decibels that a model takes."""
    ready = as_float32(frames)
    if scale not in ("power", "db"):
        return ready
    with np.errstate(divide="ignore", over="ignore"):
        return np.square(ready) if scale == "power" else 20 * np.log10(ready)


def fill_missing(frames: Array) -> Array:
    """Give each NaN in (N, channels, height, width) frames the median of its plane: the ground."""
    if frames.dtype.kind not in "fc" or not (missing := np.isnan(frames)).any():
        return frames
    filled = frames.copy()
    for at in map(tuple, np.argwhere(missing.any(axis=(2, 3)) & ~missing.all(axis=(2, 3)))):
        present = frames[at][~missing[at]]
        filled[at][missing[at]] = np.median(
            np.abs(present) if frames.dtype.kind == "c" else present
        )
    return filled


def floor_silence(frames: Frames) -> Frames:
    """Raise -inf, the decibel value of zero, to the least finite value of its frame."""
    silent = np.isneginf(frames)
    floors = frames.min(axis=(1, 2, 3), keepdims=True, where=~silent, initial=np.inf)
    return np.where(silent, np.nan_to_num(floors, posinf=0), frames)


def prepare(frames: Array, intake: Intake, margin: int = 0) -> tuple[Frames, list[int]]:
    """Turn (N, ...) numbers into (N, channels, height, width) float32.

    Also gives the positions of frames that are not finite. These come back as zeros, so that
    they cannot harm the rest of a batch.
    """
    shape = frames.shape[1:]
    if (1, *shape) == intake.shape:
        frames = frames[:, None]
    elif shape != intake.shape:
        frames = frames.reshape(len(frames), *check_shape(shape, intake))
        frames = centre_crop(frames, *intake.shape[1:], margin)
    kind = frames.dtype.kind
    ready = in_scale(frames, intake.scale) if kind == "c" else as_float32(frames)
    if kind in "uib" or np.count_nonzero(np.isfinite(ready)) == ready.size:
        return ready, []
    ready = floor_silence(ready) if intake.scale == "db" else ready.copy()
    spoiled = np.flatnonzero(~np.isfinite(ready).all(axis=(1, 2, 3)))
    ready[spoiled] = 0
    return ready, spoiled.tolist()
